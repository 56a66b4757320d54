//! The fields through which one object names another, apart from those of a pod.

use self::Trait::*;

/// What sets a reference apart from a plain name in the referrer's namespace.
#[derive(Clone, Copy, PartialEq)]
pub enum Trait {
    /// A `namespace` beside the name can lead elsewhere.
    Namespaced,
    /// A `kind` beside the name overrides the row's.
    Typed,
    /// It is no mistake if the target does not exist.
    Loose,
    /// The referrer makes the target.
    Makes,
    /// It counts only in an RBAC rule for these resources.
    For(&'static str),
}

/// The kinds that hold the field, as `group/Kind`; the path to the name; the kind that it names; its traits.
pub type Row = (&'static [&'static str], &'static str, &'static str, &'static [Trait]);

const ROLES: &[&str] = &["rbac.authorization.k8s.io/Role", "rbac.authorization.k8s.io/ClusterRole"];
const BINDINGS: &[&str] = &["rbac.authorization.k8s.io/RoleBinding", "rbac.authorization.k8s.io/ClusterRoleBinding"];
const INGRESS: &[&str] = &["networking.k8s.io/Ingress", "extensions/Ingress"];
const STORAGE_CLASS: &[&str] = &["storage.k8s.io/StorageClass"];
const WEBHOOKS: &[&str] = &[
    "admissionregistration.k8s.io/MutatingWebhookConfiguration",
    "admissionregistration.k8s.io/ValidatingWebhookConfiguration",
];
const CA_INJECTED: &[&str] =
    &[WEBHOOKS[0], WEBHOOKS[1], "apiextensions.k8s.io/CustomResourceDefinition", "apiregistration.k8s.io/APIService"];
const GATEWAY: &[&str] = &["gateway.networking.k8s.io/Gateway"];
const ROUTES: &[&str] = &[
    "gateway.networking.k8s.io/HTTPRoute",
    "gateway.networking.k8s.io/GRPCRoute",
    "gateway.networking.k8s.io/TLSRoute",
    "gateway.networking.k8s.io/TCPRoute",
    "gateway.networking.k8s.io/UDPRoute",
];
const BACKEND_TLS: &[&str] = &["gateway.networking.k8s.io/BackendTLSPolicy"];
const CERTIFICATE: &[&str] = &["cert-manager.io/Certificate"];
const ISSUER: &[&str] = &["cert-manager.io/Issuer"];
const SERVICE_MONITOR: &[&str] = &["monitoring.coreos.com/ServiceMonitor"];
const POD_MONITOR: &[&str] = &["monitoring.coreos.com/PodMonitor"];
const PROMETHEUS: &[&str] = &["monitoring.coreos.com/Prometheus", "monitoring.coreos.com/PrometheusAgent"];
const MONITORS: &[&str] =
    &[PROMETHEUS[0], PROMETHEUS[1], "monitoring.coreos.com/Alertmanager", "monitoring.coreos.com/ThanosRuler"];
const KNATIVE: &[&str] = &["serving.knative.dev/Service"];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    (&["autoscaling/HorizontalPodAutoscaler"], "spec.scaleTargetRef.name", "apps/Deployment", &[Typed]),
    (&["apps/StatefulSet"], "spec.serviceName", "Service", &[Loose]),
    (&["apps/StatefulSet"], "spec.volumeClaimTemplates[].spec.storageClassName", "storage.k8s.io/StorageClass", &[Loose]),
    (&["Node"], "spec.configSource.configMap.name", "ConfigMap", &[Namespaced]),
    (&["ServiceAccount"], "imagePullSecrets[].name", "Secret", &[]),
    (&["ServiceAccount"], "secrets[].name", "Secret", &[Loose]),
    (&["Secret"], r#"metadata.annotations["kubernetes.io/service-account.name"]"#, "ServiceAccount", &[]),
    (&["PersistentVolumeClaim"], "spec.volumeName", "PersistentVolume", &[]),
    (&["PersistentVolumeClaim", "PersistentVolume"], "spec.storageClassName", "storage.k8s.io/StorageClass", &[Loose]),
    (&["PersistentVolume"], "spec.azureFile.secretName", "Secret", &[Loose]),
    (&["PersistentVolume"], "spec.claimRef.name", "PersistentVolumeClaim", &[Namespaced, Loose]),
    (STORAGE_CLASS, "parameters.secretName", "Secret", &[Loose]),
    (STORAGE_CLASS, "parameters.adminSecretName", "Secret", &[Loose]),
    (STORAGE_CLASS, "parameters.userSecretName", "Secret", &[Loose]),
    (STORAGE_CLASS, "parameters.secretRef", "Secret", &[Loose]),

    (BINDINGS, "roleRef.name", "rbac.authorization.k8s.io/Role", &[Typed]),
    (BINDINGS, "subjects[].name", "ServiceAccount", &[Typed, Namespaced]),
    (ROLES, "rules[].resourceNames[]", "ConfigMap", &[For("configmaps"), Loose]),
    (ROLES, "rules[].resourceNames[]", "Secret", &[For("secrets"), Loose]),
    (ROLES, "rules[].resourceNames[]", "PersistentVolume", &[For("persistentvolumes"), Loose]),

    (INGRESS, "spec.rules[].http.paths[].backend.service.name", "Service", &[]),
    (INGRESS, "spec.rules[].http.paths[].backend.serviceName", "Service", &[]),
    (INGRESS, "spec.defaultBackend.service.name", "Service", &[]),
    (INGRESS, "spec.backend.serviceName", "Service", &[]),
    // A certificate controller often makes it.
    (INGRESS, "spec.tls[].secretName", "Secret", &[Loose]),
    (INGRESS, "spec.ingressClassName", "networking.k8s.io/IngressClass", &[Loose]),
    (INGRESS, r#"metadata.annotations["ingress.kubernetes.io/auth-secret"]"#, "Secret", &[]),
    (INGRESS, r#"metadata.annotations["nginx.ingress.kubernetes.io/auth-secret"]"#, "Secret", &[]),
    (INGRESS, r#"metadata.annotations["nginx.ingress.kubernetes.io/auth-tls-secret"]"#, "Secret", &[]),
    (INGRESS, r#"metadata.annotations["nginx.ingress.kubernetes.io/fastcgi-params-configmap"]"#, "ConfigMap", &[]),

    (WEBHOOKS, "webhooks[].clientConfig.service.name", "Service", &[Namespaced]),
    (&["apiregistration.k8s.io/APIService"], "spec.service.name", "Service", &[Namespaced]),
    (&["apiextensions.k8s.io/CustomResourceDefinition"], "spec.conversion.webhook.clientConfig.service.name", "Service", &[Namespaced]),
    (&["admissionregistration.k8s.io/ValidatingAdmissionPolicyBinding"], "spec.policyName", "admissionregistration.k8s.io/ValidatingAdmissionPolicy", &[]),
    (KNATIVE, "spec.template.spec.containers[].env[].valueFrom.secretKeyRef.name", "Secret", &[]),
    (KNATIVE, "spec.template.spec.containers[].env[].valueFrom.configMapKeyRef.name", "ConfigMap", &[]),

    (GATEWAY, "spec.gatewayClassName", "gateway.networking.k8s.io/GatewayClass", &[]),
    (GATEWAY, "spec.listeners[].tls.certificateRefs[].name", "Secret", &[Typed, Namespaced, Loose]),
    (ROUTES, "spec.parentRefs[].name", "gateway.networking.k8s.io/Gateway", &[Typed, Namespaced]),
    (ROUTES, "spec.rules[].backendRefs[].name", "Service", &[Typed, Namespaced]),
    (ROUTES, "spec.rules[].filters[].requestMirror.backendRef.name", "Service", &[Typed, Namespaced]),
    (&["gateway.networking.k8s.io/ReferenceGrant"], "spec.to[].name", "Service", &[Typed, Loose]),
    (BACKEND_TLS, "spec.targetRefs[].name", "Service", &[Typed]),
    (BACKEND_TLS, "spec.validation.caCertificateRefs[].name", "ConfigMap", &[Typed]),

    (CERTIFICATE, "spec.issuerRef.name", "cert-manager.io/Issuer", &[Typed]),
    (CERTIFICATE, "spec.secretName", "Secret", &[Makes]),
    (CERTIFICATE, "spec.keystores.jks.passwordSecretRef.name", "Secret", &[]),
    (CERTIFICATE, "spec.keystores.pkcs12.passwordSecretRef.name", "Secret", &[]),
    (ISSUER, "spec.ca.secretName", "Secret", &[]),
    (ISSUER, "spec.acme.privateKeySecretRef.name", "Secret", &[Makes]),
    (ISSUER, "spec.acme.externalAccountBinding.keySecretRef.name", "Secret", &[]),
    (ISSUER, "spec.acme.solvers[].dns01.cloudflare.apiTokenSecretRef.name", "Secret", &[]),
    (ISSUER, "spec.acme.solvers[].dns01.route53.secretAccessKeySecretRef.name", "Secret", &[]),
    (ISSUER, "spec.acme.solvers[].dns01.cloudDNS.serviceAccountSecretRef.name", "Secret", &[]),
    (ISSUER, "spec.vault.auth.tokenSecretRef.name", "Secret", &[]),
    (CA_INJECTED, r#"metadata.annotations["cert-manager.io/inject-ca-from"]"#, "cert-manager.io/Certificate", &[]),
    (&[INGRESS[0], GATEWAY[0]], r#"metadata.annotations["cert-manager.io/issuer"]"#, "cert-manager.io/Issuer", &[]),
    (&[INGRESS[0], GATEWAY[0]], r#"metadata.annotations["cert-manager.io/cluster-issuer"]"#, "cert-manager.io/ClusterIssuer", &[]),
    (&["bitnami.com/SealedSecret", "external-secrets.io/ExternalSecret"], "metadata.name", "Secret", &[Makes]),
    (&["external-secrets.io/ExternalSecret"], "spec.target.name", "Secret", &[Makes]),

    (MONITORS, "spec.serviceAccountName", "ServiceAccount", &[]),
    (MONITORS, "spec.secrets[]", "Secret", &[]),
    (MONITORS, "spec.configMaps[]", "ConfigMap", &[]),
    (MONITORS, "spec.imagePullSecrets[].name", "Secret", &[]),
    (&[MONITORS[2]], "spec.configSecret", "Secret", &[]),
    (PROMETHEUS, "spec.additionalScrapeConfigs.name", "Secret", &[]),
    (PROMETHEUS, "spec.alerting.alertmanagers[].name", "Service", &[Namespaced, Loose]),
    (PROMETHEUS, "spec.remoteWrite[].basicAuth.username.name", "Secret", &[]),
    (PROMETHEUS, "spec.remoteWrite[].basicAuth.password.name", "Secret", &[]),
    (PROMETHEUS, "spec.thanos.objectStorageConfig.name", "Secret", &[]),
];

/// The Prometheus operator's scrape targets, and the references that each can hold.
pub const ENDPOINTS: [(&[&str], &str); 2] =
    [(SERVICE_MONITOR, "spec.endpoints[]"), (POD_MONITOR, "spec.podMetricsEndpoints[]")];
pub const ENDPOINT_FIELDS: [(&str, &str); 10] = [
    ("basicAuth.username.name", "Secret"),
    ("basicAuth.password.name", "Secret"),
    ("bearerTokenSecret.name", "Secret"),
    ("authorization.credentials.name", "Secret"),
    ("oauth2.clientSecret.name", "Secret"),
    ("tlsConfig.keySecret.name", "Secret"),
    ("tlsConfig.ca.secret.name", "Secret"),
    ("tlsConfig.ca.configMap.name", "ConfigMap"),
    ("tlsConfig.cert.secret.name", "Secret"),
    ("tlsConfig.cert.configMap.name", "ConfigMap"),
];
