//! The cluster's namespaces. A watch says when to look again, and the set's ServiceAccount does the looking.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::children::Children;
use crate::api::TemplateReleaseSet;
use crate::api::set::{Member, Selector};
use crate::cluster::Client;
use crate::operator::controller::WATCH_RETRY;
use crate::operator::problem::{Alarm, Problem, Retry};
use crate::sync::{Task, locked};

/// What one generation of a set's spec makes of the namespaces.
pub struct Namespaces {
    _watch: Task,
    is_stale: Arc<AtomicBool>,
    /// Deleted without matching. That matters only for one that still has a release.
    deleted: Arc<Mutex<HashSet<String>>>,
    retry: Retry,
    pub members: Vec<Member>,
    /// All that were not being deleted, matching or not. It is kept true of those that have a release.
    pub living: HashSet<String>,
    /// When a member last left.
    pub shrunk: Instant,
}

impl Namespaces {
    pub fn new(client: &Client, selector: &Selector, wake: &Arc<Notify>) -> Self {
        let (is_stale, wake) = (Arc::new(AtomicBool::new(true)), wake.clone());
        let deleted = Arc::<Mutex<HashSet<String>>>::default();
        let (flag, names) = (is_stale.clone(), deleted.clone());
        let watch = watch(client.for_watching(), selector.clone(), move |news| {
            match news {
                News::Members => flag.store(true, SeqCst),
                News::Deleted(name) => drop(locked(&names).insert(name)),
            }
            wake.notify_one();
        });
        let (retry, members, living) = Default::default();
        Self { _watch: Task::spawn(watch), is_stale, deleted, retry, members, living, shrunk: Instant::now() }
    }

    /// After an error, nothing here may be acted on.
    pub async fn refresh(
        &mut self,
        client: &Client,
        set: &TemplateReleaseSet,
        children: &Children,
        alarm: &mut Alarm,
    ) -> Result<(), Problem> {
        let has_release = |name: &String| children.by_namespace.get(name).is_some_and(|child| !child.is_leaving());
        let deleted = std::mem::take(&mut *locked(&self.deleted));
        self.is_stale.fetch_or(deleted.iter().any(has_release), SeqCst);
        self.retry.wait(alarm)?;
        if !self.is_stale.swap(false, SeqCst) {
            return Ok(());
        }
        let listed = client.list_metadata("/api/v1/namespaces").await.map_err(|error| {
            self.is_stale.store(true, SeqCst);
            let problem = Problem::from(error);
            Problem { message: format!("cannot list namespaces: {}", problem.message), ..problem }
        });
        let all = self.retry.record(listed, alarm)?;
        let before = std::mem::replace(&mut self.members, set.members(&all));
        let now: HashSet<_> = self.members.iter().map(|member| &member.namespace).collect();
        if before.iter().any(|member| !now.contains(&member.namespace)) {
            self.shrunk = Instant::now();
        }
        self.living =
            all.into_iter().filter(|meta| meta.deletion_timestamp.is_none()).filter_map(|meta| meta.name).collect();
        Ok(())
    }
}

enum News {
    Members,
    Deleted(String),
}

async fn watch(client: kube::Client, selector: Selector, tell: impl Fn(News)) {
    let api = Api::<PartialObjectMeta<Namespace>>::all(client);
    let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
    let mut matching: HashMap<String, BTreeMap<String, String>> = HashMap::new();
    while let Some(event) = events.next().await {
        let is_listing = matches!(event, Ok(Event::InitApply(_)));
        match event {
            Ok(Event::Apply(namespace) | Event::InitApply(namespace)) => {
                let is_member = namespace.metadata.deletion_timestamp.is_none() && selector.matches(namespace.labels());
                let (name, labels) = (namespace.name_any(), is_member.then(|| namespace.labels().clone()));
                if matching.remove(&name) != labels && !is_listing {
                    tell(News::Members);
                }
                matching.extend(labels.map(|labels| (name, labels)));
            }
            Ok(Event::Delete(namespace)) => {
                let name = namespace.name_any();
                tell(matching.remove(&name).map_or(News::Deleted(name), |_| News::Members));
            }
            Ok(Event::Init) => matching.clear(),
            Ok(Event::InitDone) => tell(News::Members),
            // The watcher lists again by itself when its position has expired.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
            Err(error) => {
                tracing::warn!(%error, "cannot watch namespaces");
                tokio::time::sleep(WATCH_RETRY).await;
            }
        }
    }
}
