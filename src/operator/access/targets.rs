//! The clusters that objects go to. A connection and its watches are shared by the releases with the same credentials.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tokio::sync::Notify;

use super::claims::Claims;
use crate::apply::Managers;
use crate::connection::{Cluster, Error, Login, Plugins, Reach, Reached, Remote, WatchFailure, Watches};
use crate::fetch::Guard;
use crate::sync::{Share, Shares, holding_until, locked};

/// How much of each kind of work one other cluster may have under way, and how much of it for one namespace.
const PLACES: (usize, usize) = (32, 8);

/// Work that has places of its own in each other cluster.
#[derive(Clone, Copy)]
pub enum Queue {
    LocalChecks,
    /// Those that ask the servers of sources.
    RemoteChecks,
    Turns,
    LargePasses,
}

/// What is followed and claimed in one cluster.
pub(super) struct Followed {
    pub managed: Arc<Watches<Managers>>,
    pub all: Arc<Watches<()>>,
    pub claims: Arc<Claims>,
}

impl Followed {
    pub fn everywhere(cluster: &Cluster, on_error: fn(&str, &str, &Error)) -> Self {
        let (managed, all) = (Watches::new(cluster.clone(), on_error), Watches::new(cluster.clone(), on_error));
        Self { managed, all, claims: Arc::default() }
    }

    fn by_namespace(cluster: &Cluster, on_error: fn(&str, &str, &Error)) -> Self {
        let managed = Watches::by_namespace(cluster.clone(), on_error);
        Self { managed, all: Watches::by_namespace(cluster.clone(), on_error), claims: Arc::default() }
    }

    /// Those that fail, of all or of the subscriptions that notify `wake`.
    pub fn watch_failures(&self, wake: Option<&Arc<Notify>>) -> Vec<WatchFailure> {
        let mut failures = [self.managed.failures(wake), self.all.failures(wake)].concat();
        failures.sort();
        failures.dedup_by(|a, b| (&a.group, &a.kind) == (&b.group, &b.kind));
        failures
    }
}

/// Another cluster, as one login reaches it.
pub struct Target {
    pub(super) remote: Remote,
    pub server: String,
    /// Claims go with the login too: a server can say that it is any cluster, and must not block the real one's objects.
    followed: OnceLock<Arc<Followed>>,
    by_queue: [Shares; 4],
}

impl Target {
    pub fn reach(&self) -> Reach {
        self.remote.reach()
    }

    pub async fn until_slow(&self) {
        self.remote.until_slow().await;
    }

    pub async fn take(&self, queue: Queue, namespace: &str) -> Share {
        self.by_queue[queue as usize].take(namespace).await
    }

    /// Keeps places that releases in other clusters wait for too, until the work ends or this cluster is slow.
    pub async fn unless_slow<P, T>(&self, places: P, work: impl Future<Output = T>) -> T {
        holding_until(self.until_slow(), places, work).await
    }

    pub(super) fn followed(&self, reached: &Reached) -> Arc<Followed> {
        // The releases' conditions tell of a watch that fails. A log line for each attempt would flood the log.
        let quiet = |_: &str, _: &str, _: &Error| {};
        let make = if reached.watches_everything { Followed::everywhere } else { Followed::by_namespace };
        self.followed.get_or_init(|| Arc::new(make(&self.remote.cluster, quiet))).clone()
    }
}

pub struct Targets {
    guard: Arc<Guard>,
    plugins: Plugins,
    /// Stands for this installation in other clusters.
    pub(super) hub: String,
    by_login: Mutex<HashMap<[u8; 32], Weak<Target>>>,
}

impl Targets {
    pub fn new(guard: Guard, plugins: Plugins, hub: String) -> Self {
        Self { guard: Arc::new(guard), plugins, hub, by_login: Mutex::default() }
    }

    pub(super) fn get(&self, mut login: Login, namespace: &str, home: &Cluster) -> Result<Arc<Target>, String> {
        login.allow(&self.plugins, namespace)?;
        let mut by_login = locked(&self.by_login);
        let known = by_login.get(&login.fingerprint()).and_then(Weak::upgrade);
        if let Some(target) = known.filter(|target| !matches!(target.reach(), Reach::Replaced)) {
            return Ok(target);
        }
        let remote = Remote::connect(&login, &self.guard, home)?;
        let by_queue = std::array::from_fn(|_| Shares::with_limit(PLACES.0, PLACES.1));
        let target = Arc::new(Target { remote, server: login.server(), followed: OnceLock::new(), by_queue });
        by_login.retain(|_, target| target.strong_count() > 0);
        by_login.insert(login.fingerprint(), Arc::downgrade(&target));
        Ok(target)
    }
}
