//! What is remembered about a release, and the decisions that follow from it alone.
//!
//! These types are a stored format. A change to them needs a new `FORMAT` in the store, unless old data still reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::store::Blob;
use super::{Client, Digest, Fingerprint, Health, Occasion, Phase, Render, Step};
use crate::engine::Key;
use crate::k8s::ObjectId;

/// How many revisions are kept, besides the last healthy one.
const HISTORY: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub release_uid: String,
    /// Random, and new whenever the state starts over, so that no plan id or hook run is ever made twice.
    pub epoch: String,
    /// The number of the latest revision. It goes on counting after the state was lost.
    pub serial: u64,
    /// Oldest first. The last is the one being kept applied.
    pub revisions: Vec<Revision>,
    #[serde(with = "as_pairs")]
    pub inventory: BTreeMap<ObjectId, Entry>,
    pub rejected: Option<Rejection>,
}

/// Inputs whose revision was rolled back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rejection {
    pub inputs: Digest,
    pub message: String,
    /// It then holds whatever `onFailure` says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_by_hand: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u64,
    pub digest: Digest,
    /// Covers all that the render was made from.
    pub inputs: Digest,
    /// Covers the version and the APIs of the cluster, if a chart was told of them.
    pub capabilities: Option<Digest>,
    /// Each source's name and version.
    pub sources: Vec<(String, String)>,
    /// Whether a Secret went into it, so that any of its values may be one.
    pub is_sensitive: bool,
    pub render: Blob,
    pub size: usize,
    /// Seconds since 1970.
    pub created: i64,
    pub occasion: Occasion,
    pub outcome: Outcome,
    /// The largest size since a prune last ended or was approved. A suspicious shrink is measured from it.
    pub peak_size: usize,
    /// What users should know about it for as long as it is current.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Pending,
    Healthy,
    Failed(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Managed,
    /// A hook that the current revision runs.
    Hook,
    /// A hook that has nothing more to do in the current revision.
    Dormant,
    /// Still rendered, but handed over to another release.
    Moved,
    /// No longer rendered. It stays in the inventory until it is known to be gone or kept.
    Stale,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Entry {
    pub api_version: String,
    /// The resource's name, by which the kind's definition is found.
    pub plural: Option<String>,
    pub role: Role,
    pub step: Step,
    /// The digest of the manifest that it should have; for a hook, of the run.
    pub wanted: Digest,
    /// For a hook that runs before the other objects, its second run after them.
    pub post_run: Option<Digest>,
    pub applied: Option<Digest>,
    /// It has yet to be written for the current revision.
    pub pending: bool,
    /// A write was intended and its result is not stored, so `uid` may be out of date.
    pub writing: bool,
    pub uid: Option<String>,
    pub fingerprint: Option<Fingerprint>,
    /// It was rendered with an annotation that keeps it.
    pub keep: bool,
    /// The approved plan did not list its deletion, so the current revision neither prunes nor recreates it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spared: bool,
    /// It is a Job that Kubernetes deletes once it has finished.
    pub expires: bool,
    /// How a hook or an expiring Job ended, which outlives the object.
    pub finished: Option<Finished>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finished {
    Succeeded,
    Failed(String),
}

impl Entry {
    pub fn is_active(&self) -> bool {
        matches!(self.role, Role::Managed | Role::Hook)
    }

    fn expect(&mut self, wanted: Digest) {
        (self.wanted, self.pending, self.writing, self.finished) = (wanted, true, true, None);
    }

    pub fn learn_plural(&mut self, id: &ObjectId, client: &Client) {
        if let Some(resource) = client.known_resource(&self.api_version, &id.kind) {
            self.plural = Some(resource.plural);
        }
    }

    /// Ends a hook's run, and starts its second if it has one.
    pub fn end_run(&mut self) {
        match self.post_run.take() {
            Some(run) => {
                self.step.phase = Phase::Post;
                self.expect(run);
            }
            None => self.role = Role::Dormant,
        }
    }
}

/// What a rollout does next.
#[derive(Debug, PartialEq)]
pub enum Next {
    Write(Vec<ObjectId>),
    /// All the hooks of a phase have succeeded.
    EndHooks(Vec<ObjectId>),
    WaitFor(Vec<ObjectId>),
    Done,
}

impl State {
    pub fn current(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn last_healthy(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|revision| revision.outcome == Outcome::Healthy)
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.inventory.iter().filter(move |(_, entry)| entry.role == role)
    }

    pub fn pending(&self) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.inventory.iter().filter(|(_, entry)| entry.pending)
    }

    /// The state that intends `render` as the next revision. No entry leaves the inventory here.
    pub fn intending(&self, mut revision: Revision, render: &Render, key: &Key) -> Self {
        let mut next = self.clone();
        next.serial += 1;
        (revision.number, revision.size) = (next.serial, render.manifests.len());
        revision.peak_size = revision.peak_size.max(revision.size);
        for (id, entry) in &mut next.inventory {
            entry.spared = false;
            if render.get(id).is_none() {
                (entry.role, entry.pending) = (Role::Stale, false);
            }
        }
        for manifest in &render.manifests {
            let phases = manifest.hook().map(|hook| hook.phases(revision.occasion));
            let known = self.inventory.get(&manifest.id);
            if known.is_none() && phases.as_ref().is_some_and(Vec::is_empty) {
                continue;
            }
            let entry = next.inventory.entry(manifest.id.clone()).or_default();
            let run = |phase| Digest::of(key, [format!("{} {} {phase:?}", self.epoch, revision.number)]);
            let is_same =
                |known: &Entry| matches!(known.role, Role::Managed | Role::Moved) && known.wanted == manifest.digest;
            entry.post_run = None;
            match phases.as_deref() {
                None if known.is_some_and(is_same) => {}
                None => {
                    (entry.role, entry.step) = (Role::Managed, manifest.step(Phase::Main));
                    entry.expect(manifest.digest);
                }
                Some([]) => (entry.role, entry.pending) = (Role::Dormant, false),
                Some([first, second @ ..]) => {
                    (entry.role, entry.step) = (Role::Hook, manifest.step(*first));
                    entry.post_run = second.first().copied().map(run);
                    entry.expect(run(*first));
                }
            }
            entry.api_version.clone_from(&manifest.api_version);
            (entry.keep, entry.expires) = (manifest.asks_to_be_kept(), manifest.expires());
        }
        let last_healthy = self.last_healthy().map(|healthy| healthy.number);
        next.revisions.push(revision);
        let oldest = next.revisions[next.revisions.len().saturating_sub(HISTORY)].number;
        next.revisions.retain(|revision| revision.number >= oldest || Some(revision.number) == last_healthy);
        next
    }

    /// Without `wait`, only explicit waves, definitions and hooks are waited for.
    pub fn next(&self, wait: bool, health: impl Fn(&ObjectId) -> Option<Health>) -> Next {
        let active = || self.inventory.iter().filter(|(_, entry)| entry.is_active());
        let is_done = |id, entry: &Entry| !entry.pending && health(id) == Some(Health::Healthy);
        let ids = |pick: &dyn Fn(&ObjectId, &Entry) -> bool| -> Vec<ObjectId> {
            active().filter(|(id, entry)| pick(id, entry)).map(|(id, _)| id.clone()).collect()
        };
        for phase in [Phase::Pre, Phase::Post] {
            let mut hooks = active().filter(|(_, entry)| entry.step.phase == phase).peekable();
            if hooks.peek().is_some() && hooks.all(|(id, entry)| is_done(id, entry)) {
                return Next::EndHooks(ids(&|_, entry| entry.step.phase == phase));
            }
        }
        let step = active().filter(|(_, entry)| entry.pending).map(|(_, entry)| entry.step).min();
        let is_awaited = |entry: &Entry| match step {
            Some(step) if step.phase != Phase::Post => entry.step.gates(step),
            Some(step) => entry.step.gates(step) && (wait || entry.role == Role::Hook),
            None => wait || entry.role == Role::Hook,
        };
        let awaited = active().filter(|(id, entry)| is_awaited(entry) && !is_done(id, entry));
        let awaited: Vec<_> = awaited.map(|(id, _)| id.clone()).collect();
        match step {
            _ if !awaited.is_empty() => Next::WaitFor(awaited),
            Some(step) => Next::Write(ids(&|_, entry| entry.pending && entry.step == step)),
            None => Next::Done,
        }
    }
}

/// JSON has no keys but strings.
mod as_pairs {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(map: &BTreeMap<ObjectId, Entry>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<ObjectId, Entry>, D::Error> {
        Vec::<(ObjectId, Entry)>::deserialize(deserializer).map(BTreeMap::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::Manifest;

    /// A state that intends these ConfigMaps, each given by its name and annotations.
    fn intending(state: &State, objects: &[(&str, Value)]) -> State {
        let key = Key::new("test");
        let manifest = |(name, annotations): &(&str, Value)| {
            let object = json!({"metadata": {"annotations": annotations}}).to_string();
            Manifest::new(ObjectId::new("", "ConfigMap", "shop", name), String::new(), &object, &key).unwrap()
        };
        state.intending(Revision::default(), &Render::new(objects.iter().map(manifest).collect()).unwrap(), &key)
    }

    /// Rolls out for as long as nothing waits for `sick`, and lists the steps taken.
    fn roll_out(state: &mut State, sick: &str) -> Vec<String> {
        let health =
            |id: &ObjectId| Some(if id.name == sick { Health::Failed(String::new()) } else { Health::Healthy });
        let mut steps = Vec::new();
        loop {
            let (verb, ids, change): (_, _, fn(&mut Entry)) = match state.next(true, health) {
                Next::Write(ids) => ("write", ids, |entry| entry.pending = false),
                Next::EndHooks(ids) => ("end", ids, Entry::end_run),
                Next::WaitFor(_) | Next::Done => return steps,
            };
            ids.iter().for_each(|id| change(state.inventory.get_mut(id).unwrap()));
            steps.push(format!("{verb} {}", ids.iter().map(|id| &*id.name).collect::<Vec<_>>().join(" ")));
        }
    }

    #[test]
    fn only_what_changed_is_pending_and_what_left_is_stale() {
        let mut state = intending(&State::default(), &[("a", json!({})), ("b", json!({})), ("c", json!({}))]);
        assert_eq!(roll_out(&mut state, ""), ["write a b c"]);
        let mut state = intending(&state, &[("a", json!({})), ("b", json!({"new": ""}))]);
        assert_eq!(roll_out(&mut state, ""), ["write b"]);
        assert_eq!(state.with_role(Role::Stale).map(|(id, _)| &id.name).collect::<Vec<_>>(), ["c"]);
    }

    #[test]
    fn a_change_that_is_taken_back_is_written_again_in_case_it_was_made() {
        let mut first = intending(&State::default(), &[("a", json!({}))]);
        roll_out(&mut first, "");
        let cut_short = intending(&first, &[("a", json!({"new": ""}))]);
        assert_eq!(roll_out(&mut intending(&cut_short, &[("a", json!({}))]), ""), ["write a"]);
    }

    #[test]
    fn hooks_and_waves_run_in_order_and_stop_at_what_is_unhealthy() {
        let objects = [
            ("both", json!({"helm.sh/hook": "pre-install,post-install", "helm.sh/hook-weight": "1"})),
            ("first", json!({"helm.sh/hook": "pre-install"})),
            ("late", json!({"trel.dev/wave": "1"})),
            ("main", json!({})),
            ("other", json!({"helm.sh/hook": "pre-upgrade"})),
        ];
        let all = ["write first", "write both", "end both first", "write main", "write late", "write both", "end both"];
        assert_eq!(roll_out(&mut intending(&State::default(), &objects), ""), all);
        assert_eq!(roll_out(&mut intending(&State::default(), &objects), "main"), all[..4]);
        assert_eq!(roll_out(&mut intending(&State::default(), &objects), "first"), all[..1]);
    }

    #[test]
    fn history_is_bounded_but_keeps_the_last_healthy_revision() {
        let mut state = intending(&State::default(), &[]);
        state.revisions[0].outcome = Outcome::Healthy;
        let state = (0..8).fold(state, |state, _| intending(&state, &[]));
        assert_eq!(state.revisions.iter().map(|revision| revision.number).collect::<Vec<_>>(), [1, 5, 6, 7, 8, 9]);
    }
}
