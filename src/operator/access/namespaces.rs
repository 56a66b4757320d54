//! Says when a set should look at the namespaces, or at the Secrets of its clusters, again. The set's ServiceAccount does the looking.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};

use super::grant::Grant;
use crate::api::TemplateReleaseSet;
use crate::api::set::{Selector, TemplateReleaseSetSpec};
use crate::connection::Error;
use crate::sync::{Task, locked};

const RECONNECT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct NamespaceChange {
    /// A namespace began or ceased to match, or a matching one has other labels.
    pub of_members: bool,
    /// Deleted without matching. That matters only for one that still has a release.
    pub deleted: HashSet<String>,
}

pub struct NamespaceWatch {
    _task: Task,
    change: Arc<Mutex<NamespaceChange>>,
}

impl NamespaceWatch {
    /// All that has happened since the last call.
    pub fn take(&self) -> NamespaceChange {
        std::mem::take(&mut locked(&self.change))
    }
}

impl Grant<TemplateReleaseSet> {
    pub fn watch_namespaces(&self, spec: &TemplateReleaseSetSpec) -> NamespaceWatch {
        let change = Arc::<Mutex<NamespaceChange>>::default();
        let (kube, selector) = (self.access.cluster.kube(), spec.selector().cloned().unwrap_or_default());
        let task = if spec.is_fleet() {
            let secrets = Api::namespaced(kube, &self.name().namespace);
            Task::spawn(follow::<Secret>(self.clone(), secrets, selector, change.clone()))
        } else {
            Task::spawn(follow::<Namespace>(self.clone(), Api::all(kube), selector, change.clone()))
        };
        NamespaceWatch { _task: task, change }
    }
}

async fn follow<K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static>(
    grant: Grant<TemplateReleaseSet>,
    api: Api<PartialObjectMeta<K>>,
    selector: Selector,
    change: Arc<Mutex<NamespaceChange>>,
) {
    let tell = |deleted: Option<String>| {
        let mut change = locked(&change);
        change.of_members |= deleted.is_none();
        change.deleted.extend(deleted);
        grant.wake().notify_one();
    };
    let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
    let mut matching: HashMap<String, BTreeMap<String, String>> = HashMap::new();
    while let Some(event) = events.next().await {
        let is_listing = matches!(event, Ok(Event::InitApply(_)));
        match event {
            Ok(Event::Apply(namespace) | Event::InitApply(namespace)) => {
                let is_member = namespace.metadata.deletion_timestamp.is_none() && selector.matches(namespace.labels());
                let labels = is_member.then(|| namespace.labels().clone());
                let before = matching.remove(&namespace.name_any());
                if before != labels && !is_listing {
                    tell(None);
                }
                matching.extend(labels.map(|labels| (namespace.name_any(), labels)));
            }
            Ok(Event::Delete(namespace)) => match matching.remove(&namespace.name_any()) {
                Some(_) => tell(None),
                None => tell(Some(namespace.name_any())),
            },
            Ok(Event::Init) => matching.clear(),
            Ok(Event::InitDone) => tell(None),
            // The watcher lists again by itself when its position has expired.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
            Err(error) => {
                (grant.access.on_watch_error)("", &K::kind(&()), &Error::Unreachable(error.to_string()));
                tokio::time::sleep(RECONNECT).await;
            }
        }
    }
}
