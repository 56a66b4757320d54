//! A set's releases: how each is doing, and writing them. They are the operator's own, like a Deployment's
//! ReplicaSets, and are in the set's namespace, where they have no rights that the set does not have.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Resource as _, ResourceExt};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::pin;
use super::snapshot::Snapshot;
use super::step::Health;
use crate::api::set::{Failure, Member, SET_LABEL, WAVE_LABEL};
use crate::api::{DeletionPolicy, TemplateRelease, TemplateReleaseSet};
use crate::cluster::{Error, shortened};
use crate::engine::Key;
use crate::operator::controller::name_of;
use crate::operator::pass::in_parallel;
use crate::operator::problem::{Alarm, Reason};
use crate::operator::{Context, annotation, releases, shard};

/// On a set's release, `skip` leaves it out of rollouts.
const ROLLOUT_ANNOTATION: &str = "trel.dev/rollout";

/// How long a write is believed while the watch has not brought it back.
const LONGEST_LAG: Duration = Duration::from_secs(30);
/// In bytes.
const LONGEST_CAUSE: usize = 400;

/// Reasons for not being Ready that say nothing about the revision, or that the release puts a limit on itself.
const PATIENT: [Reason; 4] = [Reason::Progressing, Reason::Queued, Reason::ApiUnavailable, Reason::StateFailed];
const HELD: [Reason; 3] = [Reason::AwaitingApproval, Reason::PruneHeld, Reason::Suspended];

pub struct Child {
    pub release: Arc<TemplateRelease>,
    /// The revision that it is pinned to, if the pin is the operator's.
    pub digest: Option<String>,
    /// Whether its spec has been changed from what that revision says.
    pub is_edited: bool,
    pub health: Health,
    /// Since when it has been failing in a way that may still pass.
    troubled_since: Option<Instant>,
    /// When it was written, until the watch has brought that back.
    written: Option<Instant>,
    /// The operator has deleted it, or let it go.
    is_removed: bool,
}

impl Child {
    pub fn new(key: &Key, release: Arc<TemplateRelease>) -> Self {
        let digest = pin::sealed(key, &release).map(|pin| pin.digest.clone());
        let (health, troubled_since, written) = (Health::Changing, None, None);
        Self { release, digest, is_edited: false, health, troubled_since, written, is_removed: false }
    }

    pub fn is_leaving(&self) -> bool {
        self.is_removed || self.release.metadata.deletion_timestamp.is_some()
    }

    pub fn is_skipped(&self) -> bool {
        self.release.annotations().get(ROLLOUT_ANNOTATION).is_some_and(|value| value == "skip")
    }

    pub fn is_owned_by(&self, set: &TemplateReleaseSet) -> bool {
        self.release.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref())
    }

    /// A condition, unless it is left over from an earlier generation.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        let found = self.release.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == kind);
        found.filter(|condition| condition.observed_generation == self.release.metadata.generation)
    }

    pub fn failure(&self, namespace: &str) -> Failure {
        let (reason, message) =
            self.condition("Ready").map_or(("Progressing", ""), |ready| (&ready.reason, &ready.message));
        Failure {
            namespace: namespace.to_owned(),
            reason: reason.to_owned(),
            message: shortened(message, LONGEST_CAUSE),
        }
    }

    fn judge(&mut self, alarm: &mut Alarm) {
        let (release, since) = (self.release.clone(), self.troubled_since.take());
        let handled = release.status.as_ref().and_then(|status| status.last_handled_reconcile.as_ref());
        let is_retrying = release.annotations().get(annotation::RECONCILE).is_some_and(|asked| Some(asked) != handled);
        let is_any = |ready: &Condition, reasons: &[Reason]| reasons.iter().any(|one| one.to_string() == ready.reason);
        let is_stalled = self.condition("Stalled").is_some_and(|stalled| stalled.status == "True");
        self.health = match self.condition("Ready").filter(|_| !self.is_edited && !self.is_leaving()) {
            None => Health::Changing,
            Some(ready) if ready.status == "True" => Health::Ready,
            Some(ready) if is_any(ready, &HELD) => Health::Held,
            Some(_) if is_stalled && !is_retrying => Health::Failed,
            Some(ready) if ready.reason == Reason::Unhealthy.to_string() && !is_retrying => Health::Failed,
            Some(ready) if is_any(ready, &PATIENT) => Health::Changing,
            // A release tries again without end when, say, it lacks a right. A rollout has to end.
            Some(_) => {
                let since = *self.troubled_since.insert(since.unwrap_or_else(Instant::now));
                if alarm.has_come(since + release.spec.health.timeout()) { Health::Failed } else { Health::Changing }
            }
        };
    }
}

#[derive(Default)]
pub struct Children {
    pub by_namespace: BTreeMap<String, Child>,
    /// Whether none is known to be in another shard.
    pub is_gathered: bool,
}

impl Children {
    /// Brings the releases into the set's shard, after the set has moved there or one of them was relabelled.
    pub async fn gather(&mut self, context: &Context, set: &TemplateReleaseSet) -> Result<(), Error> {
        if self.is_gathered {
            return Ok(());
        }
        let (name, shard) = (name_of(set), &context.options.shard);
        let selector = format!("{SET_LABEL}={},{}", name.name, shard.others());
        let strays: Vec<TemplateRelease> =
            context.client.list_all(&releases(), Some(&name.namespace), &selector).await?;
        let strays = strays.iter().filter(|stray| pin::sealed(&context.key, stray).is_some());
        let results = in_parallel(strays.collect(), |stray| async move {
            let patch = json!({"metadata": {"uid": stray.uid(), "labels": {shard::LABEL: shard.name()}}});
            let path = releases().path(&stray.namespace().unwrap_or_default(), &stray.name_any())?;
            context.client.merge_patch::<TemplateRelease>(&path, &patch).await
        });
        let mut outcome = Ok(());
        for result in results.await {
            match result {
                Ok(release) => {
                    let target = set.target_of(&name.namespace, &release.name_any()).map(str::to_owned);
                    target.into_iter().for_each(|namespace| self.written(context, &namespace, release.clone()));
                }
                Err(error) => outcome = Err(error),
            }
        }
        self.is_gathered = outcome.is_ok();
        outcome
    }

    /// Takes the watch's latest word on each release, except where the operator's own write is newer.
    pub fn refresh(
        &mut self,
        context: &Context,
        set: &TemplateReleaseSet,
        snapshots: &HashMap<String, Arc<Snapshot>>,
        alarm: &mut Alarm,
    ) {
        let mut known = std::mem::take(&mut self.by_namespace);
        let target_of = |release: &TemplateRelease| {
            let (namespace, name) = (release.metadata.namespace.as_deref()?, release.metadata.name.as_deref()?);
            set.target_of(namespace, name).map(str::to_owned)
        };
        for release in context.releases.filter(|release| target_of(release).is_some()) {
            let namespace = target_of(&release).unwrap_or_default();
            let mut child = match known.remove(&namespace) {
                Some(old)
                    if old
                        .written
                        .is_some_and(|time| lags(&release, &old.release) && !alarm.has_come(time + LONGEST_LAG)) =>
                {
                    old
                }
                Some(old) if same_spec(&old.release, &release) => Child { release, written: None, ..old },
                _ => {
                    let mut child = Child::new(&context.key, release);
                    let snapshot = child.digest.as_ref().and_then(|digest| snapshots.get(digest));
                    child.is_edited = snapshot.is_some_and(|snapshot| !pin::is_intact(&child.release, snapshot));
                    child
                }
            };
            // One without an owner was left behind by an earlier set of this name.
            if child.is_owned_by(set) || child.digest.is_some() {
                child.judge(alarm);
                self.by_namespace.insert(namespace, child);
            }
        }
        let is_new =
            |child: &Child, alarm: &mut Alarm| child.written.is_some_and(|time| !alarm.has_come(time + LONGEST_LAG));
        self.by_namespace.extend(known.into_iter().filter(|(_, child)| !child.is_removed && is_new(child, alarm)));
    }

    pub fn written(&mut self, context: &Context, namespace: &str, release: TemplateRelease) {
        let mut child = Child { written: Some(Instant::now()), ..Child::new(&context.key, Arc::new(release)) };
        child.judge(&mut Alarm::default());
        self.by_namespace.insert(namespace.to_owned(), child);
    }

    pub fn removed(&mut self, namespace: &str) {
        self.by_namespace.get_mut(namespace).into_iter().for_each(|child| child.is_removed = true);
    }
}

fn same_spec(a: &TemplateRelease, b: &TemplateRelease) -> bool {
    (&a.metadata.uid, a.metadata.generation) == (&b.metadata.uid, b.metadata.generation)
}

fn lags(seen: &TemplateRelease, written: &TemplateRelease) -> bool {
    let version = |release: &TemplateRelease| release.resource_version().and_then(|text| text.parse::<u128>().ok());
    version(seen) < version(written)
}

/// A change to one namespace's release.
pub struct Write<'a> {
    pub member: &'a Member,
    pub old: Option<&'a Child>,
    /// The revision that it gets, by its digest. Without one, only its metadata is brought up to date.
    pub digest: Option<&'a str>,
    /// A new value for its reconcile annotation.
    pub request: Option<&'a str>,
}

impl Write<'_> {
    pub fn has_stale_label(member: &Member, child: &Child) -> bool {
        child.release.labels().get(WAVE_LABEL) != Some(&(member.wave + 1).to_string())
    }

    pub async fn send(
        &self,
        context: &Context,
        set: &TemplateReleaseSet,
        snapshots: &HashMap<String, Arc<Snapshot>>,
    ) -> Result<TemplateRelease, Error> {
        let (name, old) = (name_of(set), self.old.map(|old| &*old.release));
        let mut new = old.cloned().unwrap_or_else(|| TemplateRelease::new("", Default::default()));
        if let Some((digest, snapshot)) = self.digest.and_then(|digest| snapshots.get_key_value(digest)) {
            if let Some(before) = self.old.and_then(|old| snapshots.get(old.digest.as_ref()?)) {
                let before = &before.blueprint.template.metadata;
                new.labels_mut().retain(|key, _| !before.labels.contains_key(key));
                new.annotations_mut().retain(|key, _| !before.annotations.contains_key(key));
            }
            let wanted = snapshot.blueprint.release(&name.namespace, &name.name, &self.member.namespace);
            new.labels_mut().extend(wanted.labels().clone());
            context.options.shard.pass_on(set.labels(), new.labels_mut());
            new.annotations_mut().extend(wanted.annotations().clone());
            (new.metadata.name, new.metadata.namespace) = (wanted.metadata.name, wanted.metadata.namespace);
            let suspend = std::mem::replace(&mut new.spec, wanted.spec).suspend;
            new.spec.suspend = suspend;
            new.spec.pin = Some(pin::seal(&context.key, &new, &name.name, digest));
        }
        new.labels_mut().insert(WAVE_LABEL.to_owned(), (self.member.wave + 1).to_string());
        new.annotations_mut().extend(self.request.map(|token| (annotation::RECONCILE.to_owned(), token.to_owned())));
        new.metadata.owner_references = Some(set.controller_owner_ref(&()).into_iter().collect());

        let Some(old) = old else {
            // The release would add it with a request of its own.
            new.finalizers_mut().push(crate::operator::finalizer::NAME.to_owned());
            return context.client.create(&releases(), &name.namespace, &json!(new)).await;
        };
        let mut patch = vec![
            json!({"op": "test", "path": "/metadata/uid", "value": old.uid()}),
            json!({"op": "test", "path": "/metadata/generation", "value": old.metadata.generation}),
        ];
        patch.extend(json_patch::diff(&editable(old), &editable(&new)).iter().map(|change| json!(change)));
        patch.extend(self.digest.map(|_| json!({"op": "add", "path": "/spec", "value": new.spec})));
        context.client.json_patch(&releases().path(&name.namespace, &old.name_any())?, &json!(patch)).await
    }
}

/// The metadata that a set writes, without empty maps, which the API server does not keep.
fn editable(release: &TemplateRelease) -> Value {
    let mut metadata = json!({});
    for (field, map) in [("labels", release.labels()), ("annotations", release.annotations())] {
        if !map.is_empty() {
            metadata[field] = json!(map);
        }
    }
    if !release.owner_references().is_empty() {
        metadata["ownerReferences"] = json!(release.owner_references());
    }
    json!({"metadata": metadata})
}

/// Deletes a release or takes its owner away, unless it has changed since it was last seen.
pub async fn remove(context: &Context, release: &TemplateRelease, policy: DeletionPolicy) -> Result<(), Error> {
    let (name, meta) = (name_of(release), &release.metadata);
    let seen = json!({"uid": meta.uid, "resourceVersion": meta.resource_version});
    let path = releases().path(&name.namespace, &name.name)?;
    let result: Result<IgnoredAny, _> = match policy {
        DeletionPolicy::Delete => {
            context.client.send_json(Method::DELETE, &path, &json!({"preconditions": seen})).await
        }
        DeletionPolicy::Orphan => {
            let metadata = json!({"resourceVersion": meta.resource_version, "ownerReferences": null});
            context.client.merge_patch(&path, &json!({"metadata": metadata})).await
        }
    };
    match result {
        Err(error) if !error.is_absent() => Err(error),
        _ => Ok(()),
    }
}
