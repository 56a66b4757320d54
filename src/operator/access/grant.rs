//! What the operator does with its own rights on behalf of one release or set, and nothing more.

use std::marker::PhantomData;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::account::ServiceAccount;
use super::claims::Holder;
use super::events::Events;
use super::reads::Reads;
use super::recent::Recent;
use super::targets::{Followed, Target, Targets};
use crate::api::{Kind, Masked, Reason, ReleaseName, TemplateRelease, TemplateReleaseSet};
use crate::apply::{Managers, Releases};
use crate::connection::{Cluster, Error, Live, Login, Reached, Resource, Scoped, Subscription, WatchFailure, escaped};
use crate::k8s::ObjectId;
use crate::operator::report::{MAX_NAMED, NotReady, Notices};
use crate::state::{Keys, Store};
use crate::wording::abridged;

/// Keeps a release or a set until the operator has cleaned up after it.
pub const FINALIZER: &str = "trel.dev/cleanup";

pub struct Access {
    pub(super) cluster: Cluster,
    /// Hears of a watch that failed, with its group and kind.
    pub(super) on_watch_error: fn(&str, &str, &Error),
    keys: Keys,
    home: Followed,
    targets: Targets,
    events: Events,
    recent: Arc<Recent>,
    pub(super) sweep_wanted: Notify,
}

impl Access {
    pub fn new(cluster: Cluster, keys: Keys, targets: Targets, on_watch_error: fn(&str, &str, &Error)) -> Arc<Self> {
        Arc::new(Self {
            home: Followed::everywhere(&cluster, on_watch_error),
            targets,
            events: Events::new(cluster.clone()),
            recent: Arc::default(),
            sweep_wanted: Notify::new(),
            on_watch_error,
            keys,
            cluster,
        })
    }

    /// Those that fail, of all or of the subscriptions that notify `wake`.
    pub fn watch_failures(&self, wake: Option<&Arc<Notify>>) -> Vec<WatchFailure> {
        self.home.watch_failures(wake)
    }

    pub fn grant<K: Kind>(self: &Arc<Self>, object: &K) -> Grant<K> {
        let subject = Subject { name: ReleaseName::of(object), uid: object.uid().unwrap_or_default() };
        Grant { access: self.clone(), subject: Arc::new(subject), wake: Arc::default(), away: None, kind: PhantomData }
    }
}

struct Subject {
    name: ReleaseName,
    uid: String,
}

struct Away {
    target: Arc<Target>,
    /// Has the rights of the release's kubeconfig.
    client: Scoped,
    followed: Arc<Followed>,
    /// The release's name in that cluster.
    owner: ReleaseName,
}

pub struct Grant<K> {
    pub(super) access: Arc<Access>,
    subject: Arc<Subject>,
    wake: Arc<Notify>,
    /// `None` if the objects are in the operator's own cluster.
    away: Option<Arc<Away>>,
    kind: PhantomData<fn() -> K>,
}

impl<K> Clone for Grant<K> {
    fn clone(&self) -> Self {
        Self {
            access: self.access.clone(),
            subject: self.subject.clone(),
            wake: self.wake.clone(),
            away: self.away.clone(),
            kind: PhantomData,
        }
    }
}

/// The name that an object's state is stored under.
pub(super) fn stored_name<K: Kind>(mut name: ReleaseName) -> ReleaseName {
    if K::NOUN != TemplateRelease::NOUN {
        // No release has a slash in its name.
        name.name = format!("{}s/{}", K::NOUN, name.name);
    }
    name
}

pub(super) fn resource_of<K: Kind>() -> Resource {
    Resource::new(&K::api_version(&()), &K::plural(&()), true)
}

impl<K: Kind> Grant<K> {
    pub fn name(&self) -> &ReleaseName {
        &self.subject.name
    }

    pub fn uid(&self) -> &str {
        &self.subject.uid
    }

    /// Brings the object's task back for another pass.
    pub fn wake(&self) -> &Arc<Notify> {
        &self.wake
    }

    pub(super) fn own(&self) -> Scoped {
        self.access.cluster.on_behalf_of(&self.name().namespace)
    }

    /// The cluster as a ServiceAccount of the object's own namespace.
    pub fn client(&self, service_account: &str) -> Scoped {
        self.access.cluster.as_service_account(&self.name().namespace, service_account)
    }

    /// The cluster that the objects are in: the same, unless the release names another.
    pub fn target_client(&self, service_account: &str) -> Scoped {
        self.away.as_ref().map_or_else(|| self.client(service_account), |away| away.client.clone())
    }

    /// The name under which the objects are applied.
    pub fn owner(&self) -> &ReleaseName {
        self.away.as_ref().map_or(self.name(), |away| &away.owner)
    }

    pub fn is_at_home(&self) -> bool {
        self.away.is_none()
    }

    /// The other cluster that the objects are in.
    pub fn target(&self) -> Option<Arc<Target>> {
        self.away.as_ref().map(|away| away.target.clone())
    }

    /// Wakes the task whenever that cluster comes or goes.
    pub fn connect(&self, login: Login) -> Result<Arc<Target>, String> {
        let target = self.access.targets.get(login, &self.name().namespace, &self.access.cluster)?;
        target.remote.listen(&self.wake);
        Ok(target)
    }

    fn followed(&self) -> &Followed {
        self.away.as_ref().map_or(&self.access.home, |away| &away.followed)
    }

    pub fn service_account(&self, name: &str) -> ServiceAccount {
        ServiceAccount { client: self.own(), namespace: self.name().namespace.clone(), name: name.to_owned() }
    }

    /// RBAC would honour bindings to a ServiceAccount that is gone, so it has to be looked for.
    pub async fn has_service_account(&self, reads: &Reads, name: &str) -> Result<bool, Error> {
        reads.forget_changed();
        let id = ObjectId::new("", "ServiceAccount", &self.name().namespace, name);
        reads.exists(&self.own(), &Resource::new("v1", "serviceaccounts", true), &id).await
    }

    /// Reads that wake the task when what they read changes.
    pub fn reads(&self) -> Reads {
        Reads::new(self.access.home.all.subscribe(&self.wake), self.access.recent.clone())
    }

    /// The same in the cluster that the objects are in.
    pub fn target_reads(&self) -> Reads {
        let recent = if self.is_at_home() { self.access.recent.clone() } else { Arc::default() };
        Reads::new(self.followed().all.subscribe(&self.wake), recent)
    }

    fn failures_away(&self) -> Vec<WatchFailure> {
        self.away.as_ref().map(|away| away.followed.watch_failures(Some(&self.wake))).unwrap_or_default()
    }

    /// Which changes the object would not hear of, if there are any.
    pub fn describe_watch_failures(&self, notices: &Notices) -> Option<Masked> {
        let at_home = self.access.watch_failures(Some(&self.wake)).into_iter().map(|failure| (failure, ""));
        let away = self.failures_away().into_iter().map(|failure| (failure, ", so it is read at each `interval`"));
        let failures: Vec<_> = at_home.chain(away).collect();
        let lines = failures
            .iter()
            .map(|(WatchFailure { kind, why, .. }, instead)| format!("cannot watch the kind {kind}{instead}: {why}"));
        (!failures.is_empty()).then(|| notices.mask(&abridged(lines, MAX_NAMED, "; ")))
    }

    pub fn store(&self) -> Store {
        Store::new(self.own(), &self.access.keys, stored_name::<K>(self.name().clone()), self.uid().to_owned())
    }

    /// The metadata of whatever has the object's name now.
    pub async fn look_again(&self) -> Result<Option<ObjectMeta>, Error> {
        self.own().metadata(&resource_of::<K>(), &self.name().namespace, &self.name().name).await
    }

    /// Whether the kind's definition is being deleted. The API server then deletes all of its objects, which means
    /// that trel is being uninstalled, and not that anyone wants their workloads gone.
    pub async fn is_uninstalling(&self) -> Result<bool, NotReady> {
        let name = format!("{}.{}", K::plural(&()), K::group(&()));
        match self.own().metadata(&Resource::definitions(), "", &name).await {
            Ok(found) => Ok(found.is_none_or(|definition| definition.deletion_timestamp.is_some())),
            Err(error) => Err(NotReady::new(Reason::ApiUnavailable, format!("cannot read its definition: {error}"))),
        }
    }

    /// It fails if the finalizers are no longer those of `object`.
    pub async fn set_finalizer(&self, object: &K, is_wanted: bool) -> Result<(), NotReady> {
        let others = object.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let wanted: Vec<_> = others.chain(is_wanted.then_some(FINALIZER)).collect();
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": self.uid()},
            {"op": "test", "path": "/metadata/finalizers", "value": object.meta().finalizers},
            {"op": "add", "path": "/metadata/finalizers", "value": wanted},
        ]);
        match self.own().json_patch::<IgnoredAny>(&self.path()?, &patch).await {
            Ok(_) => Ok(()),
            Err(error) => Err(NotReady::new(Reason::ApiUnavailable, format!("cannot change its finalizers: {error}"))),
        }
    }

    /// Returns the new resourceVersion.
    pub async fn write_status(&self, status: &K::Status) -> Result<Option<String>, Error> {
        #[derive(Deserialize)]
        struct Written {
            metadata: ObjectMeta,
        }
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": self.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let written: Written = self.own().json_patch(&format!("{}/status", self.path()?), &patch).await?;
        Ok(written.metadata.resource_version)
    }

    /// An Event that cannot be written fails nothing.
    pub async fn publish(&self, object: &K, notices: &Notices) {
        for notice in notices.take() {
            let regarding = object.object_ref(&());
            if let Err(error) = Box::pin(self.access.events.publish(&regarding, &notice)).await {
                notices.log_debug(format!("cannot write an Event: {error}"));
            }
        }
    }

    pub(super) fn path(&self) -> Result<String, Error> {
        resource_of::<K>().path(&self.name().namespace, &self.name().name)
    }
}

impl Grant<TemplateRelease> {
    /// The name that this installation takes in a cluster where a release has nothing yet.
    pub fn hub(&self) -> &str {
        &self.access.targets.hub
    }

    /// From here on the objects are in that cluster, under the name of that hub.
    pub fn aim_at(&mut self, target: &Arc<Target>, reached: &Reached, hub: &str) {
        self.away = Some(Arc::new(Away {
            target: target.clone(),
            client: target.remote.cluster.on_behalf_of(&self.name().namespace),
            followed: target.followed(reached),
            owner: self.name().of_hub(Some(hub)),
        }));
    }

    pub fn aim_at_home(&mut self) {
        self.away = None;
    }

    /// Whether another cluster refuses one of the release's watches.
    pub fn must_poll(&self) -> bool {
        !self.failures_away().is_empty()
    }

    /// Has what the release has read there, and cannot watch, count as changed.
    pub fn doubt_unwatched(&self) {
        self.followed().all.doubt_unwatched(&self.wake);
    }

    /// Wakes the task when one of the release's objects changes.
    pub fn watch_managed(&self) -> Subscription<Managers> {
        self.followed().managed.subscribe(&self.wake)
    }

    pub fn claims(&self) -> Holder {
        self.followed().claims.holder(self.name())
    }

    pub fn rivals(&self) -> Releases {
        Releases::seen_by(self.own())
    }

    /// Whether the watch on the kind of one of its objects fails. In another cluster they are then polled.
    pub fn is_blind_to_drift(&self) -> bool {
        self.is_at_home() && !self.access.home.managed.failures(Some(&self.wake)).is_empty()
    }

    /// Whoever may create a release here may know whether its neighbours are Ready, and at which commit. `judge` gets
    /// the neighbour, and must pass on no more than that. `None` if there is no such release.
    pub async fn judge_neighbour<T>(
        &self,
        name: &str,
        reads: &mut NeighbourReads,
        judge: impl FnOnce(&Live) -> T,
    ) -> Result<Option<T>, Error> {
        let id = ObjectId::new("trel.dev", "TemplateRelease", &self.name().namespace, name);
        let reads = reads.0.get_or_insert_with(|| self.reads());
        reads.forget_changed();
        let found = reads.get(&self.own(), &resource_of::<TemplateRelease>().api_version, &id).await?;
        Ok(found.map(|live| judge(&live)))
    }

    /// Whether the template of this set, in the release's namespace, says Orphan now.
    pub async fn set_orphans(&self, set: &str) -> Result<bool, Error> {
        let sets = resource_of::<TemplateReleaseSet>().collection(&self.name().namespace)?;
        let found: Vec<Value> =
            self.own().list(&format!("{sets}?fieldSelector=metadata.name%3D{}", escaped(set))).await?;
        Ok(found.iter().any(|set| set["spec"]["template"]["spec"]["deletionPolicy"] == "Orphan"))
    }

    pub async fn is_namespace_deleted(&self) -> Result<bool, Error> {
        let found = self.own().metadata(&Resource::new("v1", "namespaces", false), "", &self.name().namespace).await?;
        Ok(found.is_none_or(|namespace| namespace.deletion_timestamp.is_some()))
    }

    /// Whether an Event says that the release's Job of this UID has completed. Events last an hour.
    pub async fn has_job_completed(&self, namespace: &str, uid: &str) -> Result<bool, Error> {
        let events = Resource::new("v1", "events", true).collection(namespace)?;
        let selector = escaped(&format!("involvedObject.uid={uid},reason=Completed"));
        let client = self.away.as_ref().map_or_else(|| self.own(), |away| away.client.clone());
        match client.list_metadata(&format!("{events}?fieldSelector={selector}")).await {
            Err(error) if error.is_forbidden() && !self.is_at_home() => Ok(false),
            found => Ok(!found?.is_empty()),
        }
    }
}

/// What was read with the operator's rights, which must not be found among a release's own reads.
#[derive(Default)]
pub struct NeighbourReads(Option<Reads>);
