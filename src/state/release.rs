//! What is remembered about a release, and the decisions that follow from it alone.
//!
//! These types are a stored format. A change to them needs a new `FORMAT` in the store, unless old data still reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::basis::Basis;
use super::entry::{Entry, Finished, Role};
use super::packed::Blob;
use super::sequence::Sequence;
use super::turns;
use crate::api::Masked;
use crate::apply::{Digest, Health, Render};
use crate::connection::Identity;
use crate::engine::{ChartNotes, Key};
use crate::k8s::{HookEvent, ObjectId, Occasion, Phase, runs_to_an_end};

/// How many revisions are kept, besides the last healthy one and the last healthy one of another render.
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
    /// Boxed, since the smallest map has room for eleven.
    #[serde(with = "as_pairs")]
    pub inventory: BTreeMap<ObjectId, Box<Entry>>,
    pub rejected: Option<Rejection>,
    /// The release was deleted with `--cascade=orphan`, which shows on it only for a moment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_orphaning: bool,
    /// Of the last render that became a revision, or called for none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<Arc<Basis>>,
    /// Each Helm release's name, with its latest `.Release.Revision`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub helm_revisions: BTreeMap<String, u32>,
    /// Each covers a chart, and values that its schema refuses and the first release applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerated: Vec<Digest>,
    /// A hook has been started, and what it does to the objects has yet to be gone through. Until then nothing is drift.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hooks_are_at_work: bool,
    /// The last one of each event.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sequences: Vec<Sequence>,
    /// `None` if the objects are in the operator's own cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Box<OtherCluster>>,
}

/// Where a release's objects are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherCluster {
    pub identity: Identity,
    /// The name under which this installation has applied them.
    pub hub: String,
}

/// What was rolled back. It is not applied again until something else has been.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rejection {
    pub inputs: Digest,
    /// Its `render_digest`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub render: Option<Digest>,
    pub message: String,
    /// It then holds whatever `onFailure` says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_by_hand: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u64,
    /// Covers its objects as they are applied, with their checksums.
    pub digest: Digest,
    /// Covers its objects as they were rendered. The first release stored none, and its `inputs` are of another kind:
    /// they cover whole commits and outside config. Both are filled in when a render is found to be the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub render_digest: Option<Digest>,
    /// What the status calls its render, if that is not `digest`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_digest: Option<Digest>,
    /// Covers all that the render read.
    pub inputs: Digest,
    /// Covers the version and the APIs of the cluster, if a chart was told of them.
    pub capabilities: Option<Digest>,
    /// `None` too if its charts were rendered as by `helm template`, which earlier releases of trel did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charts: Option<Arc<ChartNotes>>,
    /// Each source's name, and the version that made this render.
    pub sources: Vec<(String, String)>,
    /// Whether a Secret went into it, so that any of its values may be one.
    pub is_sensitive: bool,
    pub render: Blob,
    pub size: usize,
    /// Seconds since 1970.
    pub created: i64,
    pub occasion: Occasion,
    /// It carries on the revision before it, whose occasion it has, and changes only checksums.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_restart: bool,
    /// Never for a render that an earlier release stored: its users were told that delete hooks do not run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub runs_delete_hooks: bool,
    pub outcome: Outcome,
    /// The largest size since a prune last ended or was approved. A suspicious shrink is measured from it.
    pub peak_size: usize,
    /// What users should know about it for as long as it is current.
    pub notes: Vec<String>,
    /// Why it exists. Earlier versions of trel stored none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Masked>,
}

impl Revision {
    /// It is the same for the revisions that repeat one render.
    pub fn shown_digest(&self) -> Digest {
        self.shown_digest.unwrap_or(self.digest)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Pending,
    Healthy,
    Failed(String),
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

    /// All that decides what a render is to become.
    pub fn without_inventory(&self) -> Self {
        let Self { serial, revisions, rejected, helm_revisions, .. } = self;
        Self {
            serial: *serial,
            revisions: revisions.clone(),
            rejected: rejected.clone(),
            helm_revisions: helm_revisions.clone(),
            ..Self::default()
        }
    }

    pub fn last_healthy(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|revision| revision.outcome == Outcome::Healthy)
    }

    pub fn entry(&self, id: &ObjectId) -> Option<&Entry> {
        self.inventory.get(id).map(Box::as_ref)
    }

    fn entries(&self) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.inventory.iter().map(|(id, entry)| (id, &**entry))
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.entries().filter(move |(_, entry)| entry.role == role)
    }

    pub fn pending(&self) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.entries().filter(|(_, entry)| entry.pending)
    }

    /// The ConfigMaps and Secrets that its workloads read, some of them more than once.
    pub fn configs(&self) -> impl Iterator<Item = ObjectId> {
        let consumers = self.with_role(Role::Managed).filter_map(|(id, entry)| Some((id, entry.config.as_ref()?)));
        consumers.flat_map(|(id, runs_on)| runs_on.uses().map(|used| used.config(id)))
    }

    /// The state that intends `render` as the next revision. No entry leaves the inventory here.
    pub fn intending(&self, mut revision: Revision, render: &Render, key: &Key) -> Self {
        let mut next = self.clone();
        revision.size = render.manifests.len();
        revision.peak_size = revision.peak_size.max(revision.size);
        for (id, entry) in &mut next.inventory {
            entry.is_unapproved_to_delete = false;
            if render.get(id).is_none() {
                let is_hook = matches!(entry.role, Role::Hook | Role::Dormant);
                let lasts = entry.uid.is_some() && entry.lasts.unwrap_or(is_hook && !runs_to_an_end(id));
                let stays = lasts || (is_hook && render.other_hook(id).is_some());
                entry.retire(if stays { Role::Dormant } else { Role::Stale });
            }
        }
        for (id, _) in &render.ignored {
            if let Some(entry) = next.inventory.get_mut(id) {
                entry.keep = true;
                entry.retire(Role::Stale);
            }
        }
        let run = |phase| Digest::of(key, [format!("{} {} {phase:?}", self.epoch, self.serial + 1)]);
        let exists = |id: &ObjectId| self.entry(id).is_some_and(|known| known.uid.is_some());
        for (id, (manifest, turns)) in turns::of_revision(render, revision.occasion, run, key, exists) {
            if turns.is_empty() && self.entry(&id).is_none() {
                continue;
            }
            next.inventory.entry(id).or_default().intend(manifest, turns);
        }
        next.count_helm_revisions(&revision);
        next.push(revision);
        next
    }

    fn count_helm_revisions(&mut self, revision: &Revision) {
        let told = revision.charts.iter().flat_map(|charts| &charts.releases);
        let told: BTreeMap<_, _> = told.map(|release| (release.name.clone(), release.revision)).collect();
        if revision.occasion != Occasion::Rollback {
            self.helm_revisions = told;
            return;
        }
        for (name, number) in told {
            self.helm_revisions.entry(name).or_insert(number);
        }
        for number in self.helm_revisions.values_mut() {
            *number = number.saturating_add(1);
        }
    }

    /// The state that intends new checksums on the current render. A rollout that is under way goes on where it is: no
    /// hook runs again, and none is passed over.
    pub fn restarting(&self, revision: Revision, render: &Render) -> Self {
        let mut next = self.clone();
        for (id, entry) in &mut next.inventory {
            if let Some(manifest) = render.get(id) {
                entry.restamp(manifest.digest);
            }
        }
        next.push(revision);
        next
    }

    fn push(&mut self, revision: Revision) {
        // Without the second, a few restarts would leave nothing to roll back to.
        let healthy = || self.revisions.iter().rev().filter(|old| old.outcome == Outcome::Healthy);
        let of_another_render = healthy().find(|old| old.shown_digest() != revision.shown_digest());
        let kept = [healthy().next(), of_another_render].map(|old| old.map(|old| old.number));
        self.serial += 1;
        self.revisions.push(Revision { number: self.serial, ..revision });
        let oldest = self.revisions[self.revisions.len().saturating_sub(HISTORY)].number;
        self.revisions.retain(|revision| revision.number >= oldest || kept.contains(&Some(revision.number)));
        self.revisions.shrink_to_fit();
    }

    /// A Job or a Pod that has been started as a hook, and has not ended.
    pub fn has_running_hook(&self) -> bool {
        self.with_role(Role::Hook).any(|(id, entry)| runs_to_an_end(id) && !entry.pending && entry.finished.is_none())
    }

    pub fn has_failed_hook(&self) -> bool {
        self.with_role(Role::Hook).any(|(_, entry)| matches!(entry.finished, Some(Finished::Failed(_))))
    }

    pub fn sequence(&self, event: HookEvent) -> Option<&Sequence> {
        self.sequences.iter().find(|sequence| sequence.event == event)
    }

    /// Without `wait`, only explicit waves, definitions and hooks are waited for.
    pub fn next(&self, wait: bool, health: impl Fn(&ObjectId) -> Option<Health>) -> Next {
        let active = || self.inventory.iter().filter(|(_, entry)| entry.is_active());
        let is_done = |id, entry: &Entry| !entry.pending && health(id) == Some(Health::Healthy);
        let ids = |pick: &dyn Fn(&ObjectId, &Entry) -> bool| -> Vec<ObjectId> {
            active().filter(|(id, entry)| pick(id, entry)).map(|(id, _)| id.clone()).collect()
        };
        for phase in [Phase::Pre, Phase::Main, Phase::Post] {
            let of_phase = || active().filter(|(_, entry)| entry.step.phase == phase);
            let is_through = |id, entry: &Entry| match entry.role {
                Role::Hook => is_done(id, entry),
                _ => !entry.pending && (!wait || phase != Phase::Main || is_done(id, entry)),
            };
            if of_phase().any(|(_, entry)| entry.moves_on()) && of_phase().all(|(id, entry)| is_through(id, entry)) {
                return Next::EndHooks(ids(&|_, entry| entry.step.phase == phase && entry.moves_on()));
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

    pub fn serialize<S: Serializer>(map: &BTreeMap<ObjectId, Box<Entry>>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<ObjectId, Box<Entry>>, D::Error> {
        Vec::<(ObjectId, Box<Entry>)>::deserialize(deserializer).map(BTreeMap::from_iter)
    }
}

#[cfg(test)]
mod tests;
