//! The versions of built-in kinds that Kubernetes has stopped serving.

pub struct Removal {
    /// The first Kubernetes 1.x without it.
    pub minor: u32,
    pub successor: Option<&'static str>,
}

/// The version, its kinds or none for all, when it went, and what follows it.
#[rustfmt::skip]
const REMOVED: &[(&str, &[&str], u32, Option<&str>)] = &[
    ("extensions/v1beta1", &["DaemonSet", "Deployment", "ReplicaSet"], 16, Some("apps/v1")),
    ("extensions/v1beta1", &["NetworkPolicy"], 16, Some("networking.k8s.io/v1")),
    ("extensions/v1beta1", &["PodSecurityPolicy"], 16, None),
    ("extensions/v1beta1", &["Ingress"], 22, Some("networking.k8s.io/v1")),
    ("apps/v1beta1", &[], 16, Some("apps/v1")),
    ("apps/v1beta2", &[], 16, Some("apps/v1")),
    ("admissionregistration.k8s.io/v1beta1", &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"], 22, Some("admissionregistration.k8s.io/v1")),
    ("apiextensions.k8s.io/v1beta1", &[], 22, Some("apiextensions.k8s.io/v1")),
    ("apiregistration.k8s.io/v1beta1", &[], 22, Some("apiregistration.k8s.io/v1")),
    ("certificates.k8s.io/v1beta1", &["CertificateSigningRequest"], 22, Some("certificates.k8s.io/v1")),
    ("coordination.k8s.io/v1beta1", &["Lease"], 22, Some("coordination.k8s.io/v1")),
    ("networking.k8s.io/v1beta1", &["Ingress", "IngressClass"], 22, Some("networking.k8s.io/v1")),
    ("rbac.authorization.k8s.io/v1beta1", &[], 22, Some("rbac.authorization.k8s.io/v1")),
    ("scheduling.k8s.io/v1beta1", &["PriorityClass"], 22, Some("scheduling.k8s.io/v1")),
    ("storage.k8s.io/v1beta1", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"], 22, Some("storage.k8s.io/v1")),
    ("autoscaling/v2beta1", &[], 25, Some("autoscaling/v2")),
    ("batch/v1beta1", &[], 25, Some("batch/v1")),
    ("discovery.k8s.io/v1beta1", &[], 25, Some("discovery.k8s.io/v1")),
    ("events.k8s.io/v1beta1", &[], 25, Some("events.k8s.io/v1")),
    ("node.k8s.io/v1beta1", &[], 25, Some("node.k8s.io/v1")),
    ("policy/v1beta1", &["PodDisruptionBudget"], 25, Some("policy/v1")),
    ("policy/v1beta1", &["PodSecurityPolicy"], 25, None),
    ("autoscaling/v2beta2", &[], 26, Some("autoscaling/v2")),
    ("flowcontrol.apiserver.k8s.io/v1beta1", &[], 26, Some("flowcontrol.apiserver.k8s.io/v1")),
    ("storage.k8s.io/v1beta1", &["CSIStorageCapacity"], 27, Some("storage.k8s.io/v1")),
    ("flowcontrol.apiserver.k8s.io/v1beta2", &[], 29, Some("flowcontrol.apiserver.k8s.io/v1")),
    ("flowcontrol.apiserver.k8s.io/v1beta3", &[], 32, Some("flowcontrol.apiserver.k8s.io/v1")),
];

impl Removal {
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let mut rows = REMOVED.iter().filter(|(version, ..)| *version == api_version);
        let &(.., minor, successor) = rows.find(|(_, kinds, ..)| kinds.is_empty() || kinds.contains(&kind))?;
        Some(Self { minor, successor })
    }
}
