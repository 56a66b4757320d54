//! The logins and keys of the person at the command line, where their other tools keep them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use super::address::Address;
use super::credentials::{Credentials, DOCKER_CONFIG, Login, basic, registry_name};
use super::{LARGEST_FILE, MAX_SOURCE_SIZE, TIME_LIMIT};
use crate::sandbox::{Profile, Tool};

pub fn folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(in_home)))
}

/// What `docker login` stored, in its file or with a credential helper.
pub fn registry_login(repository: &Address) -> Option<Login> {
    let bytes = fs::read(folder("DOCKER_CONFIG", ".docker")?.join("config.json")).ok()?;
    let config: Value = serde_json::from_slice(&bytes).ok()?;
    let registry = match repository.authority() {
        name if registry_name(&name) == "docker.io" => "https://index.docker.io/v1/".to_owned(),
        name => name,
    };
    let helped = || {
        let helper = config["credHelpers"][&registry].as_str().or(config["credsStore"].as_str())?;
        let mut command = Command::new(format!("docker-credential-{helper}"));
        command.arg("get");
        let tool = Tool {
            time: TIME_LIMIT,
            memory: MAX_SOURCE_SIZE,
            output: LARGEST_FILE,
            profile: Profile::Personal,
            workspace: None,
        };
        let login: Value = serde_json::from_slice(&tool.output(command, registry.as_bytes()).ok()?).ok()?;
        Some(match (login["Username"].as_str()?, login["Secret"].as_str()?) {
            ("<token>", token) => Login::RefreshToken(token.to_owned()),
            (user, password) => Login::Header(basic(user, password)),
        })
    };
    let stored = Credentials::new(&BTreeMap::from([(DOCKER_CONFIG.to_owned(), bytes)])).ok()?;
    helped().or_else(|| stored.registry_login(repository))
}
