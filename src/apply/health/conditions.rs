//! Reading the conditions of a status, by the conventions that kstatus follows.

use serde_json::Value;

use super::verdict::Health;

const UNOBSERVED: &str = "its controller has not seen the change yet";

pub(super) fn unobserved() -> Health {
    Health::Progressing(UNOBSERVED.to_owned())
}

impl Health {
    pub fn is_unobserved(&self) -> bool {
        matches!(self, Self::Progressing(why) if why == UNOBSERVED)
    }
}

/// Whether a status or a condition describes an earlier generation.
pub(super) fn is_behind(object: &Value, report: &Value) -> bool {
    let generations = report["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(observed, current)| observed < current)
}

pub(super) fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

/// The condition's own words, if it has this status.
pub(super) fn when(object: &Value, kind: &str, status: &str) -> Option<String> {
    condition(object, kind).filter(|condition| condition["status"] == status).map(explain)
}

pub(super) fn explain(condition: &Value) -> String {
    let words = ["reason", "message"].map(|field| condition[field].as_str().unwrap_or_default());
    match words {
        ["", ""] => ["type", "status"].map(|field| condition[field].as_str().unwrap_or_default()).join(" is "),
        [only, ""] | ["", only] => only.to_owned(),
        both => both.join(": "),
    }
}

pub(super) fn awaiting(object: &Value, kind: &str) -> Health {
    match condition(object, kind) {
        Some(found) if is_behind(object, found) => unobserved(),
        Some(found) if found["status"] == "True" => Health::Healthy,
        Some(found) => Health::Progressing(explain(found)),
        None => Health::Progressing(format!("it is not {kind} yet")),
    }
}

pub(super) fn by_conditions(object: &Value) -> Health {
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

/// The conditions of `holder` that describe the object as it is now. `holder` is its status or a part of that.
pub(super) fn current_conditions<'a>(object: &'a Value, holder: &'a Value) -> impl Iterator<Item = &'a Value> {
    holder["conditions"].as_array().into_iter().flatten().filter(|found| !is_behind(object, found))
}

/// Like `when`, for a condition of the current generation.
pub(super) fn when_current(object: &Value, kind: &str, status: &str) -> Option<String> {
    let mut conditions = current_conditions(object, &object["status"]);
    conditions.find(|found| found["type"] == kind && found["status"] == status).map(explain)
}

/// The first failure, or else the first that is not healthy yet.
pub(super) fn worst(parts: impl IntoIterator<Item = Health>) -> Health {
    let rank = |health: &Health| match health {
        Health::Failed(_) => 0,
        Health::Progressing(_) | Health::Held(_) => 1,
        Health::Healthy => 2,
    };
    parts.into_iter().min_by_key(rank).unwrap_or(Health::Healthy)
}
