//! Whether a custom resource's controller has had its say on the last change. Many never record a generation.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::conditions::condition;
use crate::apply::managers::last_writes;
use crate::apply::order::is_built_in;
use crate::connection::{Live, Scoped};
use crate::k8s::ObjectId;

/// Some kinds have a status that nothing ever writes, so the wait has to end.
const TIME_TO_REPORT: SignedDuration = SignedDuration::from_secs(10);

/// Until when the object's status, or its lack of one, says nothing about what a release last wrote to it.
pub fn awaits_report_until(client: &Scoped, id: &ObjectId, live: &Live) -> Option<Timestamp> {
    let resource = client.discovery().known_resource(live.value["apiVersion"].as_str()?, &id.kind)?;
    let (written, reported) = last_writes(&live.meta);
    let has_reported = is_built_in(&id.group) || !resource.has_status || has_reported(&live.value, reported > written);
    // The API server's clock may be ahead.
    written.filter(|_| !has_reported)?.min(Timestamp::now()).checked_add(TIME_TO_REPORT).ok()
}

fn has_reported(object: &Value, is_status_newer: bool) -> bool {
    let status = &object["status"];
    let generation = &object["metadata"]["generation"];
    let conditions = status["conditions"].as_array().into_iter().flatten();
    // Argo Rollouts has the number as a string.
    let is_current = |report: &Value| {
        report["observedGeneration"] == *generation
            || report["observedGeneration"].as_str() == Some(&generation.to_string())
    };
    let has_verdict = condition(object, "Ready").is_some() && (is_status_newer || *generation == 1);
    has_verdict || conditions.chain([status]).any(is_current)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_report_names_the_generation_or_is_a_verdict_that_came_after_the_change() {
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        for (generation, status, is_newer, expected) in [
            (1, json!(null), false, false),
            (1, json!({"phase": "New"}), true, false),
            (1, ready.clone(), false, true),
            (2, ready.clone(), false, false),
            (2, ready, true, true),
            (2, json!({"observedGeneration": 1}), true, false),
            (2, json!({"observedGeneration": 2}), false, true),
            (2, json!({"conditions": [{"type": "Synced", "observedGeneration": 2}]}), false, true),
        ] {
            let object = json!({"metadata": {"generation": generation}, "status": status});
            assert_eq!(has_reported(&object, is_newer), expected, "{object}");
        }
    }
}
