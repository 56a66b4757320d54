//! Cluster API. Its conditions stay true while machines are replaced, so the counts matter too.
//!
//! v1beta2 sums up in `Available` where v1beta1 has `Ready`, and has no failure that is final.

use serde_json::Value;

use super::status::{at_least, count, explain_phase, phase, replicas};
use crate::apply::health::conditions::{awaiting, when_current, worst};
use crate::apply::health::verdict::Health;

pub(super) fn cluster(object: &Value) -> Health {
    let change =
        when_current(object, "TopologyReconciled", "False").or_else(|| when_current(object, "RollingOut", "True"));
    worst([failure(object), summary(object), change.map_or(Health::Healthy, Health::Progressing)])
}

/// In v1beta1 a Machine is `Ready` before it has a node.
pub(super) fn machine(object: &Value) -> Health {
    let node = if is_v1beta1(object) { running(object) } else { Health::Healthy };
    worst([failure(object), awaiting(object, "Ready"), node])
}

pub(super) fn machine_deployment(object: &Value) -> Health {
    worst([machines(object), awaiting(object, "Available")])
}

pub(super) fn control_plane(object: &Value) -> Health {
    worst([failure(object), machines(object), summary(object)])
}

/// In v1beta2 its controller sets no condition that sums it up. The phase is Running once all replicas are ready.
pub(super) fn machine_pool(object: &Value) -> Health {
    let mut parts = vec![failure(object), running(object)];
    if is_v1beta1(object) {
        parts.push(awaiting(object, "Ready"));
    }
    if !object["status"]["upToDateReplicas"].is_null() {
        parts.push(at_least(object, "upToDateReplicas", replicas(object), "machines are updated"));
    }
    worst(parts)
}

fn is_v1beta1(object: &Value) -> bool {
    object["apiVersion"].as_str().is_some_and(|version| version.ends_with("/v1beta1"))
}

fn summary(object: &Value) -> Health {
    awaiting(object, if is_v1beta1(object) { "Ready" } else { "Available" })
}

fn failure(object: &Value) -> Health {
    let words = ["failureReason", "failureMessage"].iter().filter_map(|field| object["status"][field].as_str());
    let words: Vec<_> = words.filter(|text| !text.is_empty()).collect();
    if words.is_empty() { Health::Healthy } else { Health::Failed(words.join(": ")) }
}

fn running(object: &Value) -> Health {
    if phase(object) == "Running" { Health::Healthy } else { Health::Progressing(explain_phase(object, "message")) }
}

fn machines(object: &Value) -> Health {
    let wanted = replicas(object);
    let updated = if is_v1beta1(object) { "updatedReplicas" } else { "upToDateReplicas" };
    let mut parts = vec![at_least(object, updated, wanted, "machines are updated")];
    let surplus = count(object, "replicas").saturating_sub(wanted);
    if surplus > 0 {
        parts.push(Health::Progressing(format!("{surplus} old machines are still there")));
    }
    parts.push(at_least(object, "readyReplicas", wanted, "machines are ready"));
    worst(parts)
}
