//! The fields that kustomize's transformers touch unless told otherwise.
//!
//! Kinds are written `group/version/Kind`, with `*` or nothing for any, and are separated by spaces.

use super::field_spec::FieldSpec;
use super::gvk::Gvk;
use crate::k8s::{POD_REFERENCES, Workload};
use crate::yaml::Segment;

/// Kinds, a path, and whether a missing field is created.
type Row = (&'static str, &'static str, bool);

pub const NAME: &[Row] = &[("*", "metadata/name", false)];

pub const NAMESPACE: &[Row] = &[
    ("Namespace", "metadata/name", true),
    ("apiregistration.k8s.io//APIService", "spec/service/namespace", true),
    ("apiextensions.k8s.io//CustomResourceDefinition", "spec/conversion/webhook/clientConfig/service/namespace", false),
];

pub const OWN_LABELS: &[Row] = &[("*", "metadata/labels", true)];

pub const TEMPLATE_LABELS: &[Row] = &[
    ("/v1/ReplicationController Deployment ReplicaSet DaemonSet", "spec/template/metadata/labels", true),
    ("apps//StatefulSet batch//Job", "spec/template/metadata/labels", true),
    ("apps//StatefulSet", "spec/volumeClaimTemplates[]/metadata/labels", true),
    ("batch//CronJob", "spec/jobTemplate/metadata/labels", true),
    ("batch//CronJob", "spec/jobTemplate/spec/template/metadata/labels", true),
];

const SELECTORS: &[Row] = &[
    ("/v1/Service /v1/ReplicationController", "spec/selector", true),
    ("Deployment ReplicaSet DaemonSet apps//StatefulSet", "spec/selector/matchLabels", true),
    ("batch//Job policy//PodDisruptionBudget", "spec/selector/matchLabels", false),
    ("batch//CronJob", "spec/jobTemplate/spec/selector/matchLabels", false),
    ("networking.k8s.io//NetworkPolicy", "spec/podSelector/matchLabels", false),
    ("networking.k8s.io//NetworkPolicy", "spec/ingress/from/podSelector/matchLabels", false),
    ("networking.k8s.io//NetworkPolicy", "spec/egress/to/podSelector/matchLabels", false),
];

/// The parts of a pod that select other pods.
const POD_SELECTORS: [&str; 5] = [
    "affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm",
    "affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution",
    "affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm",
    "affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution",
    "topologySpreadConstraints",
];

pub const ANNOTATIONS: &[Row] = &[
    ("*", "metadata/annotations", true),
    ("/v1/ReplicationController Deployment ReplicaSet DaemonSet", "spec/template/metadata/annotations", true),
    ("StatefulSet batch//Job", "spec/template/metadata/annotations", true),
    ("batch//CronJob", "spec/jobTemplate/metadata/annotations", true),
    ("batch//CronJob", "spec/jobTemplate/spec/template/metadata/annotations", true),
];

pub const IMAGES: &[Row] = &[
    ("*", "spec/containers[]/image", false),
    ("*", "spec/initContainers[]/image", false),
    ("*", "spec/volumes[]/image/reference", false),
    ("*", "spec/template/spec/containers[]/image", false),
    ("*", "spec/template/spec/initContainers[]/image", false),
    ("*", "spec/template/spec/volumes[]/image/reference", false),
];

pub const REPLICAS: &[Row] = &[("Deployment ReplicationController ReplicaSet StatefulSet", "spec/replicas", true)];

const VAR_FIELDS: &[Row] = &[
    ("*", "metadata/labels", false),
    ("*", "metadata/annotations", false),
    ("Deployment", "spec/template/metadata/annotations", false),
    ("Service", "spec/ports/port", false),
    ("Service", "spec/ports/targetPort", false),
    ("Ingress", "spec/rules/host", false),
    ("Ingress", "spec/tls/hosts", false),
    ("Ingress", "spec/tls/secretName", false),
    ("PersistentVolume", "spec/nfs/server", false),
    ("StatefulSet", "spec/volumeClaimTemplates/spec/nfs/server", false),
    ("CronJob", "spec/jobTemplate/spec/template/volumes/nfs/server", false),
    ("Pod", "spec/volumes/nfs/server", false),
    ("Deployment ReplicaSet DaemonSet Job", "spec/template/spec/volumes/nfs/server", false),
];
const VAR_WORKLOADS: &str = "Pod Deployment ReplicaSet DaemonSet StatefulSet Job CronJob";
const VAR_CONTAINER_FIELDS: [&str; 4] = ["args", "command", "env/value", "volumeMounts/mountPath"];

const CONFIG_READERS: &str = "/v1/Pod PodTemplate Deployment ReplicaSet DaemonSet StatefulSet Job CronJob";
const POD_OWNERS: &str = "Pod ReplicationController Deployment DaemonSet StatefulSet Job CronJob";

/// The kinds whose pods' references to a kind are followed.
const POD_REFERRERS: &[(&str, &str)] = &[
    ("/v1/ConfigMap", CONFIG_READERS),
    ("/v1/Secret", CONFIG_READERS),
    ("/v1/ServiceAccount", POD_OWNERS),
    ("/v1/PersistentVolumeClaim", POD_OWNERS),
    ("scheduling.k8s.io/v1/PriorityClass", POD_OWNERS),
];

/// The references of a pod that trel knows and kustomize does not.
const UNFOLLOWED: [&str; 4] = [
    "serviceAccount",
    "volumes/azureFile/secretName",
    "volumes/csi/nodePublishSecretRef/name",
    "volumes/iscsi/secretRef/name",
];

const BINDINGS: &str = "rbac.authorization.k8s.io//RoleBinding rbac.authorization.k8s.io//ClusterRoleBinding";
const WEBHOOKS: &str = "admissionregistration.k8s.io//MutatingWebhookConfiguration admissionregistration.k8s.io//ValidatingWebhookConfiguration";

/// The kinds that are named, the kinds that name them, and the field.
const REFERENCES: &[(&str, &str, &str)] = &[
    ("Deployment StatefulSet ReplicaSet ReplicationController", "HorizontalPodAutoscaler", "spec/scaleTargetRef/name"),
    ("/v1/ConfigMap", "Node", "spec/configSource/configMap/name"),
    ("/v1/ConfigMap", "Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/fastcgi-params-configmap"),
    ("/v1/ConfigMap /v1/Secret", "Role ClusterRole", "rules/resourceNames"),
    ("/v1/Secret", "Ingress", "spec/tls/secretName"),
    ("/v1/Secret", "Ingress", r"metadata/annotations/ingress.kubernetes.io\/auth-secret"),
    ("/v1/Secret", "Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-secret"),
    ("/v1/Secret", "Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-tls-secret"),
    ("/v1/Secret", "ServiceAccount", "imagePullSecrets/name"),
    ("/v1/Secret", "StorageClass", "parameters/secretName"),
    ("/v1/Secret", "StorageClass", "parameters/adminSecretName"),
    ("/v1/Secret", "StorageClass", "parameters/userSecretName"),
    ("/v1/Secret", "StorageClass", "parameters/secretRef"),
    ("/v1/Secret", "PersistentVolume", "spec/azureFile/secretName"),
    ("/v1/Secret", "serving.knative.dev/v1/Service", "spec/template/spec/containers/env/valueFrom/secretKeyRef/name"),
    ("/v1/Service", "apps//StatefulSet", "spec/serviceName"),
    ("/v1/Service", "Ingress", "spec/rules/http/paths/backend/serviceName"),
    ("/v1/Service", "Ingress", "spec/rules/http/paths/backend/service/name"),
    ("/v1/Service", "Ingress", "spec/backend/serviceName"),
    ("/v1/Service", "Ingress", "spec/defaultBackend/service/name"),
    ("/v1/Service", "apiregistration.k8s.io//APIService", "spec/service/name"),
    ("/v1/Service", WEBHOOKS, "webhooks/clientConfig/service"),
    ("rbac.authorization.k8s.io//Role", "rbac.authorization.k8s.io//RoleBinding", "roleRef/name"),
    ("rbac.authorization.k8s.io//ClusterRole", BINDINGS, "roleRef/name"),
    ("/v1/ServiceAccount", BINDINGS, "subjects"),
    ("/v1/PersistentVolume", "PersistentVolumeClaim", "spec/volumeName"),
    ("/v1/PersistentVolume", "ClusterRole", "rules/resourceNames"),
    ("storage.k8s.io/v1/StorageClass", "PersistentVolume PersistentVolumeClaim", "spec/storageClassName"),
    ("storage.k8s.io/v1/StorageClass", "StatefulSet", "spec/volumeClaimTemplates/spec/storageClassName"),
    (
        "admissionregistration.k8s.io//ValidatingAdmissionPolicy",
        "admissionregistration.k8s.io//ValidatingAdmissionPolicyBinding",
        "spec/policyName",
    ),
];

fn kinds(text: &str) -> impl Iterator<Item = Gvk> {
    text.split(' ').map(|one| match one.rsplit_once('/') {
        Some((api_version, kind)) => Gvk::new(api_version, kind),
        None => Gvk::new("", one.trim_start_matches('*')),
    })
}

fn spread(of: &str, path: &str, create: bool) -> Vec<FieldSpec> {
    kinds(of).map(|gvk| FieldSpec::new(gvk, path, create)).collect()
}

pub fn specs(rows: &[Row]) -> Vec<FieldSpec> {
    rows.iter().flat_map(|(of, path, create)| spread(of, path, *create)).collect()
}

/// A field of the pod's spec, in each of these kinds.
fn in_pods(of: &str, path: &str) -> Vec<FieldSpec> {
    let spec = |gvk: Gvk| {
        let template = Workload::of_kind(&gvk.kind).map_or(&[][..], |workload| workload.template);
        FieldSpec::new(gvk, &[template, &["spec", path]].concat().join("/"), false)
    };
    kinds(of).map(spec).collect()
}

pub fn common_labels() -> Vec<FieldSpec> {
    let of_pods = POD_SELECTORS
        .iter()
        .flat_map(|path| in_pods("apps//Deployment apps//StatefulSet", &format!("{path}/labelSelector/matchLabels")));
    [OWN_LABELS, TEMPLATE_LABELS, SELECTORS].into_iter().flat_map(specs).chain(of_pods).collect()
}

pub fn var_fields() -> Vec<FieldSpec> {
    let paths =
        ["containers", "initContainers"].map(|list| VAR_CONTAINER_FIELDS.map(|field| format!("{list}/{field}")));
    specs(VAR_FIELDS).into_iter().chain(paths.iter().flatten().flat_map(|path| in_pods(VAR_WORKLOADS, path))).collect()
}

/// Each kind that is named, with a field that names it.
pub fn references() -> Vec<(Gvk, FieldSpec)> {
    let mut found = Vec::new();
    for (targets, referrers, path) in REFERENCES {
        for target in kinds(targets) {
            found.extend(spread(referrers, path, false).into_iter().map(|spec| (target.clone(), spec)));
        }
    }
    for (target, referrers) in
        POD_REFERRERS.iter().flat_map(|(of, referrers)| kinds(of).map(move |one| (one, referrers)))
    {
        for reference in POD_REFERENCES.iter().filter(|reference| reference.kind == target.kind) {
            let keys = reference.holder.0.iter().filter_map(|segment| match segment {
                Segment::Key(key) => Some(key.as_str()),
                _ => None,
            });
            let path = keys.chain([reference.field]).collect::<Vec<_>>().join("/");
            if !UNFOLLOWED.contains(&path.as_str()) {
                found.extend(in_pods(referrers, &path).into_iter().map(|spec| (target.clone(), spec)));
            }
        }
    }
    found
}
