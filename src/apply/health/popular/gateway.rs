//! Gateway API, which has no `Ready`, and reports on a route once for each parent.

use serde_json::Value;

use crate::apply::health::conditions::{awaiting, current_conditions, explain, worst};
use crate::apply::health::verdict::Health;

pub(super) const GROUP: &str = "gateway.networking.k8s.io";

/// A condition's type, and the status with which it tells of trouble.
const TROUBLE: [(&str, &str); 5] = [
    ("Accepted", "False"),
    ("ResolvedRefs", "False"),
    ("Programmed", "False"),
    ("Conflicted", "True"),
    ("PartiallyInvalid", "True"),
];

/// A type, and a reason that blames the object's own spec. Other trouble ends when a Secret, a Service, a listener or
/// a grant appears.
const LASTING: [(&str, &str); 9] = [
    ("Accepted", "Invalid"),
    ("Accepted", "Unsupported"),
    ("Accepted", "UnsupportedAddress"),
    ("Accepted", "UnsupportedProtocol"),
    ("Accepted", "UnsupportedValue"),
    ("Accepted", "IncompatibleFilters"),
    ("ResolvedRefs", "InvalidKind"),
    ("ResolvedRefs", "InvalidRouteKinds"),
    ("PartiallyInvalid", "UnsupportedValue"),
];

pub(super) fn class(object: &Value) -> Health {
    worst([trouble(object, &object["status"], ""), awaiting(object, "Accepted")])
}

pub(super) fn gateway(object: &Value) -> Health {
    let mut parts = vec![class(object), awaiting(object, "Programmed")];
    for listener in items(&object["status"]["listeners"]) {
        parts.push(trouble(object, listener, &format!("listener {}: ", text(&listener["name"], ""))));
    }
    worst(parts)
}

/// No controller reports on a route without parents, so there is nothing to wait for.
pub(super) fn route(object: &Value) -> Health {
    let is_current = |report: &&Value| current_conditions(object, report).any(|found| found["type"] == "Accepted");
    let reports: Vec<_> = items(&object["status"]["parents"]).iter().filter(is_current).collect();
    let mut parts = Vec::new();
    for parent in items(&object["spec"]["parentRefs"]) {
        let own = reports.iter().copied().filter(|report| is_about(object, &report["parentRef"], parent));
        parts.push(attachment(object, own.collect(), &name(parent)));
    }
    if text(&object["spec"]["useDefaultGateways"], "None") != "None" {
        parts.push(attachment(object, reports, "a default Gateway"));
    }
    worst(parts)
}

/// Several controllers may report on one parent.
fn attachment(route: &Value, reports: Vec<&Value>, parent: &str) -> Health {
    let accepts = |found: &Value| found["type"] == "Accepted" && found["status"] == "True";
    let mut parts = Vec::new();
    for report in &reports {
        parts.push(trouble(route, report, &format!("{}: ", name(&report["parentRef"]))));
    }
    if reports.is_empty() || !reports.iter().all(|report| current_conditions(route, report).any(accepts)) {
        parts.push(Health::Progressing(format!("{parent} has not accepted it yet")));
    }
    worst(parts)
}

fn trouble(object: &Value, holder: &Value, prefix: &str) -> Health {
    let mut parts = Vec::new();
    for found in current_conditions(object, holder) {
        let kind = text(&found["type"], "");
        if TROUBLE.contains(&(kind, text(&found["status"], ""))) {
            let why = format!("{prefix}{}", explain(found));
            let lasts = LASTING.contains(&(kind, text(&found["reason"], "")));
            parts.push(if lasts { Health::Failed(why) } else { Health::Progressing(why) });
        }
    }
    worst(parts)
}

/// A report may spell out defaults that the spec leaves out, or leave out the section and the port.
fn is_about(route: &Value, reported: &Value, parent: &Value) -> bool {
    let namespace = text(&route["metadata"]["namespace"], "");
    let defaults = [("group", GROUP), ("kind", "Gateway"), ("namespace", namespace), ("name", "")];
    let is_same =
        |(field, default): (&str, &str)| match (text(&reported[field], default), text(&parent[field], default)) {
            ("" | "core", "" | "core") if field == "group" => true,
            (reported, wanted) => reported == wanted,
        };
    let is_covered =
        |field: &str| reported[field].is_null() || parent[field].is_null() || reported[field] == parent[field];
    defaults.into_iter().all(is_same) && is_covered("sectionName") && is_covered("port")
}

fn name(parent: &Value) -> String {
    format!("{} {}", text(&parent["kind"], "Gateway"), text(&parent["name"], ""))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text<'a>(value: &'a Value, default: &'a str) -> &'a str {
    value.as_str().unwrap_or(default)
}
