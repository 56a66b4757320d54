//! Follows the namespaces of another cluster, with the rights of its login, so that no pass of a set waits for it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::targets::Target;
use crate::api::set::Selector;
use crate::connection::{DEADLINE, Error};
use crate::sync::{Backoff, Task, locked};

const RECONNECT: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
/// A watch that has lasted this long has worked.
const STEADY: Duration = Duration::from_secs(30);

/// Those that are not being deleted, with their labels if they match.
type ByName = BTreeMap<String, Option<BTreeMap<String, String>>>;

#[derive(Default)]
pub enum Listing {
    #[default]
    Pending,
    Listed(ByName),
    Failed(Error),
}

pub struct RemoteNamespaces {
    target: Arc<Target>,
    listing: Arc<Mutex<Listing>>,
    _task: Task,
}

impl RemoteNamespaces {
    /// Notifies `wake` of each change. Without the right to watch, it lists them at each `interval`.
    pub fn follow(target: Arc<Target>, selector: &Selector, interval: Duration, wake: &Arc<Notify>) -> Self {
        let listing = Arc::<Mutex<Listing>>::default();
        let follower = Follower {
            api: Api::all(target.remote.cluster.kube()),
            selector: selector.clone(),
            listing: listing.clone(),
            wake: wake.clone(),
        };
        Self { target, listing, _task: Task::spawn(follower.run(interval)) }
    }

    pub fn is_of(&self, target: &Arc<Target>) -> bool {
        Arc::ptr_eq(&self.target, target)
    }

    pub fn listing(&self) -> MutexGuard<'_, Listing> {
        locked(&self.listing)
    }
}

struct Follower {
    api: Api<PartialObjectMeta<Namespace>>,
    selector: Selector,
    listing: Arc<Mutex<Listing>>,
    wake: Arc<Notify>,
}

impl Follower {
    async fn run(self, interval: Duration) {
        let mut failures = 0;
        loop {
            let mut is_listed = false;
            let began = Instant::now();
            let error = self.list_and_watch(&mut is_listed).await;
            failures = if is_listed && began.elapsed() > STEADY { 0 } else { failures + 1 };
            let delay = if is_listed && error.is_forbidden() { interval } else { RECONNECT.delay(failures) };
            if !is_listed {
                *locked(&self.listing) = Listing::Failed(error);
                self.wake.notify_one();
            }
            tokio::time::sleep(delay).await;
        }
    }

    /// Until that fails.
    async fn list_and_watch(&self, is_listed: &mut bool) -> Error {
        let mut events = watcher::watcher(self.api.clone(), watcher::Config::default()).boxed();
        let mut so_far = ByName::new();
        loop {
            let next = tokio::select! {
                next = events.next() => next,
                () = tokio::time::sleep(DEADLINE), if !*is_listed => {
                    return Error::Unreachable(format!("timed out after {DEADLINE:?}"));
                }
            };
            match next {
                Some(Ok(Event::Init)) => *is_listed = false,
                Some(Ok(Event::InitApply(namespace))) => {
                    self.record(&mut so_far, &namespace, true);
                }
                Some(Ok(Event::InitDone)) => {
                    *is_listed = true;
                    *locked(&self.listing) = Listing::Listed(std::mem::take(&mut so_far));
                    self.wake.notify_one();
                }
                Some(Ok(Event::Apply(namespace))) => self.update(&namespace, true),
                Some(Ok(Event::Delete(namespace))) => self.update(&namespace, false),
                // The watcher lists again by itself when its position has expired.
                Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => {}
                Some(Err(error)) => return error.into(),
                None => return Error::Unreachable("the watch ended".to_owned()),
            }
        }
    }

    fn update(&self, namespace: &PartialObjectMeta<Namespace>, exists: bool) {
        if let Listing::Listed(all) = &mut *locked(&self.listing)
            && self.record(all, namespace, exists)
        {
            self.wake.notify_one();
        }
    }

    /// Returns whether that is news.
    fn record(&self, all: &mut ByName, namespace: &PartialObjectMeta<Namespace>, exists: bool) -> bool {
        if !exists || namespace.metadata.deletion_timestamp.is_some() {
            return all.remove(&namespace.name_any()).is_some();
        }
        let labels = self.selector.select(&namespace.metadata);
        all.insert(namespace.name_any(), labels.clone()).flatten() != labels
    }
}
