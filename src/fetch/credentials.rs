//! What a source's Secret holds. The keys are those that Flux and `kubectl create secret` use.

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
const KEYS: [&str; 8] =
    ["username", "password", "bearerToken", "identity", "ssh-privatekey", "known_hosts", "ca.crt", DOCKER_CONFIG];

/// It cannot be printed. The default is no credentials.
#[derive(Clone, Default)]
pub struct Credentials(Arc<BTreeMap<&'static str, String>>);

impl Credentials {
    pub fn new(data: &BTreeMap<String, Vec<u8>>) -> Result<Self> {
        // `echo` and editors add line ends that are no part of a password, and that ssh cannot read in a key.
        let clean = |bytes| String::from_utf8_lossy(bytes).replace('\r', "").trim_end_matches('\n').to_owned();
        let known = KEYS.into_iter().filter_map(|key| Some((key, clean(data.get(key)?))));
        let this = Self(Arc::new(known.collect()));
        if this.0.is_empty() {
            return Err(Diagnostic::error(format!("it has none of the keys {}", KEYS.join(", "))));
        }
        if this.get("bearerToken").is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Diagnostic::error("its bearerToken is not one word of ASCII"));
        }
        if this.get(DOCKER_CONFIG).is_some_and(|config| serde_json::from_str::<Value>(config).is_err()) {
            return Err(Diagnostic::error(format!("its {DOCKER_CONFIG} is not valid JSON")));
        }
        Ok(this)
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ssh_key(&self) -> Option<&str> {
        self.get("identity").or(self.get("ssh-privatekey"))
    }

    pub fn known_hosts(&self) -> Option<&str> {
        self.get("known_hosts")
    }

    pub fn certificate_authority(&self) -> Option<&str> {
        self.get("ca.crt")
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
    pub fn registry_authorization(&self, repository: &Address) -> Option<String> {
        let Some(config) = self.get(DOCKER_CONFIG) else { return self.authorization() };
        let config: Value = serde_json::from_str(config).ok()?;
        let wanted = registry_name(&format!("{}{}", repository.authority(), repository.path));
        let entries = config["auths"].as_object()?.iter().map(|(name, entry)| (registry_name(name), entry));
        let (_, entry) =
            entries.filter(|(name, _)| files::is_within(&wanted, name)).max_by_key(|(name, _)| name.len())?;
        match entry["auth"].as_str().filter(|encoded| !encoded.is_empty()) {
            Some(encoded) => Some(format!("Basic {}", encoded.trim())),
            None => Some(basic(entry["username"].as_str()?, entry["password"].as_str()?)),
        }
    }

    /// Is the same only for the same credentials.
    pub fn fingerprint(&self) -> String {
        hex::encode(Sha256::digest(serde_json::json!(*self.0).to_string()))
    }

    /// Masks what a server may have echoed.
    pub fn hide(&self, mut error: Diagnostic) -> Diagnostic {
        let sent = ["password", "bearerToken"].into_iter().filter_map(|key| self.get(key)).map(str::to_owned);
        Secrets::from_iter(sent.chain(self.authorization())).scrub(std::slice::from_mut(&mut error));
        error
    }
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
            assert_eq!(credentials.registry_authorization(&address), user.map(|user| basic(user, "p")), "{repository}");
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
