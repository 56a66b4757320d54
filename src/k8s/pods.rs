//! The kinds that hold a pod, and the fields through which a pod names other objects.

use std::sync::LazyLock;

use super::ObjectId;
use crate::yaml::{Node, Path};

pub struct Workload {
    pub group: &'static str,
    pub kind: &'static str,
    /// The keys that lead to the pod's `metadata` and `spec`.
    pub template: &'static [&'static str],
    /// Whether the template may change once the object exists.
    pub is_mutable: bool,
}

pub const WORKLOADS: &[Workload] = &[
    Workload { group: "", kind: "Pod", template: &[], is_mutable: false },
    Workload { group: "", kind: "PodTemplate", template: &["template"], is_mutable: true },
    Workload { group: "", kind: "ReplicationController", template: &["spec", "template"], is_mutable: true },
    Workload { group: "apps", kind: "DaemonSet", template: &["spec", "template"], is_mutable: true },
    Workload { group: "apps", kind: "Deployment", template: &["spec", "template"], is_mutable: true },
    Workload { group: "apps", kind: "ReplicaSet", template: &["spec", "template"], is_mutable: true },
    Workload { group: "apps", kind: "StatefulSet", template: &["spec", "template"], is_mutable: true },
    Workload {
        group: "batch",
        kind: "CronJob",
        template: &["spec", "jobTemplate", "spec", "template"],
        is_mutable: true,
    },
    Workload { group: "batch", kind: "Job", template: &["spec", "template"], is_mutable: false },
];

impl Workload {
    pub fn of(group: &str, kind: &str) -> Option<&'static Self> {
        Self::of_kind(kind).filter(|workload| workload.group == group)
    }

    pub fn of_kind(kind: &str) -> Option<&'static Self> {
        WORKLOADS.iter().find(|workload| workload.kind == kind)
    }

    pub fn template_mut<'a>(&self, object: &'a mut Node) -> Option<&'a mut Node> {
        self.template.iter().try_fold(object, |node, key| node.get_mut(key))
    }

    pub fn pod_spec<'a>(&self, object: &'a Node) -> Option<&'a Node> {
        self.template.iter().try_fold(object, |node, key| node.get(key))?.get("spec")
    }
}

/// Whether the running pods of this workload are replaced when its pod template changes.
pub fn rolls_out(id: &ObjectId, workload: &serde_json::Value) -> bool {
    let spec = &workload["spec"];
    match Workload::of(&id.group, &id.kind).map(|workload| workload.kind) {
        Some("Deployment") => spec["paused"] != true,
        Some("DaemonSet" | "StatefulSet") => spec["updateStrategy"]["type"] != "OnDelete",
        // The template is only for pods that do not exist yet.
        Some(_) => false,
        None => true,
    }
}

/// How much of a ConfigMap's or Secret's data reaches the containers through a reference.
#[derive(Clone, Copy, PartialEq)]
pub enum Reads {
    Nothing,
    Everything,
    /// The key that the field `key`, beside the name, holds.
    OneKey,
    /// The keys that the list `items`, beside the name, holds; everything if it is empty.
    Items,
}

/// A field of a pod's spec that names another object.
pub struct PodReference {
    pub group: &'static str,
    pub kind: &'static str,
    /// Leads from the pod's spec to the maps that hold the name.
    pub holder: Path,
    pub field: &'static str,
    pub reads: Reads,
}

impl PodReference {
    /// The maps, at or within the `holder` of a name, that each have a `key`. There are none if all keys are read.
    pub fn key_selectors<'a>(&self, holder: &'a Node) -> &'a [Node] {
        match (self.reads, holder.get("items")) {
            (Reads::OneKey, _) => std::slice::from_ref(holder),
            (Reads::Items, Some(items)) => items.items(),
            _ => &[],
        }
    }
}

const FIELDS: &[(&str, &str, &str, Reads)] = &[
    ("ConfigMap", "containers[].env[].valueFrom.configMapKeyRef", "name", Reads::OneKey),
    ("ConfigMap", "containers[].envFrom[].configMapRef", "name", Reads::Everything),
    ("ConfigMap", "initContainers[].env[].valueFrom.configMapKeyRef", "name", Reads::OneKey),
    ("ConfigMap", "initContainers[].envFrom[].configMapRef", "name", Reads::Everything),
    ("ConfigMap", "volumes[].configMap", "name", Reads::Items),
    ("ConfigMap", "volumes[].projected.sources[].configMap", "name", Reads::Items),
    ("Secret", "containers[].env[].valueFrom.secretKeyRef", "name", Reads::OneKey),
    ("Secret", "containers[].envFrom[].secretRef", "name", Reads::Everything),
    ("Secret", "initContainers[].env[].valueFrom.secretKeyRef", "name", Reads::OneKey),
    ("Secret", "initContainers[].envFrom[].secretRef", "name", Reads::Everything),
    ("Secret", "volumes[].secret", "secretName", Reads::Items),
    ("Secret", "volumes[].projected.sources[].secret", "name", Reads::Items),
    ("Secret", "imagePullSecrets[]", "name", Reads::Nothing),
    ("Secret", "volumes[].azureFile", "secretName", Reads::Nothing),
    ("Secret", "volumes[].csi.nodePublishSecretRef", "name", Reads::Nothing),
    ("Secret", "volumes[].iscsi.secretRef", "name", Reads::Nothing),
    ("ServiceAccount", "", "serviceAccountName", Reads::Nothing),
    ("ServiceAccount", "", "serviceAccount", Reads::Nothing),
    ("PersistentVolumeClaim", "volumes[].persistentVolumeClaim", "claimName", Reads::Nothing),
    ("scheduling.k8s.io/PriorityClass", "", "priorityClassName", Reads::Nothing),
];

pub static POD_REFERENCES: LazyLock<Vec<PodReference>> = LazyLock::new(|| {
    let reference = |&(target, holder, field, reads): &(&'static str, &str, _, _)| {
        let (group, kind) = target.split_once('/').unwrap_or(("", target));
        // The empty path, which is the pod's spec itself, has no spelling in the grammar.
        PodReference { group, kind, holder: holder.parse().unwrap_or_default(), field, reads }
    };
    FIELDS.iter().map(reference).collect()
});
