//! Releases and sets for tests.

use serde_json::{Value, json};

use crate::api::{TemplateRelease, TemplateReleaseSet};

/// The release `shop/web`, with a merge patch.
pub fn release(patch: Value) -> TemplateRelease {
    let metadata = json!({"namespace": "shop", "name": "web", "generation": 1});
    let mut release = json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": metadata, "spec": {"sources": []}});
    json_patch::merge(&mut release, &patch);
    serde_json::from_value(release).unwrap()
}

pub fn set(status: &Value) -> TemplateReleaseSet {
    let set = json!({
        "apiVersion": "trel.dev/v1alpha1",
        "kind": "TemplateReleaseSet",
        "metadata": {"namespace": "shop", "name": "base", "generation": 1},
        "spec": {"namespaceSelector": {}, "template": {"spec": {"sources": []}}},
        "status": status,
    });
    serde_json::from_value(set).unwrap()
}

/// It has observed the first generation.
pub fn condition(kind: &str, status: &str, reason: &str) -> Value {
    json!({
        "type": kind, "status": status, "reason": reason, "message": format!("it is {reason}"),
        "observedGeneration": 1, "lastTransitionTime": "2025-01-01T00:00:00Z",
    })
}

/// An entry of a history, with the source `app` at this commit.
pub fn revision(number: i64, commit: &str) -> Value {
    json!({
        "revision": number, "digest": commit, "occasion": "Upgrade", "outcome": "Healthy",
        "created": "2025-01-01T00:00:00Z", "sources": [{"name": "app", "revision": commit}],
    })
}
