//! What is remembered about one object of a release. It is a part of the stored format.

use serde::{Deserialize, Serialize};

use super::checksum::RunsOn;
use crate::apply::{Digest, Fingerprint, Manifest, Record, Step};
use crate::k8s::{ObjectId, Phase};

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
    /// For a run of one of the render's other hooks, where that is among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<u32>,
    /// What else the current revision writes under this name.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub later: Box<[Turn]>,
    /// Whether it is a hook that [`Manifest::outlasts_its_render`]. Earlier releases did not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lasts: Option<bool>,
    /// A hook's second run, as earlier releases stored it.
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
    #[serde(rename = "spared", skip_serializing_if = "std::ops::Not::not")]
    pub is_unapproved_to_delete: bool,
    /// It is a Job that Kubernetes deletes once it has finished.
    pub expires: bool,
    /// How a hook or an expiring Job ended, which outlives the object.
    pub finished: Option<Finished>,
    /// For a workload that reads config. The first release stored none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Box<RunsOn>>,
    /// An object that the release has let go, and that is in this one or refers to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serves: Option<Box<ObjectId>>,
}

/// One write of an object in a revision. A hook can run in two phases, and share its name with a plain object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub role: Role,
    pub step: Step,
    pub wanted: Digest,
    pub hook: Option<u32>,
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

    pub fn expect(&mut self, wanted: Digest) {
        self.wanted = wanted;
        self.pending = true;
        self.writing = true;
        self.finished = None;
    }

    pub fn record(&self) -> Record<'_> {
        Record {
            api_version: &self.api_version,
            plural: self.plural.as_deref(),
            uid: self.uid.as_deref(),
            is_being_written: self.writing,
            was_rendered_to_keep: self.keep,
            serves: self.serves.as_deref(),
        }
    }

    /// Without turns, it is a hook that the revision does not run.
    pub(super) fn intend(&mut self, manifest: &Manifest, turns: Vec<Turn>) {
        // A Job that failed and has expired would otherwise fail every later revision too. A definition or a
        // Namespace that was left to others may be gone by now.
        let may_be_gone = manifest.is_from_crds() || manifest.must_only_exist();
        let is_as_written = (self.role == Role::Managed || (self.role == Role::Moved && !may_be_gone))
            && self.wanted == manifest.digest
            && !matches!(self.finished, Some(Finished::Failed(_)));
        self.post_run = None;
        match turns[..] {
            [only] if only.role == Role::Managed && is_as_written => {
                self.later = Box::default();
                if self.pending {
                    self.step = only.step;
                }
            }
            _ => {
                self.later = turns.into();
                self.move_on();
            }
        }
        self.api_version.clone_from(&manifest.api_version);
        self.lasts = manifest.hook().map(|_| manifest.outlasts_its_render());
        self.keep = manifest.asks_to_be_kept();
        self.expires = manifest.expires();
    }

    /// Nothing more is to be written.
    pub fn retire(&mut self, role: Role) {
        self.role = role;
        self.lasts = self.lasts.map(|lasts| lasts && role == Role::Dormant);
        self.pending = false;
        self.hook = None;
        self.later = Box::default();
    }

    /// For the same manifest with another checksum.
    pub(super) fn restamp(&mut self, wanted: Digest) {
        if self.role == Role::Managed && self.wanted != wanted {
            self.expect(wanted);
        }
        for turn in self.later.iter_mut().filter(|turn| turn.role == Role::Managed) {
            turn.wanted = wanted;
        }
    }

    /// Whether the end of its phase changes it.
    pub(super) fn moves_on(&self) -> bool {
        self.role == Role::Hook || !self.later.is_empty()
    }

    /// Whether it stays as a plain object once its hooks have run.
    pub fn will_be_managed(&self) -> bool {
        self.later.iter().any(|turn| turn.role == Role::Managed)
    }

    /// Ends its turn, and starts its next if it has one.
    pub fn move_on(&mut self) {
        if let Some(run) = self.post_run.take() {
            self.step.phase = Phase::Post;
            return self.expect(run);
        }
        let Some((&Turn { role, step, wanted, hook }, later)) = self.later.split_first() else {
            return self.retire(Role::Dormant);
        };
        self.later = later.into();
        self.role = role;
        self.step = step;
        self.hook = hook;
        self.expect(wanted);
    }
}
