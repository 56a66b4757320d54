//! The rules for the kinds of Kubernetes itself, and for releases.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::conditions::{awaiting, by_conditions, condition, explain, unobserved, when};
use super::verdict::{Health, Rule};
use crate::apply::hook::is_from_hook;
use crate::apply::managers::{is_rendered, last_writes};
use crate::apply::marks::HOOK_RUN;
use crate::connection::Live;
use crate::k8s::{HELM_HOOK, ObjectId};

/// Other built-in kinds are healthy as soon as they exist.
pub(super) const RULES: &[(&str, &str, Rule)] = &[
    ("", "PersistentVolumeClaim", claim),
    ("", "Pod", pod),
    ("", "ReplicationController", replica_set),
    ("apiextensions.k8s.io", "CustomResourceDefinition", definition),
    ("apiregistration.k8s.io", "APIService", |object| awaiting(object, "Available")),
    ("apps", "DaemonSet", daemon_set),
    ("apps", "Deployment", deployment),
    ("apps", "ReplicaSet", replica_set),
    ("apps", "StatefulSet", stateful_set),
    ("batch", "Job", job),
    ("trel.dev", "TemplateRelease", release),
    ("trel.dev", "TemplateReleaseSet", release),
];

fn release(object: &Value) -> Health {
    let Some(ready) = condition(object, "Ready") else { return unobserved() };
    match ready["reason"].as_str() {
        Some("Suspended") => Health::Healthy,
        Some("AwaitingApproval" | "PruneHeld" | "Queued" | "Soaking") => Health::Held(explain(ready)),
        _ => by_conditions(object),
    }
}

fn definition(object: &Value) -> Health {
    when(object, "NamesAccepted", "False").map_or_else(|| awaiting(object, "Established"), Health::Failed)
}

fn claim(object: &Value) -> Health {
    match object["status"]["phase"].as_str() {
        Some("Bound") => Health::Healthy,
        Some("Lost") => Health::Failed("its volume is lost".to_owned()),
        _ => Health::Progressing("it is not bound to a volume".to_owned()),
    }
}

fn job(object: &Value) -> Health {
    match when(object, "Failed", "True") {
        Some(reason) => Health::Failed(reason),
        None if when(object, "Complete", "True").is_some() => Health::Healthy,
        None if object["spec"]["suspend"] == true => Health::Progressing("it is suspended".to_owned()),
        None => Health::Progressing("it has not finished".to_owned()),
    }
}

fn pod(object: &Value) -> Health {
    let trouble = || crate::apply::pods::trouble_in(object);
    match object["status"]["phase"].as_str() {
        Some("Succeeded") => Health::Healthy,
        Some("Failed") => Health::Failed(trouble().unwrap_or("it failed".to_owned())),
        // A hook is done when it ends, not when it is ready.
        _ if [HELM_HOOK, HOOK_RUN].iter().any(|name| !object["metadata"]["annotations"][name].is_null()) => {
            Health::Progressing(trouble().unwrap_or("it has not finished".to_owned()))
        }
        _ => trouble().map_or_else(|| awaiting(object, "Ready"), Health::Progressing),
    }
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn wanted(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// Healthy once each status field has reached its count, and no pods are left over.
fn counted(object: &Value, total: i64, goals: &[(&str, i64, &str)]) -> Health {
    if object["status"]["observedGeneration"].is_null() {
        return unobserved();
    }
    if let Some((field, goal, word)) = goals.iter().find(|(field, goal, _)| count(object, field) < *goal) {
        let cause = when(object, "ReplicaFailure", "True").map(|cause| format!(" ({cause})")).unwrap_or_default();
        return Health::Progressing(format!("{} of {goal} pods are {word}{cause}", count(object, field)));
    }
    match count(object, "replicas") - total {
        ..=0 => Health::Healthy,
        extra => Health::Progressing(format!("{extra} old pods are still there")),
    }
}

fn deployment(object: &Value) -> Health {
    missed_deadline(object).map_or_else(|| rollout(object), |found| Health::Failed(explain(found)))
}

fn missed_deadline(deployment: &Value) -> Option<&Value> {
    condition(deployment, "Progressing").filter(|found| found["reason"] == "ProgressDeadlineExceeded")
}

fn rollout(object: &Value) -> Health {
    let total = wanted(object);
    match counted(object, total, &[("updatedReplicas", total, "updated"), ("availableReplicas", total, "available")]) {
        Health::Progressing(why) if object["spec"]["paused"] == true => {
            Health::Progressing(format!("it is paused: {why}"))
        }
        other => other,
    }
}

/// Where it matters who changed the object, and when.
pub(super) fn by_history(id: &ObjectId, live: &Live) -> Option<Health> {
    let object = &live.value;
    let is_stopped_by_render = |field| object["spec"][field] == true && is_rendered(&live.meta, field);
    match (&*id.group, &*id.kind) {
        ("batch", "Job") if is_stopped_by_render("suspend") && !is_from_hook(live) => {
            Some(if let failed @ Health::Failed(_) = job(object) { failed } else { Health::Healthy })
        }
        ("apps", "Deployment") if is_stopped_by_render("paused") => Some(counted(object, i64::from(i32::MAX), &[])),
        // The condition stays until the new ReplicaSet exists, which with Recreate is once the old pods have gone.
        ("apps", "Deployment") => {
            let missed: Timestamp = missed_deadline(object)?["lastUpdateTime"].as_str()?.parse().ok()?;
            let running = missed.as_second() - last_writes(&live.meta).0?.as_second();
            (running < object["spec"]["progressDeadlineSeconds"].as_i64()?).then(|| rollout(object))
        }
        _ => None,
    }
}

/// The class of a claim that no pod has been scheduled for yet.
pub(super) fn class_if_unused<'a>(id: &ObjectId, live: &'a Live) -> Option<&'a str> {
    let spec = &live.value["spec"];
    let is_unused = id.kind == "PersistentVolumeClaim"
        && id.group.is_empty()
        && !live.is_terminating()
        && live.value["status"]["phase"] == "Pending"
        && spec["volumeName"].is_null()
        && live.annotation("volume.kubernetes.io/selected-node").is_none();
    spec["storageClassName"].as_str().filter(|class| is_unused && !class.is_empty())
}

fn replica_set(object: &Value) -> Health {
    counted(object, wanted(object), &[("availableReplicas", wanted(object), "available")])
}

fn is_on_delete(object: &Value) -> bool {
    object["spec"]["updateStrategy"]["type"] == "OnDelete"
}

fn stateful_set(object: &Value) -> Health {
    let total = wanted(object);
    let held_back = object["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    let to_update = if is_on_delete(object) { 0 } else { total - held_back };
    counted(object, total, &[("updatedReplicas", to_update, "updated"), ("availableReplicas", total, "available")])
}

fn daemon_set(object: &Value) -> Health {
    let total = count(object, "desiredNumberScheduled");
    let to_update = if is_on_delete(object) { 0 } else { total };
    counted(object, total, &[("updatedNumberScheduled", to_update, "updated"), ("numberAvailable", total, "available")])
}
