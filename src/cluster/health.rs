//! Whether an object has reached the state that it asks for, by the rules of kstatus.

use serde_json::Value;

use super::order::is_built_in;
use crate::k8s::ObjectId;
use crate::yaml::Diagnostic;

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Healthy,
    Progressing(String),
    /// It will not get there without a change.
    Failed(String),
}

impl Health {
    /// What a user's rule has said. A rule often trips over a status that is not there yet, so its failure is not the
    /// object's.
    pub fn by_rule(id: &ObjectId, verdict: Result<(String, String), Diagnostic>) -> Self {
        match verdict {
            Ok((word, _)) if word == "Healthy" => Self::Healthy,
            Ok(_) | Err(_) if id.kind == "Secret" => {
                Self::Progressing("its health rule does not find it healthy".to_owned())
            }
            Ok((word, message)) if word == "Failed" => Self::Failed(message),
            Ok((_, message)) => Self::Progressing(message),
            Err(error) => Self::Progressing(format!("its health rule failed: {error}")),
        }
    }
}

type Rule = fn(&Value) -> Health;

/// Other built-in kinds are healthy as soon as they exist.
const RULES: &[(&str, &str, Rule)] = &[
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
];

fn rule_for(id: &ObjectId) -> Option<Rule> {
    let listed = RULES.iter().find(|(group, kind, _)| id.group == *group && id.kind == *kind);
    listed.map(|(.., rule)| *rule).or((!is_built_in(&id.group)).then_some(by_conditions))
}

/// Whether a change to such an object can change its health, and so is worth a read.
pub fn has_health(id: &ObjectId) -> bool {
    rule_for(id).is_some()
}

pub fn health_of(id: &ObjectId, object: &Value) -> Health {
    // An expired Job is deleted the moment it ends, and still says how it ended.
    if !object["metadata"]["deletionTimestamp"].is_null() && id.kind != "Job" {
        return Health::Progressing("it is being deleted".to_owned());
    }
    match rule_for(id) {
        Some(_) if id.kind != "Pod" && is_behind(object, &object["status"]) => unobserved(),
        Some(rule) => rule(object),
        None => Health::Healthy,
    }
}

fn unobserved() -> Health {
    Health::Progressing("its controller has not seen the change yet".to_owned())
}

/// Whether a status or a condition describes an earlier generation.
fn is_behind(object: &Value, report: &Value) -> bool {
    let generations = report["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(observed, current)| observed < current)
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

/// The condition's own words, if it has this status.
fn when(object: &Value, kind: &str, status: &str) -> Option<String> {
    condition(object, kind).filter(|condition| condition["status"] == status).map(explain)
}

fn explain(condition: &Value) -> String {
    let words = ["reason", "message"].map(|field| condition[field].as_str().unwrap_or_default());
    match words {
        ["", ""] => ["type", "status"].map(|field| condition[field].as_str().unwrap_or_default()).join(" is "),
        [only, ""] | ["", only] => only.to_owned(),
        both => both.join(": "),
    }
}

fn awaiting(object: &Value, kind: &str) -> Health {
    match condition(object, kind) {
        Some(found) if is_behind(object, found) => unobserved(),
        Some(found) if found["status"] == "True" => Health::Healthy,
        Some(found) => Health::Progressing(explain(found)),
        None => Health::Progressing(format!("it is not {kind} yet")),
    }
}

fn by_conditions(object: &Value) -> Health {
    let is_current = |kind| condition(object, kind).is_some_and(|found| !is_behind(object, found));
    if let Some(reason) = when(object, "Stalled", "True").filter(|_| is_current("Stalled")) {
        return Health::Failed(reason);
    }
    match when(object, "Reconciling", "True") {
        Some(reason) => Health::Progressing(reason),
        None if condition(object, "Ready").is_some() => awaiting(object, "Ready"),
        None => Health::Healthy,
    }
}

fn release(object: &Value) -> Health {
    if condition(object, "Ready").is_some() { by_conditions(object) } else { unobserved() }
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
        None if when(object, "Complete", "True").is_some() || object["spec"]["suspend"] == true => Health::Healthy,
        None => Health::Progressing("it has not finished".to_owned()),
    }
}

fn pod(object: &Value) -> Health {
    let trouble = || super::pods::trouble_in(object);
    match object["status"]["phase"].as_str() {
        Some("Succeeded") => Health::Healthy,
        Some("Failed") => Health::Failed(trouble().unwrap_or("it failed".to_owned())),
        // A hook is done when it ends, not when it is ready.
        _ if !object["metadata"]["annotations"][super::hook::HOOK].is_null() => {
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
    if let Some(found) = condition(object, "Progressing").filter(|found| found["reason"] == "ProgressDeadlineExceeded")
    {
        return Health::Failed(explain(found));
    }
    let total = wanted(object);
    if object["spec"]["paused"] == true {
        return counted(object, i64::from(i32::MAX), &[]);
    }
    counted(object, total, &[("updatedReplicas", total, "updated"), ("availableReplicas", total, "available")])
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(group: &str, kind: &str, spec: Value, status: Value) -> String {
        let object = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        match health_of(&ObjectId::new(group, kind, "shop", "a"), &object) {
            Health::Healthy => "healthy".to_owned(),
            Health::Progressing(why) => why,
            Health::Failed(why) => format!("failed: {why}"),
        }
    }

    #[test]
    fn a_deployment_is_healthy_only_once_its_rollout_has_ended() {
        let deployment = |observed: u8, total: u8, updated: u8, available: u8| {
            let status = json!({
                "observedGeneration": observed, "replicas": total, "updatedReplicas": updated, "availableReplicas": available,
            });
            check("apps", "Deployment", json!({"replicas": 2}), status)
        };
        assert_eq!(deployment(1, 2, 2, 2), "its controller has not seen the change yet");
        assert_eq!(deployment(2, 3, 1, 2), "1 of 2 pods are updated");
        assert_eq!(deployment(2, 3, 2, 2), "1 old pods are still there");
        assert_eq!(deployment(2, 2, 2, 1), "1 of 2 pods are available");
        assert_eq!(deployment(2, 2, 2, 2), "healthy");
        assert_ne!(check("apps", "Deployment", json!({"replicas": 0}), json!({})), "healthy");
    }

    #[test]
    fn a_stateful_set_does_not_wait_for_pods_behind_its_partition() {
        let status = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 1, "availableReplicas": 3});
        let spec =
            |partition: u8| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
        assert_eq!(check("apps", "StatefulSet", spec(2), status.clone()), "healthy");
        assert_eq!(check("apps", "StatefulSet", spec(0), status), "1 of 3 pods are updated");
    }

    #[test]
    fn a_custom_resource_is_judged_by_its_current_conditions() {
        let widget = |conditions| check("example.com", "Widget", json!({}), json!({"conditions": conditions}));
        assert_eq!(widget(json!([])), "healthy");
        assert_eq!(widget(json!([{"type": "Ready", "status": "False", "message": "no disk"}])), "no disk");
        assert_eq!(widget(json!([{"type": "Stalled", "status": "True", "reason": "BadSpec"}])), "failed: BadSpec");
        assert_ne!(widget(json!([{"type": "Ready", "status": "True", "observedGeneration": 1}])), "healthy");
    }
}
