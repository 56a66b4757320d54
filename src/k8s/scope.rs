//! Which built-in kinds live in a namespace.

use serde::{Deserialize, Serialize};

use crate::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Namespaced,
    Cluster,
}

/// A group, its namespaced kinds and its cluster-scoped kinds.
const BUILT_IN: &[(&str, &[&str], &[&str])] = &[
    (
        "",
        &[
            "ConfigMap",
            "Endpoints",
            "Event",
            "LimitRange",
            "PersistentVolumeClaim",
            "Pod",
            "PodTemplate",
            "ReplicationController",
            "ResourceQuota",
            "Secret",
            "Service",
            "ServiceAccount",
        ],
        &["ComponentStatus", "Namespace", "Node", "PersistentVolume"],
    ),
    (
        "admissionregistration.k8s.io",
        &[],
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &[], &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &[], &["APIService"]),
    ("apps", &["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"], &[]),
    ("autoscaling", &["HorizontalPodAutoscaler"], &[]),
    ("batch", &["CronJob", "Job"], &[]),
    ("certificates.k8s.io", &[], &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("coordination.k8s.io", &["Lease"], &[]),
    ("discovery.k8s.io", &["EndpointSlice"], &[]),
    ("flowcontrol.apiserver.k8s.io", &[], &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["Ingress", "NetworkPolicy"], &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &[], &["RuntimeClass"]),
    ("policy", &["PodDisruptionBudget"], &["PodSecurityPolicy"]),
    ("rbac.authorization.k8s.io", &["Role", "RoleBinding"], &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["ResourceClaim", "ResourceClaimTemplate"], &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &[], &["PriorityClass"]),
    (
        "storage.k8s.io",
        &["CSIStorageCapacity"],
        &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"],
    ),
    ("trel.dev", &["TemplateRelease"], &[]),
];

/// Widely used add-ons, by group, with those of their kinds that have no namespace.
const WELL_KNOWN: [(&str, &[&str]); 12] = [
    ("apps.openshift.io", &[]),
    ("argoproj.io", &["ClusterAnalysisTemplate", "ClusterWorkflowTemplate"]),
    ("autoscaling.k8s.io", &[]),
    ("cert-manager.io", &["ClusterIssuer"]),
    ("external-secrets.io", &["ClusterExternalSecret", "ClusterPushSecret", "ClusterSecretStore"]),
    ("gateway.networking.k8s.io", &["GatewayClass"]),
    ("generators.external-secrets.io", &["ClusterGenerator"]),
    ("keda.sh", &["ClusterTriggerAuthentication"]),
    ("monitoring.coreos.com", &[]),
    ("networking.istio.io", &[]),
    ("route.openshift.io", &[]),
    ("serving.knative.dev", &[]),
];

impl Scope {
    /// For when there is no cluster to ask, or the add-on is not installed yet.
    pub fn of_well_known(group: &str, kind: &str) -> Option<Self> {
        let (_, cluster_scoped) = WELL_KNOWN.iter().find(|(own, _)| *own == group)?;
        Some(if cluster_scoped.contains(&kind) { Self::Cluster } else { Self::Namespaced })
    }

    /// The group and kind that a CustomResourceDefinition defines, and their scope.
    pub fn defined_by(definition: &Node) -> Option<(&str, &str, Self)> {
        let spec = definition.get("spec")?;
        let scope = if spec.str_at(&["scope"]) == Some("Cluster") { Self::Cluster } else { Self::Namespaced };
        Some((spec.str_at(&["group"])?, spec.str_at(&["names", "kind"])?, scope))
    }

    pub fn of_built_in(group: &str, kind: &str) -> Option<Self> {
        let (_, namespaced, cluster) = BUILT_IN.iter().find(|(name, ..)| *name == group)?;
        if namespaced.contains(&kind) {
            Some(Self::Namespaced)
        } else {
            cluster.contains(&kind).then_some(Self::Cluster)
        }
    }
}
