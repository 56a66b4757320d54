//! Keeps the operator's credentials, and other releases' files, from a program. It takes a kernel with Landlock.
//!
//! Landlock also keeps a program from the memory, environment and descriptors of every process that it did not start.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use landlock::{
    AccessFs, AccessNet, NetPort, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};

use crate::sandbox::temp::Workspace;

/// Where a pod gets its ServiceAccount's token, and those of the clouds.
const POD_CREDENTIALS: &str = "/var/run/secrets";

/// What these name stays readable, since a cluster's certificate authority lies beside the token.
const TRUST_VARIABLES: [&str; 3] = ["GIT_SSL_CAINFO", "SSL_CERT_DIR", "SSL_CERT_FILE"];

/// With a `port`, the program can connect to no other.
pub fn rules(command: &Command, workspace: Option<&Workspace>, port: Option<u16>) -> io::Result<RulesetCreated> {
    let mut hidden = vec![PathBuf::from(POD_CREDENTIALS)];
    hidden.extend(env::home_dir().map(|home| home.join(".kube")));
    hidden.extend(env::split_paths(&env::var_os("KUBECONFIG").unwrap_or_default()));
    hidden.extend(workspace.and_then(Workspace::root).map(Path::to_owned));

    let mut readable = all_except(&hidden);
    readable.extend(workspace.map(|own| own.path().to_owned()));
    for (name, value) in command.get_envs() {
        if TRUST_VARIABLES.iter().any(|variable| name == *variable) {
            readable.extend(value.map(PathBuf::from));
        }
    }
    allowing(readable, port).map_err(io::Error::other)
}

fn allowing(readable: Vec<PathBuf>, port: Option<u16>) -> Result<RulesetCreated, RulesetError> {
    // Without `Refer`, no file could be moved from one folder to another.
    let access = AccessFs::ReadFile | AccessFs::Refer;
    let rules = Ruleset::default().handle_access(access)?.scope(Scope::Signal)?;
    let rules = match port {
        Some(port) => {
            let rules = rules.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?.create()?;
            rules.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?
        }
        None => rules.create()?,
    };
    rules.add_rules(path_beneath_rules(readable, access))
}

/// Landlock can only allow, so this lists all that lies beside the way to each hidden path.
fn all_except(hidden: &[PathBuf]) -> Vec<PathBuf> {
    // KUBECONFIG can name /dev/null.
    let existing = hidden.iter().filter(|path| path.is_file() || path.is_dir());
    let hidden: Vec<_> = existing.filter_map(|path| path.canonicalize().ok()).collect();
    let mut on_the_way: BTreeSet<_> = hidden.iter().flat_map(|path| path.ancestors()).collect();
    on_the_way.insert(Path::new("/"));
    let mut beside = Vec::new();
    for folder in on_the_way.iter().filter(|folder| !hidden.iter().any(|path| folder.starts_with(path))) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            // A rule for a link would allow its target.
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) && !on_the_way.contains(&*entry.path()) {
                beside.push(entry.path());
            }
        }
    }
    beside
}
