//! What differs for one release. Every object passes through the mask here, so a report holds no secret.

use serde::Serialize;
use serde_json::Value;

use super::hunks::hunks;
use super::images::{self, ImageChange};
use super::mask::Mask;
use super::pair::{Effect, Pair, Pairs};
use super::restarts::Restart;
use crate::k8s::ObjectId;
use crate::yaml::{self, Diagnostic, Node, Origin};

#[derive(Serialize)]
pub struct ObjectDiff {
    pub object: ObjectId,
    #[serde(rename = "action")]
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Unified hunks, each headed by the path of its first changed line.
    pub diff: String,
}

/// A release's place in its set.
pub struct Placement {
    pub namespace: String,
    /// `None` if it is leaving.
    pub wave: Option<usize>,
}

pub struct Report {
    pub placement: Option<Placement>,
    pub changes: Vec<ObjectDiff>,
    pub restarts: Vec<Restart>,
    pub images: Vec<ImageChange>,
    /// What the release's ServiceAccount may not do.
    pub forbidden: Vec<String>,
    pub warnings: Vec<Diagnostic>,
}

impl Report {
    pub fn new(pairs: Pairs, mut restarts: Vec<Restart>, mask: &Mask, warnings: Vec<Diagnostic>) -> Self {
        for cause in restarts.iter_mut().flat_map(|restart| &mut restart.causes) {
            *cause = mask.text(cause);
        }
        let mut changes = Vec::new();
        let mut images = Vec::new();
        for (object, pair) in pairs.into_iter().filter(|(_, pair)| pair.differs()) {
            let Pair { effect, mut before, mut after, note } = pair;
            mask.pair(&object, before.as_mut(), after.as_mut());
            images.extend(images::changes(&object, before.as_ref(), after.as_ref()));
            let diff = hunks(&to_yaml(before), &to_yaml(after));
            changes.push(ObjectDiff { object, effect, note: note.map(|note| mask.text(&note)), diff });
        }
        Self { placement: None, changes, restarts, images, forbidden: Vec::new(), warnings }
    }
}

pub fn to_yaml(side: Option<Value>) -> String {
    side.map(|object| yaml::write_documents([&*Node::from_json(&object, &Origin::default())])).unwrap_or_default()
}
