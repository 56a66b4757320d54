//! Deleting. Every delete of a managed object is decided here, and carries the UID of the object that was judged.

use std::collections::HashSet;

use http::Method;
use serde_json::{Value, json};

use super::apply::ATTEMPTS;
use super::ownership::Ownership;
use super::{Applier, Entry, Error, Live, MANAGED_LABEL, ReleaseName, Resource, annotation};
use crate::k8s::ObjectId;

/// Deleting one of these deletes other objects or data with it.
const PROTECTED: &[(&str, &str)] = &[
    ("", "Namespace"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];

/// Whether going from `before` objects to `after` looks more like an accident than a change.
pub fn shrinks_suspiciously(before: usize, after: usize) -> bool {
    (after == 0 && before > 0) || (after * 2 < before && before - after > 10)
}

/// What became of an object that the release no longer wants.
#[derive(Debug, PartialEq)]
pub enum Removal {
    Deleted,
    /// There was nothing to do: it is gone, or lives on under another identity or another release.
    Absent,
    /// It stays in the cluster and leaves the inventory, for this reason.
    Kept(String),
    /// It is being deleted, and waits for these finalizers.
    Terminating(Vec<String>),
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Delete,
    /// Leave it in the cluster, free for another release to adopt.
    LetGo(String),
    Leave(Removal),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Deletion {
    Plain,
    /// Only if it has not changed since it was judged: someone may just have marked it to be kept, or taken it over.
    IfUnchanged,
    LeavingDependents,
    DryRun,
}

pub(super) fn reason_to_keep(id: &ObjectId, live: &Live) -> Option<String> {
    let is_protected = PROTECTED.contains(&(&id.group, &id.kind));
    match live.annotation(annotation::PRUNE) {
        Some("allow") => None,
        // Whatever else it says was hardly meant as permission.
        Some(value) => Some(format!("it has {}: {value}", annotation::PRUNE)),
        None if live.annotation(annotation::HELM_POLICY) == Some("keep") => {
            Some(format!("it has {}: keep", annotation::HELM_POLICY))
        }
        None => is_protected.then(|| format!("a {} is deleted only with {}: allow", id.kind, annotation::PRUNE)),
    }
}

/// `wanted` holds the UIDs of the objects that the release still renders.
fn judge(id: &ObjectId, entry: &Entry, live: &Live, release: &ReleaseName, wanted: &HashSet<String>) -> Verdict {
    let ownership = Ownership::new(live, release);
    // One object can be served by two groups, and so have two identities.
    if wanted.contains(live.uid()) || !ownership.other_releases().is_empty() {
        return Verdict::Leave(Removal::Absent);
    }
    // A write that was cut short may have made an object whose UID was never stored.
    let is_ours = entry.uid.as_deref() == Some(live.uid()) || (entry.writing && ownership.has_applied());
    if !is_ours {
        let kept = Removal::Kept("it is not the object that trel applied: its UID differs".to_owned());
        return Verdict::Leave(if entry.uid.is_some() { kept } else { Removal::Absent });
    }
    let heir = live.annotation(annotation::MOVE_TO).map(|text| release.neighbour(text)).filter(|heir| heir != release);
    let was_rendered_to_keep = entry.keep && live.annotation(annotation::PRUNE) != Some("allow");
    let reason = (heir.map(|heir| format!("it is moving to the release {heir}")))
        .or_else(|| reason_to_keep(id, live))
        .or_else(|| was_rendered_to_keep.then(|| "it was rendered to be kept".to_owned()));
    match reason {
        Some(reason) if !live.is_terminating() => Verdict::LetGo(reason),
        Some(_) => Verdict::Leave(Removal::Absent),
        None if live.is_terminating() => Verdict::Leave(terminating(live)),
        None => Verdict::Delete,
    }
}

fn terminating(live: &Live) -> Removal {
    Removal::Terminating(live.meta.finalizers.clone().unwrap_or_default())
}

impl Applier {
    /// Deletes an object of the inventory, unless something says that it should stay. With `keep_because`, it stays.
    pub async fn remove(
        &self,
        id: &ObjectId,
        entry: &Entry,
        wanted: &HashSet<String>,
        keep_because: Option<&str>,
    ) -> Result<Removal, Error> {
        for _ in 1..ATTEMPTS {
            match self.remove_once(id, entry, wanted, keep_because, Deletion::IfUnchanged).await {
                Err(error) if error.is_conflict() => {}
                other => return other,
            }
        }
        // An object whose status never rests would otherwise never go.
        self.remove_once(id, entry, wanted, keep_because, Deletion::Plain).await
    }

    async fn remove_once(
        &self,
        id: &ObjectId,
        entry: &Entry,
        wanted: &HashSet<String>,
        keep_because: Option<&str>,
        how: Deletion,
    ) -> Result<Removal, Error> {
        let Some((api_version, live)) = self.find(id, entry).await? else { return Ok(Removal::Absent) };
        let verdict = match (judge(id, entry, &live, &self.release, wanted), keep_because) {
            (Verdict::Delete, Some(reason)) => Verdict::LetGo(reason.to_owned()),
            (Verdict::Leave(Removal::Terminating(_)), Some(_)) => Verdict::Leave(Removal::Absent),
            (verdict, _) => verdict,
        };
        match verdict {
            Verdict::Leave(removal) => Ok(removal),
            Verdict::LetGo(reason) => {
                let entries = Ownership::new(&live, &self.release).released();
                self.set_managers(&api_version, id, &live, &entries, json!({"labels": {MANAGED_LABEL: null}})).await?;
                Ok(Removal::Kept(reason))
            }
            Verdict::Delete => {
                let remains = self.delete(&api_version, id, &live, how).await?;
                Ok(remains.map_or(Removal::Deleted, |live| terminating(&live)))
            }
        }
    }

    /// Deletes what one run of a hook left, unless something says that it should stay.
    pub async fn clear_hook(&self, id: &ObjectId, entry: &Entry) -> Result<(), Error> {
        match self.find(id, entry).await? {
            Some((api_version, live)) if self.deletes(id, entry, &live) => {
                self.delete(&api_version, id, &live, Deletion::Plain).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    fn deletes(&self, id: &ObjectId, entry: &Entry, live: &Live) -> bool {
        judge(id, entry, live, &self.release, &HashSet::new()) == Verdict::Delete
    }

    /// Whether `remove` would delete it now.
    pub async fn would_delete(&self, id: &ObjectId, entry: &Entry) -> Result<bool, Error> {
        Ok(self.find(id, entry).await?.is_some_and(|(_, live)| self.deletes(id, entry, &live)))
    }

    /// Reads an object in the version it was applied in, or in another if that is no longer served.
    pub async fn find(&self, id: &ObjectId, entry: &Entry) -> Result<Option<(String, Live)>, Error> {
        match self.client.get(&entry.api_version, id).await {
            Err(Error::UnknownKind { .. }) => {}
            other => return Ok(other?.map(|live| (entry.api_version.clone(), live))),
        }
        match self.client.resource_in_any_version(&id.group, &id.kind).await {
            Ok(resource) => {
                Ok(self.client.get(&resource.api_version, id).await?.map(|live| (resource.api_version, live)))
            }
            // Discovery can lag, so only the absence of its definition proves that a kind is gone.
            Err(unknown @ Error::UnknownKind { .. }) => {
                let Some(plural) = &entry.plural else { return Ok(None) };
                let definitions = Resource::new("apiextensions.k8s.io/v1", "customresourcedefinitions", false);
                let name = format!("{plural}.{}", id.group);
                self.client.as_operator().metadata(&definitions, "", &name).await?.map_or(Ok(None), |_| Err(unknown))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the object if it is still there afterwards.
    pub(super) async fn delete(
        &self,
        api_version: &str,
        id: &ObjectId,
        live: &Live,
        how: Deletion,
    ) -> Result<Option<Live>, Error> {
        let options = json!({
            "preconditions": {"uid": live.uid(), "resourceVersion": (how == Deletion::IfUnchanged).then(|| live.version())},
            "propagationPolicy": if how == Deletion::LeavingDependents { "Orphan" } else { "Background" },
            "dryRun": (how == Deletion::DryRun).then_some(["All"]),
        });
        let path = self.client.resource(api_version, &id.kind).await?.path(&id.namespace, &id.name)?;
        match self.client.send_json::<Value>(Method::DELETE, &path, &options).await {
            // Some kinds answer with the object even when it is gone, but then without finalizers or a grace period.
            Ok(answer) => Ok(Live::try_from(answer).ok().filter(Live::is_terminating)),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(kind: &str, entry: &Entry, managers: &[&str], annotations: Value) -> Verdict {
        let managers: Vec<_> = managers.iter().map(|name| json!({"manager": name, "operation": "Apply"})).collect();
        let object = json!({"metadata": {"uid": "live", "annotations": annotations, "managedFields": managers}});
        let (id, release) = (ObjectId::new("", kind, "shop", "a"), ReleaseName::new("shop", "app"));
        judge(&id, entry, &object.try_into().unwrap(), &release, &HashSet::new())
    }

    fn entry(uid: Option<&str>, writing: bool) -> Entry {
        Entry { uid: uid.map(str::to_owned), writing, ..Entry::default() }
    }

    #[test]
    fn only_the_object_that_was_applied_is_deleted() {
        let deletes = |entry, managers| verdict("ConfigMap", &entry, managers, json!({})) == Verdict::Delete;
        assert!(deletes(entry(Some("live"), false), &["trel/shop/app"]));
        assert!(deletes(entry(None, true), &["trel/shop/app"]), "a write was cut short");
        assert!(!deletes(entry(None, true), &["someone"]), "the write never happened");
        assert!(!deletes(entry(Some("old"), false), &["trel/shop/app"]), "it was restored from a backup");
        assert!(!deletes(entry(Some("live"), false), &["trel/shop/other"]), "another release took it");
    }

    #[test]
    fn annotations_and_kinds_keep_an_object() {
        let deletes =
            |kind, annotations| verdict(kind, &entry(Some("live"), false), &[], annotations) == Verdict::Delete;
        assert!(!deletes("Namespace", json!({})));
        assert!(deletes("Namespace", json!({"trel.dev/prune": "allow"})));
        assert!(!deletes("ConfigMap", json!({"trel.dev/prune": "kepe"})));
        assert!(!deletes("ConfigMap", json!({"helm.sh/resource-policy": "keep"})));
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
