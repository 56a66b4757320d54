//! What differs for one release, and for the namespaces of a set that share it. Nothing here holds a secret.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::hunks::hunks;
use super::mask::Mask;
use super::restarts::Restarts;
use crate::api::DeletionPolicy;
use crate::cli::output::to_yaml;
use crate::cli::releases::load::Subject;
use crate::cluster::MANAGED_LABEL;
use crate::engine::SERVER_METADATA;
use crate::k8s::{COPY_ANNOTATIONS, ObjectId};
use crate::yaml::Diagnostic;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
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
    pub action: Action,
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub note: Option<String>,
}

pub type Pairs = BTreeMap<ObjectId, Pair>;

#[derive(Serialize)]
pub struct Change {
    pub object: ObjectId,
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Unified hunks, each headed by the path of its first changed line.
    pub diff: String,
}

#[derive(Serialize)]
pub struct Restart {
    pub workload: ObjectId,
    pub certain: bool,
    pub causes: Vec<String>,
}

pub struct Report {
    /// For a set: the namespace, and its wave unless it is leaving.
    pub member: Option<(String, Option<usize>)>,
    pub changes: Vec<Change>,
    pub restarts: Vec<Restart>,
    pub warnings: Vec<Diagnostic>,
}

impl Pair {
    /// Leaves out what the server and other tools keep for themselves, and puts the keys in one order.
    pub fn new(action: Action, mut before: Option<Value>, mut after: Option<Value>) -> Self {
        for object in before.iter_mut().chain(&mut after) {
            object.as_object_mut().into_iter().for_each(|fields| drop(fields.shift_remove("status")));
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
                for map in metadata.values_mut().filter_map(Value::as_object_mut) {
                    map.retain(|key, _| key != MANAGED_LABEL && !COPY_ANNOTATIONS.contains(&key.as_str()));
                }
                metadata.retain(|field, value| !SERVER_METADATA.contains(&&**field) && *value != json!({}));
            }
            object.sort_all_objects();
        }
        Self { action, before, after, note: None }
    }

    /// An object that the render no longer has. It is named and not shown, since that is all there is to decide on.
    pub fn leaving(reason_to_stay: Option<String>) -> Self {
        let action = if reason_to_stay.is_some() { Action::Leave } else { Action::Prune };
        Self {
            action,
            before: None,
            after: None,
            note: reason_to_stay.map(|reason| format!("it stays, since {reason}")),
        }
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    pub fn differs(&self) -> bool {
        self.action != Action::Change || self.note.is_some() || self.before != self.after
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

pub fn of(pairs: Pairs, restarts: &Restarts, mask: &Mask, warnings: Vec<Diagnostic>) -> Report {
    let mut restarts = restarts.find(&pairs);
    restarts.iter_mut().flat_map(|restart| &mut restart.causes).for_each(|cause| *cause = mask.text(cause));
    let change = |(object, Pair { action, mut before, mut after, note }): (ObjectId, Pair)| {
        mask.pair(&object, before.as_mut(), after.as_mut());
        let [before, after] = [before, after].map(|side| side.as_ref().map(to_yaml).unwrap_or_default());
        Change { object, action, note: note.map(|note| mask.text(&note)), diff: hunks(&before, &after) }
    };
    let changes = pairs.into_iter().filter(|(_, pair)| pair.differs()).map(change).collect();
    Report { member: None, changes, restarts, warnings }
}

/// The namespaces of one wave to which the same happens, with what happens to the first. A release is one group.
#[derive(Serialize)]
pub struct Group {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    pub changes: Vec<Change>,
    pub restarts: Vec<Restart>,
}

impl Group {
    pub fn all(reports: Vec<Report>, subject: &Subject) -> Vec<Self> {
        let waves = if let Subject::Set(set) = subject { set.spec.rollout.all_waves() } else { Vec::new() };
        let mut groups = IndexMap::new();
        for Report { member, changes, restarts, .. } in reports {
            let (namespace, wave) = member.unzip();
            let title = |index: usize| waves.get(index).map(|wave| wave.title(index));
            let wave = wave.map(|index| index.and_then(title).unwrap_or_else(|| "leaving the set".to_owned()));
            let whole = json!([changes, restarts]).to_string();
            let key = (wave.clone(), namespace.iter().fold(whole, |text, own| without_word(&text, own)));
            groups
                .entry(key)
                .or_insert(Self { wave, namespaces: Vec::new(), changes, restarts })
                .namespaces
                .extend(namespace);
        }
        groups.into_values().collect()
    }
}

fn without_word(text: &str, word: &str) -> String {
    let is_part = |c: char| c.is_ascii_alphanumeric();
    let pieces: Vec<_> = text.split(word).collect();
    let joints =
        pieces.windows(2).map(|two| if two[0].ends_with(is_part) || two[1].starts_with(is_part) { word } else { "\0" });
    pieces.iter().zip(joints.chain([""])).flat_map(|(piece, joint)| [*piece, joint]).collect()
}
