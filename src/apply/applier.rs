//! One release's requests about its objects, from which the verbs in the other files are made.

use std::collections::HashSet;

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::{Value, json};

use super::fields::FieldSet;
use super::ignore::{self, IgnoreRule};
use super::keep::Force;
use super::keep::Record;
use super::managers::{RELEASED, is_shortened, manager_of};
use super::manifest::{Manifest, scale_target};
use super::ownership::Ownership;
use super::summary::Fingerprint;
use crate::api::ReleaseName;
use crate::connection::{Error, Live, Resource, Scoped, escaped};
use crate::k8s::{MAX_DEPTH, ObjectId, depth};
use crate::yaml::Path;

/// A write that rests on a read is retried when the object changes in between.
pub(super) const ATTEMPTS: usize = 6;

/// A kind, its strategy field, and the strategy that forbids the `rollingUpdate` block which the server defaulted.
const STRATEGIES: &[(&str, &str, &str)] =
    &[("Deployment", "strategy", "Recreate"), ("StatefulSet", "updateStrategy", "OnDelete")];

/// What a dry run found that a write would take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Create,
    /// One plain apply.
    Update,
    /// An apply that depends on the live object, which has ignored fields or fields to claim.
    Merge,
    /// The same, for an object that Helm installed.
    AdoptFromHelm,
    /// The same, for an object that another release hands over.
    TakeOver,
    /// Only trel's label, for an object that is created once and exists.
    Label,
    /// Deleting the object and creating it again.
    Replace,
    /// Creating a Namespace that then belongs to no release, or letting go of one that was this release's.
    Provide,
    /// None: the object has been handed to another release, or had only to exist.
    Yield,
}

/// An object just after a write.
pub struct Applied {
    pub live: Live,
    /// `None` if something was added by hand during the write, so that it is looked at again.
    pub fingerprint: Option<Fingerprint>,
}

/// Whether a merge first takes over the fields that people and earlier owners hold, which costs a write.
#[derive(Clone, Copy)]
pub enum Claim {
    IfAny,
    /// A dry run has shown that the apply wins them all by itself.
    Needless,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Deletion {
    Plain,
    /// Only if it has not changed since it was judged: someone may just have marked it to be kept, or taken it over.
    IfUnchanged,
    LeavingDependents,
    DryRun,
}

/// Says whether a release exists, and nothing else. A release need not be allowed to see its rivals.
#[derive(Clone)]
pub struct Releases(Scoped);

impl Releases {
    pub fn seen_by(client: Scoped) -> Self {
        Self(client)
    }

    async fn exists(&self, release: &ReleaseName) -> Result<bool, Error> {
        let releases = Resource::new("trel.dev/v1alpha1", "templatereleases", true);
        Ok(self.0.metadata(&releases, &release.namespace, &release.name).await?.is_some())
    }
}

pub struct Applier {
    /// Acts as the release's ServiceAccount.
    pub client: Scoped,
    pub releases: Releases,
    pub release: ReleaseName,
    pub ignore: Vec<IgnoreRule>,
    pub autoscaled: HashSet<ObjectId>,
    /// The manifests that it is given are those that were last applied.
    pub repairs: bool,
    pub force: Force,
}

/// What to send for an object that exists.
pub(super) struct Desired {
    pub body: Value,
    pub ignored: Vec<Path>,
    /// What stays with its present owners.
    pub unclaimed: Vec<Path>,
}

impl Applier {
    /// Reads an object in the version it was applied in, or in another if that is no longer served.
    pub async fn find(&self, id: &ObjectId, record: Record<'_>) -> Result<Option<(String, Live)>, Error> {
        match self.client.get(record.api_version, id).await {
            Err(Error::UnknownKind { .. }) => {}
            other => return Ok(other?.map(|live| (record.api_version.to_owned(), live))),
        }
        match self.client.discovery().resource_in_any_version(&id.group, &id.kind).await {
            Ok(resource) => {
                Ok(self.client.get(&resource.api_version, id).await?.map(|live| (resource.api_version, live)))
            }
            // Discovery can lag, so only the absence of its definition proves that a kind is gone.
            Err(unknown @ Error::UnknownKind { .. }) => {
                let Some(plural) = record.plural else { return Ok(None) };
                if self.client.discovery().is_defined(plural, &id.group).await? { Err(unknown) } else { Ok(None) }
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn desired(&self, manifest: &Manifest, live: &Live) -> Result<Desired, Error> {
        let mut body = manifest.value();
        let mut ignored =
            ignore::ignored(&manifest.id, &body, &live.value, &Ownership::new(live, &self.release), &self.ignore);
        if self.is_autoscaled(&manifest.id, &body, live).await? {
            ignored.push(ignore::replicas());
        }
        for path in &ignored {
            // Whether a pause is the render's own is told by who holds it.
            let is_others_pause = ignore::is_pause(path) && Ownership::new(live, &self.release).others_hold(path);
            ignore::carry(&mut body, Some(&live.value).filter(|_| !is_others_pause), &path.0);
        }
        // What was carried over may have been cut off, and must not be written back so.
        if !ignored.is_empty() && depth(&body) > MAX_DEPTH {
            return Err(Error::Unreadable);
        }
        Ok(Desired { body, unclaimed: ignore::unclaimed(&manifest.id, &ignored), ignored })
    }

    /// The fields to take over before the apply, so that it removes them.
    pub(super) fn in_the_way(&self, id: &ObjectId, desired: &Desired, live: &Live) -> FieldSet {
        Ownership::new(live, &self.release).in_the_way(id, &desired.body, &desired.unclaimed, self.repairs)
    }

    async fn is_autoscaled(&self, id: &ObjectId, desired: &Value, live: &Live) -> Result<bool, Error> {
        if self.autoscaled.contains(id) {
            return Ok(true);
        }
        let was_scaled = Ownership::new(live, &self.release).controller_holds(&ignore::replicas(), "scale");
        let count = &live.value["spec"]["replicas"];
        if count.is_null() || id.namespace.is_empty() || (!was_scaled && *count == desired["spec"]["replicas"]) {
            return Ok(false);
        }
        let autoscalers = Resource::new("autoscaling/v2", "horizontalpodautoscalers", true);
        match self.client.list::<Value>(&autoscalers.collection(&id.namespace)?).await {
            Ok(found) => Ok(found.iter().any(|found| scale_target(found, &id.namespace).as_ref() == Some(id))),
            Err(error) if error.is_forbidden() => Ok(was_scaled),
            Err(error) => Err(error),
        }
    }

    /// Another release that has applied this object and still exists. One of another hub cannot be asked about.
    pub(super) async fn other_owner(&self, live: &Live) -> Result<Option<ReleaseName>, Error> {
        for other in Ownership::new(live, &self.release).other_releases() {
            let is_out_of_sight = is_shortened(&other) || other.hub() != self.release.hub();
            if is_out_of_sight || self.releases.exists(&other.of_hub(None)).await? {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    pub(super) async fn dry_run(&self, manifest: &Manifest, body: &Value) -> Result<Live, Error> {
        self.send_apply(manifest, body, "&dryRun=All").await
    }

    pub(super) async fn send_apply(&self, manifest: &Manifest, body: &Value, options: &str) -> Result<Live, Error> {
        self.apply_body(&manifest.api_version, &manifest.id, body, options).await
    }

    pub(super) async fn apply_body(
        &self,
        api_version: &str,
        id: &ObjectId,
        body: &Value,
        options: &str,
    ) -> Result<Live, Error> {
        self.apply_as(&manager_of(&self.release), api_version, id, body, options).await
    }

    pub(super) async fn apply_as(
        &self,
        manager: &str,
        api_version: &str,
        id: &ObjectId,
        body: &Value,
        options: &str,
    ) -> Result<Live, Error> {
        let path = self.path(api_version, id, manager).await?;
        let path = format!("{path}&force=true&fieldValidation=Strict{options}");
        let result = self.client.send(Method::PATCH, &path, "application/apply-patch+yaml", body.to_string().into());
        self.client.discovery().notice_unserved(api_version, &id.kind, result.await)
    }

    /// Replaces `managedFields`, along with whatever else `metadata` says.
    pub(super) async fn set_managers(
        &self,
        api_version: &str,
        id: &ObjectId,
        live: &Live,
        entries: &[ManagedFieldsEntry],
        mut metadata: Value,
    ) -> Result<Live, Error> {
        metadata["managedFields"] = json!(entries);
        self.patch(api_version, id, live, json!({"metadata": metadata})).await
    }

    /// Patches the object only if it is still as it was read. What the patch sets is left free to be claimed.
    pub(super) async fn patch(
        &self,
        api_version: &str,
        id: &ObjectId,
        live: &Live,
        mut patch: Value,
    ) -> Result<Live, Error> {
        patch["metadata"]["resourceVersion"] = live.version().into();
        self.client.merge_patch(&self.path(api_version, id, RELEASED).await?, &patch).await
    }

    /// Returns the object if it is still there afterwards.
    pub(super) async fn delete(
        &self,
        api_version: &str,
        id: &ObjectId,
        live: &Live,
        how: Deletion,
    ) -> Result<Option<Live>, Error> {
        let options = json!({
            "preconditions": {"uid": live.uid(), "resourceVersion": (how == Deletion::IfUnchanged).then(|| live.version())},
            "propagationPolicy": if how == Deletion::LeavingDependents { "Orphan" } else { "Background" },
            "dryRun": (how == Deletion::DryRun).then_some(["All"]),
        });
        let path = self.client.resource(api_version, &id.kind).await?.path(&id.namespace, &id.name)?;
        match self.client.send_json::<Value>(Method::DELETE, &path, &options).await {
            // Some kinds answer with the object even when it is gone, but then without finalizers or a grace period.
            Ok(answer) => Ok(Live::try_from(answer).ok().filter(Live::is_terminating)),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn path(&self, api_version: &str, id: &ObjectId, manager: &str) -> Result<String, Error> {
        let path = self.client.resource(api_version, &id.kind).await?.path(&id.namespace, &id.name)?;
        Ok(format!("{path}?fieldManager={}", escaped(manager)))
    }
}

/// The patch that switches strategy. Nobody owns the defaulted `rollingUpdate`, so an apply cannot remove it.
pub(super) fn strategy_patch(id: &ObjectId, desired: &Value, live: &Live) -> Option<Value> {
    let (_, field, strategy) = STRATEGIES.iter().find(|(kind, ..)| id.group == "apps" && id.kind == *kind)?;
    let is_needed =
        desired["spec"][field]["type"] == *strategy && !live.value["spec"][field]["rollingUpdate"].is_null();
    is_needed.then(|| json!({"spec": {*field: {"type": strategy, "rollingUpdate": null}}}))
}

/// Whether the server failed to convert the object to the version of one of its `managedFields` entries.
pub(super) fn names_dead_version(error: &Error) -> bool {
    matches!(error, Error::Api(status) if status.message.contains("invalid group/version"))
}
