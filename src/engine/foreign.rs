//! Other tools' annotations in a render: objects that they say to ignore, and instructions that trel does not follow.

use indexmap::IndexMap;

use super::hooks::hook_of;
use super::object::{Draft, start};
use crate::k8s::{ARGO_DELETE_POLICY, ARGO_HOOK, ARGO_WAVE, ObjectId, Wish, find_mark, unhonoured};
use crate::yaml::{Diagnostic, Document, Node};

/// The documents that Carvel's tools read as their own settings, and never apply.
const TOOL_SETTINGS: [(&str, &[&str]); 3] = [
    ("kapp.k14s.io/v1alpha1", &["Config"]),
    ("kbld.k14s.io/v1alpha1", &["Config", "Sources", "ImageOverrides", "ImageDestinations", "ImageKeys"]),
    ("imgpkg.carvel.dev/v1alpha1", &["ImagesLock"]),
];

pub fn is_tool_setting(root: &Node) -> bool {
    let kind = root.str_at(&["kind"]).unwrap_or_default();
    TOOL_SETTINGS.iter().any(|(version, kinds)| root.str_at(&["apiVersion"]) == Some(version) && kinds.contains(&kind))
}

/// Takes them out, and gives one warning for all.
pub fn take_tool_settings(documents: &mut Vec<Document>) -> Option<Diagnostic> {
    let taken: Vec<_> = documents.extract_if(.., |document| is_tool_setting(&document.root)).collect();
    let (first, others) = taken.split_first()?;
    let others = if others.is_empty() { String::new() } else { format!(", here and in {} more", others.len()) };
    let message = format!("settings for kapp, kbld or imgpkg are left out, and their rules are not followed{others}");
    Some(Diagnostic::warning(message).at(start(&first.root)))
}

/// Takes them out, and returns each with its mark.
pub fn take_ignored(objects: &mut Vec<Draft>) -> Vec<(ObjectId, String)> {
    let mut ignored = Vec::new();
    objects.retain(|object| {
        let Some(mark) = find_mark(Wish::Ignore, |map, name| object.root.str_at(&["metadata", map, name])) else {
            return true;
        };
        ignored.push((object.id.clone(), mark));
        false
    });
    ignored
}

/// Whether `spec.argoHooks` has this annotation of the object followed.
fn is_followed_for_argo(name: &str, root: &Node) -> bool {
    match name {
        ARGO_WAVE => true,
        ARGO_HOOK => hook_of(root, true).is_some_and(|hook| hook.is_argo),
        ARGO_DELETE_POLICY => hook_of(root, true).is_some(),
        _ => false,
    }
}

/// One for each kind of instruction, at the first object that has it.
pub fn warnings(objects: &[Draft], follows_argo: bool) -> Vec<Diagnostic> {
    let mut found = IndexMap::new();
    for object in objects {
        let annotations = object.root.get("metadata").and_then(|metadata| metadata.get("annotations"));
        for (name, value) in annotations.into_iter().flat_map(|annotations| annotations.entries()) {
            if follows_argo && is_followed_for_argo(&name.to_string(), &object.root) {
                continue;
            }
            if let Some(row) = unhonoured(&name.to_string(), &value.to_string()) {
                found.entry(row).or_insert((&object.id, name.to_string(), value, 0)).3 += 1;
            }
        }
    }
    let warning = |((_, advice), (id, name, value, count)): ((_, &str), (_, _, &Node, usize))| {
        let others = if count > 1 { format!(", here and in {} more", count - 1) } else { String::new() };
        let advice = if advice.is_empty() { String::new() } else { format!("; {advice}") };
        let text = value.to_string();
        Diagnostic::warning(format!("{id}: trel does not follow {name}: {text}{others}{advice}")).at(&value.origin)
    };
    found.into_iter().map(warning).collect()
}
