//! The audit log, reduced to the writes that the judge needs.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::model::{HOME, Time};
use crate::support::Value;

const KINDS: [&str; 6] = ["ConfigMap", "Service", "Deployment", "Job", "TemplateRelease", "TemplateReleaseSet"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    Operator,
    Test,
    /// One of Kubernetes' own.
    Controller,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// With the object as it then was. For a delete, only its UID counts.
    Done(Value),
    Refused,
    /// The client or the server died, so it may have landed.
    Unknown,
}

/// It took effect at some time between `began` and `ended`.
#[derive(Clone, Debug)]
pub struct Write {
    pub began: Time,
    pub ended: Time,
    pub actor: Actor,
    pub namespace: String,
    /// `Kind/name`.
    pub id: String,
    pub is_delete: bool,
    pub is_status: bool,
    pub outcome: Outcome,
}

impl Write {
    /// The object that it left.
    pub fn object(&self) -> Option<&Value> {
        match &self.outcome {
            Outcome::Done(object) if !self.is_delete => Some(object),
            _ => None,
        }
    }

    pub fn uid(&self) -> Option<&str> {
        let Outcome::Done(answer) = &self.outcome else { return None };
        // Most kinds answer a delete with a Status.
        answer["metadata"]["uid"].as_str().or(answer["details"]["uid"].as_str())
    }

    pub fn resource_version(&self) -> Option<u64> {
        self.object()?["metadata"]["resourceVersion"].as_str()?.parse().ok()
    }
}

/// In the order in which they began.
pub fn parse(text: &str) -> Vec<Write> {
    let mut by_request = BTreeMap::new();
    let is_read =
        |line: &&str| ["get", "list", "watch"].iter().any(|verb| line.contains(&format!(r#""verb":"{verb}""#)));
    // A killed server may leave half a line.
    for event in text.lines().filter(|line| !is_read(line)).filter_map(|line| line.parse::<Value>().ok()) {
        // The end of a request replaces its beginning.
        by_request.insert(event["auditID"].to_string(), write(event));
    }
    let mut writes: Vec<_> = by_request.into_values().flatten().collect();
    writes.sort_by(|a, b| a.began.total_cmp(&b.began));
    writes
}

fn write(mut event: Value) -> Option<Write> {
    let answer = event["responseObject"].take();
    let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let time = |pointer| text(pointer).parse::<Timestamp>().unwrap().as_duration().as_secs_f64();
    let (namespace, resource) = (text("/objectRef/namespace"), text("/objectRef/resource"));
    let is_delete = text("/verb").starts_with("delete");
    let is_dry_run = text("/requestURI").contains("dryRun") || !event["requestObject"]["dryRun"].is_null();
    let is_own_state = namespace == format!("{HOME}-operator") && event["impersonatedUser"].is_null();
    let kind = KINDS.into_iter().find(|kind| format!("{}s", kind.to_lowercase()) == resource);
    // A delete of any kind at all is judged.
    if is_dry_run || is_own_state || (kind.is_none() && !is_delete) {
        return None;
    }
    // In the other cluster, it logs in as `deployer`.
    let actor = if ["-operator:trel", ":deployer"].iter().any(|name| text("/user/username").ends_with(name)) {
        Actor::Operator
    } else if text("/userAgent").starts_with("kube-controller-manager") {
        Actor::Controller
    } else {
        Actor::Test
    };
    let outcome = match event["responseStatus"]["code"].as_u64() {
        Some(200..300) => Outcome::Done(answer),
        Some(400..499) => Outcome::Refused,
        _ => Outcome::Unknown,
    };
    Some(Write {
        began: time("/requestReceivedTimestamp"),
        ended: time("/stageTimestamp"),
        actor,
        namespace: namespace.to_owned(),
        id: format!("{}/{}", kind.unwrap_or(resource), text("/objectRef/name")),
        is_delete,
        is_status: text("/objectRef/subresource") == "status",
        outcome,
    })
}
