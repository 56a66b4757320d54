//! The programs that the administrator lets a kubeconfig name, to get a cloud's short-lived token for its cluster.
//!
//! They act with the operator's own identity. So the administrator says who may use each, and who may get its tokens.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::fetch::is_among_hosts;
use crate::sandbox::temp::Workspace;
use crate::sandbox::{Profile, Size, Tool};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// A token is renewed when this part of its life has passed.
const RENEW_AFTER: f64 = 0.8;
const LONGEST_LIFE: Duration = Duration::from_secs(900);
/// Nor is the program run more often than this, whatever it answers.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plugin {
    name: String,
    command: PathBuf,
    /// `$(CLUSTER)` stands for the name of the kubeconfig's cluster.
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    namespaces: Vec<String>,
    /// Names, addresses, or `*.` before a domain.
    hosts: Vec<String>,
}

/// What a kubeconfig asks for.
#[derive(Clone, serde::Serialize)]
pub(super) struct Wish {
    pub plugin: String,
    pub cluster: String,
}

#[derive(Default)]
pub struct Plugins(Vec<Arc<Plugin>>);

impl Plugins {
    pub fn read(file: &Path) -> Result<Self, String> {
        let invalid = |error: &dyn std::fmt::Display| format!("{}: {error}", file.display());
        let text = std::fs::read_to_string(file).map_err(|error| invalid(&error))?;
        let all: Vec<Plugin> = serde_saphyr::from_str(&text).map_err(|error| invalid(&error))?;
        if let Some(plugin) = all.iter().find(|plugin| !plugin.command.is_absolute() || !plugin.command.is_file()) {
            return Err(invalid(&format!("the command of `{}` is not the absolute path of a program", plugin.name)));
        }
        // Logins that name the same plugin can share a connection.
        let mut names = std::collections::HashSet::new();
        if let Some(plugin) = all.iter().find(|plugin| !names.insert(&plugin.name)) {
            return Err(invalid(&format!("there are two plugins named `{}`", plugin.name)));
        }
        Ok(Self(all.into_iter().map(Arc::new).collect()))
    }

    pub(super) fn grant(&self, wish: &Wish, namespace: &str, config: &kube::Config) -> Result<Tokens, String> {
        let is_allowed =
            |plugin: &&Arc<Plugin>| plugin.name == wish.plugin && plugin.namespaces.iter().any(|it| it == namespace);
        let plugin = self.0.iter().find(is_allowed);
        let plugin = plugin.ok_or("`exec` is not allowed, since it names no plugin that this namespace may use")?;
        let host = config.cluster_url.host().unwrap_or_default();
        if !is_among_hosts(host, &plugin.hosts) {
            return Err(format!("the plugin {} is not for the host {host}", plugin.name));
        }
        // Whoever wrote the Secret chose the authority too, and could read the token at a proxy.
        if config.proxy_url.is_some() {
            return Err("a plugin cannot be used through a proxy".to_owned());
        }
        let is_word = wish.cluster.starts_with(|first: char| first.is_ascii_alphanumeric())
            && wish.cluster.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
        if !is_word && plugin.args.iter().any(|argument| argument.contains("$(CLUSTER)")) {
            return Err("for this plugin, its cluster's name may have only letters, digits and inner `-_.`".to_owned());
        }
        Ok(Tokens { plugin: plugin.clone(), cluster: wish.cluster.clone(), last: Arc::default() })
    }
}

/// The program's answer, and until when it stands.
type Answer = (Result<HeaderValue, String>, Instant);

#[derive(Clone)]
pub(super) struct Tokens {
    plugin: Arc<Plugin>,
    cluster: String,
    last: Arc<Mutex<Option<Answer>>>,
}

impl Tokens {
    /// The value of the header `Authorization`.
    pub async fn header(&self) -> Result<HeaderValue, String> {
        let mut last = self.last.clone().lock_owned().await;
        if let Some((answer, _)) = last.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return answer.clone();
        }
        // It runs to its end even if the request is given up, so that a slow program's token serves the next.
        let this = self.clone();
        let renewal = tokio::task::spawn_blocking(move || {
            let ran = this.run().map_err(|why| format!("the plugin {}: {why}", this.plugin.name));
            let life = ran.as_ref().map_or(Duration::ZERO, |(_, life)| *life).clamp(SHORTEST_LIFE, LONGEST_LIFE);
            last.insert((ran.map(|(header, _)| header), Instant::now() + life)).0.clone()
        });
        renewal.await.map_err(|error| error.to_string())?
    }

    /// The server has refused it.
    pub async fn forget(&self, refused: &HeaderValue) {
        if let Some((_, until)) = self.last.lock().await.as_mut().filter(|(answer, _)| answer.as_ref() == Ok(refused)) {
            *until = (*until).min(Instant::now() + SHORTEST_LIFE);
        }
    }

    fn run(&self) -> Result<(HeaderValue, Duration), String> {
        let mut command = Command::new(&self.plugin.command);
        command.args(self.plugin.args.iter().map(|argument| argument.replace("$(CLUSTER)", &self.cluster)));
        let request = json!({
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "kind": "ExecCredential",
            "spec": {"interactive": false},
        });
        command.env("KUBERNETES_EXEC_INFO", request.to_string()).envs(&self.plugin.env);
        let home = Workspace::new().map_err(|error| format!("cannot write to a temporary folder: {error}"))?;
        let (memory, output) = (Size::mebibytes(512), Size::mebibytes(1));
        let tool = Tool { time: TIME_LIMIT, memory, output, profile: Profile::Personal, workspace: Some(&home) };
        // What it says is about the operator's own identity, and a release's status is for its tenant.
        let printed = tool.output(command, &[]).map_err(|_| "it has failed".to_owned())?;
        credential(&printed, Timestamp::now()).ok_or("its answer is no ExecCredential with a token".to_owned())
    }
}

/// With the time after which it is to be renewed.
fn credential(printed: &[u8], now: Timestamp) -> Option<(HeaderValue, Duration)> {
    let answer: Value = serde_json::from_slice(printed).ok()?;
    let mut header = HeaderValue::try_from(format!("Bearer {}", answer["status"]["token"].as_str()?)).ok()?;
    header.set_sensitive(true);
    let expiry = answer["status"]["expirationTimestamp"].as_str().and_then(|text| text.parse::<Timestamp>().ok());
    let left = expiry.map(|expiry| Duration::try_from(expiry.duration_since(now)).unwrap_or_default());
    Some((header, left.map_or(LONGEST_LIFE, |left| left.mul_f64(RENEW_AFTER))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_plugins_cannot_share_a_name() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let plugin = |namespace| json!({"name": "eks", "command": "/bin/sh", "namespaces": [namespace], "hosts": []});
        std::fs::write(&file, json!([plugin("a"), plugin("b")]).to_string()).unwrap();
        assert!(Plugins::read(file.path()).is_err_and(|error| error.ends_with("two plugins named `eks`")));
    }

    #[test]
    fn a_plugin_serves_only_its_namespaces_and_hosts_directly_and_with_a_plain_name() {
        let plugin = "{name: eks, command: /a, args: [$(CLUSTER)], namespaces: [fleet], hosts: ['*.eks.example.com']}";
        let plugins = Plugins(vec![Arc::new(serde_saphyr::from_str(plugin).unwrap())]);
        for (line, expected) in [
            ("eks prod fleet https://A.eks.example.com", ""),
            ("sh prod fleet https://a.eks.example.com", "names no plugin"),
            ("eks prod shop https://a.eks.example.com", "names no plugin"),
            ("eks prod fleet https://aeks.example.com", "not for the host"),
            ("eks prod fleet https://a.eks.example.com.example.org", "not for the host"),
            ("eks prod fleet https://a.eks.example.com http://example.org", "through a proxy"),
            ("eks --role=admin fleet https://a.eks.example.com", "only letters"),
        ] {
            let words: Vec<_> = line.split(' ').collect();
            let mut config = kube::Config::new(words[3].parse().unwrap());
            config.proxy_url = words.get(4).map(|proxy| proxy.parse().unwrap());
            let wish = Wish { plugin: words[0].to_owned(), cluster: words[1].to_owned() };
            let error = plugins.grant(&wish, words[2], &config).err().unwrap_or_default();
            assert!(error.contains(expected) && error.is_empty() == expected.is_empty(), "{line}: {error}");
        }
    }

    #[test]
    fn a_token_is_renewed_before_it_expires() {
        let life = |expiry: Value| {
            let answer = json!({"status": {"token": "a", "expirationTimestamp": expiry}}).to_string();
            credential(answer.as_bytes(), "2030-01-01T00:00:00Z".parse().unwrap()).unwrap().1.as_secs()
        };
        assert_eq!([json!("2030-01-01T00:01:40Z"), json!("2029-01-01T00:00:00Z"), json!(null)].map(life), [80, 0, 900]);
    }
}
