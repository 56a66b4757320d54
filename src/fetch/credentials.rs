//! What a source's Secret holds. The keys are those that Flux, kapp-controller and `kubectl create secret` use.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::address::Address;
use crate::engine::Secrets;
use crate::files;
use crate::yaml::{Diagnostic, Result};

pub const DOCKER_CONFIG: &str = ".dockerconfigjson";
const GITHUB_APP_KEY: &str = "githubAppPrivateKey";

/// Each key, with its other names.
const KEYS: &[(&str, &[&str])] = &[
    ("username", &[]),
    ("password", &[]),
    ("bearerToken", &[]),
    ("token", &[]),
    ("identity", &["ssh-privatekey"]),
    ("known_hosts", &["ssh-knownhosts"]),
    ("ca.crt", &["caFile"]),
    ("tls.crt", &["certFile"]),
    ("tls.key", &["keyFile"]),
    (DOCKER_CONFIG, &[]),
    (GITHUB_APP_KEY, &[]),
    ("githubAppID", &["githubAppClientID"]),
    ("githubAppInstallationID", &[]),
    ("githubAppInstallationOwner", &[]),
    ("githubAppBaseURL", &[]),
];

/// How to log in to a registry. It cannot be printed.
#[derive(Clone, PartialEq)]
pub enum Login {
    /// An Authorization header, for the registry or its token service.
    Header(String),
    /// Docker's `identitytoken`, which the token service trades for a token.
    RefreshToken(String),
    /// One that the registry itself takes.
    Token(String),
}

/// It cannot be printed. The default is no credentials.
#[derive(Clone, Default)]
pub struct Credentials(Arc<BTreeMap<&'static str, String>>);

impl Credentials {
    pub fn new(data: &BTreeMap<String, Vec<u8>>) -> Result<Self> {
        // `echo` and editors add line ends that are no part of a password, and that ssh cannot read in a key.
        let clean = |bytes| String::from_utf8_lossy(bytes).replace('\r', "").trim_end_matches('\n').to_owned();
        let known = KEYS.iter().filter_map(|(key, others)| {
            Some((*key, clean([key].into_iter().chain(*others).find_map(|name| data.get(*name))?)))
        });
        let this = Self(Arc::new(known.collect()));
        if this.0.is_empty() {
            let keys: Vec<_> = KEYS.iter().map(|(key, _)| *key).take_while(|key| *key != "githubAppID").collect();
            return Err(Diagnostic::error(format!("it has none of the keys {}", keys.join(", "))));
        }
        if this.get("bearerToken").is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Diagnostic::error("its bearerToken is not one word of ASCII"));
        }
        if this.get(DOCKER_CONFIG).is_some_and(|config| serde_json::from_str::<Value>(config).is_err()) {
            return Err(Diagnostic::error(format!("its {DOCKER_CONFIG} is not valid JSON")));
        }
        Ok(this)
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Tools that write a Secret from a template leave the keys that are not used empty.
    fn filled(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|text| !text.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ssh_key(&self) -> Option<&str> {
        self.get("identity")
    }

    pub fn known_hosts(&self) -> Option<&str> {
        self.get("known_hosts")
    }

    pub fn certificate_authority(&self) -> Option<&str> {
        self.filled("ca.crt")
    }

    /// The chain and its key.
    pub fn client_certificate(&self) -> Option<(&str, &str)> {
        self.filled("tls.crt").zip(self.filled("tls.key"))
    }

    pub fn github_app_key(&self) -> Option<&str> {
        self.get(GITHUB_APP_KEY)
    }

    /// The same with this login in the place of its own.
    pub fn with_password(&self, user: &str, password: &str) -> Self {
        let mut keys = BTreeMap::clone(&self.0);
        keys.remove("bearerToken");
        keys.extend([("username", user.to_owned()), ("password", password.to_owned())]);
        Self(keys.into())
    }

    /// What may be used with another server: whom to trust, and a Docker configuration, which names its registries.
    pub fn for_others(&self) -> Self {
        let kept = ["ca.crt", DOCKER_CONFIG].into_iter().filter_map(|key| Some((key, self.get(key)?.to_owned())));
        Self(Arc::new(kept.collect()))
    }

    /// The value of the Authorization header.
    pub fn authorization(&self) -> Option<String> {
        // Git hosts take a token as the password of any user.
        let password = || Some(basic(self.get("username").unwrap_or("git"), self.get("password")?));
        self.get("bearerToken").map(|token| format!("Bearer {token}")).or_else(password)
    }

    /// The same for a repository in a registry. Of a Docker configuration, the most specific entry counts.
    pub fn registry_login(&self, repository: &Address) -> Option<Login> {
        let own = || {
            let token = || self.get("token").map(|token| Login::Token(token.to_owned()));
            self.authorization().map(Login::Header).or_else(token)
        };
        self.docker_login(repository).or_else(own)
    }

    fn docker_login(&self, repository: &Address) -> Option<Login> {
        let config: Value = serde_json::from_str(self.get(DOCKER_CONFIG)?).ok()?;
        let wanted = registry_name(&format!("{}{}", repository.authority(), repository.path));
        let entries = config["auths"].as_object()?.iter().map(|(name, entry)| (registry_name(name), entry));
        let entries = entries.filter(|(name, _)| files::is_within(&wanted, name));
        let logins = entries.filter_map(|(name, entry)| Some((name.len(), login_in(entry)?)));
        logins.max_by_key(|(length, _)| *length).map(|(_, login)| login)
    }

    /// Is the same only for the same credentials.
    pub fn fingerprint(&self) -> String {
        hex::encode(Sha256::digest(serde_json::json!(*self.0).to_string()))
    }

    /// Masks what a server may have echoed.
    pub fn hide(&self, mut error: Diagnostic) -> Diagnostic {
        let sent = ["password", "bearerToken", "token"].into_iter().filter_map(|key| self.get(key)).map(str::to_owned);
        Secrets::from_iter(sent.chain(self.authorization())).scrub(std::slice::from_mut(&mut error));
        error
    }
}

/// Of one entry in a Docker configuration. Go reads its fields in any case, and base64 across lines.
fn login_in(entry: &Value) -> Option<Login> {
    let written = |name: &str| entry.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str();
    let word = |name: &str| written(name).map(|text| text.replace(char::is_whitespace, "")).filter(|it| !it.is_empty());
    if let Some(token) = word("registrytoken") {
        return Some(Login::Token(token));
    }
    if let Some(token) = word("identitytoken") {
        return Some(Login::RefreshToken(token));
    }
    Some(Login::Header(match word("auth") {
        Some(encoded) => format!("Basic {encoded}"),
        None => basic(written("username")?, written("password")?),
    }))
}

pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// A registry, and perhaps a path in it, without the differences in spelling that Docker allows.
pub fn registry_name(written: &str) -> String {
    let name = written.split_once("://").map_or(written, |(_, rest)| rest).trim_end_matches('/');
    let name = name.strip_suffix("/v1").or(name.strip_suffix("/v2")).unwrap_or(name);
    let hub = ["index.docker.io", "registry-1.docker.io"].iter().find(|alias| files::is_within(name, alias));
    hub.map_or_else(|| name.to_owned(), |alias| name.replacen(alias, "docker.io", 1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with(key: &str, value: &str) -> Result<Credentials> {
        Credentials::new(&BTreeMap::from([(key.to_owned(), value.into())]))
    }

    #[test]
    fn a_docker_configuration_gives_each_registry_only_its_own_login() {
        let login = |user: &str| json!({"username": user, "password": "p"});
        let auths =
            json!({"https://index.docker.io/v1/": login("hub"), "r.example": login("all"), "r.example/a": login("a")});
        let credentials = with(DOCKER_CONFIG, &json!({"auths": auths}).to_string()).unwrap();
        for (repository, user) in [
            ("docker.io/team/app", Some("hub")),
            ("r.example/a/b", Some("a")),
            ("r.example/ab", Some("all")),
            ("r.example:5000/a", None),
            ("r.example.org/a", None),
        ] {
            let address = Address::web(&format!("https://{repository}")).unwrap();
            let expected = user.map(|user| Login::Header(basic(user, "p")));
            assert!(credentials.registry_login(&address) == expected, "{repository}");
        }
    }

    #[test]
    fn a_docker_configuration_is_read_as_go_reads_it() {
        for auths in [
            json!({"r.example": {"auth": "bWU6\ncA==\n"}}),
            json!({"r.example": {"auth": "bWU6cA=="}, "https://r.example": {}}),
            json!({"r.example": {"Username": "me", "Password": "p"}}),
        ] {
            let credentials = with(DOCKER_CONFIG, &json!({"auths": auths}).to_string()).unwrap();
            let login = credentials.registry_login(&Address::web("https://r.example/a").unwrap());
            assert!(login == Some(Login::Header(basic("me", "p"))), "{auths}");
        }
    }

    #[test]
    fn a_token_stays_one_header_and_out_of_errors() {
        assert!(with("bearerToken", "a\nHost: b").is_err() && with("tokn", "a").is_err());
        let credentials = with("bearerToken", "hunter2\r\n").unwrap();
        assert_eq!(credentials.authorization().unwrap(), "Bearer hunter2");
        assert_eq!(
            credentials.hide(Diagnostic::error("remote: hunter2 expired")).message(),
            "remote: (secret) expired"
        );
    }
}
