//! Hooks among a render's documents: which are hooks, what they are called, and which may share a name.

use crate::k8s::{Hook, NAME_PLACEHOLDER};
use crate::yaml::{Document, Node};

/// The API server cuts a `generateName` here, so that the whole name can be a label's value.
const MAX_PREFIX_LENGTH: usize = 58;

pub fn hook_of(root: &Node, follows_argo: bool) -> Option<Hook> {
    let annotations = root.at(&["metadata", "annotations"])?;
    Hook::read(|name| annotations.str_at(&[name]), follows_argo)
}

fn prefix(root: &Node) -> Option<&str> {
    root.str_at(&["metadata", "generateName"]).filter(|prefix| !prefix.is_empty())
}

/// Gives each hook that has only a `generateName` a name to go by until it runs. Overlays and references need one.
pub fn name_generated(documents: &mut [Document], follows_argo: bool) {
    for Document { root, .. } in documents {
        let is_nameless = root.at(&["metadata", "name"]).is_none_or(|name| name.is_null() || name.as_str() == Some(""));
        let Some(prefix) = prefix(root).filter(|_| is_nameless && hook_of(root, follows_argo).is_some()) else {
            continue;
        };
        let name = prefix.chars().take(MAX_PREFIX_LENGTH).collect::<String>() + NAME_PLACEHOLDER;
        if let Some(metadata) = root.get_mut("metadata") {
            let origin = metadata.origin.clone();
            metadata.entry("name", &origin).value = name.into();
        }
    }
}

/// Whether two documents with one id are never wanted at the same moment.
pub fn may_share_a_name(one: &Node, other: &Node, follows_argo: bool) -> bool {
    let is_generated = |root: &Node| {
        prefix(root).is_some() && root.str_at(&["metadata", "name"]).is_some_and(|name| name.contains(NAME_PLACEHOLDER))
    };
    match (hook_of(one, follows_argo), hook_of(other, follows_argo)) {
        (Some(first), Some(second)) => !first.shares_an_event_with(&second) || is_generated(one) || is_generated(other),
        (None, None) => false,
        _ => true,
    }
}
