//! Joins the namespaces of a set to which the same happens, and counts what happens.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::images::ImageChange;
use super::pair::Effect;
use super::report::{ObjectDiff, Placement, Report};
use super::restarts::Restart;
use crate::api::set::Wave;
use crate::k8s::ObjectId;

const VERBS: [(Effect, &str); 7] = [
    (Effect::Create, "to create"),
    (Effect::Change, "to change"),
    (Effect::Replace, "to replace"),
    (Effect::Prune, "to prune"),
    (Effect::Leave, "to leave behind"),
    (Effect::Run, "to run"),
    (Effect::Unknown, "not compared"),
];

/// The namespaces of one wave to which the same happens, with what happens to the first. A release is one group.
#[derive(Serialize)]
pub struct Group {
    /// In a tree, the resource or the release that these objects belong to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<ObjectId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// In their place, for a set of clusters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    pub changes: Vec<ObjectDiff>,
    pub restarts: Vec<Restart>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<ImageChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forbidden: Vec<String>,
}

impl Group {
    pub(super) fn of_branch(
        id: &ObjectId,
        Report { placement, changes, restarts, images, forbidden, .. }: Report,
    ) -> Self {
        let namespaces = placement.into_iter().map(|placement| placement.namespace).collect();
        Self {
            release: Some(id.clone()),
            wave: None,
            namespaces,
            clusters: Vec::new(),
            changes,
            restarts,
            images,
            forbidden,
        }
    }
}

pub fn group(reports: Vec<Report>, waves: &[Wave], are_clusters: bool) -> Vec<Group> {
    let mut groups = IndexMap::new();
    for Report { placement, changes, restarts, .. } in reports {
        let mut content = json!([changes, restarts]).to_string();
        let mut wave = None;
        if let Some(Placement { namespace, wave: index }) = &placement {
            content = namespace.split('/').fold(content, |content, word| without_word(&content, word));
            let title = index.and_then(|index| Some(waves.get(index)?.title(index)));
            wave = Some(title.unwrap_or_else(|| "leaving the set".to_owned()));
        }
        let key = (wave.clone(), content);
        let group = groups.entry(key).or_insert(Group {
            release: None,
            wave,
            namespaces: Vec::new(),
            clusters: Vec::new(),
            changes,
            restarts,
            images: Vec::new(),
            forbidden: Vec::new(),
        });
        if let Some(placement) = placement {
            let members = if are_clusters { &mut group.clusters } else { &mut group.namespaces };
            members.push(placement.namespace);
        }
    }
    groups.into_values().collect()
}

/// Such as `2 to change, 1 to restart`.
pub fn summary(groups: &[Group]) -> String {
    let total = |count: &dyn Fn(&Group) -> usize| -> usize {
        groups.iter().map(|group| count(group) * (group.namespaces.len() + group.clusters.len()).max(1)).sum()
    };
    let mut counts = Vec::new();
    for (effect, verb) in VERBS {
        counts.push((total(&|group| group.changes.iter().filter(|change| change.effect == effect).count()), verb));
    }
    counts.push((total(&|group| group.restarts.iter().filter(|restart| restart.certain).count()), "to restart"));
    counts.push((total(&|group| group.forbidden.len()), "forbidden"));
    let parts: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, verb)| format!("{count} {verb}")).collect();
    if parts.is_empty() { "no changes".to_owned() } else { parts.join(", ") }
}

fn without_word(text: &str, word: &str) -> String {
    let is_part = |c: char| c.is_ascii_alphanumeric();
    let pieces: Vec<_> = text.split(word).collect();
    let joints =
        pieces.windows(2).map(|two| if two[0].ends_with(is_part) || two[1].starts_with(is_part) { word } else { "\0" });
    pieces.iter().zip(joints.chain([""])).flat_map(|(piece, joint)| [*piece, joint]).collect()
}
