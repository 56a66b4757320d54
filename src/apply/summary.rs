//! What a watch can tell of a managed object from its `managedFields` alone.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::managers::{entries, fields, is_by_hand, is_release, keys_held_by_controllers, manager};
use super::marks::MANAGED_LABEL;
use crate::connection::Summary;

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

/// What a watch keeps of the field managers of an object that has trel's label.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Managers {
    pub fingerprint: Fingerprint,
    /// Whether a controller has written to its `data`, so that it holds more than was rendered.
    pub shares_data: bool,
    pub job: JobProgress,
}

/// What the fields in a Job's status say of it, without their values.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum JobProgress {
    #[default]
    Unfinished,
    /// Only a Job that has succeeded has a `completionTime`.
    Succeeded,
    /// It has conditions and no such time: it has failed, or was suspended at some point.
    Stopped,
}

impl JobProgress {
    fn of(meta: &ObjectMeta) -> Self {
        let statuses = entries(meta).filter_map(|entry| entry.fields_v1.as_ref()).map(|fields| &fields.0["f:status"]);
        let has = |field| statuses.clone().any(|status| !status[field].is_null());
        match (has("f:completionTime"), has("f:conditions")) {
            (true, _) => Self::Succeeded,
            (false, true) => Self::Stopped,
            (false, false) => Self::Unfinished,
        }
    }
}

impl Summary for Managers {
    const LABEL: Option<&str> = Some(MANAGED_LABEL);

    fn of(meta: &ObjectMeta) -> Self {
        let shares_data = keys_held_by_controllers(meta).next().is_some();
        Self { fingerprint: Fingerprint::of(meta), shares_data, job: JobProgress::of(meta) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_fingerprint_follows_releases_and_people_but_not_controllers() {
        let of = |own: &[&str], other: Option<&str>| {
            let own: serde_json::Map<_, _> = own.iter().map(|key| (format!("f:{key}"), json!({}))).collect();
            let mut entries = vec![json!({"manager": "trel/shop/app", "operation": "Apply", "fieldsV1": own})];
            entries.extend(other.map(|name| json!({"manager": name, "operation": "Update", "fieldsV1": {"f:c": {}}})));
            Fingerprint::of(&serde_json::from_value(json!({"managedFields": entries})).unwrap())
        };
        let alone = of(&["a", "b"], None);
        assert_eq!(of(&["a", "b"], Some("cert-manager")), alone);
        assert_eq!(of(&["a", "b"], Some("kubectl-rollout")), alone);
        assert_ne!(of(&["a", "b"], Some("kubectl-edit")), alone);
        assert_ne!(of(&["a"], None), alone);
    }
}
