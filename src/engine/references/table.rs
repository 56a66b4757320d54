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
    /// It counts only if the object has one of these annotations.
    Annotated(&'static [&'static str]),
    /// It may be a service's DNS name, `name.namespace.svc` and more, or some other host.
    Host,
    /// Whatever is wrong with it is a warning, even with `dangling: Fail`.
    Advisory,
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
const ISSUED: Trait =
    Annotated(&["cert-manager.io/issuer", "cert-manager.io/cluster-issuer", "kubernetes.io/tls-acme"]);
const ROLLOUT: &[&str] = &["argoproj.io/Rollout"];
const ANALYSIS: &str = "argoproj.io/AnalysisTemplate";
const SCALED: &[&str] = &["keda.sh/ScaledObject", "keda.sh/ScaledJob"];
const TRIGGER_AUTHENTICATION: &[&str] = &["keda.sh/TriggerAuthentication"];
const OPENSHIFT_ROUTE: &[&str] = &["route.openshift.io/Route"];
const BUILD_CONFIG: &[&str] = &["build.openshift.io/BuildConfig"];
const VIRTUAL_SERVICE: &[&str] = &["networking.istio.io/VirtualService"];
const EXTERNAL_SECRET: &[&str] = &["external-secrets.io/ExternalSecret"];
const SECRET_STORE: &[&str] = &["external-secrets.io/SecretStore"];
const KNATIVE_SENDERS: &[&str] = &[
    "sources.knative.dev/ApiServerSource",
    "sources.knative.dev/ContainerSource",
    "sources.knative.dev/PingSource",
    "sources.knative.dev/SinkBinding",
];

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
    (INGRESS, "spec.tls[].secretName", "Secret", &[Makes, ISSUED]),
    (GATEWAY, "spec.listeners[].tls.certificateRefs[].name", "Secret", &[Makes, ISSUED]),

    (&["bitnami.com/SealedSecret", "onepassword.com/OnePasswordItem", EXTERNAL_SECRET[0]], "metadata.name", "Secret", &[Makes]),
    (EXTERNAL_SECRET, "spec.target.name", "Secret", &[Makes]),
    (&["Service"], r#"metadata.annotations["service.beta.openshift.io/serving-cert-secret-name"]"#, "Secret", &[Makes]),
    (&["Service"], r#"metadata.annotations["service.alpha.openshift.io/serving-cert-secret-name"]"#, "Secret", &[Makes]),
    (&["secrets-store.csi.x-k8s.io/SecretProviderClass"], "spec.secretObjects[].secretName", "Secret", &[Makes]),
    (&["secrets.hashicorp.com/VaultStaticSecret", "secrets.hashicorp.com/VaultDynamicSecret", "secrets.hashicorp.com/VaultPKISecret"], "spec.destination.name", "Secret", &[Makes]),
    (&["isindir.github.com/SopsSecret"], "spec.secretTemplates[].name", "Secret", &[Makes]),
    (&["objectbucket.io/ObjectBucketClaim"], "metadata.name", "Secret", &[Makes]),
    (&["objectbucket.io/ObjectBucketClaim"], "metadata.name", "ConfigMap", &[Makes]),

    (EXTERNAL_SECRET, "spec.secretStoreRef.name", "external-secrets.io/SecretStore", &[Typed, Advisory]),
    (EXTERNAL_SECRET, "spec.data[].sourceRef.storeRef.name", "external-secrets.io/SecretStore", &[Typed, Advisory]),
    (EXTERNAL_SECRET, "spec.dataFrom[].sourceRef.storeRef.name", "external-secrets.io/SecretStore", &[Typed, Advisory]),
    (EXTERNAL_SECRET, "spec.dataFrom[].sourceRef.generatorRef.name", "generators.external-secrets.io/Password", &[Typed, Advisory]),
    (EXTERNAL_SECRET, "spec.target.template.templateFrom[].configMap.name", "ConfigMap", &[Advisory]),
    (EXTERNAL_SECRET, "spec.target.template.templateFrom[].secret.name", "Secret", &[Advisory]),
    (&["external-secrets.io/PushSecret"], "spec.selector.secret.name", "Secret", &[Advisory]),
    (&["external-secrets.io/PushSecret"], "spec.secretStoreRefs[].name", "external-secrets.io/SecretStore", &[Typed, Advisory]),
    (SECRET_STORE, "spec.provider.vault.auth.tokenSecretRef.name", "Secret", &[Advisory]),
    (SECRET_STORE, "spec.provider.vault.auth.kubernetes.serviceAccountRef.name", "ServiceAccount", &[Advisory]),
    (SECRET_STORE, "spec.provider.aws.auth.jwt.serviceAccountRef.name", "ServiceAccount", &[Advisory]),
    (SECRET_STORE, "spec.provider.aws.auth.secretRef.accessKeyIDSecretRef.name", "Secret", &[Advisory]),
    (SECRET_STORE, "spec.provider.aws.auth.secretRef.secretAccessKeySecretRef.name", "Secret", &[Advisory]),
    (SECRET_STORE, "spec.provider.gcpsm.auth.workloadIdentity.serviceAccountRef.name", "ServiceAccount", &[Advisory]),
    (SECRET_STORE, "spec.provider.azurekv.serviceAccountRef.name", "ServiceAccount", &[Advisory]),

    (ROLLOUT, "spec.workloadRef.name", "apps/Deployment", &[Typed, Advisory]),
    (ROLLOUT, "spec.strategy.blueGreen.activeService", "Service", &[Advisory]),
    (ROLLOUT, "spec.strategy.blueGreen.previewService", "Service", &[Advisory]),
    (ROLLOUT, "spec.strategy.blueGreen.prePromotionAnalysis.templates[].templateName", ANALYSIS, &[Loose, Advisory]),
    (ROLLOUT, "spec.strategy.blueGreen.postPromotionAnalysis.templates[].templateName", ANALYSIS, &[Loose, Advisory]),
    (ROLLOUT, "spec.strategy.canary.stableService", "Service", &[Advisory]),
    (ROLLOUT, "spec.strategy.canary.canaryService", "Service", &[Advisory]),
    (ROLLOUT, "spec.strategy.canary.analysis.templates[].templateName", ANALYSIS, &[Loose, Advisory]),
    (ROLLOUT, "spec.strategy.canary.steps[].analysis.templates[].templateName", ANALYSIS, &[Loose, Advisory]),
    (ROLLOUT, "spec.strategy.canary.trafficRouting.nginx.stableIngress", "networking.k8s.io/Ingress", &[Advisory]),
    (ROLLOUT, "spec.strategy.canary.trafficRouting.alb.ingress", "networking.k8s.io/Ingress", &[Advisory]),
    (ROLLOUT, "spec.strategy.canary.trafficRouting.istio.virtualService.name", VIRTUAL_SERVICE[0], &[Loose, Advisory]),
    (ROLLOUT, "spec.strategy.canary.trafficRouting.istio.virtualServices[].name", VIRTUAL_SERVICE[0], &[Loose, Advisory]),
    (ROLLOUT, "spec.strategy.canary.trafficRouting.istio.destinationRule.name", "networking.istio.io/DestinationRule", &[Advisory]),

    (&["serving.knative.dev/DomainMapping"], "spec.ref.name", KNATIVE[0], &[Typed, Advisory]),
    (&["serving.knative.dev/Route"], "spec.traffic[].configurationName", "serving.knative.dev/Configuration", &[Loose, Advisory]),
    (&["eventing.knative.dev/Trigger"], "spec.broker", "eventing.knative.dev/Broker", &[Loose, Advisory]),
    (&["eventing.knative.dev/Trigger", "messaging.knative.dev/Subscription"], "spec.subscriber.ref.name", KNATIVE[0], &[Typed, Namespaced, Advisory]),
    (KNATIVE_SENDERS, "spec.sink.ref.name", KNATIVE[0], &[Typed, Namespaced, Advisory]),

    (&[SCALED[0]], "spec.scaleTargetRef.name", "apps/Deployment", &[Typed, Advisory]),
    (SCALED, "spec.triggers[].authenticationRef.name", TRIGGER_AUTHENTICATION[0], &[Typed, Advisory]),
    (TRIGGER_AUTHENTICATION, "spec.secretTargetRef[].name", "Secret", &[Advisory]),
    (TRIGGER_AUTHENTICATION, "spec.configMapTargetRef[].name", "ConfigMap", &[Advisory]),
    (&["autoscaling.k8s.io/VerticalPodAutoscaler"], "spec.targetRef.name", "apps/Deployment", &[Typed, Advisory]),

    (OPENSHIFT_ROUTE, "spec.to.name", "Service", &[Typed, Advisory]),
    (OPENSHIFT_ROUTE, "spec.alternateBackends[].name", "Service", &[Typed, Advisory]),
    (OPENSHIFT_ROUTE, "spec.tls.externalCertificate.name", "Secret", &[Advisory]),
    (BUILD_CONFIG, "spec.source.sourceSecret.name", "Secret", &[Advisory]),
    (BUILD_CONFIG, "spec.output.pushSecret.name", "Secret", &[Advisory]),

    (VIRTUAL_SERVICE, "spec.gateways[]", "networking.istio.io/Gateway", &[Loose, Advisory]),
    (VIRTUAL_SERVICE, "spec.http[].match[].gateways[]", "networking.istio.io/Gateway", &[Loose, Advisory]),
    (VIRTUAL_SERVICE, "spec.tcp[].match[].gateways[]", "networking.istio.io/Gateway", &[Loose, Advisory]),
    (VIRTUAL_SERVICE, "spec.tls[].match[].gateways[]", "networking.istio.io/Gateway", &[Loose, Advisory]),
    (VIRTUAL_SERVICE, "spec.hosts[]", "Service", &[Host, Loose, Advisory]),
    (VIRTUAL_SERVICE, "spec.http[].route[].destination.host", "Service", &[Host, Advisory]),
    (VIRTUAL_SERVICE, "spec.http[].mirror.host", "Service", &[Host, Advisory]),
    (VIRTUAL_SERVICE, "spec.http[].mirrors[].destination.host", "Service", &[Host, Advisory]),
    (VIRTUAL_SERVICE, "spec.tcp[].route[].destination.host", "Service", &[Host, Advisory]),
    (VIRTUAL_SERVICE, "spec.tls[].route[].destination.host", "Service", &[Host, Advisory]),
    (&["networking.istio.io/DestinationRule"], "spec.host", "Service", &[Host, Advisory]),
    // It is looked for where the gateway's pods are.
    (&["networking.istio.io/Gateway"], "spec.servers[].tls.credentialName", "Secret", &[Loose, Advisory]),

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
