//! Says when a set should look at the namespaces, or at the Secrets of its clusters, again. The set's ServiceAccount does the looking.

use std::collections::{HashMap, HashSet};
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
use crate::api::set::{Selector, TemplateReleaseSetSpec, is_skipped};
use crate::connection::Error;
use crate::sync::{Task, locked};

const RECONNECT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct MemberChange {
    /// One began or ceased to match, or a matching one has other labels, or is skipped or no longer.
    pub of_members: bool,
    /// Deleted without matching. That matters only for one that still has a release.
    pub deleted: HashSet<String>,
}

pub struct MemberWatch {
    _task: Task,
    change: Arc<Mutex<MemberChange>>,
}

impl MemberWatch {
    /// All that has happened since the last call.
    pub fn take(&self) -> MemberChange {
        std::mem::take(&mut locked(&self.change))
    }
}

impl Grant<TemplateReleaseSet> {
    pub fn watch_members(&self, spec: &TemplateReleaseSetSpec) -> MemberWatch {
        let change = Arc::<Mutex<MemberChange>>::default();
        let (kube, selector) = (self.access.cluster.kube(), spec.selector().cloned().unwrap_or_default());
        let task = if spec.is_fleet() {
            let secrets = Api::namespaced(kube, &self.name().namespace);
            Task::spawn(follow::<Secret>(self.clone(), secrets, selector, change.clone()))
        } else {
            Task::spawn(follow::<Namespace>(self.clone(), Api::all(kube), selector, change.clone()))
        };
        MemberWatch { _task: task, change }
    }
}

async fn follow<K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static>(
    grant: Grant<TemplateReleaseSet>,
    api: Api<PartialObjectMeta<K>>,
    selector: Selector,
    change: Arc<Mutex<MemberChange>>,
) {
    let tell = |deleted: Option<String>| {
        let mut change = locked(&change);
        change.of_members |= deleted.is_none();
        change.deleted.extend(deleted);
        grant.wake().notify_one();
    };
    let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
    let mut matching = HashMap::new();
    while let Some(event) = events.next().await {
        let is_listing = matches!(event, Ok(Event::InitApply(_)));
        match event {
            Ok(Event::Apply(object) | Event::InitApply(object)) => {
                let now = selector.select(&object.metadata).map(|labels| (labels, is_skipped(&object.metadata)));
                let before = matching.remove(&object.name_any());
                if before != now && !is_listing {
                    tell(None);
                }
                matching.extend(now.map(|now| (object.name_any(), now)));
            }
            Ok(Event::Delete(object)) => match matching.remove(&object.name_any()) {
                Some(_) => tell(None),
                None => tell(Some(object.name_any())),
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
