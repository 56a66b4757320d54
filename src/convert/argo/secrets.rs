//! The Secrets in which Argo CD keeps its clusters and the logins of its repositories.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::convert::{Remainder, Tree};
use crate::yaml::Node;

pub const TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";
pub const LOCAL_NAME: &str = "in-cluster";
pub const LOCAL_SERVER: &str = "https://kubernetes.default.svc";

/// The logins that trel reads under the same keys.
const SAME_KEYS: [&str; 3] = ["password", "bearerToken", "githubAppPrivateKey"];
/// The keys that trel does not read, and what to do about each.
const OTHER_KEYS: &[(&str, &str)] = &[
    ("sshPrivateKey", "set `secretName` to a Secret with `identity` and `known_hosts`"),
    ("tlsClientCertData", "set `secretName` to a Secret with `tls.crt` and `tls.key`"),
    ("githubAppEnterpriseBaseUrl", "set `secretName` to a Secret that has it as `githubAppBaseURL`"),
    ("gcpServiceAccountKey", "set `secretName` to a Secret with a login"),
    ("useAzureWorkloadIdentity", "set `secretName` to a Secret with a login"),
];
/// The same for keys that are no part of a login.
const SETTINGS: &[(&str, &str)] = &[
    ("insecure", "trel checks the server: give the source a Secret with `ca.crt` or `known_hosts`"),
    ("proxy", "set HTTPS_PROXY for the operator"),
    ("enableLfs", "trel does not fetch the files that are in Git LFS"),
];

pub struct Secret {
    pub document: Node,
    data: BTreeMap<String, String>,
}

impl Secret {
    fn new(document: Node) -> Self {
        let mut data = BTreeMap::new();
        for (key, value) in document.get("data").into_iter().flat_map(|map| map.entries()) {
            // What is encrypted does not decode, but the key still counts.
            let text = value.to_string();
            let decoded = BASE64_STANDARD.decode(text.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            data.insert(key.to_string(), decoded.unwrap_or(text));
        }
        for (key, value) in document.get("stringData").into_iter().flat_map(|map| map.entries()) {
            data.insert(key.to_string(), value.to_string());
        }
        Self { document, data }
    }

    /// Empty if it is not there.
    pub fn get(&self, key: &str) -> &str {
        self.data.get(key).map_or("", |value| value.trim())
    }

    fn has(&self, key: &str) -> bool {
        !matches!(self.get(key), "" | "false")
    }

    fn has_login(&self) -> bool {
        SAME_KEYS.iter().chain(OTHER_KEYS.iter().map(|(key, _)| key)).any(|key| self.has(key))
    }

    fn name(&self) -> &str {
        self.document.str_at(&["metadata", "name"]).unwrap_or_default()
    }
}

pub fn of_type(tree: &dyn Tree, wanted: &str) -> Vec<Secret> {
    let label = ["metadata", "labels", TYPE_LABEL];
    tree.all("", "Secret").into_iter().filter(|secret| secret.str_at(&label) == Some(wanted)).map(Secret::new).collect()
}

pub fn is_local(server: &str) -> bool {
    let rest = server.trim_end_matches('/').trim_end_matches(":443").strip_prefix(LOCAL_SERVER);
    matches!(rest, Some("" | ".cluster.local"))
}

/// How a source reaches its repository.
#[derive(Default)]
pub struct Access {
    pub secret_name: Option<String>,
    pub is_plain_http: bool,
}

/// The repository's own Secret counts if it has a login, and else the `repo-creds` with the longest prefix.
pub fn access(spec: &mut Remainder, tree: &dyn Tree, url: &str) -> Access {
    let wanted = comparable(url);
    let own = of_type(tree, "repository").into_iter().find(|secret| comparable(secret.get("url")) == wanted);
    let shared = of_type(tree, "repo-creds")
        .into_iter()
        .filter(|secret| secret.has("url") && wanted.starts_with(&comparable(secret.get("url"))))
        .max_by_key(|secret| secret.get("url").len());
    let found: Vec<_> = own.iter().chain(&shared).collect();

    let mut access = Access::default();
    for secret in &found {
        access.is_plain_http |= secret.has("insecureOCIForceHttp");
        warn_of(spec, secret, SETTINGS);
    }
    let Some(secret) = found.iter().find(|secret| secret.has_login()) else {
        if url.starts_with("ssh://") || (url.contains('@') && !url.contains("://")) {
            spec.caution(&format!("no Secret for {url} is among the files"), OTHER_KEYS[0].1);
        }
        return access;
    };
    if warn_of(spec, secret, OTHER_KEYS) {
        return access;
    }
    warn_if_elsewhere(spec, secret);
    access.secret_name = Some(secret.name().to_owned());
    access
}

/// The name of a cluster's Secret, which trel reads as it is.
pub fn cluster_login(spec: &mut Remainder, secret: &Secret) -> String {
    let config: Value = secret.get("config").parse().unwrap_or_default();
    let refused = [
        ("/awsAuthConfig", "name a plugin of the operator in its place"),
        ("/execProviderConfig", "name a plugin of the operator in its place"),
        ("/tlsClientConfig/insecure", "put the server's authority in `caData`"),
    ];
    for (pointer, advice) in refused {
        if config.pointer(pointer).is_some_and(|value| value.is_object() || value == true) {
            let field = pointer[1..].replace('/', ".");
            spec.caution(&format!("trel refuses `{field}` in the Secret {}", secret.name()), advice);
        }
    }
    let limits =
        [("namespaces", "narrow its token, or set `cluster.serviceAccount`"), ("project", "limit who may read it")];
    warn_of(spec, secret, &limits);
    warn_if_elsewhere(spec, secret);
    secret.name().to_owned()
}

fn warn_if_elsewhere(spec: &mut Remainder, secret: &Secret) {
    let namespace = secret.document.str_at(&["metadata", "namespace"]);
    if namespace.zip(spec.namespace.as_deref()).is_some_and(|(theirs, own)| theirs != own) {
        let difference = format!("the Secret {} with its login is in another namespace", secret.name());
        spec.caution(&difference, "copy it to the release's namespace");
    }
}

/// Returns whether the Secret has any of the keys.
fn warn_of(spec: &mut Remainder, secret: &Secret, keys: &[(&str, &str)]) -> bool {
    let found: Vec<_> = keys.iter().filter(|(key, _)| secret.has(key)).collect();
    for (key, advice) in &found {
        spec.caution(&format!("trel does not read `{key}` of the Secret {}", secret.name()), advice);
    }
    !found.is_empty()
}

fn comparable(url: &str) -> String {
    let url = url.to_lowercase();
    url.trim_start_matches("oci://").trim_end_matches('/').trim_end_matches(".git").to_owned()
}
