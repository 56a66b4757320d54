//! Who owns an object's fields, and which of them a release takes over.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde_json::Value;

use super::fields::FieldSet;
use super::leftovers::Comparison;
use super::managers::{
    HOOKS, MANAGER_PREFIX, RELEASED, entries, fields, is_by_hand, is_person, is_predecessor, is_release, manager,
    manager_of, subresource,
};
use crate::api::ReleaseName;
use crate::connection::Live;
use crate::k8s::ObjectId;
use crate::yaml::Path;

/// The field managers of one object, from one release's point of view.
pub struct Ownership<'a> {
    live: &'a Live,
    manager: String,
}

impl<'a> Ownership<'a> {
    pub fn new(live: &'a Live, release: &ReleaseName) -> Self {
        Self { live, manager: manager_of(release) }
    }

    fn entries(&self) -> impl Iterator<Item = &'a ManagedFieldsEntry> + use<'a> {
        entries(&self.live.meta)
    }

    fn is_own(&self, entry: &ManagedFieldsEntry) -> bool {
        is_release(entry) && manager(entry) == self.manager
    }

    fn union(&self, include: impl Fn(&ManagedFieldsEntry) -> bool) -> FieldSet {
        let mut all = FieldSet::default();
        for entry in self.entries().filter(|entry| include(entry)) {
            all.add(&fields(entry));
        }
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

    pub fn has_rendered_owner(&self, uid: &str) -> bool {
        let keys = ["f:metadata".to_owned(), "f:ownerReferences".to_owned(), format!(r#"k:{{"uid":"{uid}"}}"#)];
        self.own_fields().overlaps(&FieldSet::at(&keys))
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

    /// What was set by hand or by an earlier owner, apart from the `unclaimed` paths.
    pub fn claimable(&self, unclaimed: &[Path]) -> FieldSet {
        self.union(|entry| self.is_claimable(entry)).outside(&self.live.value, unclaimed)
    }

    /// The same, and whatever else would outlast an apply of `wanted` that should not. See [`Comparison`].
    pub fn in_the_way(&self, id: &ObjectId, wanted: &Value, unclaimed: &[Path], was_applied: bool) -> FieldSet {
        let mut found = self.union(|entry| self.is_claimable(entry));
        let mut own = self.own_fields();
        own.add(&found);
        let comparison = Comparison { live: &self.live.value, wanted, own: &own, was_applied };
        let mut set_by_others = FieldSet::default();
        for entry in self.entries().filter(|entry| self.is_rival(entry)) {
            let theirs = fields(entry);
            let owns_defaults = entry.operation.as_deref() == Some("Update");
            found.add(&comparison.held_by(&theirs, owns_defaults));
            if !owns_defaults || !theirs.overlaps(&own) {
                set_by_others.add(&theirs);
            }
        }
        found.add(&comparison.stale_defaults(id).minus(&set_by_others));
        found.outside(&self.live.value, unclaimed)
    }

    fn is_rival(&self, entry: &ManagedFieldsEntry) -> bool {
        subresource(entry).is_empty() && !self.is_own(entry) && !self.is_claimable(entry)
    }

    /// Whether anyone but a release has set this path.
    pub fn others_hold(&self, path: &Path) -> bool {
        let held = self.union(|entry| !is_release(entry));
        held.outside(&self.live.value, std::slice::from_ref(path)) != held
    }

    fn is_claimable(&self, entry: &ManagedFieldsEntry) -> bool {
        let is_inherited = is_predecessor(entry) && subresource(entry).is_empty() && !self.has_applied();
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

    /// `managedFields` with the `claimed` fields moved to this release, or `None` if there is nothing to move.
    /// An apply removes only fields that its manager alone owns, so this comes first.
    pub fn claimed(&self, api_version: &str, claimed: &FieldSet) -> Option<Vec<ManagedFieldsEntry>> {
        if claimed.is_empty() && self.other_releases().is_empty() {
            return None;
        }
        let mut own = self.own_fields();
        own.add(claimed);
        let others = self.entries().filter(|entry| !self.is_own(entry)).filter_map(|entry| {
            if !self.is_claimable(entry) && !self.is_rival(entry) {
                return Some(entry.clone());
            }
            let rest = fields(entry).minus(claimed);
            let entry = ManagedFieldsEntry { fields_v1: Some(FieldsV1(rest.to_json())), ..entry.clone() };
            (!rest.is_empty()).then(|| if is_release(&entry) { let_go(entry) } else { entry })
        });
        let own = ManagedFieldsEntry {
            manager: Some(self.manager.clone()),
            operation: Some("Apply".to_owned()),
            api_version: Some(api_version.to_owned()),
            fields_type: Some("FieldsV1".to_owned()),
            time: self.entries().find(|entry| self.is_own(entry)).and_then(|entry| entry.time.clone()),
            fields_v1: Some(FieldsV1(own.to_json())),
            ..ManagedFieldsEntry::default()
        };
        Some(merge_released(others.chain([own])))
    }

    /// `managedFields` with what was set by hand, and every blank of `wanted` that was filled, put down to hooks.
    /// `None` if there is no such field.
    pub fn left_to_hooks(&self, api_version: &str, wanted: &Value) -> Option<Vec<ManagedFieldsEntry>> {
        let is_moved = |entry: &ManagedFieldsEntry| is_by_hand(entry) && manager(entry) != RELEASED;
        let mut filled = self.union(is_moved);
        filled.add(&self.union(|entry| self.is_rival(entry) && manager(entry) != HOOKS).blank_in(wanted));
        if filled.is_empty() {
            return None;
        }
        filled.add(&self.union(|entry| manager(entry) == HOOKS));
        let of_hooks = ManagedFieldsEntry {
            manager: Some(HOOKS.to_owned()),
            operation: Some("Update".to_owned()),
            api_version: Some(api_version.to_owned()),
            fields_type: Some("FieldsV1".to_owned()),
            fields_v1: Some(FieldsV1(filled.to_json())),
            ..ManagedFieldsEntry::default()
        };
        let others = self.entries().filter(|entry| !is_moved(entry) && manager(entry) != HOOKS);
        Some(others.cloned().chain([of_hooks]).collect())
    }

    /// The blanks of `wanted` that a hook has filled.
    pub fn filled_blanks(&self, wanted: &Value) -> Vec<Path> {
        self.union(|entry| manager(entry) == HOOKS).blank_in(wanted).differing(&self.live.value, wanted)
    }

    /// `managedFields` with this release's fields left for whoever adopts the object next.
    pub fn released(&self) -> Vec<ManagedFieldsEntry> {
        merge_released(self.entries().cloned().map(|entry| if self.is_own(&entry) { let_go(entry) } else { entry }))
    }
}

fn let_go(entry: ManagedFieldsEntry) -> ManagedFieldsEntry {
    ManagedFieldsEntry { manager: Some(RELEASED.to_owned()), operation: Some("Update".to_owned()), ..entry }
}

/// Of two entries with the same manager and version, the API server keeps only the last. The fields of the other would
/// have no owner, and no apply would ever remove them.
fn merge_released(entries: impl Iterator<Item = ManagedFieldsEntry>) -> Vec<ManagedFieldsEntry> {
    let mut merged: Vec<ManagedFieldsEntry> = Vec::new();
    for entry in entries {
        let is_twin = |other: &&mut ManagedFieldsEntry| {
            manager(&entry) == RELEASED && manager(other) == RELEASED && other.api_version == entry.api_version
        };
        match merged.iter_mut().find(is_twin) {
            Some(twin) => {
                let mut both = fields(twin);
                both.add(&fields(&entry));
                twin.fields_v1 = Some(FieldsV1(both.to_json()));
            }
            None => merged.push(entry),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn live(managers: &[(&str, &str, Value)]) -> Live {
        let entry = |(manager, operation, fields): &(&str, &str, Value)| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:data": fields}});
        let entries: Vec<_> = managers.iter().map(entry).collect();
        Live::try_from(json!({"metadata": {"managedFields": entries}, "data": {"a": "", "b": "", "c": ""}})).unwrap()
    }

    #[test]
    fn claiming_takes_what_people_set_and_spares_the_rest() {
        let live = live(&[
            ("kubectl-edit", "Update", json!({"f:a": {}, "f:b": {}})),
            ("injector", "Update", json!({"f:c": {}})),
        ]);
        let ownership = Ownership::new(&live, &ReleaseName::new("shop", "app"));
        let after = ownership.claimed("v1", &ownership.claimable(&["data.b".parse().unwrap()])).unwrap();
        let after: Vec<_> =
            after.iter().map(|entry| (manager(entry), fields(entry).to_json()["f:data"].clone())).collect();
        let expected = [("kubectl-edit", "f:b"), ("injector", "f:c"), ("trel/shop/app", "f:a")];
        assert_eq!(after, expected.map(|(manager, field)| (manager, json!({field: {}}))));
    }

    #[test]
    fn an_object_that_is_let_go_again_has_one_entry_with_all_its_fields() {
        let live = live(&[("trel/shop/app", "Apply", json!({"f:a": {}})), (RELEASED, "Update", json!({"f:b": {}}))]);
        let after = Ownership::new(&live, &ReleaseName::new("shop", "app")).released();
        let after: Vec<_> = after.iter().map(|entry| (manager(entry), fields(entry).to_json())).collect();
        assert_eq!(after, [(RELEASED, json!({"f:data": {"f:a": {}, "f:b": {}}}))]);
    }
}
