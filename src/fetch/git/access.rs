//! How git is told where it may connect and as whom. No secret goes on a command line.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

use super::super::address::Address;
use super::super::credentials::Credentials;
use super::super::{AGE_VARIABLES, Fetcher, TIME_LIMIT, proxy};
use super::ssh_key;
use crate::sandbox::temp::{SecretFile, Workspace};
use crate::sandbox::{Profile, Size, Tool};
use crate::yaml::{Diagnostic, Result};

const MEMORY_LIMIT: Size = Size::mebibytes(1024);

pub const SCHEMES: &[&str] = &["https", "http", "ssh", "git"];

/// All that git gets of the operator's environment: how to find programs and trust servers.
const SHARED_VARIABLES: &[&str] = &["PATH", "GIT_EXEC_PATH", "GIT_SSL_CAINFO", "SSL_CERT_DIR", "SSL_CERT_FILE"];

/// These are set when trel runs in a git hook, and would point git at the user's own repository.
const REPOSITORY_VARIABLES: &[&str] =
    &["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

/// git gives this to a shell, so whatever varies is in variables, or is quoted.
const SSH_KEY: &str = " -o IdentitiesOnly=yes -o IdentityAgent=none -o IdentityFile=";
const SSH_KNOWN_HOSTS: &str = r#" -o StrictHostKeyChecking=yes -o UpdateHostKeys=no -o CheckHostIP=no \
    -o GlobalKnownHostsFile=/dev/null -o "UserKnownHostsFile=$TREL_FILES/known_hosts""#;
const SSH_GUARDED: &str = r#" -F /dev/null -o BatchMode=yes -o ConnectTimeout=15 -o PreferredAuthentications=publickey \
    -o "HostName=$TREL_ADDRESS" -o "Port=$TREL_PORT" -o "HostKeyAlias=$TREL_HOST""#;

/// One way to one repository.
pub struct Access {
    /// What git is given.
    pub url: String,
    /// It holds whom to trust, and the repository that is fetched into.
    folder: Workspace,
    /// For SSH, or of a client certificate.
    key: Option<SecretFile>,
    is_personal: bool,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<(&'static str, String)>,
}

pub fn cannot_write(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write to a temporary folder: {error}"))
}

impl Access {
    pub fn new(fetcher: &Fetcher, url: &str, credentials: &Credentials) -> Result<Self> {
        let is_personal = fetcher.is_personal();
        let mut this = Self {
            url: url.to_owned(),
            folder: Workspace::new().map_err(cannot_write)?,
            key: None,
            is_personal,
            variables: Vec::new(),
            settings: Vec::new(),
        };
        if is_personal && credentials.is_empty() {
            return Ok(this);
        }
        let mut address = Address::parse(url, SCHEMES)?;
        let admitted = fetcher.admit(&address)?;
        match (&*address.scheme, admitted.first()) {
            ("ssh", first) => this.for_ssh(&address, first, credentials)?,
            ("git", Some(first)) => (address.user, address.host) = (None, in_brackets(first)),
            ("git", None) => {}
            _ => this.for_web(&address, &admitted, credentials)?,
        }
        this.url = address.to_url();
        Ok(this)
    }

    fn for_web(&mut self, address: &Address, admitted: &[IpAddr], credentials: &Credentials) -> Result<()> {
        // git would follow a redirect past the guard, and with the header.
        self.settings.push(("http.followRedirects", "false".to_owned()));
        if !admitted.is_empty() && address.bare_host().parse::<IpAddr>().is_err() {
            let addresses: Vec<_> = admitted.iter().map(in_brackets).collect();
            let entry = format!("{}:{}:{}", address.host, address.port(), addresses.join(","));
            self.settings.push(("http.curloptResolve", entry));
        }
        if !self.is_personal {
            self.settings.extend(proxy::of(address).map(|proxy| ("http.proxy", proxy)));
        }
        if let Some((chain, key)) = credentials.client_certificate() {
            self.variables.push(("GIT_SSL_CERT", self.write("tls.crt", chain)?.into()));
            let key = SecretFile::new(&self.folder, "tls.key", format!("{key}\n").as_bytes()).map_err(cannot_write)?;
            self.variables.push(("GIT_SSL_KEY", self.key.insert(key).path().into()));
        }
        self.settings
            .extend(credentials.authorization().map(|it| ("http.extraHeader", format!("Authorization: {it}"))));
        if let Some(pem) = credentials.certificate_authority() {
            self.variables.push(("GIT_SSL_CAINFO", self.write("ca.crt", pem)?.into()));
        }
        Ok(())
    }

    fn for_ssh(&mut self, address: &Address, admitted: Option<&IpAddr>, credentials: &Credentials) -> Result<()> {
        let mut command = "ssh".to_owned();
        let missing = |name| Diagnostic::error(format!("SSH needs a `secretName` whose Secret has `{name}`"));
        match credentials.ssh_key() {
            Some(key) => {
                let key = ssh_key::loadable(key, credentials.get("password"))?;
                let key = SecretFile::new(&self.folder, "identity", format!("{key}\n").as_bytes());
                command += SSH_KEY;
                command += &self.key.insert(key.map_err(cannot_write)?).shell_word();
            }
            None if self.is_personal => {}
            None => return Err(missing("identity")),
        }
        match credentials.known_hosts() {
            Some(hosts) => {
                self.write("known_hosts", hosts)?;
                command += SSH_KNOWN_HOSTS;
            }
            None if self.is_personal => {}
            None => return Err(missing("known_hosts")),
        }
        if let Some(admitted) = admitted {
            let host = address.bare_host();
            let port = address.port();
            let known_as = if port == 22 { host.to_owned() } else { format!("[{host}]:{port}") };
            let target =
                [("TREL_ADDRESS", admitted.to_string()), ("TREL_PORT", port.to_string()), ("TREL_HOST", known_as)];
            self.variables.extend(target.map(|(name, value)| (name, value.into())));
            command += SSH_GUARDED;
        }
        self.variables.extend([("TREL_FILES", self.folder.path().into()), ("GIT_SSH_COMMAND", command.into())]);
        Ok(())
    }

    fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        self.folder.write(name, format!("{content}\n").as_bytes()).map_err(cannot_write)
    }

    /// What runs [`Self::command`].
    pub fn tool(&self, output: Size) -> Tool<'_> {
        let profile = if self.is_personal { Profile::Personal } else { Profile::Git };
        Tool { time: TIME_LIMIT, memory: MEMORY_LIMIT, output, profile, workspace: Some(&self.folder) }
    }

    pub fn repository(&self) -> PathBuf {
        self.folder.path().join("repository")
    }

    /// Three files make one, which saves a run of `git init` at each check.
    pub fn empty_repository(&self) -> Result<PathBuf> {
        for (name, content) in [("HEAD", "ref: refs/heads/main"), ("objects/.keep", ""), ("refs/.keep", "")] {
            self.write(&format!("empty/{name}"), content)?;
        }
        Ok(self.folder.path().join("empty"))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("git");
        let mut count = 0;
        if self.is_personal {
            for name in REPOSITORY_VARIABLES.iter().chain(&AGE_VARIABLES) {
                command.env_remove(name);
            }
            command.env("GIT_ALLOW_PROTOCOL", format!("{}:file", SCHEMES.join(":")));
            count = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        } else {
            command.env_clear().envs(SHARED_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
            // Without HOME, curl would look for the account's .netrc.
            command.current_dir("/").env("GIT_ALLOW_PROTOCOL", SCHEMES.join(":")).envs([
                ("GIT_CONFIG_GLOBAL", "/dev/null"),
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_TERMINAL_PROMPT", "0"),
                ("HOME", "/dev/null"),
            ]);
        }
        for (key, value) in &self.settings {
            command.env(format!("GIT_CONFIG_KEY_{count}"), key).env(format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        command.env("GIT_CONFIG_COUNT", count.to_string()).env("LC_ALL", "C").envs(self.variables.iter().cloned());
        if let Some(key) = &self.key {
            key.pass_to(&mut command);
        }
        command.args(["-c", "maintenance.auto=false", "-c", "gc.auto=0"]);
        command
    }
}

fn in_brackets(address: &IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}
