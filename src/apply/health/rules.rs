//! Picks trel's own rule for an object.

use serde_json::Value;

use super::built_in::{RULES, by_history, class_if_unused};
use super::conditions::{is_behind, unobserved};
use super::popular;
use super::verdict::{Health, Rule};
use crate::apply::order::is_built_in;
use crate::connection::{Live, Scoped};
use crate::k8s::ObjectId;

pub(super) fn rule_for(id: &ObjectId) -> Option<Rule> {
    let listed = RULES.iter().chain(popular::RULES).find(|(group, kind, _)| id.group == *group && id.kind == *kind);
    listed.map(|(.., rule)| *rule).or((!is_built_in(&id.group)).then_some(popular::unlisted))
}

/// By trel's own rules.
pub async fn health_in(client: &Scoped, id: &ObjectId, live: &Live) -> Health {
    // Nothing binds such a claim until a pod uses it, and a workload that does has a health of its own.
    if let Some(class) = class_if_unused(id, live)
        && client.discovery().waits_for_first_consumer(class).await.unwrap_or(false)
    {
        return Health::Healthy;
    }
    let is_current = !live.is_terminating() && !is_behind(&live.value, &live.value["status"]);
    by_history(id, live).filter(|_| is_current).unwrap_or_else(|| health_of(id, &live.value))
}

pub(super) fn health_of(id: &ObjectId, object: &Value) -> Health {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(group: &str, kind: &str, spec: Value, status: Value) -> String {
        let object = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        match health_of(&ObjectId::new(group, kind, "shop", "a"), &object) {
            Health::Healthy => "healthy".to_owned(),
            Health::Progressing(why) | Health::Held(why) => why,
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
