//! Whether an object that leaves a tree is deleted, by the rules of the tool that applies it.

use serde_json::Value;

use crate::api::ReleaseName;
use crate::apply;
use crate::connection::Live;
use crate::convert;
use crate::k8s::{ObjectId, Wish, find_mark};
use crate::view::diff::pair;
use crate::view::tree::{Branch, Tree};

/// Why an object of the old tree's branch `index` stays in the cluster.
pub fn reason_to_stay(old: &Tree<'_>, new: &Tree<'_>, index: usize, id: &ObjectId, object: Value) -> Option<String> {
    let branch = &old.branches[index];
    let for_all = match new.get(&branch.id) {
        Some(own) => pair::never_prunes(own.spec().is_none_or(|spec| spec.prune.is_enabled())).map(str::to_owned),
        None => {
            let document = branch.document.value.to_string().parse().unwrap_or_default();
            let is_left = branch.parent.and_then(|parent| reason_to_stay(old, new, parent, &branch.id, document));
            let orphans = branch.spec().is_some_and(|spec| spec.orphans());
            let own = orphans.then(|| format!("deleting {} leaves its objects", branch.id));
            is_left.map(|_| format!("{} stays", branch.id)).or(own)
        }
    };
    for_all.or_else(|| own_reason(branch, id, object))
}

/// Other tools delete even the kinds that trel protects.
pub fn own_reason(branch: &Branch, id: &ObjectId, object: Value) -> Option<String> {
    if !branch.is_foreign() {
        let name = ReleaseName::new(&branch.id.namespace, &branch.id.name);
        return apply::reason_to_stay(id, &Live::try_from(object).ok()?, &name);
    }
    let prefix = convert::mark_prefix(&branch.id);
    let read = |map: &str, name: &str| object["metadata"][map][name].as_str().filter(|_| name.starts_with(prefix));
    find_mark(Wish::NeverDelete, read).map(|mark| format!("it has {mark}"))
}
