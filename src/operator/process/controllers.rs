//! Watches releases and sets, gives each a task, and tells each of the changes to others that concern it.

use std::collections::BTreeMap;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::core::{ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::sync::Notify;

use super::options::Options;
use super::startup::{RECONNECT, Startup};
use crate::api::notify::Receiver;
use crate::api::{Kind, Reason, ReleaseName};
use crate::connection::{Cluster, Error, Plugins};
use crate::operator::access::{Access, Targets};
use crate::operator::inputs::Tools;
use crate::operator::notify::Outbox;
use crate::operator::report::{Readiness, Sample};
use crate::operator::runtime::{Controller, Registry, Runtime};
use crate::operator::{release, set};

pub struct Controllers {
    pub runtime: Arc<Runtime>,
    pub outbox: Arc<Outbox>,
    access: Arc<Access>,
    cluster: Cluster,
    tools: Arc<Tools>,
    releases: Arc<release::Shared>,
    sets: Arc<set::Shared>,
}

/// A page is held whole and untyped, with all its `managedFields`.
const PAGE_SIZE: u32 = 100;
/// A sweep lists the state of all releases, so many deletions share one.
const BETWEEN_SWEEPS: Duration = Duration::from_secs(60);

enum Change {
    Of(ReleaseName),
    /// Anything may have changed.
    Listed,
}

impl Controllers {
    pub fn new(
        options: &Options,
        cluster: Cluster,
        (plugins, receivers): (Plugins, Vec<Receiver>),
        tools: Tools,
    ) -> Self {
        let tools = Arc::new(tools);
        let warn = |group: &str, kind: &str, error: &Error| tracing::warn!(kind, group, %error, "cannot watch");
        let hub = options.hub_name.clone().unwrap_or_else(|| tools.keys.hub_name());
        let named = (hub.clone(), options.hub_name.is_some());
        let outbox = Outbox::new(&options.notify, receivers, named, tools.fetcher.clone(), tools.metrics.clone());
        let access =
            Access::new(cluster.clone(), tools.keys.clone(), Targets::new(options.guard.clone(), plugins, hub), warn);
        let max_rolling = options.max_rolling.map(usize::from);
        let releases = Arc::new(release::Shared::new(tools.clone(), outbox.clone(), max_rolling, options.orphan_after));
        let sets = Arc::new(set::Shared {
            tools: tools.clone(),
            outbox: outbox.clone(),
            sets: Registry::default(),
            releases: releases.releases.clone(),
            shard: options.shard.clone(),
        });
        Self {
            runtime: Runtime::new(access.clone(), tools.metrics.clone()),
            outbox,
            access,
            cluster,
            tools,
            releases,
            sets,
        }
    }

    pub async fn run(&self) -> Result<(), String> {
        let listed = Notify::new();
        let releases = self.follow::<release::Release>(&self.releases, &self.releases.releases, true, |change| {
            self.announce(&change);
            if let Change::Listed = change {
                listed.notify_one();
            }
        });
        let sets = async {
            // A set would take a release that is not listed yet for missing.
            listed.notified().await;
            self.releases.rolling.open_after(self.releases.releases.count());
            let follow = self.follow::<set::Set>(&self.sets, &self.sets.sets, false, drop);
            tokio::select! {
                result = follow => result,
                never = self.keep_sweeping() => never,
            }
        };
        tokio::try_join!(releases, sets).map(drop)
    }

    async fn keep_sweeping(&self) -> ! {
        loop {
            match self.access.sweep(|name| self.releases.releases.get(name).is_some()).await {
                Ok(secrets) => {
                    if secrets > 0 {
                        tracing::info!(secrets, "deleted the stored state of releases that are gone");
                    }
                    self.access.until_sweep_is_wanted().await;
                }
                Err(error) => tracing::warn!(%error, "cannot delete the stored state of releases that are gone"),
            }
            tokio::time::sleep(BETWEEN_SWEEPS).await;
        }
    }

    fn announce(&self, change: &Change) {
        self.sets.sets.wake_all(|set| match change {
            Change::Of(name) => set.target_of(&name.namespace, &name.name).is_some(),
            Change::Listed => true,
        });
    }

    /// With `is_start`, the first list can fail for good. After that there are releases to look after.
    async fn follow<C: Controller>(
        &self,
        shared: &Arc<C::Shared>,
        registry: &Registry<C::Object>,
        is_start: bool,
        announce: impl Fn(Change),
    ) -> Result<(), String> {
        let update = |mut object: DynamicObject| {
            // Each repeats the whole spec, and neither is used.
            object.metadata.managed_fields = None;
            object.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");
            let name = ReleaseName::of(&object);
            if let Some(feed) = registry.update(object.into()) {
                self.runtime.spawn::<C>(shared, feed);
            }
            name
        };
        // Untyped, so that one object which this version cannot read does not stop the watch for all.
        let api = Api::<DynamicObject>::all_with(self.cluster.kube(), &ApiResource::erase::<C::Object>(&()));
        let label_selector = Some(self.sets.shard.selector());
        let config = watcher::Config { label_selector, page_size: Some(PAGE_SIZE), ..Default::default() };
        let mut events = watcher::watcher(api, config).boxed();
        let mut startup = is_start.then(Startup::default);
        let mut listed = HashSet::new();
        let noun = C::Object::NOUN;
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(object)) => announce(Change::Of(update(object))),
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    listed.insert(update(object));
                }
                Ok(Event::InitDone) => {
                    if registry.keep_only(&std::mem::take(&mut listed)) {
                        self.access.sweep_soon();
                    }
                    startup = None;
                    announce(Change::Listed);
                }
                Ok(Event::Delete(object)) => {
                    let name = ReleaseName::of(&object);
                    registry.remove(&name);
                    self.access.sweep_soon();
                    announce(Change::Of(name));
                }
                // The watcher lists again by itself when its position has expired.
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
                Err(error) => {
                    if let watcher::Error::InitialListFailed(kube::Error::Api(status)) = &error
                        && matches!(status.code, 400 | 403)
                        && let Some(startup) = &mut startup
                        && startup.is_hopeless(&self.cluster).await
                    {
                        return Err(format!("cannot list {noun}s: {}", status.message));
                    }
                    tracing::warn!(%error, "cannot watch {noun}s");
                    tokio::time::sleep(RECONNECT).await;
                }
            }
        }
        Err(format!("the watch on {noun}s ended"))
    }

    pub fn sample(&self) -> Sample {
        let mut resources = Vec::new();
        let mut clusters = BTreeMap::new();
        for release in self.releases.releases.filter(|_| true) {
            if let Some(cluster) = &release.spec.cluster {
                let ready = release.status.as_ref().and_then(|status| status.conditions.find("Ready"));
                let is_cut_off = ready.is_some_and(|ready| ready.reason == Reason::ClusterUnreachable.to_string());
                let secret = (ReleaseName::of(&*release).namespace, cluster.secret_name.clone());
                *clusters.entry(secret).or_insert(true) &= !is_cut_off;
            }
            resources.push(Readiness::of(&*release, release.status.as_ref().map(|status| &status.conditions)));
        }
        for set in self.sets.sets.filter(|_| true) {
            resources.push(Readiness::of(&*set, set.status.as_ref().map(|status| &status.conditions)));
        }
        let queues = vec![
            ("concurrency", self.tools.turns.waiting()),
            ("checks", self.tools.checks.waiting()),
            ("workers", self.tools.workers.waiting()),
            ("rolling", self.releases.rolling.waiting()),
            ("notifications", self.outbox.waiting()),
        ];
        Sample {
            resources,
            clusters,
            queues,
            failing_watches: self.access.watch_failures(None).len(),
            caches: self.tools.fetcher.cache_use().collect(),
        }
    }
}
