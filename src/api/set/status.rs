//! What the operator reports about a set. Its size does not depend on the number of namespaces.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::conditions::Conditions;
use crate::api::masked::Masked;
use crate::api::notify::Notified;
use crate::api::status::{Plan, SourceStatus};

/// What the operator last saw and did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TemplateReleaseSetStatus {
    /// The generation of the spec that this status describes. It is -1 until the operator has seen the set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// Ready, Reconciling and Stalled, as kstatus defines them, and Drifted.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Conditions,

    /// The number of the latest revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,

    /// A keyed digest of the latest revision. A release that is on it has this in `spec.pin.digest`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,

    /// What the latest revision was made for: a commit, or a change to the spec, a ConfigMap or a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Masked>,

    /// The newest version of each source that was checked. One that changes nothing read makes no revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceStatus>,

    /// The last revision that passed every wave. New namespaces get it, and a rollback returns to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good_revision: Option<i64>,

    /// The digest of `goodRevision`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good_digest: Option<String>,

    /// What `goodRevision` was made for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good_cause: Option<Masked>,

    /// The wave that the rollout has reached, and how many there are, such as "2/3".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<String>,

    /// How many namespaces or clusters match.
    pub namespaces: i64,

    /// How many have been given the latest revision.
    pub updated: i64,

    /// How many are Ready on the latest revision.
    pub ready: i64,

    /// How many have failed, on any revision.
    pub failed: i64,

    /// Each wave, in order. A release names its own in the label trel.dev/set-wave, counted from 1.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<WaveStatus>,

    /// The first few failures. Those that stopped the rollout stay here after a rollback.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,

    /// A wave or a removal that waits for the annotation trel.dev/approve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,

    /// The value of the annotation trel.dev/reconcile that was last acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile: Option<String>,

    /// What the receivers of notifications have been told, so that nothing is said twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notified: Option<Box<Notified>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaveStatus {
    /// Its name in the spec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,

    /// Pending, AwaitingApproval, Rolling, Soaking, Passed or Halted.
    pub state: WaveState,

    /// How many namespaces or clusters it has.
    pub namespaces: i64,

    /// How many have been given the latest revision.
    pub updated: i64,

    /// How many are Ready on the latest revision.
    pub ready: i64,

    /// How many have failed, on any revision.
    pub failed: i64,

    /// When its soak ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak_until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum WaveState {
    Pending,
    AwaitingApproval,
    Rolling,
    Soaking,
    Passed,
    Halted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// The namespace whose release failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,

    /// Its cluster, by the name of its Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,

    /// The reason of the release's Ready condition.
    pub reason: String,

    /// The start of its message.
    pub message: Masked,
}

impl Failure {
    /// The name of its place.
    pub fn place(&self) -> String {
        let namespace = Some(&*self.namespace).filter(|namespace| !namespace.is_empty());
        Vec::from_iter(self.cluster.as_deref().into_iter().chain(namespace)).join("/")
    }
}
