//! All of a set's releases, as the watch and the set's own writes have them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;
use tokio::time::Instant;

use super::child::Child;
use super::env::Env;
use super::ledger::Snapshots;
use crate::api::set::{Member, is_skipped};
use crate::api::{Approval, DeletionPolicy, Reason, TemplateRelease};
use crate::connection::Error;
use crate::operator::report::NotReady;
use crate::operator::runtime::{in_parallel, shard};
use crate::state::set::step::{Progress, Stage};
use crate::state::set::{State, pin};
use crate::wording::abridged;

/// How long a write is believed while the watch has not brought it back.
const MAX_LAG: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Children {
    pub by_key: BTreeMap<String, Child>,
    /// See [`Child::standing_in`].
    stand_ins: BTreeMap<String, Child>,
    /// Whether none is known to be in another shard.
    pub is_gathered: bool,
}

fn target_of<'a>(env: &Env<'_>, release: &'a TemplateRelease) -> Option<&'a str> {
    env.set.target_of(release.metadata.namespace.as_deref()?, release.metadata.name.as_deref()?)
}

impl Children {
    pub fn of(&self, member: &Member) -> Option<&Child> {
        self.by_key.get(&member.key).or_else(|| self.stand_ins.get(&member.key))
    }

    pub fn is_skipped(&self, member: &Member) -> bool {
        member.is_skipped || self.of(member).is_some_and(|child| is_skipped(&child.release.metadata))
    }

    pub fn has_stand_in(&self, member: &Member) -> bool {
        self.stand_ins.contains_key(&member.key)
    }

    /// One that was there before keeps its deadline.
    pub fn set_stand_ins(&mut self, env: &Env<'_>, stand_ins: Vec<(String, Child)>, state: &State) {
        let mut before = std::mem::take(&mut self.stand_ins);
        for (key, new) in stand_ins {
            let child = match before.remove(&key) {
                Some(old) => Child { release: new.release, ..old },
                None => new,
            };
            self.stand_ins.insert(key, child);
        }
        self.move_stand_ins(env, state);
    }

    /// Gives them the revision that a release in their wave would have been given.
    pub fn move_stand_ins(&mut self, env: &Env<'_>, state: &State) {
        let Progress { stage, wave, is_approved, .. } = state.progress;
        let spec = &env.set.spec;
        let is_gated = spec.rollout.waves.get(wave).is_some_and(|wave| wave.approval == Some(Approval::Manual));
        let has_begun = !spec.suspend && (is_approved || !is_gated);
        for child in self.stand_ins.values_mut() {
            let is_reached = child.wave() < Some(wave) || (child.wave() == Some(wave) && has_begun);
            let revision = match stage {
                Stage::Complete => state.target(),
                Stage::Rolling | Stage::Halted if is_reached => state.target(),
                Stage::Rolling | Stage::Halted | Stage::Reverting => state.good(),
            };
            let digest = revision.map(|revision| revision.digest.clone());
            if child.digest != digest {
                child.digest = digest;
                child.fails_at = None;
            }
            child.judge(Instant::now());
        }
    }

    /// Gives them the whole timeout again.
    pub fn forget_stand_ins(&mut self) {
        self.stand_ins.clear();
    }

    /// Brings the releases into the set's shard, after the set has moved there or one of them was relabelled.
    pub async fn gather(&mut self, env: &Env<'_>) -> Result<(), NotReady> {
        if self.is_gathered {
            return Ok(());
        }
        let shard = &env.shared.shard;
        let strays = env.grant.list_children(&shard.others()).await?;
        let strays = strays.iter().map(|stray| &*stray.object).filter(|stray| pin::sealed(env.keys(), stray).is_some());
        let strays = strays.filter_map(|stray| Some((target_of(env, stray)?, stray)));
        let results = in_parallel(strays.collect(), |(namespace, stray)| async move {
            let patch = json!({"metadata": {"uid": stray.uid(), "labels": {shard::LABEL: shard.name()}}});
            (namespace, env.grant.merge_patch_child(namespace, &patch).await)
        });
        let mut outcome = Ok(());
        for (namespace, result) in results.await {
            match result {
                Ok(release) => self.written(env, namespace, release.object),
                Err(error) => outcome = Err(error.into()),
            }
        }
        self.is_gathered = outcome.is_ok();
        outcome
    }

    /// Takes the watch's latest word on each release, except where the operator's own write is newer.
    pub fn refresh(&mut self, env: &Env<'_>, snapshots: &Snapshots) {
        let now = Instant::now();
        let is_believed = |child: &Child| child.believed_until.is_some_and(|time| now < time);
        let mut known = std::mem::take(&mut self.by_key);
        for release in env.shared.releases.filter(|release| target_of(env, release).is_some()) {
            let namespace = target_of(env, &release).unwrap_or_default().to_owned();
            let mut child = match known.remove(&namespace) {
                Some(old) if is_believed(&old) && lags(&release, &old.release) => old,
                Some(old) if same_spec(&old.release, &release) => Child { release, believed_until: None, ..old },
                _ => {
                    let mut child = Child::new(env.keys(), release);
                    let snapshot = child.digest.as_ref().and_then(|digest| snapshots.get(digest));
                    child.is_edited = snapshot.is_some_and(|snapshot| !pin::is_intact(&child.release, snapshot));
                    child
                }
            };
            // One without an owner was left behind by an earlier set of this name.
            if child.is_owned_by(env.set) || child.digest.is_some() {
                child.judge(now);
                self.by_key.insert(namespace, child);
            }
        }
        self.by_key.extend(known.into_iter().filter(|(_, child)| !child.is_removed && is_believed(child)));
    }

    pub fn written(&mut self, env: &Env<'_>, namespace: &str, release: Arc<TemplateRelease>) {
        let now = Instant::now();
        let mut child = Child { believed_until: Some(now + MAX_LAG), ..Child::new(env.keys(), release) };
        child.judge(now);
        self.by_key.insert(namespace.to_owned(), child);
    }

    /// Deletes a release, and has it leave its objects.
    pub async fn remove_without_objects(&mut self, env: &Env<'_>, key: &str) -> Result<(), NotReady> {
        let Some(child) = self.by_key.get_mut(key) else { return Ok(()) };
        let same = json!({"uid": child.release.uid()});
        let removal = async {
            env.grant.merge_patch_child(key, &json!({"metadata": same, "spec": {"deletionPolicy": "Orphan"}})).await?;
            env.grant.delete_child(key, same.clone()).await
        };
        match removal.await {
            Err(error) if !error.is_absent() => return Err(error.into()),
            _ => child.is_removed = true,
        }
        Ok(())
    }

    /// Deletes these namespaces' releases, or takes their owner away.
    pub async fn remove(
        &mut self,
        env: &Env<'_>,
        namespaces: &[String],
        policy: DeletionPolicy,
    ) -> Result<(), NotReady> {
        let due = namespaces.iter().filter_map(|name| Some((name, self.by_key.get(name)?.release.clone())));
        let results = in_parallel(due.collect(), |(namespace, release)| async move {
            (namespace, remove_one(env, namespace, &release, policy).await)
        });
        let mut failures = Vec::new();
        for (namespace, result) in results.await {
            match (result, self.by_key.get_mut(namespace)) {
                (Err(error), _) if !error.is_absent() => {
                    failures.push(format!("cannot remove the release of {namespace}: {error}"));
                }
                (_, Some(child)) => child.is_removed = true,
                (_, None) => {}
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(NotReady::new(Reason::PruneFailed, abridged(failures, 3, "; "))) }
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        self.by_key
            .values()
            .chain(self.stand_ins.values())
            .flat_map(|child| [child.fails_at, child.believed_until])
            .flatten()
    }
}

/// It fails if the release has changed since it was last seen.
async fn remove_one(
    env: &Env<'_>,
    namespace: &str,
    release: &TemplateRelease,
    policy: DeletionPolicy,
) -> Result<(), Error> {
    let meta = &release.metadata;
    match policy {
        DeletionPolicy::Delete => {
            env.grant.delete_child(namespace, json!({"uid": meta.uid, "resourceVersion": meta.resource_version})).await
        }
        DeletionPolicy::Orphan => {
            let metadata = json!({"resourceVersion": meta.resource_version, "ownerReferences": null});
            env.grant.merge_patch_child(namespace, &json!({"metadata": metadata})).await.map(drop)
        }
    }
}

fn same_spec(a: &TemplateRelease, b: &TemplateRelease) -> bool {
    (&a.metadata.uid, a.metadata.generation) == (&b.metadata.uid, b.metadata.generation)
}

fn lags(seen: &TemplateRelease, written: &TemplateRelease) -> bool {
    let version = |release: &TemplateRelease| release.resource_version().and_then(|text| text.parse::<u128>().ok());
    version(seen) < version(written)
}
