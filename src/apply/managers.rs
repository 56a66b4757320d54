//! The entries of `managedFields`, and who is behind each.
//!
//! Each release applies under a field manager of its own, so an object says which release it belongs to. A label
//! could not: other controllers copy labels to their children.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use k8s_openapi::jiff::Timestamp;

use super::fields::FieldSet;
use crate::api::ReleaseName;

pub(super) const MANAGER_PREFIX: &str = "trel/";
/// The API server's limit.
const MAX_MANAGER_LENGTH: usize = 128;
/// No release name has this character.
const SHORTENED: char = '~';
/// Holds the fields of a release that has let an object go.
pub(super) const RELEASED: &str = "trel-released";
/// Holds what hooks have filled in.
pub(super) const HOOKS: &str = "trel-hook";

/// The field manager under which a release applies.
pub(super) fn manager_of(release: &ReleaseName) -> String {
    let full = format!("{MANAGER_PREFIX}{release}");
    if full.len() <= MAX_MANAGER_LENGTH {
        return full;
    }
    let hash = release.hash();
    let start: String = full.chars().take(MAX_MANAGER_LENGTH - hash.len() - 1).collect();
    format!("{start}{SHORTENED}{hash}")
}

/// Whether the name was read from a manager too long to hold it.
pub(super) fn is_shortened(release: &ReleaseName) -> bool {
    release.name.contains(SHORTENED)
}

pub(super) fn entries(meta: &ObjectMeta) -> impl Iterator<Item = &ManagedFieldsEntry> + Clone {
    meta.managed_fields.iter().flatten()
}

pub(super) fn manager(entry: &ManagedFieldsEntry) -> &str {
    entry.manager.as_deref().unwrap_or_default()
}

pub(super) fn subresource(entry: &ManagedFieldsEntry) -> &str {
    entry.subresource.as_deref().unwrap_or_default()
}

pub(super) fn fields(entry: &ManagedFieldsEntry) -> FieldSet {
    entry.fields_v1.as_ref().map(|fields| FieldSet::parse(&fields.0)).unwrap_or_default()
}

pub(super) fn is_release(entry: &ManagedFieldsEntry) -> bool {
    manager(entry).starts_with(MANAGER_PREFIX) && entry.operation.as_deref() == Some("Apply")
}

/// Whether a person, and not a controller, is behind this field manager.
pub fn is_person(manager: &str) -> bool {
    manager == "kubectl" || manager.starts_with("kubectl-") || manager == "helm"
}

/// Fields that no controller will miss. `kubectl rollout` is left out: undoing a restart would restart again.
pub(super) fn is_by_hand(entry: &ManagedFieldsEntry) -> bool {
    let name = manager(entry);
    subresource(entry).is_empty() && name != "kubectl-rollout" && (is_person(name) || name == RELEASED)
}

/// How the managers of other deployers begin. What they wrote before a release first applied the object is that
/// release's. What any other manager wrote is the release's only as far as it renders the same.
const PREDECESSORS: [&str; 10] = [
    "argocd",
    "configsync.gke.io",
    "fleet-agent",
    "fleetagent",
    "helm-controller",
    "kapp",
    "kustomize-controller",
    "pulumi-",
    "Terraform",
    "terraform-provider-",
];

pub(super) fn is_predecessor(entry: &ManagedFieldsEntry) -> bool {
    PREDECESSORS.iter().any(|start| manager(entry).starts_with(start))
}

/// Whether another release has it, or one has let it go.
pub(super) fn has_other_keeper(meta: &ObjectMeta, release: &ReleaseName) -> bool {
    let own = manager_of(release);
    let is_own = entries(meta).any(|entry| manager(entry) == own);
    !is_own && entries(meta).any(|entry| is_release(entry) || manager(entry) == RELEASED)
}

/// Whether this field of `spec` is set by a release.
pub(super) fn is_rendered(meta: &ObjectMeta, field: &str) -> bool {
    let key = format!("f:{field}");
    let holds =
        |entry: &&ManagedFieldsEntry| entry.fields_v1.as_ref().is_some_and(|it| !it.0["f:spec"][&key].is_null());
    entries(meta).filter(holds).any(is_release)
}

/// When a release last changed the object, and when its controller last changed its status. They are whole seconds.
pub(super) fn last_writes(meta: &ObjectMeta) -> (Option<Timestamp>, Option<Timestamp>) {
    let last = |is_it: fn(&ManagedFieldsEntry) -> bool| {
        entries(meta).filter(|entry| is_it(entry)).filter_map(|entry| entry.time.as_ref()).map(|time| time.0).max()
    };
    (last(is_release), last(|entry| subresource(entry) == "status"))
}

/// The keys of a ConfigMap or Secret that an apply leaves as they are unless it sets them.
pub fn keys_held_by_controllers(meta: &ObjectMeta) -> impl Iterator<Item = &str> {
    let is_adopted = entries(meta).any(is_release);
    let is_inherited = move |entry: &ManagedFieldsEntry| !is_adopted && is_predecessor(entry);
    let others = entries(meta).filter(move |entry| !is_release(entry) && !is_by_hand(entry) && !is_inherited(entry));
    let fields = others.filter_map(|entry| entry.fields_v1.as_ref());
    let data = fields.flat_map(|fields| ["f:data", "f:binaryData"].map(|field| fields.0[field].as_object()));
    data.flatten().flat_map(|keys| keys.keys()).filter_map(|key| key.strip_prefix("f:"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_get_distinct_managers_within_the_limit() {
        let [one, other] = ["x", "y"].map(|end| manager_of(&ReleaseName::new("shop", &("a".repeat(200) + end))));
        assert_eq!(one.len(), MAX_MANAGER_LENGTH);
        assert_ne!(one, other);
    }
}
