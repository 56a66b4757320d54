//! Crossplane. Its controllers retry everything, so nothing here fails for good.

use serde_json::Value;

use crate::apply::health::conditions::{awaiting, condition, is_behind, worst};
use crate::apply::health::verdict::Health;

/// Fields of a spec that mark a managed resource, a composite resource or a claim.
const MARKS: [&str; 5] =
    ["forProvider", "crossplane", "compositionRef", "compositionUpdatePolicy", "compositeDeletePolicy"];

pub(super) fn package(object: &Value) -> Health {
    worst([awaiting(object, "Installed"), awaiting(object, "Healthy")])
}

/// Only a definition with a claim is ever offered.
pub(super) fn definition(object: &Value) -> Health {
    let offer = if object["spec"]["claimNames"].is_null() { Health::Healthy } else { awaiting(object, "Offered") };
    worst([awaiting(object, "Established"), offer])
}

pub(super) fn is_resource(object: &Value) -> bool {
    let has_error = |found: &Value| found["reason"] == "ReconcileError" && found["status"] == "False";
    MARKS.iter().any(|field| !object["spec"][field].is_null()) || condition(object, "Synced").is_some_and(has_error)
}

/// `Ready` stays true when an update is refused. Only `Synced` tells of that.
pub(super) fn resource(object: &Value) -> Health {
    let is_paused = |found: &Value| found["reason"] == "ReconcilePaused" && !is_behind(object, found);
    if condition(object, "Synced").is_none_or(is_paused) {
        return awaiting(object, "Ready");
    }
    worst([awaiting(object, "Synced"), awaiting(object, "Ready")])
}
