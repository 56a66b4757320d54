//! Watches releases, and gives each a task that lives as long as it does.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tracing::Instrument;

use super::Context;
use super::reconcile::Reconciler;
use crate::api::TemplateRelease;
use crate::cluster::ReleaseName;
use crate::sync::locked;

const WATCH_RETRY: Duration = Duration::from_secs(1);
const AFTER_PANIC: Duration = Duration::from_secs(10);

pub type Feed = watch::Receiver<Arc<TemplateRelease>>;

/// The latest version of every release. Dropping a sender ends that release's task.
#[derive(Default)]
pub struct Releases(Mutex<HashMap<ReleaseName, watch::Sender<Arc<TemplateRelease>>>>);

impl Releases {
    pub fn get(&self, name: &ReleaseName) -> Option<Arc<TemplateRelease>> {
        locked(&self.0).get(name).map(|sender| sender.borrow().clone())
    }

    pub fn with_dependencies(&self) -> Vec<Arc<TemplateRelease>> {
        let all = locked(&self.0);
        all.values()
            .map(|sender| sender.borrow().clone())
            .filter(|release| !release.spec.depends_on.is_empty())
            .collect()
    }

    /// Wakes the releases that may be waiting for a dependant to go.
    fn wake_deleting(&self) {
        for sender in locked(&self.0).values() {
            sender.send_if_modified(|release| release.metadata.deletion_timestamp.is_some());
        }
    }
}

pub fn name_of(release: &impl ResourceExt) -> ReleaseName {
    ReleaseName { namespace: release.namespace().unwrap_or_default(), name: release.name_any() }
}

pub async fn run(context: Arc<Context>) -> Result<(), String> {
    // The guard keeps one unreadable release from stopping the watch for all.
    let api = Api::<DeserializeGuard<TemplateRelease>>::all(context.client.for_watching());
    let config = watcher::Config { label_selector: context.options.selector.clone(), ..Default::default() };
    let mut events = watcher::watcher(api, config).boxed();
    let mut listed = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(release)) => update(&context, release),
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(release)) => {
                listed.insert(name_of(&release));
                update(&context, release);
            }
            Ok(Event::InitDone) => {
                let listed = std::mem::take(&mut listed);
                locked(&context.releases.0).retain(|name, _| listed.contains(name));
                context.releases.wake_deleting();
            }
            Ok(Event::Delete(release)) => {
                locked(&context.releases.0).remove(&name_of(&release));
                context.releases.wake_deleting();
            }
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if matches!(status.code, 400 | 403) => {
                return Err(format!("cannot list releases: {}", status.message));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot watch releases");
                tokio::time::sleep(WATCH_RETRY).await;
            }
        }
    }
    Err("the watch on releases ended".to_owned())
}

fn update(context: &Arc<Context>, release: DeserializeGuard<TemplateRelease>) {
    let name = name_of(&release);
    let mut release = match release.0 {
        Ok(release) => release,
        Err(_) => {
            return tracing::error!(release = %name, "cannot read the release: is its definition newer than trel?");
        }
    };
    // Each repeats the whole spec, and neither is used.
    release.metadata.managed_fields = None;
    release.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");

    let mut releases = locked(&context.releases.0);
    match releases.get(&name) {
        Some(sender) => drop(sender.send_replace(Arc::new(release))),
        None => {
            let (sender, feed) = watch::channel(Arc::new(release));
            let span = tracing::info_span!("reconcile", release = %name);
            tokio::spawn(supervise(context.clone(), feed).instrument(span));
            releases.insert(name, sender);
        }
    }
}

/// Starts a release's task over, from its stored state, if it panics.
async fn supervise(context: Arc<Context>, feed: Feed) {
    while let Err(error) = tokio::spawn(Reconciler::run(context.clone(), feed.clone()).in_current_span()).await {
        if !error.is_panic() {
            return;
        }
        tracing::error!("the release's task failed, which is a bug in trel; starting it again");
        tokio::time::sleep(AFTER_PANIC).await;
    }
}
