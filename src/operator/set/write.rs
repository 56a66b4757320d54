//! Creates a set's releases, moves them to another revision, and keeps their metadata true.

use kube::{Resource as _, ResourceExt};
use serde_json::{Value, json};

use super::child::Child;
use super::children::Children;
use super::env::Env;
use super::ledger::Snapshots;
use crate::api::set::{Member, WAVE_LABEL};
use crate::api::{Reason, Received, TemplateRelease, annotation};
use crate::connection::Error;
use crate::operator::access::FINALIZER;
use crate::operator::report::NotReady;
use crate::operator::runtime::in_parallel;
use crate::state::set::pin;
use crate::wording::abridged;

/// A change to one namespace's release.
pub struct Write<'a> {
    pub member: &'a Member,
    /// The revision that it gets, by its digest. Without one, only its metadata is brought up to date.
    pub digest: Option<String>,
    /// A new value for its reconcile annotation.
    pub request: Option<&'a str>,
}

fn wave_label(member: &Member) -> String {
    (member.wave + 1).to_string()
}

pub fn has_stale_label(member: &Member, child: &Child) -> bool {
    child.release.labels().get(WAVE_LABEL) != Some(&wave_label(member))
}

pub async fn write_all(
    env: &Env<'_>,
    children: &mut Children,
    snapshots: &Snapshots,
    writes: Vec<Write<'_>>,
) -> Result<(), NotReady> {
    if writes.iter().any(|write| children.of(write.member).is_some_and(|child| !child.is_owned_by(env.set))) {
        check_may_adopt(env).await?;
    }
    let known = &*children;
    let results = in_parallel(writes, |write| async move {
        (&write.member.key, write.send(env, known.of(write.member), snapshots).await)
    });
    let mut failures = Vec::new();
    for (namespace, result) in results.await {
        match result {
            Ok(release) => children.written(env, namespace, release.object),
            Err(error) => {
                children.is_gathered &= !error.is_conflict();
                failures.push(format!("cannot write the release of {namespace}: {error}"));
            }
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(NotReady::new(Reason::ApplyFailed, abridged(failures, 3, "; "))) }
}

/// A release also loses its owner when the set is deleted without it, which the watch may not have said yet. Taking it
/// back then would have it deleted after all.
async fn check_may_adopt(env: &Env<'_>) -> Result<(), NotReady> {
    match env.grant.look_again().await? {
        Some(live) if live.uid == env.set.metadata.uid && live.deletion_timestamp.is_none() => Ok(()),
        _ => Err(NotReady::new(Reason::Deleting, "the set is being deleted")),
    }
}

impl Write<'_> {
    async fn send(
        &self,
        env: &Env<'_>,
        old: Option<&Child>,
        snapshots: &Snapshots,
    ) -> Result<Received<TemplateRelease>, Error> {
        let mut new = self.wanted(env, old, snapshots);
        let Some(old) = old.map(|old| &*old.release) else {
            // The release would add it with a request of its own.
            new.finalizers_mut().push(FINALIZER.to_owned());
            return env.grant.create_child(&new).await;
        };
        let mut patch = vec![
            json!({"op": "test", "path": "/metadata/uid", "value": old.uid()}),
            json!({"op": "test", "path": "/metadata/generation", "value": old.metadata.generation}),
        ];
        patch.extend(json_patch::diff(&editable(old), &editable(&new)).iter().map(|change| json!(change)));
        patch.extend(self.digest.as_ref().map(|_| json!({"op": "add", "path": "/spec", "value": new.spec})));
        env.grant.json_patch_child(&self.member.key, &json!(patch)).await
    }

    fn wanted(&self, env: &Env<'_>, old: Option<&Child>, snapshots: &Snapshots) -> TemplateRelease {
        let name = env.grant.name();
        let mut new = old.map_or_else(|| TemplateRelease::new("", Default::default()), |old| (*old.release).clone());
        if let Some((digest, snapshot)) = self.digest.as_ref().and_then(|digest| snapshots.get_key_value(digest)) {
            if let Some(before) = old.and_then(|old| snapshots.get(old.digest.as_ref()?)) {
                let before = &before.blueprint.template.metadata;
                new.labels_mut().retain(|key, _| !before.labels.contains_key(key));
                new.annotations_mut().retain(|key, _| !before.annotations.contains_key(key));
            }
            let mut wanted = snapshot.blueprint.release(&name.namespace, &name.name, &self.member.place);
            new.labels_mut().extend(wanted.labels().clone());
            env.shared.shard.pass_on(env.set.labels(), new.labels_mut());
            new.annotations_mut().extend(wanted.annotations().clone());
            new.metadata.name = wanted.metadata.name;
            new.metadata.namespace = wanted.metadata.namespace;
            wanted.spec.suspend = new.spec.suspend;
            let pinned = old.and_then(|old| snapshots.get(old.digest.as_ref()?));
            if new.spec.orphans() && pinned.is_some_and(|pinned| !pinned.blueprint.template.spec.orphans()) {
                wanted.spec.deletion_policy = new.spec.deletion_policy;
            }
            new.spec = wanted.spec;
            new.spec.pin = Some(pin::seal(env.keys(), &new, &name.name, digest));
        }
        new.labels_mut().insert(WAVE_LABEL.to_owned(), wave_label(self.member));
        new.annotations_mut().extend(self.request.map(|token| (annotation::RECONCILE.to_owned(), token.to_owned())));
        new.metadata.owner_references = Some(env.set.controller_owner_ref(&()).into_iter().collect());
        new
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
