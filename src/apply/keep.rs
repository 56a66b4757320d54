//! Whether an object that a release no longer wants may be deleted. Every such delete is decided here.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::marks;
use super::needs::{is_definition, is_namespace};
use super::ownership::Ownership;
use crate::api::{ReleaseName, TemplateReleaseSpec};
use crate::connection::Live;
use crate::engine::Renderer;
use crate::k8s::{ObjectId, Wish, find_mark};

/// Deleting one of these deletes other objects or data with it.
const PROTECTED: &[(&str, &str)] = &[
    ("", "Namespace"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];

fn is_protected(id: &ObjectId) -> bool {
    PROTECTED.contains(&(&id.group, &id.kind))
}

/// Whether going from `before` objects to `after` looks more like an accident than a change.
pub fn shrinks_suspiciously(before: usize, after: usize) -> bool {
    (after == 0 && before > 0) || (after * 2 < before && before - after > 10)
}

/// What the inventory says of an object.
#[derive(Clone, Copy, Default)]
pub struct Record<'a> {
    /// The version in which it was applied.
    pub api_version: &'a str,
    pub plural: Option<&'a str>,
    pub uid: Option<&'a str>,
    /// A write was intended and its result is not stored, so `uid` may be out of date.
    pub is_being_written: bool,
    pub was_rendered_to_keep: bool,
    /// An object that the release has let go, and that is in this one or refers to it.
    pub serves: Option<&'a ObjectId>,
}

/// What became of an object that the release no longer wants.
#[derive(Debug, PartialEq)]
pub enum Removal {
    Deleted,
    /// There was nothing to do: it is gone, or lives on under another identity or another release.
    Absent,
    /// It stays in the cluster and leaves the inventory.
    Kept {
        reason: String,
        /// What its pods refer to.
        needs: Vec<ObjectId>,
    },
    /// It is being deleted, and waits for these finalizers.
    Terminating(Vec<String>),
}

#[derive(Debug, PartialEq)]
pub(super) enum Fate {
    Delete,
    /// Leave it in the cluster, free for another release to adopt.
    LetGo(String),
    Leave(Removal),
}

fn label_or_annotation<'a>(meta: &'a ObjectMeta, map: &str, name: &str) -> Option<&'a str> {
    let map = if map == "labels" { &meta.labels } else { &meta.annotations };
    map.as_ref()?.get(name).map(String::as_str)
}

/// Which of a release's objects are created again without trel's annotation, when a field of theirs is immutable.
#[derive(Clone, Copy, PartialEq)]
pub enum Force {
    All,
    /// Those that are rendered with Flux's mark for it.
    Marked,
    Nothing,
}

impl Force {
    /// The mark deletes, so it counts only where files are meant for Flux.
    pub fn of(spec: &TemplateReleaseSpec) -> Self {
        let is_flux = spec.sources.iter().any(|source| source.renderer == Some(Renderer::Flux));
        if spec.force {
            Self::All
        } else if is_flux {
            Self::Marked
        } else {
            Self::Nothing
        }
    }

    /// It never does for one that holds data.
    pub fn reaches(self, id: &ObjectId, is_marked: bool) -> bool {
        !is_protected(id) && (self == Self::All || (self == Self::Marked && is_marked))
    }
}

/// The mark by which it is never deleted.
fn keep_mark(meta: &ObjectMeta) -> Option<String> {
    let read = |map: &str, name: &str| label_or_annotation(meta, map, name);
    match read("annotations", marks::PRUNE) {
        Some("allow") => None,
        // Whatever else it says was hardly meant as permission.
        Some(value) => Some(format!("{}: {value}", marks::PRUNE)),
        None => find_mark(Wish::NeverDelete, read),
    }
}

pub(super) fn is_marked_to_stay(meta: &ObjectMeta) -> bool {
    keep_mark(meta).is_some()
}

pub(super) fn reason_to_keep(id: &ObjectId, live: &Live) -> Option<String> {
    if let Some(mark) = keep_mark(&live.meta) {
        return Some(format!("it has {mark}"));
    }
    let is_kept = is_protected(id) && live.annotation(marks::PRUNE).is_none();
    is_kept.then(|| format!("a {} is deleted only with {}: allow", id.kind, marks::PRUNE))
}

/// Why an object would stay if it left this release's render.
pub fn reason_to_stay(id: &ObjectId, live: &Live, release: &ReleaseName) -> Option<String> {
    if release.is(id) {
        return Some("it is the release itself".to_owned());
    }
    let heir = live.annotation(marks::MOVE_TO).map(|text| release.neighbour(text)).filter(|heir| heir != release);
    if let Some(heir) = heir {
        return Some(format!("it is moving to the release {heir}"));
    }
    taken_over(live, release).or_else(|| reason_to_keep(id, live))
}

/// Says which controller has made itself the object's owner, if one has.
pub(super) fn taken_over(live: &Live, release: &ReleaseName) -> Option<String> {
    let owner = live.meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    // An object that was only rendered has no managers, and its owners are the render's.
    let ownership = Ownership::new(live, release);
    let is_taken = ownership.has_applied() && !ownership.has_rendered_owner(&owner.uid);
    is_taken.then(|| format!("{} {} has taken it over", owner.kind, owner.name))
}

pub fn is_applied_by(live: &Live, release: &ReleaseName) -> bool {
    Ownership::new(live, release).has_applied()
}

/// Whether the release made it, and would delete it once it is no longer rendered.
pub fn is_prunable(id: &ObjectId, live: &Live, release: &ReleaseName) -> bool {
    is_applied_by(live, release) && reason_to_stay(id, live, release).is_none()
}

/// `wanted` holds the UIDs of the objects that the release still renders.
pub(super) fn fate(
    id: &ObjectId,
    record: Record<'_>,
    live: &Live,
    release: &ReleaseName,
    wanted: &HashSet<String>,
) -> Fate {
    let ownership = Ownership::new(live, release);
    // One object can be served by two groups, and so have two identities.
    if wanted.contains(live.uid()) || !ownership.other_releases().is_empty() {
        return Fate::Leave(Removal::Absent);
    }
    // A write that was cut short may have made an object whose UID was never stored.
    let is_ours = record.uid == Some(live.uid()) || (record.is_being_written && ownership.has_applied());
    if !is_ours {
        let kept = Removal::Kept {
            reason: "it is not the object that trel applied: its UID differs".to_owned(),
            needs: Vec::new(),
        };
        return Fate::Leave(if record.uid.is_some() { kept } else { Removal::Absent });
    }
    let was_rendered_to_keep = record.was_rendered_to_keep && live.annotation(marks::PRUNE) != Some("allow");
    let reason = reason_to_stay(id, live, release)
        .or_else(|| was_rendered_to_keep.then(|| "it was rendered to be kept".to_owned()));
    // What a Namespace or a definition holds is looked up, since that may be gone by now.
    let referrer = record.serves.filter(|_| !is_namespace(id) && !is_definition(id));
    match reason.or(referrer.map(|kept| format!("{kept}, which stays, refers to it"))) {
        Some(reason) if !live.is_terminating() => Fate::LetGo(reason),
        Some(_) => Fate::Leave(Removal::Absent),
        None if live.is_terminating() => Fate::Leave(terminating(live)),
        None => Fate::Delete,
    }
}

pub(super) fn terminating(live: &Live) -> Removal {
    Removal::Terminating(live.meta.finalizers.clone().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fate_of(kind: &str, entry: &Record, managers: &[&str], annotations: Value) -> Fate {
        let managers: Vec<_> = managers.iter().map(|name| json!({"manager": name, "operation": "Apply"})).collect();
        let object = json!({"metadata": {"uid": "live", "annotations": annotations, "managedFields": managers}});
        let id = ObjectId::new("", kind, "shop", "a");
        let release = ReleaseName::new("shop", "app");
        fate(&id, *entry, &object.try_into().unwrap(), &release, &HashSet::new())
    }

    fn entry(uid: Option<&str>, writing: bool) -> Record<'_> {
        Record { uid, is_being_written: writing, ..Record::default() }
    }

    #[test]
    fn only_the_object_that_was_applied_is_deleted() {
        let deletes = |entry, managers| fate_of("ConfigMap", &entry, managers, json!({})) == Fate::Delete;
        assert!(deletes(entry(Some("live"), false), &["trel/shop/app"]));
        assert!(deletes(entry(None, true), &["trel/shop/app"]), "a write was cut short");
        assert!(!deletes(entry(None, true), &["someone"]), "the write never happened");
        assert!(!deletes(entry(Some("old"), false), &["trel/shop/app"]), "it was restored from a backup");
        assert!(!deletes(entry(Some("live"), false), &["trel/shop/other"]), "another release took it");
    }

    #[test]
    fn annotations_and_kinds_keep_an_object() {
        let deletes = |kind, annotations| fate_of(kind, &entry(Some("live"), false), &[], annotations) == Fate::Delete;
        assert!(!deletes("Namespace", json!({})));
        assert!(deletes("Namespace", json!({"trel.dev/prune": "allow"})));
        assert!(!deletes("ConfigMap", json!({"trel.dev/prune": "kepe"})));
        assert!(!deletes("ConfigMap", json!({"helm.sh/resource-policy": "keep"})));
        assert!(!deletes("ConfigMap", json!({"kapp.k14s.io/delete-strategy": "orphan"})));
        assert!(deletes("ConfigMap", json!({"kapp.k14s.io/delete-strategy": "orphan", "trel.dev/prune": "allow"})));
        assert!(deletes("ConfigMap", json!({"kustomize.toolkit.fluxcd.io/reconcile": "disabled"})));
        assert!(!deletes("ConfigMap", json!({"trel.dev/move-to": "other"})));
        assert!(deletes("ConfigMap", json!({"trel.dev/move-to": "app"})));
    }

    #[test]
    fn a_shrink_is_suspicious_when_it_is_total_or_both_large_and_over_half() {
        for (before, after, expected) in [
            (1, 0, true),
            (0, 0, false),
            (11, 1, false),
            (12, 1, true),
            (100, 50, false),
            (100, 49, true),
            (5, 9, false),
        ] {
            assert_eq!(shrinks_suspiciously(before, after), expected, "{before} to {after}");
        }
    }
}
