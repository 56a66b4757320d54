//! Watches releases and sets, and gives each a task that lives as long as it does.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tracing::Instrument;

use super::metrics::Stage;
use super::reconcile::Reconciler;
use super::startup::Startup;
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

pub(super) trait Kind:
    kube::Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
    const NOUN: &str;

    fn registry(context: &Context) -> &Registry<Self>;

    fn task(context: Arc<Context>, feed: Feed<Self>) -> impl Future<Output = ()> + Send + 'static;

    /// Tells others of a change to one object, or with no name to any.
    fn announce(_: &Context, _: Option<&ReleaseName>, _is_gone: bool) {}
}

impl Kind for TemplateRelease {
    const NOUN: &str = "release";

    fn registry(context: &Context) -> &Registry<Self> {
        &context.releases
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

    fn task(context: Arc<Context>, feed: Feed<Self>) -> impl Future<Output = ()> + Send + 'static {
        set::Reconciler::run(context, feed)
    }
}

pub async fn run(context: Arc<Context>) -> Result<(), String> {
    let sets = async {
        // A set would take a release that is not listed yet for missing.
        context.releases.listed.notified().await;
        context.rolling.open_after(locked(&context.releases.by_name).len());
        follow::<TemplateReleaseSet>(&context, None).await
    };
    tokio::try_join!(follow::<TemplateRelease>(&context, Some(Startup::default())), sets).map(drop)
}

/// Only the first list of a `startup` can fail for good. After that there are releases to look after.
async fn follow<K: Kind>(context: &Arc<Context>, mut startup: Option<Startup>) -> Result<(), String> {
    // The guard keeps one unreadable object from stopping the watch for all.
    let api = Api::<DeserializeGuard<K>>::all(context.client.for_watching());
    let config = watcher::Config { label_selector: Some(context.options.shard.selector()), ..Default::default() };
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
                startup = None;
                K::announce(context, None, true);
            }
            Ok(Event::Delete(object)) => {
                let name = name_of(&object);
                locked(&registry.by_name).remove(&name);
                K::announce(context, Some(&name), true);
            }
            // The watcher lists again by itself when its position has expired.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
            Err(error) => {
                if let watcher::Error::InitialListFailed(kube::Error::Api(status)) = &error
                    && matches!(status.code, 400 | 403)
                    && let Some(startup) = &mut startup
                    && startup.is_hopeless(&context.client).await
                {
                    return Err(format!("cannot list {}s: {}", K::NOUN, status.message));
                }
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
            tokio::spawn(supervise(context.clone(), feed));
            by_name.insert(name, sender);
        }
    }
}

/// Runs one pass, in a span of its own. A drain waits for it, and lets no other begin.
pub(super) async fn pass<K: Kind>(context: Arc<Context>, object: Arc<K>, work: impl Future<Output = ()>) {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    let _running = context.passes.read().await;
    let (id, name, generation) = (COUNT.fetch_add(1, Ordering::Relaxed), name_of(&*object), object.meta().generation);
    // At the highest level, so that a warning names its release whatever --log-level is.
    let span = tracing::error_span!("reconcile", kind = %K::NOUN, object = %name, generation, id);
    let (_timer, start) = (context.metrics.time(Stage::Reconcile), std::time::Instant::now());
    work.instrument(span.clone()).await;
    tracing::debug!(parent: &span, seconds = start.elapsed().as_secs_f64(), "reconciled");
}

/// Runs a pass, and cuts it off if its object leaves the watch: another shard may be at work on it already.
/// Intent is stored before it is acted on, so that is as safe as a crash.
pub(super) async fn pass_while_watched<K: Kind>(
    context: Arc<Context>,
    object: Arc<K>,
    mut feed: Feed<K>,
    work: impl Future<Output = ()>,
) {
    // A clean-up ends by making its object leave.
    let is_deleted = object.meta().deletion_timestamp.is_some();
    tokio::select! {
        biased;
        () = async { while feed.changed().await.is_ok() {} }, if !is_deleted => {}
        () = pass(context, object, work) => {}
    }
}

/// Starts a task over, from its stored state, if it panics.
async fn supervise<K: Kind>(context: Arc<Context>, feed: Feed<K>) {
    while let Err(error) = tokio::spawn(K::task(context.clone(), feed.clone())).await {
        if !error.is_panic() {
            return;
        }
        let name = name_of(&**feed.borrow());
        tracing::error!("the task of the {} {name} failed, which is a bug in trel; starting it again", K::NOUN);
        tokio::time::sleep(AFTER_PANIC).await;
    }
}
