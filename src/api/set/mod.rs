//! The TemplateReleaseSet resource, and how it expands into releases.

mod member;
mod selector;
mod status;
mod waves;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::member::{Labels, Member, Place};
pub use self::selector::Selector;
pub use self::status::{Failure, TemplateReleaseSetStatus, WaveState, WaveStatus};
pub use self::waves::{Rollout, Wave};
use super::notify::Receiver;
use super::release::{TemplateReleaseSpec, is_default};
use super::{DNS_LABEL, DNS_SUBDOMAIN, TemplateRelease, Values, ValuesFrom};

/// On each of a set's releases, with the set's name.
pub const SET_LABEL: &str = "trel.dev/set";
/// On each of them too, with the number of its wave, counted from 1.
pub const WAVE_LABEL: &str = "trel.dev/set-wave";
/// On one of them or on a cluster's Secret, `skip` leaves it out of rollouts.
const ROLLOUT_ANNOTATION: &str = "trel.dev/rollout";

pub fn is_skipped(metadata: &ObjectMeta) -> bool {
    metadata.annotations.as_ref().and_then(|all| all.get(ROLLOUT_ANNOTATION)).is_some_and(|value| value == "skip")
}

/// Which namespaces or clusters get a release, what it is, and how a change reaches them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "trel.dev",
    version = "v1alpha1",
    kind = "TemplateReleaseSet",
    shortname = "trelset",
    namespaced,
    status = "TemplateReleaseSetStatus",
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Revision", "type": "integer", "jsonPath": ".status.revision"}"#,
    printcolumn = r#"{"name": "Wave", "type": "string", "jsonPath": ".status.wave"}"#,
    printcolumn = r#"{"name": "Namespaces", "type": "integer", "jsonPath": ".status.namespaces"}"#,
    printcolumn = r#"{"name": "Updated", "type": "integer", "jsonPath": ".status.updated"}"#,
    printcolumn = r#"{"name": "Healthy", "type": "integer", "jsonPath": ".status.ready"}"#,
    printcolumn = r#"{"name": "Failed", "type": "integer", "jsonPath": ".status.failed"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#,
    doc = "A TemplateReleaseSet keeps one TemplateRelease for each matching namespace or cluster, and changes them in waves."
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.namespaceSelector) || has(self.clusterSelector)",
        "message": "set namespaceSelector, clusterSelector or both",
    },
    {
        "rule": "has(self.clusterSelector) == has(oldSelf.clusterSelector) \
            && has(self.namespaceSelector) == has(oldSelf.namespaceSelector)",
        "message": "namespaceSelector and clusterSelector cannot be added or removed",
    },
    {
        "rule": "!has(self.namespaceSelector) || !has(self.template.spec.targetNamespace)",
        "message": "the set fills in spec.targetNamespace and spec.pin",
    },
    {
        "rule": "has(self.clusterSelector) || !has(self.clusterValues) && !has(self.template.spec.cluster) \
            && !(has(self.rollout) && has(self.rollout.waves) && self.rollout.waves.exists(it, has(it.clusterSelector)))",
        "message": "clusterValues, the template's cluster and a wave's clusterSelector need spec.clusterSelector",
    },
    {
        "rule": "has(self.namespaceSelector) || !has(self.namespaceValues) && !has(self.overrides) \
            && !(has(self.rollout) && has(self.rollout.waves) && self.rollout.waves.exists(it, has(it.selector)))",
        "message": "namespaceValues, overrides and a wave's selector need spec.namespaceSelector",
    },
]))]
pub struct TemplateReleaseSetSpec {
    /// The namespaces that get a release. An empty selector matches all. A change to it takes effect at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,

    /// The other clusters that get a release, by the labels of their Secrets in the set's namespace. With
    /// `namespaceSelector` too, each matching namespace of each of them gets one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "has(self.matchLabels) && size(self.matchLabels) > 0 \
                || has(self.matchExpressions) && self.matchExpressions.exists(it, it.operator in ['In', 'Exists'])",
            "message": "must ask for a label, or every Secret would be taken for a cluster",
        },
    ]))]
    pub cluster_selector: Option<Selector>,

    #[serde(flatten)]
    pub blueprint: Blueprint,

    /// How a new revision reaches the namespaces. Without it, all of them change at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Rollout,

    /// Who is told how the rollout goes as a whole, and where the status of its commits goes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = Receiver::MAX_COUNT))]
    pub notify: Vec<Receiver>,

    /// Pauses the rollout: no release is moved to another revision or removed until it is set back. The releases go
    /// on repairing drift, and a new namespace still gets the last good revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

// The part of the spec that belongs to a revision, so that a change to it goes through the waves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Blueprint {
    /// The release that each namespace or cluster gets.
    pub template: Template,

    /// Values for some of the namespaces. Each entry that matches is merged over the template's values, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub namespace_values: Vec<NamespaceValues>,

    /// Values for some of the clusters, merged in order. They come before `namespaceValues`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub cluster_values: Vec<NamespaceValues>,

    /// Lets each namespace set some values for itself, in a ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Overrides>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.spec.pin)", "message": "the set fills in spec.targetNamespace and spec.pin"},
    {
        "rule": "!has(self.spec.cluster) || !has(self.spec.cluster.secretName)",
        "message": "the set fills in spec.cluster.secretName",
    },
    {"rule": "!has(self.spec.suspend) || !self.spec.suspend", "message": "suspend the set, or one of its releases"},
]))]
pub struct Template {
    /// Labels and annotations for the releases themselves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: TemplateMetadata,

    /// A TemplateRelease's spec, without what the set fills in. Its ServiceAccount must be allowed to list
    /// namespaces or, for `clusterSelector`, to list and get the Secrets of the set's namespace.
    pub spec: TemplateReleaseSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Labels for each release.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,

    /// Annotations for each release.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceValues {
    /// Which namespaces or clusters get these values.
    pub selector: Selector,

    /// Values from ConfigMaps and Secrets, merged in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub values_from: Vec<ValuesFrom>,

    /// Merged over those of `valuesFrom`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overrides {
    /// The ConfigMap that is looked for in each namespace. A namespace need not have it.
    pub config_map: OverrideConfigMap,

    /// The values that it may set, such as "quota.pods". A path allows everything below it too. Any other value
    /// fails that namespace's release.
    #[schemars(length(min = 1, max = 128), inner(length(min = 1, max = 1024)))]
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OverrideConfigMap {
    /// The ConfigMap's name.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,

    /// The key that holds a YAML or JSON map of values. Defaults to "values.yaml".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = "^[-._a-zA-Z0-9]+$"))]
    pub key: Option<String>,
}

impl OverrideConfigMap {
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or("values.yaml")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pin {
    /// The set, in the release's namespace.
    #[schemars(length(max = 63), regex(pattern = DNS_SUBDOMAIN))]
    pub set: String,

    /// The digest of the set's revision, as in its `status.digest`.
    #[schemars(length(max = 64), regex(pattern = DNS_LABEL))]
    pub digest: String,

    /// Proves that the operator made this pin for this release. It is of no use on another.
    #[schemars(length(max = 64), regex(pattern = DNS_LABEL))]
    pub seal: String,
}

impl Blueprint {
    /// A place's release, without a pin.
    pub fn release(&self, set_namespace: &str, set_name: &str, place: &Place) -> TemplateRelease {
        let TemplateMetadata { mut labels, annotations } = self.template.metadata.clone();
        labels.insert(SET_LABEL.to_owned(), set_name.to_owned());
        let metadata = ObjectMeta {
            name: Some(format!("{set_name}.{}", place.key())),
            namespace: Some(set_namespace.to_owned()),
            labels: Some(labels),
            annotations: Some(annotations),
            ..Default::default()
        };
        let mut spec = self.template.spec.clone();
        if let Some(namespace) = place.namespace() {
            spec.target_namespace = Some(namespace.to_owned());
        }
        if let Some(cluster) = place.cluster() {
            spec.cluster.get_or_insert_default().secret_name = cluster.to_owned();
        }
        TemplateRelease { metadata, spec, status: None }
    }

    /// The entries of `clusterValues` and `namespaceValues` that match, or all, each with where it is written.
    pub fn selected_values(&self, labels: Option<&Labels>) -> Vec<(String, &NamespaceValues)> {
        let lists = [
            ("clusterValues", &self.cluster_values, labels.map(|labels| &labels.cluster)),
            ("namespaceValues", &self.namespace_values, labels.map(|labels| &labels.namespace)),
        ];
        let mut selected = Vec::new();
        for (field, list, labels) in lists {
            for (index, entry) in list.iter().enumerate() {
                if labels.is_none_or(|labels| entry.selector.matches(labels)) {
                    selected.push((format!("spec.{field}[{index}]"), entry));
                }
            }
        }
        selected
    }
}

impl TemplateReleaseSetSpec {
    /// Whether its members are other clusters, or in them.
    pub fn is_fleet(&self) -> bool {
        self.cluster_selector.is_some()
    }

    /// The selector for the namespaces of other clusters, if its members are those.
    pub fn remote_namespace_selector(&self) -> Option<&Selector> {
        self.namespace_selector.as_ref().filter(|_| self.is_fleet())
    }

    /// Whether each member is a whole cluster.
    pub fn is_of_clusters(&self) -> bool {
        self.is_fleet() && self.namespace_selector.is_none()
    }

    /// What its members are called.
    pub fn noun(&self) -> &'static str {
        if self.is_of_clusters() { "cluster" } else { "namespace" }
    }

    /// It is about Secrets for a fleet, and otherwise about Namespaces. Without one, nothing is a member.
    pub fn selector(&self) -> Option<&Selector> {
        self.cluster_selector.as_ref().or(self.namespace_selector.as_ref())
    }

    /// What the Secret or the Namespace of this name stands for.
    pub fn place(&self, name: &str) -> Place {
        if self.is_fleet() { Place::Cluster(name.to_owned()) } else { Place::Namespace(name.to_owned()) }
    }

    pub fn member(&self, place: Place, labels: Labels) -> Member {
        let wave = self.rollout.wave_of(&place, &labels);
        Member::new(place, labels, wave)
    }

    /// A namespace of one of the clusters.
    pub fn member_in(&self, cluster: &Member, namespace: &str, labels: BTreeMap<String, String>) -> Member {
        let place = Place::RemoteNamespace { cluster: cluster.place.name(), namespace: namespace.to_owned() };
        let labels = Labels { namespace: labels, cluster: cluster.labels.cluster.clone() };
        Member { is_skipped: cluster.is_skipped, ..self.member(place, labels) }
    }
}

impl TemplateReleaseSet {
    /// Those of the Namespaces or Secrets that match and are not being deleted, in the order in which they are changed.
    /// A cluster whose namespaces are the members is in the first wave that one of them could be in.
    pub fn members(&self, candidates: &[ObjectMeta]) -> Vec<Member> {
        let member = |meta: &ObjectMeta| {
            let own = self.spec.selector()?.select(meta)?;
            let place = self.spec.place(meta.name.as_deref()?);
            if self.spec.is_fleet() {
                let member = self.spec.member(place, Labels { cluster: own, ..Labels::default() });
                return Some(Member { is_skipped: is_skipped(meta), ..member });
            }
            Some(self.spec.member(place, Labels { namespace: own, ..Labels::default() }))
        };
        let mut members: Vec<_> = candidates.iter().filter_map(member).collect();
        Member::sort(&mut members);
        members
    }

    /// The key of the place that a release of this name would be for, if it is one that this set could have.
    pub fn target_of<'a>(&self, namespace: &str, name: &'a str) -> Option<&'a str> {
        let (set, target) = name.rsplit_once('.')?;
        let own = (self.metadata.namespace.as_deref(), self.metadata.name.as_deref());
        (own == (Some(namespace), Some(set))).then_some(target)
    }

    /// The release that this spec gives a place, without a pin.
    pub fn release(&self, place: &Place) -> TemplateRelease {
        self.spec.blueprint.release(&self.namespace().unwrap_or_default(), &self.name_any(), place)
    }
}
