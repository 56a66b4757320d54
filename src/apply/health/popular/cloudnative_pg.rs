//! CloudNativePG.

use serde_json::Value;

use super::status::{at_least, explain_phase, phase};
use crate::apply::health::conditions::{awaiting, condition, worst};
use crate::apply::health::verdict::Health;

/// The name of both an annotation and a condition.
const HIBERNATION: &str = "cnpg.io/hibernation";
const HEALTHY: &str = "Cluster in healthy state";
const UNRECOVERABLE: &str = "Cluster is unrecoverable and needs manual intervention";

/// The status names no generation. So an invalid spec is no failure: it may be the one that was just corrected.
pub(super) fn cluster(object: &Value) -> Health {
    if phase(object) == UNRECOVERABLE {
        return Health::Failed(explain_phase(object, "phaseReason"));
    }
    if object["metadata"]["annotations"][HIBERNATION] == "on" {
        return match condition(object, HIBERNATION) {
            Some(_) => awaiting(object, HIBERNATION),
            None => Health::Progressing("it is not hibernated yet".to_owned()),
        };
    }
    if phase(object) != HEALTHY {
        return Health::Progressing(explain_phase(object, "phaseReason"));
    }
    // A cluster keeps its healthy phase while it hibernates, so after waking only the count tells.
    let wanted = object["spec"]["instances"].as_i64().unwrap_or(1);
    worst([at_least(object, "readyInstances", wanted, "instances are ready"), awaiting(object, "Ready")])
}
