//! What the API server fills into objects of built-in kinds, for a forecast that cannot ask it.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

/// By the field's name, wherever it stands.
static DEFAULTS: LazyLock<HashMap<&str, Vec<Value>>> = LazyLock::new(|| {
    let surge = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
    let by_node = json!({"maxSurge": 0, "maxUnavailable": 1});
    let by_ordinal = json!({"partition": 0});
    let rolling = |limits: &Value| json!({"type": "RollingUpdate", "rollingUpdate": limits});
    HashMap::from([
        ("apiVersion", vec![json!("v1")]),
        ("backoffLimit", vec![json!(6)]),
        ("completionMode", vec![json!("NonIndexed")]),
        ("concurrencyPolicy", vec![json!("Allow")]),
        ("defaultMode", vec![json!(0o644)]),
        ("dnsPolicy", vec![json!("ClusterFirst")]),
        ("failedJobsHistoryLimit", vec![json!(1)]),
        ("failureThreshold", vec![json!(3)]),
        ("internalTrafficPolicy", vec![json!("Cluster")]),
        ("partition", vec![json!(0)]),
        ("periodSeconds", vec![json!(10)]),
        ("persistentVolumeClaimRetentionPolicy", vec![json!({"whenDeleted": "Retain", "whenScaled": "Retain"})]),
        ("podManagementPolicy", vec![json!("OrderedReady")]),
        ("progressDeadlineSeconds", vec![json!(600)]),
        ("replicas", vec![json!(1)]),
        ("restartPolicy", vec![json!("Always")]),
        ("revisionHistoryLimit", vec![json!(10)]),
        ("schedulerName", vec![json!("default-scheduler")]),
        ("scheme", vec![json!("HTTP")]),
        ("sessionAffinity", vec![json!("None")]),
        ("strategy", vec![rolling(&surge)]),
        ("successThreshold", vec![json!(1)]),
        ("successfulJobsHistoryLimit", vec![json!(3)]),
        ("suspend", vec![json!(false)]),
        ("terminationGracePeriodSeconds", vec![json!(30)]),
        ("terminationMessagePath", vec![json!("/dev/termination-log")]),
        ("terminationMessagePolicy", vec![json!("File")]),
        ("timeoutSeconds", vec![json!(1)]),
        ("type", vec![json!("ClusterIP"), json!("Opaque"), json!("RollingUpdate")]),
        ("updateStrategy", vec![rolling(&by_node), rolling(&by_ordinal)]),
        ("volumeMode", vec![json!("Filesystem")]),
        ("rollingUpdate", vec![surge, by_node, by_ordinal]),
    ])
});

/// Whether the server would put this field of `holder` back as it is, if it were removed.
pub(super) fn is_default(holder: &Value, field: &str) -> bool {
    let value = &holder[field];
    match field {
        "resources" | "securityContext" => *value == json!({}),
        "serviceAccount" => *value == holder["serviceAccountName"],
        "targetPort" => *value == holder["port"],
        "imagePullPolicy" => {
            let image = holder["image"].as_str().unwrap_or_default();
            let name = image.rsplit('/').next().unwrap_or_default();
            let is_latest = !name.contains(':') || name.split('@').next().is_some_and(|it| it.ends_with(":latest"));
            *value == if is_latest { "Always" } else { "IfNotPresent" }
        }
        _ => DEFAULTS.get(field).is_some_and(|defaults| defaults.contains(value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_can_depend_on_the_fields_beside_it() {
        for (holder, field, expected) in [
            (json!({"dnsPolicy": "ClusterFirst"}), "dnsPolicy", true),
            (json!({"dnsPolicy": "Default"}), "dnsPolicy", false),
            (json!({"port": 80, "targetPort": 80}), "targetPort", true),
            (json!({"port": 80, "targetPort": 8080}), "targetPort", false),
            (json!({"image": "host:5000/web", "imagePullPolicy": "Always"}), "imagePullPolicy", true),
            (json!({"image": "web:1", "imagePullPolicy": "Always"}), "imagePullPolicy", false),
            (json!({"image": "web@sha256:1", "imagePullPolicy": "IfNotPresent"}), "imagePullPolicy", true),
        ] {
            assert_eq!(is_default(&holder, field), expected, "{holder}");
        }
    }
}
