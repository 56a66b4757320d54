//! The cluster's namespaces. A watch says when to look again, and the set's ServiceAccount does the looking.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::api::TemplateReleaseSet;
use crate::api::set::{Member, Selector};
use crate::cluster::Client;
use crate::operator::controller::WATCH_RETRY;
use crate::operator::problem::{Alarm, Problem, Retry};
use crate::sync::Task;

/// What one generation of a set's spec makes of the namespaces.
pub struct Namespaces {
    _watch: Task,
    is_stale: Arc<AtomicBool>,
    retry: Retry,
    pub members: Vec<Member>,
    /// All that are not being deleted, matching or not.
    pub living: HashSet<String>,
    /// When a member last left.
    pub shrunk: Instant,
}

impl Namespaces {
    pub fn new(client: &Client, selector: &Selector, wake: &Arc<Notify>) -> Self {
        let (is_stale, wake) = (Arc::new(AtomicBool::new(true)), wake.clone());
        let flag = is_stale.clone();
        let watch = watch(client.for_watching(), selector.clone(), move || {
            flag.store(true, SeqCst);
            wake.notify_one();
        });
        let (retry, members, living) = Default::default();
        Self { _watch: Task::spawn(watch), is_stale, retry, members, living, shrunk: Instant::now() }
    }

    /// After an error, nothing here may be acted on.
    pub async fn refresh(
        &mut self,
        client: &Client,
        set: &TemplateReleaseSet,
        alarm: &mut Alarm,
    ) -> Result<(), Problem> {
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

async fn watch(client: kube::Client, selector: Selector, changed: impl Fn()) {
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
                    changed();
                }
                matching.extend(labels.map(|labels| (name, labels)));
            }
            Ok(Event::Delete(namespace)) => {
                matching.remove(&namespace.name_any());
                changed();
            }
            Ok(Event::Init) => matching.clear(),
            Ok(Event::InitDone) => changed(),
            Err(error) => {
                tracing::warn!(%error, "cannot watch namespaces");
                tokio::time::sleep(WATCH_RETRY).await;
            }
        }
    }
}
