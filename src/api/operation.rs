//! The parts of a spec that say how a render is applied and kept.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::release::is_default;
use super::{DNS_LABEL, DURATION};
use crate::engine::{CelRule, HealthCode};
use crate::k8s::ObjectId;

const DEFAULT_HEALTH_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prune {
    /// Whether objects that leave the render are deleted. If not, they stay and are no longer managed.
    /// Defaults to true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,

    /// AfterHealthy, the default, deletes once the new revision is healthy. BeforeApply deletes first, for when a
    /// new object needs what an old one holds, such as a nodePort.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<PruneOrder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PruneOrder {
    AfterHealthy,
    BeforeApply,
}

impl Prune {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    pub fn comes_first(&self) -> bool {
        self.is_enabled() && self.order == Some(PruneOrder::BeforeApply)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    /// Correct, the default, undoes drift. Report only sets the Drifted condition, with an Event and a metric.
    /// Disabled does neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<DriftMode>,

    /// Fields that are left to others. They are set when an object is created, and never changed after that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128))]
    pub ignore: Vec<Ignore>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DriftMode {
    #[default]
    Correct,
    Report,
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ignore {
    /// Which objects. Without it, all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: IgnoreTarget,

    /// Which fields, such as spec.replicas, spec.containers[name=web].image or metadata.labels["example.com/a"].
    #[schemars(length(min = 1, max = 128), inner(length(min = 1, max = 1024)))]
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreTarget {
    /// The API group, which is "" for the core group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,

    /// The kind, such as Deployment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,

    /// The object's namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,

    /// The object's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthChecks {
    /// Whether Ready, and pruning, wait for the objects to be healthy. Defaults to true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<bool>,

    /// How long a revision may take to become healthy before it counts as failed. Defaults to "5m".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "duration(self) >= duration('1s')", "message": "must be at least 1s"},
    ]))]
    pub timeout: Option<String>,

    /// How to judge kinds that have no conditions. A rule replaces what trel would make of that kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub rules: Vec<HealthRule>,
}

impl HealthRule {
    pub fn judges(&self, id: &ObjectId) -> bool {
        self.group == id.group && self.kind == id.kind
    }

    /// What a sandbox runs.
    pub fn code(&self) -> HealthCode {
        let Some(HealthExpressions { current, in_progress, failed }) = self.cel.clone() else {
            return HealthCode::Starlark(self.starlark.clone().unwrap_or_default());
        };
        let kind = if self.group.is_empty() { self.kind.clone() } else { format!("{}.{}", self.kind, self.group) };
        HealthCode::Cel(CelRule { kind, current, in_progress, failed })
    }
}

impl HealthChecks {
    pub fn waits(&self) -> bool {
        self.wait != Some(false)
    }

    pub fn timeout(&self) -> Duration {
        let written = self.timeout.as_deref().and_then(|text| humantime::parse_duration(text).ok());
        written.unwrap_or(DEFAULT_HEALTH_TIMEOUT)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.starlark) != has(self.cel)", "message": "set exactly one of starlark and cel"},
]))]
pub struct HealthRule {
    /// The API group. Without it, the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,

    /// The kind that the rule judges.
    pub kind: String,

    /// Defines health(object), which gets the live object as a dict and returns "Healthy", "Progressing" or
    /// "Failed", or a pair of one of those and a message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 65536))]
    pub starlark: Option<String>,

    /// CEL expressions, as in Flux's healthCheckExprs. The object's top-level fields are their variables. The first
    /// that is true of inProgress, failed and current decides. If none is, the object is Progressing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cel: Option<HealthExpressions>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthExpressions {
    /// True when the object is Healthy.
    #[schemars(length(min = 1, max = 16384))]
    pub current: String,

    /// True when the object is Progressing, whatever the other two say.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 16384))]
    pub in_progress: String,

    /// True when the object has Failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 16384))]
    pub failed: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.apiVersion) == has(self.kind)", "message": "set both apiVersion and kind, or neither"},
]))]
pub struct Dependency {
    /// With `kind`, names any object. Without them, the dependency is a TemplateRelease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub api_version: Option<String>,

    /// The object's kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub kind: Option<String>,

    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,

    /// Its namespace. Defaults to the release's own. Anything but a release in that same namespace is read as the
    /// release's ServiceAccount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
}

impl Dependency {
    pub fn is_release(&self) -> bool {
        self.kind.as_ref().is_none_or(|kind| kind == "TemplateRelease")
            && self.api_version.as_ref().is_none_or(|version| crate::k8s::split_api_version(version).0 == "trel.dev")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    Automatic,
    Manual,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    Halt,
    Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Delete,
    Orphan,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_health_rule_is_written_with_only_the_fields_that_it_has() {
        for text in [r#"{"group":"a.io","kind":"A","starlark":"x"}"#, r#"{"kind":"A","cel":{"current":"true"}}"#] {
            let rule: HealthRule = serde_json::from_str(text).unwrap();
            assert_eq!(serde_json::to_string(&rule).unwrap(), text);
        }
    }
}
