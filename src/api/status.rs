//! What the operator reports about a release. Every list in it is bounded.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conditions::Conditions;
use super::masked::Masked;
use super::notify::Notified;
use crate::k8s::ObjectId;

/// What the operator last saw and did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateReleaseStatus {
    /// The generation of the spec that this status describes. It is -1 until the operator has seen the release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// Ready, Reconciling and Stalled, as kstatus defines them, and Drifted.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Conditions,

    /// For a release in another cluster: where its objects are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Box<ClusterStatus>>,

    /// The number of the revision that is being kept applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,

    /// A keyed digest of the render that is being kept applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,

    /// How many objects it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<i64>,

    /// The newest version of each source that was checked. `history` has the version that made each revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceStatus>,

    /// What each chart was last told of its Helm release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub charts: Vec<ChartStatus>,

    /// The kinds of its objects and where they are, by which they can be found without the stored state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<KindStatus>,

    /// The first few objects whose drift has not been repaired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drifted: Vec<DriftStatus>,

    /// The revisions that are kept, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<RevisionStatus>,

    /// A change that waits for the annotation trel.dev/approve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,

    /// The last run of the test hooks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<Box<TestStatus>>,

    /// The value of the annotation trel.dev/reconcile that was last acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile: Option<String>,

    /// What the receivers of notifications have been told, so that nothing is said twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notified: Option<Box<Notified>>,
}

impl TemplateReleaseStatus {
    /// That of the plan which waits, or else of the current revision.
    pub fn cause(&self) -> Option<&Masked> {
        self.plan.as_ref().and_then(|plan| plan.cause.as_ref()).or_else(|| self.history.first()?.cause.as_ref())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceStatus {
    /// The source's name in the spec.
    pub name: String,

    /// A commit, after its branch or tag, or a digest of the files.
    pub revision: String,
}

impl SourceStatus {
    /// From each source's name and version.
    pub fn list(versions: &[(String, String)]) -> Vec<Self> {
        versions.iter().cloned().map(|(name, revision)| Self { name, revision }).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartStatus {
    /// Its `.Release.Name`.
    pub release_name: String,

    /// The `.Release.Revision` of the render that is applied.
    pub revision: i64,

    /// Its `.Release.IsInstall`.
    pub is_install: bool,

    /// The revision that the next upgrade follows. A rollback counts as one, as it does for helm.
    pub last_revision: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionStatus {
    /// Its number.
    pub revision: i64,

    /// A keyed digest of its render. A rollback or a restart has the digest of the revision that it repeats.
    pub digest: String,

    /// Why it was made: Install, Upgrade, Rollback, Recovery, or Restart if only config outside the render changed.
    pub occasion: String,

    /// Pending, Healthy, Failed, or Superseded if another came before that was decided.
    pub outcome: String,

    /// When it was made.
    pub created: Time,

    /// What it was made for: a commit, a change to a value or a Secret, or a request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Masked>,

    /// The version of each source that made it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KindStatus {
    /// The version in which they were applied.
    pub api_version: String,

    /// Their kind.
    pub kind: String,

    /// Their namespaces. It is left out if they have none, or more than 16.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,

    /// How many there are, with those that are about to be pruned.
    pub count: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DriftStatus {
    /// The object that has drifted.
    #[schemars(with = "crate::k8s::ObjectIdFields")]
    pub object: ObjectId,

    /// What has changed, and who changed it.
    pub message: Masked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestStatus {
    /// The value of the annotation trel.dev/test that asked for it.
    pub request: String,

    /// The revision that was tested.
    pub revision: i64,

    /// Running, Succeeded or Failed.
    pub outcome: String,

    /// The first 50 hooks that have succeeded, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub succeeded: Vec<Masked>,

    /// Which hook has failed and why, or which is running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Masked>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterStatus {
    /// The address of its API server.
    pub server: Masked,

    /// That of its namespace kube-system, if the credentials may read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,

    /// Stands for this installation of trel there. The release's field manager ends with it.
    pub hub: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// Set the annotation trel.dev/approve to this to let the change through. It works once.
    pub id: String,

    /// The counts, which are complete even where a list is cut short.
    pub summary: Masked,

    /// What has led to the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Masked>,

    /// Objects that would be created, and hooks that would run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub creates: Vec<Masked>,

    /// Objects that would change, with their fields. Values are masked if a Secret went into the render.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Masked>,

    /// Objects that would be deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deletes: Vec<Masked>,

    /// Workloads whose pods would be replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restarts: Vec<Masked>,
}
