//! Sealed Secrets and External Secrets.

use serde_json::Value;

use crate::apply::health::conditions::{awaiting, unobserved, when_current};
use crate::apply::health::verdict::Health;

/// The condition has no reason, so only its message tells a wrong key from a passing error.
pub(super) fn sealed(object: &Value) -> Health {
    match when_current(object, "Synced", "False") {
        Some(why) if why.contains("no key could decrypt") => Health::Failed(why),
        _ => awaiting(object, "Synced"),
    }
}

pub(super) fn external(object: &Value) -> Health {
    let generations = synced_generation(object).zip(object["metadata"]["generation"].as_i64());
    let is_behind = generations.is_some_and(|(synced, current)| synced < current);
    match awaiting(object, "Ready") {
        Health::Healthy if is_behind && follows_changes(&object["spec"]) => unobserved(),
        health => health,
    }
}

/// The status names the generation only as `GENERATION-HASH`.
fn synced_generation(object: &Value) -> Option<i64> {
    object["status"]["syncedResourceVersion"].as_str()?.split_once('-')?.0.parse().ok()
}

/// One that syncs only once stays at the generation that it had then.
fn follows_changes(spec: &Value) -> bool {
    match spec["refreshPolicy"].as_str() {
        Some("CreatedOnce") => false,
        Some("OnChange") => true,
        _ => spec["refreshInterval"].as_str().is_none_or(|interval| interval.contains(|c| matches!(c, '1'..='9'))),
    }
}
