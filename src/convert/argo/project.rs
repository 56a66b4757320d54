//! Tells when an AppProject puts limits on an Application.

use serde_json::Value;

use super::nodes::{GROUP, is_set, to_json};
use crate::convert::{Remainder, Tree};
use crate::k8s::ObjectId;

/// Lists that allow only what is in them.
const ALLOWED: [&str; 3] = ["sourceRepos", "destinations", "clusterResourceWhitelist"];
/// Fields that limit nothing unless they are set.
const LIMITS: [&str; 6] = [
    "clusterResourceBlacklist",
    "namespaceResourceBlacklist",
    "syncWindows",
    "signatureKeys",
    "sourceIntegrity",
    "destinationServiceAccounts",
];

pub fn check(spec: &mut Remainder, tree: &dyn Tree) {
    let Some(name) = spec.take_text("project") else { return };
    // It is in Argo CD's namespace, which need not be the Application's.
    let Some(project) = tree.find(&ObjectId::new(GROUP, "AppProject", "", &name)) else { return };
    let project = &to_json(&project)["spec"];
    let mut limits: Vec<_> = ALLOWED.into_iter().filter(|field| !allows_all(&project[field])).collect();
    let kinds = "namespaceResourceWhitelist";
    if is_set(&project[kinds]) && !allows_all(&project[kinds]) {
        limits.push(kinds);
    }
    limits.extend(LIMITS.into_iter().filter(|field| is_set(&project[field])));
    if !limits.is_empty() {
        spec.caution(
            &format!("the limits of its project {name} are not carried over: {}", limits.join(", ")),
            "a release is limited by the rights of its ServiceAccount, and by policies",
        );
    }
}

fn allows_all(list: &Value) -> bool {
    let entries = list.as_array().map_or(&[][..], Vec::as_slice);
    let all = |entry: &Value, test: fn(&str) -> bool| match entry {
        Value::Object(fields) => fields.values().filter_map(Value::as_str).all(test),
        other => other.as_str().is_some_and(test),
    };
    entries.iter().any(|entry| all(entry, |pattern| pattern == "*"))
        && entries.iter().all(|entry| all(entry, |pattern| !pattern.starts_with('!')))
}
