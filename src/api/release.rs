//! The TemplateRelease resource.

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::ClusterRef;
use super::name::ReleaseName;
use super::notify::Receiver;
use super::{Approval, DeletionPolicy, Dependency, Drift, HealthChecks, OnFailure, Pin, Prune};
use super::{DNS_LABEL, DNS_SUBDOMAIN, DURATION, SecretRef, Source, TemplateReleaseStatus, Values, ValuesFrom};

use crate::engine::spec::Pipeline;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);

/// What to render, with which values, and as whom to apply it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "trel.dev",
    version = "v1alpha1",
    kind = "TemplateRelease",
    shortname = "trel",
    namespaced,
    status = "TemplateReleaseStatus",
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Revision", "type": "integer", "jsonPath": ".status.revision"}"#,
    printcolumn = r#"{"name": "Objects", "type": "integer", "jsonPath": ".status.objects"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Source", "type": "string", "priority": 1, "jsonPath": ".status.sources[0].revision"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#,
    doc = "A TemplateRelease names sources and values. trel renders them, applies the result and keeps it applied."
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "size(self.sources) > 0 || has(self.overlays)", "message": "set at least one source, or an overlay that makes objects"},
]))]
pub struct TemplateReleaseSpec {
    /// The ServiceAccount, in the release's namespace, as which inputs are read and objects are written.
    /// It must exist. Defaults to "default".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub service_account_name: Option<String>,

    /// The namespace of rendered objects that name none. Defaults to the release's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub target_namespace: Option<String>,

    /// The cluster that the objects go to. Defaults to the one that the release is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Box<ClusterRef>>,

    /// Where the files come from. Each source is rendered by itself, and the release is the objects of all of them.
    /// It can be empty if an overlay makes the objects.
    #[schemars(length(max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub sources: Vec<Source>,

    /// Values from ConfigMaps and Secrets, merged in order. A change to one of them takes effect at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values_from: Vec<ValuesFrom>,

    /// Values for the templates, merged over those of `valuesFrom`. Maps are merged; anything else is replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,

    /// Decrypts the files and values that were encrypted with SOPS, with the keys in this Secret: age identities,
    /// OpenPGP keys, or credentials for Vault, AWS KMS, GCP KMS or Azure Key Vault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decryption: Option<SecretRef>,

    /// Checks the sources at once when a push webhook arrives that is signed with the `token` in this Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<SecretRef>,

    #[serde(flatten)]
    pub pipeline: Pipeline,

    /// How often remote sources are checked for a new revision, such as "30s" or "1h30m". Defaults to "1m".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = DURATION))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "duration(self) >= duration('1s')", "message": "must be at least 1s"},
    ]))]
    pub interval: Option<String>,

    /// Deletes and creates again an object whose change the API server refuses as immutable. PersistentVolumeClaims,
    /// PersistentVolumes, Namespaces and CustomResourceDefinitions still need the annotation trel.dev/recreate: allow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,

    /// What happens to objects that leave the render.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: Prune,

    /// What happens when someone else changes a managed object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Drift,

    /// When a revision counts as healthy, and as failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health: HealthChecks,

    /// Releases that must be Ready, and other objects that must be healthy, before a change is applied. A release
    /// is deleted only after those that depend on it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub depends_on: Vec<Dependency>,

    /// With Manual, each change is published in `status.plan` and waits for the annotation trel.dev/approve.
    /// Defaults to Automatic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,

    /// Halt, the default, leaves a failed revision as it is. Rollback returns to the last healthy one, and does not
    /// try the failed one again until what the release reads gives another render.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,

    /// Whether deleting the release deletes its objects (Delete, the default) or leaves them (Orphan).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,

    /// Who is told when it fails, waits for approval or changes, and where the status of its commits goes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = Receiver::MAX_COUNT))]
    pub notify: Vec<Receiver>,

    /// Stops rendering, applying, pruning and drift repair until it is set back. Deleting the release still works.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,

    /// Written by a TemplateReleaseSet. The release then renders from that revision of the set, not from live inputs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl TemplateRelease {
    /// The same without its values and its files from the cluster, which no server has a say in.
    pub fn without_cluster_inputs(&self) -> Self {
        let mut spec =
            TemplateReleaseSpec { values_from: Vec::new(), decryption: None, cluster: None, ..self.spec.clone() };
        let of_overlays = spec.pipeline.overlays.iter_mut().filter_map(|overlay| overlay.substitute.as_mut());
        for substitute in of_overlays.chain(&mut spec.pipeline.substitute_values) {
            substitute.from.clear();
        }
        for source in &mut spec.sources {
            source.values_from.clear();
            source.config_map = None;
            source.secret = None;
        }
        Self { metadata: self.metadata.clone(), spec, status: None }
    }

    /// The releases that `dependsOn` names.
    pub fn needed_releases(&self) -> Vec<ReleaseName> {
        let own = self.metadata.namespace.as_deref().unwrap_or_default();
        let releases = self.spec.depends_on.iter().filter(|dependency| dependency.is_release());
        releases.map(|needed| ReleaseName::new(needed.namespace.as_deref().unwrap_or(own), &needed.name)).collect()
    }
}

impl TemplateReleaseSpec {
    pub fn orphans(&self) -> bool {
        self.deletion_policy == Some(DeletionPolicy::Orphan)
    }

    pub fn service_account(&self) -> &str {
        self.service_account_name.as_deref().unwrap_or("default")
    }

    /// Whether some source can change without any event in the cluster.
    pub fn needs_polling(&self) -> bool {
        self.pin.is_none() && self.sources.iter().any(Source::needs_polling)
    }

    pub fn interval(&self) -> Duration {
        let written = self.interval.as_deref().and_then(|text| humantime::parse_duration(text).ok());
        written.unwrap_or(DEFAULT_INTERVAL)
    }
}
