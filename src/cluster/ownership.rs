//! Who owns an object and its fields, read from `managedFields`.
//!
//! Each release applies under a field manager of its own, so an object says which release it belongs to. A label
//! could not: other controllers copy labels to their children.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, ObjectMeta};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::Live;
use super::fields::FieldSet;
use crate::yaml::Path;

const MANAGER_PREFIX: &str = "trel/";
/// The API server's limit.
const LONGEST_MANAGER: usize = 128;
/// No release name has this character.
const SHORTENED: char = '~';
/// Holds the fields of a release that has let an object go.
pub(super) const RELEASED: &str = "trel-released";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ReleaseName {
    pub namespace: String,
    pub name: String,
}

impl ReleaseName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// Reads `name` or `namespace/name`, as written for this release.
    pub(super) fn neighbour(&self, text: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or((&self.namespace, text));
        Self::new(namespace, name)
    }

    pub(super) fn manager(&self) -> String {
        let full = format!("{MANAGER_PREFIX}{self}");
        if full.len() <= LONGEST_MANAGER {
            return full;
        }
        let hash = self.hash();
        let start: String = full.chars().take(LONGEST_MANAGER - hash.len() - 1).collect();
        format!("{start}{SHORTENED}{hash}")
    }

    /// A short stand-in for the name, where the name itself would not fit.
    pub(super) fn hash(&self) -> String {
        hex::encode(&Sha256::digest(self.to_string())[..16])
    }

    /// Whether it was read from a manager too long to hold it.
    pub(super) fn is_shortened(&self) -> bool {
        self.name.contains(SHORTENED)
    }
}

impl fmt::Display for ReleaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Changes whenever a release loses a field to anyone, or someone adds one by hand. Status updates leave it alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(meta: &ObjectMeta) -> Self {
        let relevant = entries(meta).filter(|entry| is_release(entry) || is_by_hand(entry));
        let mut parts: Vec<_> =
            relevant.map(|entry| format!("{} {}", manager(entry), fields(entry).to_json())).collect();
        parts.sort();
        let hash = Sha256::digest(parts.join("\n"));
        Self(hash.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }
}

fn entries(meta: &ObjectMeta) -> impl Iterator<Item = &ManagedFieldsEntry> {
    meta.managed_fields.iter().flatten()
}

fn manager(entry: &ManagedFieldsEntry) -> &str {
    entry.manager.as_deref().unwrap_or_default()
}

fn subresource(entry: &ManagedFieldsEntry) -> &str {
    entry.subresource.as_deref().unwrap_or_default()
}

fn fields(entry: &ManagedFieldsEntry) -> FieldSet {
    entry.fields_v1.as_ref().map(|fields| FieldSet::parse(&fields.0)).unwrap_or_default()
}

fn is_release(entry: &ManagedFieldsEntry) -> bool {
    manager(entry).starts_with(MANAGER_PREFIX) && entry.operation.as_deref() == Some("Apply")
}

/// Whether a person, and not a controller, is behind this field manager.
pub fn is_person(manager: &str) -> bool {
    manager == "kubectl" || manager.starts_with("kubectl-") || manager == "helm"
}

/// Fields that no controller will miss. `kubectl rollout` is left out: undoing a restart would restart again.
fn is_by_hand(entry: &ManagedFieldsEntry) -> bool {
    let name = manager(entry);
    subresource(entry).is_empty() && name != "kubectl-rollout" && (is_person(name) || name == RELEASED)
}

/// The managers of Flux and of kapp. What they wrote before a release first applied the object is that release's.
const PREDECESSORS: [&str; 3] = ["helm-controller", "kapp", "kustomize-controller"];

/// The field managers of one object, from one release's point of view.
pub struct Ownership<'a> {
    live: &'a Live,
    manager: String,
}

impl<'a> Ownership<'a> {
    pub fn new(live: &'a Live, release: &ReleaseName) -> Self {
        Self { live, manager: release.manager() }
    }

    fn entries(&self) -> impl Iterator<Item = &'a ManagedFieldsEntry> + use<'a> {
        entries(&self.live.meta)
    }

    fn is_own(&self, entry: &ManagedFieldsEntry) -> bool {
        is_release(entry) && manager(entry) == self.manager
    }

    fn union(&self, include: impl Fn(&ManagedFieldsEntry) -> bool) -> FieldSet {
        let mut all = FieldSet::default();
        self.entries().filter(|entry| include(entry)).for_each(|entry| all.add(&fields(entry)));
        all
    }

    pub fn has_applied(&self) -> bool {
        self.entries().any(|entry| self.is_own(entry))
    }

    pub fn own_fields(&self) -> FieldSet {
        self.union(|entry| self.is_own(entry))
    }

    pub fn all_fields(&self) -> FieldSet {
        self.union(|_| true)
    }

    /// The other releases that have applied this object.
    pub fn other_releases(&self) -> Vec<ReleaseName> {
        let others = self.entries().filter(|entry| is_release(entry) && !self.is_own(entry));
        let names = others.filter_map(|entry| manager(entry)[MANAGER_PREFIX.len()..].split_once('/'));
        names.map(|(namespace, name)| ReleaseName::new(namespace, name)).collect()
    }

    pub fn was_installed_by_helm(&self) -> bool {
        self.entries().any(|entry| matches!(manager(entry), "helm" | "helm-controller"))
    }

    /// What was set by hand or by an earlier owner, apart from the `spared` paths.
    pub fn claimable(&self, spared: &[Path]) -> FieldSet {
        self.union(|entry| self.is_claimable(entry)).outside(&self.live.value, spared)
    }

    fn is_claimable(&self, entry: &ManagedFieldsEntry) -> bool {
        let is_inherited =
            PREDECESSORS.contains(&manager(entry)) && subresource(entry).is_empty() && !self.has_applied();
        is_by_hand(entry) || is_inherited || (is_release(entry) && !self.is_own(entry))
    }

    /// The other managers that hold any of these fields.
    pub fn holders_of(&self, wanted: &FieldSet) -> Vec<String> {
        let holders = self.entries().filter(|entry| !self.is_own(entry) && fields(entry).overlaps(wanted));
        let mut names: Vec<_> = holders.map(|entry| manager(entry).to_owned()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Whether a controller has written this path, through the given subresource ("" for the object itself).
    pub fn controller_holds(&self, path: &Path, through: &str) -> bool {
        let by_controller = |entry: &ManagedFieldsEntry| {
            subresource(entry) == through && !is_release(entry) && !is_by_hand(entry) && !is_person(manager(entry))
        };
        let held = self.union(by_controller);
        held.outside(&self.live.value, std::slice::from_ref(path)) != held
    }

    /// Whether some entry is in a version other than this one.
    pub fn has_other_versions(&self, api_version: &str) -> bool {
        self.entries().any(|entry| entry.api_version.as_deref() != Some(api_version))
    }

    /// `managedFields` with every entry said to be in this version.
    pub fn migrated(&self, api_version: &str) -> Vec<ManagedFieldsEntry> {
        let migrate = |entry| ManagedFieldsEntry { api_version: Some(api_version.to_owned()), ..entry };
        self.entries().cloned().map(migrate).collect()
    }

    /// `managedFields` with what is claimable moved to this release, or `None` if there is nothing to move.
    /// An apply removes only fields that its manager alone owns, so this comes first.
    pub fn claimed(&self, api_version: &str, spared: &[Path]) -> Option<Vec<ManagedFieldsEntry>> {
        let claimed = self.claimable(spared);
        if claimed.is_empty() && self.other_releases().is_empty() {
            return None;
        }
        let mut own = self.own_fields();
        own.add(&claimed);
        let others = self.entries().filter(|entry| !self.is_own(entry)).filter_map(|entry| {
            if !self.is_claimable(entry) {
                return Some(entry.clone());
            }
            let rest = fields(entry).minus(&claimed);
            let entry = ManagedFieldsEntry { fields_v1: Some(FieldsV1(rest.to_json())), ..entry.clone() };
            (!rest.is_empty()).then(|| if is_release(&entry) { let_go(entry) } else { entry })
        });
        let own = ManagedFieldsEntry {
            manager: Some(self.manager.clone()),
            operation: Some("Apply".to_owned()),
            api_version: Some(api_version.to_owned()),
            fields_type: Some("FieldsV1".to_owned()),
            fields_v1: Some(FieldsV1(own.to_json())),
            ..ManagedFieldsEntry::default()
        };
        Some(others.chain([own]).collect())
    }

    /// `managedFields` with this release's fields left for whoever adopts the object next.
    pub fn released(&self) -> Vec<ManagedFieldsEntry> {
        self.entries().cloned().map(|entry| if self.is_own(&entry) { let_go(entry) } else { entry }).collect()
    }
}

fn let_go(entry: ManagedFieldsEntry) -> ManagedFieldsEntry {
    ManagedFieldsEntry { manager: Some(RELEASED.to_owned()), operation: Some("Update".to_owned()), ..entry }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn live(managers: &[(&str, &str, Value)]) -> Live {
        let entry = |(manager, operation, fields): &(&str, &str, Value)| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:data": fields}});
        let entries: Vec<_> = managers.iter().map(entry).collect();
        Live::try_from(json!({"metadata": {"managedFields": entries}, "data": {"a": "", "b": "", "c": ""}})).unwrap()
    }

    #[test]
    fn the_fingerprint_follows_releases_and_people_but_not_controllers() {
        let own = ("trel/shop/app", "Apply", json!({"f:a": {}, "f:b": {}}));
        let with = |manager| live(&[own.clone(), (manager, "Update", json!({"f:c": {}}))]).fingerprint();
        let alone = live(std::slice::from_ref(&own)).fingerprint();
        assert_eq!(with("cert-manager"), alone);
        assert_eq!(with("kubectl-rollout"), alone);
        assert_ne!(with("kubectl-edit"), alone);
        assert_ne!(live(&[("trel/shop/app", "Apply", json!({"f:a": {}}))]).fingerprint(), alone);
    }

    #[test]
    fn claiming_takes_what_people_set_and_spares_the_rest() {
        let live = live(&[
            ("kubectl-edit", "Update", json!({"f:a": {}, "f:b": {}})),
            ("injector", "Update", json!({"f:c": {}})),
        ]);
        let ownership = Ownership::new(&live, &ReleaseName::new("shop", "app"));
        let after = ownership.claimed("v1", &["data.b".parse().unwrap()]).unwrap();
        let after: Vec<_> =
            after.iter().map(|entry| (manager(entry), fields(entry).to_json()["f:data"].clone())).collect();
        let expected = [("kubectl-edit", "f:b"), ("injector", "f:c"), ("trel/shop/app", "f:a")];
        assert_eq!(after, expected.map(|(manager, field)| (manager, json!({field: {}}))));
    }

    #[test]
    fn long_names_get_distinct_managers_within_the_limit() {
        let [one, other] = ["x", "y"].map(|end| ReleaseName::new("shop", &("a".repeat(200) + end)).manager());
        assert_eq!(one.len(), LONGEST_MANAGER);
        assert_ne!(one, other);
    }
}
