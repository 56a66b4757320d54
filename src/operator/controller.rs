//! Watches releases and sets, and gives each a task that lives as long as it does.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tracing::Instrument;

use super::reconcile::Reconciler;
use super::{Context, set};
use crate::api::{TemplateRelease, TemplateReleaseSet};
use crate::cluster::ReleaseName;
use crate::sync::locked;

pub const WATCH_RETRY: Duration = Duration::from_secs(1);
const AFTER_PANIC: Duration = Duration::from_secs(10);

pub type Feed<K = TemplateRelease> = watch::Receiver<Arc<K>>;

/// The latest version of every object of one kind. Dropping a sender ends that object's task.
pub struct Registry<K> {
    by_name: Mutex<HashMap<ReleaseName, watch::Sender<Arc<K>>>>,
    listed: Notify,
}

impl<K> Default for Registry<K> {
    fn default() -> Self {
        Self { by_name: Mutex::default(), listed: Notify::new() }
    }
}

impl<K> Registry<K> {
    pub fn get(&self, name: &ReleaseName) -> Option<Arc<K>> {
        locked(&self.by_name).get(name).map(|sender| sender.borrow().clone())
    }

    pub fn filter(&self, is_wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        let all = locked(&self.by_name);
        all.values().map(|sender| sender.borrow().clone()).filter(|object| is_wanted(object)).collect()
    }

    fn wake(&self, is_concerned: impl Fn(&K) -> bool) {
        for sender in locked(&self.by_name).values() {
            sender.send_if_modified(|object| is_concerned(object));
        }
    }
}

impl Registry<TemplateRelease> {
    pub fn with_dependencies(&self) -> Vec<Arc<TemplateRelease>> {
        self.filter(|release| !release.spec.depends_on.is_empty())
    }
}

pub fn name_of(object: &impl ResourceExt) -> ReleaseName {
    ReleaseName { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
}

trait Kind: kube::Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {
    const NOUN: &str;

    fn registry(context: &Context) -> &Registry<Self>;

    fn span(name: &ReleaseName) -> tracing::Span;

    fn task(context: Arc<Context>, feed: Feed<Self>) -> impl Future<Output = ()> + Send + 'static;

    /// Tells others of a change to one object, or with no name to any.
    fn announce(_: &Context, _: Option<&ReleaseName>, _is_gone: bool) {}
}

impl Kind for TemplateRelease {
    const NOUN: &str = "release";

    fn registry(context: &Context) -> &Registry<Self> {
        &context.releases
    }

    fn span(name: &ReleaseName) -> tracing::Span {
        tracing::info_span!("reconcile", release = %name)
    }

    fn task(context: Arc<Context>, feed: Feed<Self>) -> impl Future<Output = ()> + Send + 'static {
        Reconciler::run(context, feed)
    }

    fn announce(context: &Context, name: Option<&ReleaseName>, is_gone: bool) {
        if is_gone {
            // They may be waiting for a dependant to go.
            context.releases.wake(|release| release.metadata.deletion_timestamp.is_some());
        }
        context.sets.wake(|set| name.is_none_or(|name| set.target_of(&name.namespace, &name.name).is_some()));
    }
}

impl Kind for TemplateReleaseSet {
    const NOUN: &str = "set";

    fn registry(context: &Context) -> &Registry<Self> {
        &context.sets
    }

    fn span(name: &ReleaseName) -> tracing::Span {
        tracing::info_span!("reconcile", set = %name)
    }

    fn task(context: Arc<Context>, feed: Feed<Self>) -> impl Future<Output = ()> + Send + 'static {
        set::Reconciler::run(context, feed)
    }
}

pub async fn run(context: Arc<Context>) -> Result<(), String> {
    let sets = async {
        // A set would take a release that is not listed yet for missing.
        context.releases.listed.notified().await;
        follow::<TemplateReleaseSet>(&context).await
    };
    tokio::try_join!(follow::<TemplateRelease>(&context), sets).map(drop)
}

async fn follow<K: Kind>(context: &Arc<Context>) -> Result<(), String> {
    // The guard keeps one unreadable object from stopping the watch for all.
    let api = Api::<DeserializeGuard<K>>::all(context.client.for_watching());
    let config = watcher::Config { label_selector: context.options.selector.clone(), ..Default::default() };
    let mut events = watcher::watcher(api, config).boxed();
    let (registry, mut listed) = (K::registry(context), HashSet::new());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(object)) => {
                let name = name_of(&object);
                update(context, object);
                K::announce(context, Some(&name), false);
            }
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => {
                listed.insert(name_of(&object));
                update(context, object);
            }
            Ok(Event::InitDone) => {
                let listed = std::mem::take(&mut listed);
                locked(&registry.by_name).retain(|name, _| listed.contains(name));
                registry.listed.notify_one();
                K::announce(context, None, true);
            }
            Ok(Event::Delete(object)) => {
                let name = name_of(&object);
                locked(&registry.by_name).remove(&name);
                K::announce(context, Some(&name), true);
            }
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if matches!(status.code, 400 | 403) => {
                return Err(format!("cannot list {}s: {}", K::NOUN, status.message));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot watch {}s", K::NOUN);
                tokio::time::sleep(WATCH_RETRY).await;
            }
        }
    }
    Err(format!("the watch on {}s ended", K::NOUN))
}

fn update<K: Kind>(context: &Arc<Context>, object: DeserializeGuard<K>) {
    let name = name_of(&object);
    let Ok(mut object) = object.0 else {
        return tracing::error!("cannot read the {} {name}: is its definition newer than trel?", K::NOUN);
    };
    // Each repeats the whole spec, and neither is used.
    object.meta_mut().managed_fields = None;
    object.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");

    let mut by_name = locked(&K::registry(context).by_name);
    match by_name.get(&name) {
        Some(sender) => drop(sender.send_replace(Arc::new(object))),
        None => {
            let (sender, feed) = watch::channel(Arc::new(object));
            tokio::spawn(supervise(context.clone(), feed).instrument(K::span(&name)));
            by_name.insert(name, sender);
        }
    }
}

/// Starts a task over, from its stored state, if it panics.
async fn supervise<K: Kind>(context: Arc<Context>, feed: Feed<K>) {
    while let Err(error) = tokio::spawn(K::task(context.clone(), feed.clone()).in_current_span()).await {
        if !error.is_panic() {
            return;
        }
        tracing::error!("the {}'s task failed, which is a bug in trel; starting it again", K::NOUN);
        tokio::time::sleep(AFTER_PANIC).await;
    }
}
