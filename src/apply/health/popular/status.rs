//! Phases and counts, for the kinds that report those beside their conditions.

use serde_json::Value;

use crate::apply::health::verdict::Health;

pub(super) fn phase(object: &Value) -> &str {
    object["status"]["phase"].as_str().unwrap_or_default()
}

/// The phase, with the status's field `detail` if that says anything.
pub(super) fn explain_phase(object: &Value, detail: &str) -> String {
    match (phase(object), object["status"][detail].as_str().unwrap_or_default()) {
        ("", _) => "it reports no phase yet".to_owned(),
        (phase, "") => format!("its phase is {phase}"),
        (phase, detail) => format!("{phase}: {detail}"),
    }
}

pub(super) fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// Controllers leave out a count that is zero.
pub(super) fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or_default()
}

/// `what` completes "1 of 3 ...".
pub(super) fn at_least(object: &Value, field: &str, wanted: i64, what: &str) -> Health {
    let found = count(object, field);
    if found < wanted { Health::Progressing(format!("{found} of {wanted} {what}")) } else { Health::Healthy }
}
