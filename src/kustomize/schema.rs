//! What a patch must know about a kind: which of its lists are merged, and by which keys.
//!
//! kustomize knows the API of Kubernetes 1.21. It treats any later kind or version as a custom resource, which is
//! namespaced and has its lists replaced, and so does this table.

use std::cell::Cell;
use std::collections::HashMap;

use super::gvk::Gvk;
use crate::k8s::Scope;
use crate::yaml::Node;

pub const VERSION: &str = "v1.21.2";

/// A group, its versions, and the kinds that all of them have.
const KNOWN: &[(&str, &[&str], &[&str])] = &[
    ("", &["v1"], &["ComponentStatus", "ConfigMap", "Endpoints", "Event", "LimitRange", "Namespace", "Node"]),
    ("", &["v1"], &["PersistentVolume", "PersistentVolumeClaim", "Pod", "PodTemplate", "ReplicationController"]),
    ("", &["v1"], &["ResourceQuota", "Secret", "Service", "ServiceAccount"]),
    ("apps", &["v1"], &["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    ("admissionregistration.k8s.io", BOTH, &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]),
    ("apiextensions.k8s.io", BOTH, &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", BOTH, &["APIService"]),
    ("autoscaling", &["v1", "v2beta1", "v2beta2"], &["HorizontalPodAutoscaler"]),
    ("batch", &["v1"], &["Job"]),
    ("batch", BOTH, &["CronJob"]),
    ("certificates.k8s.io", BOTH, &["CertificateSigningRequest"]),
    ("coordination.k8s.io", BOTH, &["Lease"]),
    ("discovery.k8s.io", BOTH, &["EndpointSlice"]),
    ("events.k8s.io", BOTH, &["Event"]),
    ("extensions", &["v1beta1"], &["Ingress"]),
    ("flowcontrol.apiserver.k8s.io", &["v1beta1"], &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["v1"], &["NetworkPolicy"]),
    ("networking.k8s.io", BOTH, &["Ingress", "IngressClass"]),
    ("node.k8s.io", BOTH, &["RuntimeClass"]),
    ("policy", &["v1beta1"], &["PodSecurityPolicy"]),
    ("policy", BOTH, &["PodDisruptionBudget"]),
    ("rbac.authorization.k8s.io", BOTH, &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]),
    ("scheduling.k8s.io", BOTH, &["PriorityClass"]),
    ("storage.k8s.io", &["v1beta1"], &["CSIStorageCapacity"]),
    ("storage.k8s.io", BOTH, &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"]),
];
const BOTH: &[&str] = &["v1", "v1beta1"];

/// The fields of a type that are merged lists or lead to one.
type Type = &'static [Field];

/// A key; for a merged list its merge keys, which a list of scalars has none of; and the type of the value or items.
pub struct Field(&'static str, Option<&'static [&'static str]>, Type);

const fn merged(key: &'static str, by: &'static [&'static str]) -> Field {
    Field(key, Some(by), &[])
}

const METADATA: Field = Field("metadata", None, &[merged("finalizers", &[]), merged("ownerReferences", &["uid"])]);
const STATUS: Field = Field("status", None, &[merged("conditions", &["type"])]);
const CONTAINER: Type = &[
    merged("env", &["name"]),
    merged("ports", &["containerPort", "protocol"]),
    merged("volumeDevices", &["devicePath"]),
    merged("volumeMounts", &["mountPath"]),
];
const POD_SPEC: Type = &[
    Field("containers", Some(&["name"]), CONTAINER),
    Field("ephemeralContainers", Some(&["name"]), CONTAINER),
    Field("initContainers", Some(&["name"]), CONTAINER),
    merged("hostAliases", &["ip"]),
    merged("imagePullSecrets", &["name"]),
    merged("topologySpreadConstraints", &["topologyKey", "whenUnsatisfiable"]),
    merged("volumes", &["name"]),
];
const POD: Type = &[METADATA, STATUS, Field("spec", None, POD_SPEC)];
const WORKLOAD: Type = &[METADATA, STATUS, Field("spec", None, &[Field("template", None, POD)])];

/// Any other known kind has only its metadata.
const TYPES: &[(&[&str], Type)] = &[
    (&["DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"], WORKLOAD),
    (&["CronJob"], &[METADATA, Field("spec", None, &[Field("jobTemplate", None, WORKLOAD)])]),
    (&["Pod"], POD),
    (&["PodTemplate"], &[METADATA, Field("template", None, POD)]),
    (&["Service"], &[METADATA, STATUS, Field("spec", None, &[merged("ports", &["port", "protocol"])])]),
    (&["ServiceAccount"], &[METADATA, merged("secrets", &["name"])]),
    (&["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"], &[METADATA, merged("webhooks", &["name"])]),
    (&["CSINode"], &[METADATA, Field("spec", None, &[merged("drivers", &["name"])])]),
    (&["Node"], &[METADATA, STATUS, Field("spec", None, &[merged("podCIDRs", &[])])]),
];

fn is_known(Gvk { group, version, kind }: &Gvk) -> bool {
    KNOWN.iter().any(|(name, versions, kinds)| {
        name == group && versions.contains(&version.as_str()) && kinds.contains(&kind.as_str())
    })
}

pub fn is_cluster_scoped(gvk: &Gvk) -> bool {
    Scope::of_built_in(&gvk.group, &gvk.kind) == Some(Scope::Cluster) && is_known(gvk)
}

/// The built-in definitions that an OpenAPI document can refer to.
const DEFINITIONS: [(&str, Type); 3] = [
    ("io.k8s.api.core.v1.Container", CONTAINER),
    ("io.k8s.api.core.v1.PodSpec", POD_SPEC),
    ("io.k8s.api.core.v1.PodTemplateSpec", POD),
];

/// The built-in schema, and what a kustomization's OpenAPI v2 document says.
#[derive(Default)]
pub struct Schema {
    /// The first kustomization to choose a schema, from the top down, chooses for the whole build.
    is_chosen: bool,
    /// A document takes the built-in schema's place, unless the build has already needed that. Then it adds to it.
    was_needed: Cell<bool>,
    is_displaced: bool,
    definitions: Node,
    by_kind: HashMap<Gvk, Node>,
    is_namespaced: HashMap<Gvk, bool>,
}

/// What is known about one node.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Unknown,
    BuiltIn(Option<&'static [&'static str]>, Type),
    Custom { node: &'a Node, schema: &'a Schema },
}

impl Schema {
    /// `None` chooses the built-in one.
    pub fn choose(&mut self, document: Option<Node>) {
        const KINDS: &str = "x-kubernetes-group-version-kind";
        let was_chosen = std::mem::replace(&mut self.is_chosen, true);
        let Some(document) = document.filter(|_| !was_chosen) else { return };
        let gvk = |node: &Node| {
            let [group, version, kind] =
                ["group", "version", "kind"].map(|key| node.str_at(&[key]).unwrap_or("").into());
            Gvk { group, version, kind }
        };
        self.is_displaced = !self.was_needed.get();
        self.definitions = document.get("definitions").cloned().unwrap_or_default();
        for (_, definition) in self.definitions.entries() {
            let kinds = definition.get(KINDS).into_iter().flat_map(|kinds| kinds.items());
            self.by_kind.extend(kinds.map(|kind| (gvk(kind), definition.clone())));
        }
        for (path, methods) in document.get("paths").into_iter().flat_map(|paths| paths.entries()) {
            if let Some(kind) = methods.at(&["get", KINDS]) {
                *self.is_namespaced.entry(gvk(kind)).or_default() |=
                    path.to_string().contains("namespaces/{namespace}");
            }
        }
    }

    /// Call it for each object that is read: kustomize looks up the scope of a custom kind in its schema.
    pub fn notice(&self, gvk: &Gvk) {
        self.was_needed.update(|was_needed| was_needed || !is_known(gvk));
    }

    pub fn declares_cluster_scoped(&self, gvk: &Gvk) -> bool {
        self.is_namespaced.get(gvk) == Some(&false)
    }

    pub fn shape(&self, gvk: &Gvk) -> Shape<'_> {
        self.was_needed.set(true);
        match self.by_kind.get(gvk) {
            None if is_known(gvk) && !self.is_displaced => {
                let own = TYPES.iter().find(|(kinds, _)| kinds.contains(&gvk.kind.as_str()));
                Shape::BuiltIn(None, own.map_or(&[METADATA], |(_, fields)| fields))
            }
            found => self.resolve(found),
        }
    }

    fn resolve<'a>(&'a self, node: Option<&'a Node>) -> Shape<'a> {
        let name = |node: &'a Node| node.str_at(&["$ref"])?.strip_prefix("#/definitions/");
        // The bound ends a circle of references.
        let last = std::iter::successors(node, |node| self.definitions.get(name(node)?)).take(16).last();
        let Some(node) = last else { return Shape::Unknown };
        match DEFINITIONS.iter().find(|(known, _)| !self.is_displaced && Some(*known) == name(node)) {
            Some((_, fields)) => Shape::BuiltIn(None, fields),
            None => Shape::Custom { node, schema: self },
        }
    }
}

impl<'a> Shape<'a> {
    pub fn field(self, key: &str) -> Self {
        match self {
            Self::Unknown => Self::Unknown,
            Self::BuiltIn(_, fields) => {
                let found = fields.iter().find(|field| field.0 == key);
                found.map_or(Self::Unknown, |Field(_, keys, fields)| Self::BuiltIn(*keys, fields))
            }
            Self::Custom { node, schema } => {
                schema.resolve(node.at(&["properties", key]).or(node.get("additionalProperties")))
            }
        }
    }

    pub fn item(self) -> Self {
        match self {
            Self::Unknown => Self::Unknown,
            Self::BuiltIn(_, fields) => Self::BuiltIn(None, fields),
            Self::Custom { node, schema } => schema.resolve(node.get("items")),
        }
    }

    /// `None` unless this is a list that is merged.
    pub fn merge_keys(self) -> Option<Vec<&'a str>> {
        match self {
            Self::Unknown => None,
            Self::BuiltIn(keys, _) => keys.map(<[_]>::to_vec),
            Self::Custom { node, .. } => {
                node.str_at(&["x-kubernetes-patch-strategy"])?.split(',').find(|strategy| *strategy == "merge")?;
                Some(match node.get("x-kubernetes-list-map-keys") {
                    Some(keys) => keys.items().iter().filter_map(|key| key.as_str()).collect(),
                    None => node.str_at(&["x-kubernetes-patch-merge-key"]).into_iter().collect(),
                })
            }
        }
    }
}
