//! Server-side apply for one release: checking an object with a dry run, and writing it.

use std::collections::HashSet;

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::{Value, json};

use super::client::escaped;
use super::manifest::scale_target;
use super::ownership::{Ownership, RELEASED};
use super::prune::{self, Deletion};
use super::{Cause, Client, Error, Fingerprint, IgnoreRule, Live, Manifest, Refusal, ReleaseName, Resource};
use super::{annotation, bridge, hook, ignore};
use crate::k8s::ObjectId;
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
    /// Deleting the object and creating it again.
    Replace,
    /// None: the object has been handed to another release.
    Yield,
}

pub struct Checked {
    pub action: Action,
    /// The object as the write would leave it, where a dry run can tell.
    pub preview: Option<Live>,
    /// An object of that name exists, and the release does not manage it.
    pub adopts: bool,
}

impl Checked {
    fn previewed(action: Action, preview: Live) -> Self {
        Self { preview: Some(preview), ..action.into() }
    }
}

impl From<Action> for Checked {
    fn from(action: Action) -> Self {
        Self { action, preview: None, adopts: false }
    }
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

pub struct Applier {
    /// Acts as the release's ServiceAccount.
    pub client: Client,
    pub release: ReleaseName,
    pub ignore: Vec<IgnoreRule>,
    pub autoscaled: HashSet<ObjectId>,
}

/// What to send for an object that exists.
pub(super) struct Desired {
    pub body: Value,
    pub ignored: Vec<Path>,
    pub spared: Vec<Path>,
}

impl Applier {
    /// Finds out whether the object can be written, and how. It changes nothing.
    pub async fn check(&self, manifest: &Manifest, is_new: bool) -> Result<Checked, Refusal> {
        let creation = |result| Checked::previewed(Action::Create, result);
        // For an object that turns out not to exist, the dry run is the only request.
        if is_new
            && let Ok(result) = self.dry_run(manifest, &manifest.value()).await
            && result.version().is_empty()
        {
            return Ok(creation(result));
        }
        let Some(live) = self.client.get(&manifest.api_version, &manifest.id).await? else {
            return Ok(creation(self.dry_run(manifest, &manifest.value()).await?));
        };
        let is_foreign = !Ownership::new(&live, &self.release).has_applied();
        let checked = self.check_existing(manifest, live).await?;
        Ok(Checked { adopts: is_foreign || checked.action == Action::TakeOver, ..checked })
    }

    async fn check_existing(&self, manifest: &Manifest, live: Live) -> Result<Checked, Refusal> {
        if let Some(owner) = self.other_owner(&live).await? {
            if !self.may_take(manifest, &live, &owner)? {
                return Ok(Action::Yield.into());
            }
            let checked = self.check_update(manifest, &live).await?;
            return Ok(if checked.action == Action::Replace {
                checked
            } else {
                Checked { action: Action::TakeOver, ..checked }
            });
        }
        if manifest.hook().is_some() {
            if live.annotation(hook::RUN) == Some(&manifest.digest.to_string()) {
                return Ok(Checked::previewed(Action::Update, live));
            }
            // Only what was itself a hook is cleared away for the next run.
            if live.annotation(hook::HOOK).is_some() && prune::reason_to_keep(&manifest.id, &live).is_none() {
                return self.check_replacement(manifest, &live).await.map(Checked::from);
            }
        }
        if live.is_terminating() {
            return self.check_as_new(manifest).await.map(|()| Action::Merge.into());
        }
        self.check_update(manifest, &live).await
    }

    async fn check_update(&self, manifest: &Manifest, live: &Live) -> Result<Checked, Refusal> {
        let ownership = Ownership::new(live, &self.release);
        let desired = self.desired(manifest, live).await?;
        let needs_preparing = ownership.claimed(&manifest.api_version, &desired.spared).is_some()
            || strategy_patch(&manifest.id, &desired.body, live).is_some();
        let merge = if ownership.was_installed_by_helm() { Action::AdoptFromHelm } else { Action::Merge };

        let error = match self.dry_run(manifest, &desired.body).await {
            // What the write clears away first is still there in a dry run, so its result is not the write's.
            Ok(_) if needs_preparing => return Ok(merge.into()),
            Ok(result) => {
                let action = if desired.ignored.is_empty() { Action::Update } else { merge };
                return Ok(Checked::previewed(action, result));
            }
            Err(error) => error,
        };
        let needs_migration = names_dead_version(&error) && ownership.has_other_versions(&manifest.api_version);
        let refusal = Refusal::from(error);
        let action = match refusal.cause {
            Cause::Immutable => self.check_recreation(manifest, live, refusal).await,
            // And it may be all that is wrong.
            Cause::Invalid if needs_preparing => self.check_as_new(manifest).await.map(|()| merge),
            _ if needs_migration => self.check_as_new(manifest).await.map(|()| merge),
            _ => Err(refusal),
        };
        action.map(Checked::from)
    }

    async fn check_recreation(&self, manifest: &Manifest, live: &Live, refusal: Refusal) -> Result<Action, Refusal> {
        let says = |name, value| manifest.directive(name).or(live.annotation(name)) == Some(value);
        // A binding holds nothing, and has to follow its role's new name.
        let kept = prune::reason_to_keep(&manifest.id, live).filter(|_| !says(annotation::PRUNE, "allow"));
        let obstacle = if !says(annotation::RECREATE, "allow") && !bridge::is_binding(&manifest.id) {
            format!("annotate it with {}: allow to have it deleted and created again", annotation::RECREATE)
        } else if let Some(reason) = kept.or(manifest.asks_to_be_kept().then(|| "it asks to be kept".to_owned())) {
            format!("it is not recreated, since {reason}")
        } else {
            return self.check_replacement(manifest, live).await;
        };
        Err(Refusal { message: format!("{refusal}; {obstacle}"), ..refusal })
    }

    async fn check_replacement(&self, manifest: &Manifest, live: &Live) -> Result<Action, Refusal> {
        self.check_as_new(manifest).await?;
        self.delete(&manifest.api_version, &manifest.id, live, Deletion::DryRun).await?;
        Ok(Action::Replace)
    }

    /// Validates an object as if its namesake did not exist. The server looks for the name last of all.
    async fn check_as_new(&self, manifest: &Manifest) -> Result<(), Refusal> {
        let resource = self.client.resource(&manifest.api_version, &manifest.id.kind).await?;
        let path = format!("{}?dryRun=All&fieldValidation=Strict", resource.collection(&manifest.id.namespace)?);
        match self.client.send_json::<Live>(Method::POST, &path, &manifest.value()).await {
            Err(error) if !error.is_conflict() => {
                let refusal = Refusal::from(error);
                if refusal.cause == Cause::Clash && self.clashes_only_with_itself(manifest).await {
                    Ok(())
                } else {
                    Err(refusal)
                }
            }
            _ => Ok(()),
        }
    }

    /// Whether the addresses and ports that a Service asks for are those it already holds, and it is otherwise valid.
    async fn clashes_only_with_itself(&self, manifest: &Manifest) -> bool {
        let (Ok(Some(live)), Ok(resource)) = (
            self.client.get(&manifest.api_version, &manifest.id).await,
            self.client.resource(&manifest.api_version, &manifest.id.kind).await,
        ) else {
            return false;
        };
        let (mut body, held) = (manifest.value(), &live.value["spec"]);
        let Some(spec) = body.get_mut("spec").and_then(Value::as_object_mut) else { return false };
        spec.retain(|field, value| !field.starts_with("clusterIP") || held[field] != *value);
        let is_held =
            |number: &Value| held["ports"].as_array().into_iter().flatten().any(|port| port["nodePort"] == *number);
        for port in
            spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
        {
            port.retain(|field, value| field != "nodePort" || !is_held(value));
        }
        let Ok(collection) = resource.collection(&manifest.id.namespace) else { return false };
        let result = self.client.send_json::<Live>(Method::POST, &format!("{collection}?dryRun=All"), &body).await;
        result.map_or_else(|error| error.is_conflict(), |_| true)
    }

    /// Writes a checked object. `None` means that its old self is still being deleted.
    pub async fn write(&self, manifest: &Manifest, action: Action) -> Result<Option<Applied>, Refusal> {
        let is_plain = matches!(action, Action::Create | Action::Update);
        let mut live = if is_plain { None } else { self.client.get(&manifest.api_version, &manifest.id).await? };
        let mut is_bridged = false;
        if let Some(old) = live.as_ref().filter(|old| action == Action::Replace && !old.is_terminating()) {
            is_bridged = self.open_bridge(manifest, old).await?;
            // The new StatefulSet adopts the pods of the old, so they and their data stay up.
            let how = if manifest.id.kind == "StatefulSet" { Deletion::LeavingDependents } else { Deletion::Plain };
            self.delete(&manifest.api_version, &manifest.id, old, how).await?;
            live = self.client.get(&manifest.api_version, &manifest.id).await?;
        }
        let applied = match live {
            Some(live) if live.is_terminating() => return Ok(None),
            Some(live) => self.merge(manifest, live, Claim::IfAny).await?,
            None => self.create(manifest).await?,
        };
        self.close_bridge(manifest, is_bridged).await?;
        Ok(Some(applied))
    }

    /// Applies the manifest as it is, ignored fields included.
    pub async fn create(&self, manifest: &Manifest) -> Result<Applied, Refusal> {
        let live = self.send_apply(manifest, &manifest.value(), "").await?;
        Ok(self.applied(live, &ignore::spared(&manifest.id, &[])))
    }

    /// Brings an existing object to what the manifest says. It never creates one.
    pub async fn merge(&self, manifest: &Manifest, mut live: Live, mut claim: Claim) -> Result<Applied, Refusal> {
        let rivals = Ownership::new(&live, &self.release).other_releases();
        for _ in 1..ATTEMPTS {
            match self.merge_once(manifest, &live, claim).await {
                Err(error) if error.is_conflict() => {
                    let again = self.client.get(&manifest.api_version, &manifest.id).await?;
                    let is_same = |again: &Live| {
                        let owners = Ownership::new(again, &self.release).other_releases();
                        again.uid() == live.uid() && owners.iter().all(|owner| rivals.contains(owner))
                    };
                    (live, claim) = (again.filter(is_same).ok_or(error)?, Claim::IfAny);
                }
                other => return Ok(other?),
            }
        }
        Ok(self.merge_once(manifest, &live, claim).await?)
    }

    async fn merge_once(&self, manifest: &Manifest, live: &Live, claim: Claim) -> Result<Applied, Error> {
        let Manifest { id, api_version, .. } = manifest;
        let Desired { mut body, spared, ignored } = self.desired(manifest, live).await?;
        let mut prepared = None;
        if let Some(patch) = strategy_patch(id, &body, live) {
            prepared = Some(self.patch(api_version, id, live, patch).await?);
        }
        let latest = prepared.as_ref().unwrap_or(live);
        let mut rests_on_read = !ignored.is_empty();
        match (Ownership::new(latest, &self.release).claimed(api_version, &spared), claim) {
            (Some(entries), Claim::IfAny) => {
                prepared = Some(self.set_managers(api_version, id, latest, &entries, json!({})).await?);
            }
            (Some(_), Claim::Needless) => rests_on_read = true,
            (None, _) => {}
        }
        let live = prepared.as_ref().unwrap_or(live);
        body["metadata"]["uid"] = live.uid().into();
        if rests_on_read {
            body["metadata"]["resourceVersion"] = live.version().into();
        }
        let result = match self.send_apply(manifest, &body, "").await {
            Err(error) if names_dead_version(&error) => {
                let entries = Ownership::new(live, &self.release).migrated(api_version);
                let migrated = self.set_managers(api_version, id, live, &entries, json!({})).await?;
                body["metadata"]["resourceVersion"] = migrated.version().into();
                self.send_apply(manifest, &body, "").await
            }
            other => other,
        };
        Ok(self.applied(result?, &spared))
    }

    fn applied(&self, live: Live, spared: &[Path]) -> Applied {
        let is_clean = Ownership::new(&live, &self.release).claimable(spared).is_empty();
        Applied { fingerprint: is_clean.then(|| live.fingerprint()), live }
    }

    pub(super) async fn desired(&self, manifest: &Manifest, live: &Live) -> Result<Desired, Error> {
        let (mut body, ownership) = (manifest.value(), Ownership::new(live, &self.release));
        let mut ignored = ignore::ignored(&manifest.id, &body, &ownership, &self.ignore);
        if self.is_autoscaled(&manifest.id, &body, live).await? {
            ignored.push(ignore::replicas());
        }
        ignored.iter().for_each(|path| ignore::carry(&mut body, Some(&live.value), &path.0));
        Ok(Desired { body, spared: ignore::spared(&manifest.id, &ignored), ignored })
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

    /// Another release that has applied this object and still exists.
    pub(super) async fn other_owner(&self, live: &Live) -> Result<Option<ReleaseName>, Error> {
        let releases = Resource::new("trel.dev/v1alpha1", "templatereleases", true);
        for other in Ownership::new(live, &self.release).other_releases() {
            let operator = self.client.as_operator();
            if other.is_shortened() || operator.metadata(&releases, &other.namespace, &other.name).await?.is_some() {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// Whether `trel.dev/move-to` gives this release another's object (true) or confirms the other's claim (false).
    fn may_take(&self, manifest: &Manifest, live: &Live, owner: &ReleaseName) -> Result<bool, Refusal> {
        let rendered = manifest.directive(annotation::MOVE_TO).map(|text| self.release.neighbour(text).manager());
        let marked = live.annotation(annotation::MOVE_TO).map(|text| owner.neighbour(text).manager());
        let (own, theirs) = (Some(self.release.manager()), Some(owner.manager()));
        // The mark on the object comes first, so that two releases which each name themselves do not take turns.
        if marked == own || (rendered == own && marked != theirs) {
            return Ok(true);
        }
        if rendered == theirs {
            return Ok(false);
        }
        let hint = format!("to move it, annotate it with {}: {}", annotation::MOVE_TO, self.release);
        Err(Refusal {
            cause: Cause::Owned(owner.clone()),
            message: format!("it belongs to the release {owner}; {hint}"),
        })
    }

    pub(super) async fn dry_run(&self, manifest: &Manifest, body: &Value) -> Result<Live, Error> {
        self.send_apply(manifest, body, "&dryRun=All").await
    }

    async fn send_apply(&self, manifest: &Manifest, body: &Value, options: &str) -> Result<Live, Error> {
        self.apply_body(&manifest.api_version, &manifest.id, body, options).await
    }

    pub(super) async fn apply_body(
        &self,
        api_version: &str,
        id: &ObjectId,
        body: &Value,
        options: &str,
    ) -> Result<Live, Error> {
        let path = self.path(api_version, id, &self.release.manager()).await?;
        let path = format!("{path}&force=true&fieldValidation=Strict{options}");
        let result = self.client.send(Method::PATCH, &path, "application/apply-patch+yaml", body.to_string().into());
        self.client.notice_unserved(api_version, &id.kind, result.await)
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
    async fn patch(&self, api_version: &str, id: &ObjectId, live: &Live, mut patch: Value) -> Result<Live, Error> {
        patch["metadata"]["resourceVersion"] = live.version().into();
        self.client.merge_patch(&self.path(api_version, id, RELEASED).await?, &patch).await
    }

    async fn path(&self, api_version: &str, id: &ObjectId, manager: &str) -> Result<String, Error> {
        let path = self.client.resource(api_version, &id.kind).await?.path(&id.namespace, &id.name)?;
        Ok(format!("{path}?fieldManager={}", escaped(manager)))
    }
}

/// The patch that switches strategy. Nobody owns the defaulted `rollingUpdate`, so an apply cannot remove it.
fn strategy_patch(id: &ObjectId, desired: &Value, live: &Live) -> Option<Value> {
    let (_, field, strategy) = STRATEGIES.iter().find(|(kind, ..)| id.group == "apps" && id.kind == *kind)?;
    let is_needed =
        desired["spec"][field]["type"] == *strategy && !live.value["spec"][field]["rollingUpdate"].is_null();
    is_needed.then(|| json!({"spec": {*field: {"type": strategy, "rollingUpdate": null}}}))
}

/// Whether the server failed to convert the object to the version of one of its `managedFields` entries.
pub(super) fn names_dead_version(error: &Error) -> bool {
    matches!(error, Error::Api(status) if status.message.contains("invalid group/version"))
}
