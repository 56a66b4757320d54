//! One object on both sides of a diff, before it is masked.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::api::DeletionPolicy;
use crate::apply::MANAGED_LABEL;
use crate::convert::TRACKING;
use crate::engine::SERVER_METADATA;
use crate::k8s::{COPY_ANNOTATIONS, ObjectId};

pub const ADOPTED: &str = "adopted";

/// What applying would do to an object.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Create,
    Change,
    /// Deleted and created again.
    Replace,
    Prune,
    /// It leaves the release and stays in the cluster.
    Leave,
    /// A hook.
    Run,
    /// The user may not read it.
    Unknown,
}

/// An object on both sides, as it is. It has no `Debug`, since it may be a Secret.
pub struct Pair {
    pub effect: Effect,
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub note: Option<String>,
}

pub type Pairs = BTreeMap<ObjectId, Pair>;

impl Pair {
    /// Leaves out what the server and other tools keep for themselves, and puts the keys in one order.
    pub fn new(effect: Effect, mut before: Option<Value>, mut after: Option<Value>) -> Self {
        for object in before.iter_mut().chain(&mut after) {
            if let Some(fields) = object.as_object_mut() {
                fields.shift_remove("status");
            }
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
                for map in metadata.values_mut().filter_map(Value::as_object_mut) {
                    map.retain(|key, _| key != MANAGED_LABEL && !COPY_ANNOTATIONS.contains(&key.as_str()));
                }
                metadata.retain(|field, value| !SERVER_METADATA.contains(&&**field) && *value != json!({}));
            }
            object.sort_all_objects();
        }
        Self { effect, before, after, note: None }
    }

    /// An object that the render no longer has. It is named and not shown, since that is all there is to decide on.
    pub fn leaving(reason_to_stay: Option<String>) -> Self {
        let effect = if reason_to_stay.is_some() { Effect::Leave } else { Effect::Prune };
        Self {
            effect,
            before: None,
            after: None,
            note: reason_to_stay.map(|reason| format!("it stays, since {reason}")),
        }
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    /// Leaves out what would change only because trel is not the tool that applied it.
    pub fn ignore_tracking(&mut self) {
        self.note.take_if(|note| note == ADOPTED);
        for object in self.before.iter_mut().chain(&mut self.after) {
            let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { continue };
            for map in metadata.values_mut().filter_map(Value::as_object_mut) {
                map.retain(|key, _| !TRACKING.contains(&key.as_str()));
                map.retain(|key, value| key != "app.kubernetes.io/managed-by" || value != "Helm");
            }
            metadata.retain(|_, value| *value != json!({}));
        }
    }

    pub fn differs(&self) -> bool {
        self.effect != Effect::Change || self.note.is_some() || self.before != self.after
    }
}

/// Why all that leaves a release's render stays in the cluster.
pub fn never_prunes(is_enabled: bool) -> Option<&'static str> {
    (!is_enabled).then_some("pruning is disabled")
}

/// Why all its objects stay when a release is deleted.
pub fn never_deletes(policy: Option<DeletionPolicy>) -> Option<&'static str> {
    (policy == Some(DeletionPolicy::Orphan)).then_some("its release has deletionPolicy: Orphan")
}
