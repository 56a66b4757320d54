//! A connection to another cluster, which knows whether that answers and which cluster it is.
//!
//! It asks only at first, after a request has gone badly, and while the cluster is down.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::cluster::Cluster;
use super::dial::dial;
use super::error::Error;
use super::gate::{Gate, Gated};
use super::login::Login;
use crate::fetch::Guard;
use crate::sync::{Backoff, Task, locked};

const PROBE_TIMEOUT: Duration = Duration::from_secs(6);
const BETWEEN_PROBES: Duration = Duration::from_secs(1);
const WHILE_DOWN: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
const NO_API_SERVER: &str = "it is no Kubernetes API server";

/// Tells one cluster from another. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub server: String,
    /// Covers the certificates that the server is checked against.
    pub authority: String,
    /// That of the namespace kube-system, if the credentials may read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

impl Identity {
    /// `None` if only the objects in it can tell.
    pub fn is_same(&self, other: &Self) -> Option<bool> {
        match (&self.uid, &other.uid) {
            (Some(one), Some(other)) => Some(one == other),
            _ => (self.server == other.server && self.authority == other.authority).then_some(true),
        }
    }
}

pub struct Reached {
    pub identity: Identity,
    /// Whether the credentials may watch every kind in all namespaces at once.
    pub watches_everything: bool,
}

#[derive(Clone, Default)]
pub enum Reach {
    #[default]
    Connecting,
    Up(Arc<Reached>),
    Down(String),
    /// Another cluster has taken its place at that address. This connection stays shut.
    Replaced,
}

#[derive(Default)]
struct News {
    gate: Arc<Gate>,
    reach: Mutex<Reach>,
    listeners: Mutex<Vec<Weak<Notify>>>,
}

impl News {
    fn announce(&self, reach: Reach) {
        let is_up = matches!(reach, Reach::Up(_));
        let before = std::mem::replace(&mut *locked(&self.reach), reach.clone());
        self.gate.set_open(is_up);
        if std::mem::discriminant(&before) != std::mem::discriminant(&reach) {
            locked(&self.listeners).iter().filter_map(Weak::upgrade).for_each(|wake| wake.notify_one());
        }
    }
}

pub struct Remote {
    /// Its requests fail at once unless the cluster is up.
    pub cluster: Cluster,
    news: Arc<News>,
    _keeper: Task,
}

impl Remote {
    /// It does not wait for the cluster. Writes are fenced as those of `home` are.
    pub fn connect(login: &Login, guard: &Arc<Guard>, home: &Cluster) -> Result<Self, String> {
        let dial = || dial(login, Some(guard.clone()));
        let news = Arc::<News>::default();
        let cluster = home.sibling(Gated { inner: dial()?, gate: news.gate.clone() });
        let identity = Identity { server: login.server(), authority: login.authority(), uid: None };
        let keeper = Task::spawn(keep_gate(home.sibling(dial()?), identity, news.clone()));
        Ok(Self { cluster, news, _keeper: keeper })
    }

    pub fn reach(&self) -> Reach {
        locked(&self.news.reach).clone()
    }

    /// Ends once some request has been waiting for long.
    pub async fn until_slow(&self) {
        self.news.gate.until_slow().await;
    }

    /// Notifies `wake` whenever the cluster comes or goes.
    pub fn listen(&self, wake: &Arc<Notify>) {
        let mut listeners = locked(&self.news.listeners);
        if listeners.len().is_power_of_two() {
            listeners.retain(|listener| listener.strong_count() > 0);
        }
        listeners.push(Arc::downgrade(wake));
    }
}

async fn keep_gate(cluster: Cluster, mut known: Identity, news: Arc<News>) {
    let mut failures = 0;
    loop {
        let probed = tokio::time::timeout(PROBE_TIMEOUT, probe(&cluster, known.clone())).await;
        match probed.unwrap_or_else(|_| Err(format!("no answer within {PROBE_TIMEOUT:?}"))) {
            Ok(reached) if known.is_same(&reached.identity) == Some(false) => return news.announce(Reach::Replaced),
            Ok(reached) => {
                failures = 0;
                known.uid = reached.identity.uid.clone().or(known.uid);
                news.announce(Reach::Up(Arc::new(reached)));
                tokio::time::sleep(BETWEEN_PROBES).await;
                news.gate.doubt.notified().await;
            }
            Err(why) => {
                news.announce(Reach::Down(why));
                tokio::time::sleep(WHILE_DOWN.delay(failures)).await;
                failures += 1;
            }
        }
    }
}

/// Until a server has shown itself to be an API server, nothing that it says is repeated.
async fn probe(cluster: &Cluster, identity: Identity) -> Result<Reached, String> {
    let describe = |error: Error| match error {
        Error::Api(status) if status.code == 401 => "it does not accept the credentials".to_owned(),
        Error::Api(status) if status.code == 403 => "the credentials may not use it, or impersonate there".to_owned(),
        Error::Api(status) => format!("it answers with the HTTP status {}", status.code),
        Error::Unreachable(why) => why,
        _ => NO_API_SERVER.to_owned(),
    };
    let client = cluster.as_self();
    let versions: Option<Value> = client.get_at("/api").await.map_err(describe)?;
    if versions.is_none_or(|versions| versions["kind"] != "APIVersions") {
        return Err(NO_API_SERVER.to_owned());
    }
    // A proxy may not pass the path on, and a cluster may keep it to its administrators.
    if let Some(error) = cluster.readiness().await.err().filter(|error| !matches!(error.code(), Some(403 | 404))) {
        return Err(if error.code().is_some() { "its API server is not ready".to_owned() } else { describe(error) });
    }
    let uid = match client.get_at::<Value>("/api/v1/namespaces/kube-system").await {
        Err(error) if error.is_forbidden() => None,
        found => found.map_err(describe)?.and_then(|found| Some(found["metadata"]["uid"].as_str()?.to_owned())),
    };
    let review = json!({"spec": {"resourceAttributes": {"verb": "watch", "group": "*", "resource": "*"}}});
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let watches_everything = match client.send_json::<Value>(Method::POST, path, &review).await {
        Err(error) if error.is_forbidden() => false,
        answer => answer.map_err(describe)?["status"]["allowed"] == true,
    };
    Ok(Reached { identity: Identity { uid, ..identity }, watches_everything })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_uid_decides_and_without_one_only_the_same_address_and_authority_do() {
        let identity = |text: &str| {
            let parts: Vec<_> = text.split(' ').map(str::to_owned).collect();
            Identity { server: parts[0].clone(), authority: parts[1].clone(), uid: parts.get(2).cloned() }
        };
        for (one, other, expected) in [
            ("eu ca 1", "moved new 1", Some(true)),
            ("eu ca 1", "eu ca 2", Some(false)),
            ("eu ca 1", "eu ca", Some(true)),
            ("eu ca", "us ca", None),
            ("eu ca", "eu new 1", None),
        ] {
            assert_eq!(identity(one).is_same(&identity(other)), expected, "{one} and {other}");
        }
    }
}
