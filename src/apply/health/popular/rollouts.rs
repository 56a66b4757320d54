//! Argo Rollouts, whose controller sums up each object in a phase.

use serde_json::Value;

use super::status::{at_least, explain_phase, phase, replicas};
use crate::apply::health::conditions::unobserved;
use crate::apply::health::verdict::Health;

/// The generation of the Deployment that `spec.workloadRef` names.
const WORKLOAD_GENERATION: &str = "rollout.argoproj.io/workload-generation";

pub(super) fn rollout(object: &Value) -> Health {
    if is_unobserved(object) {
        return unobserved();
    }
    let why = explain_phase(object, "message");
    match phase(object) {
        "Healthy" => Health::Healthy,
        // A Service or a template that is missing also makes the spec invalid, until it appears.
        "Degraded" if why.contains("InvalidSpec") && why.contains("not found") => Health::Progressing(why),
        "Degraded" => Health::Failed(why),
        "Paused" if waits_for_a_person(object) => {
            match at_least(object, "availableReplicas", replicas(object), "pods are available") {
                Health::Healthy => Health::Held("it waits to be promoted or resumed".to_owned()),
                other => other,
            }
        }
        _ => Health::Progressing(why),
    }
}

/// An AnalysisRun or an Experiment. Neither runs again once it has ended.
pub(super) fn analysis(object: &Value) -> Health {
    match phase(object) {
        "Successful" => Health::Healthy,
        "Failed" | "Error" | "Inconclusive" => Health::Failed(explain_phase(object, "message")),
        _ => Health::Progressing(explain_phase(object, "message")),
    }
}

/// A Rollout writes its generations as strings.
fn is_unobserved(object: &Value) -> bool {
    let number = |text: &Value| text.as_str()?.parse::<i64>().ok();
    let is_older = |observed: &str, current: Option<i64>| {
        number(&object["status"][observed]).zip(current).is_some_and(|(observed, current)| observed < current)
    };
    let workload = number(&object["metadata"]["annotations"][WORKLOAD_GENERATION]);
    is_older("observedGeneration", object["metadata"]["generation"].as_i64())
        || is_older("workloadObservedGeneration", workload)
}

/// Whether the spec asks for a pause that no timer ends.
fn waits_for_a_person(object: &Value) -> bool {
    let strategy = &object["spec"]["strategy"];
    let is_open_ended = |pause: &Value| match pause["reason"].as_str() {
        Some("BlueGreenPause") => strategy["blueGreen"]["autoPromotionEnabled"] == false,
        Some("CanaryPauseStep") => {
            let index = object["status"]["currentStepIndex"].as_u64().unwrap_or_default() as usize;
            let step = &strategy["canary"]["steps"][index]["pause"];
            step.is_object() && step["duration"].is_null()
        }
        _ => false,
    };
    let pauses = object["status"]["pauseConditions"].as_array();
    object["spec"]["paused"] == true || pauses.is_some_and(|all| !all.is_empty() && all.iter().all(is_open_ended))
}
