//! The rules for popular custom resources that the conventions of kstatus would misjudge.

mod cloudnative_pg;
mod cluster_api;
mod crossplane;
mod gateway;
mod rollouts;
mod secrets;
mod status;

use serde_json::Value;

use super::conditions::{awaiting, by_conditions};
use super::verdict::{Health, Rule};

pub(super) const RULES: &[(&str, &str, Rule)] = &[
    (gateway::GROUP, "GatewayClass", gateway::class),
    (gateway::GROUP, "Gateway", gateway::gateway),
    (gateway::GROUP, "HTTPRoute", gateway::route),
    (gateway::GROUP, "GRPCRoute", gateway::route),
    (gateway::GROUP, "TLSRoute", gateway::route),
    (gateway::GROUP, "TCPRoute", gateway::route),
    (gateway::GROUP, "UDPRoute", gateway::route),
    ("argoproj.io", "Rollout", rollouts::rollout),
    ("argoproj.io", "AnalysisRun", rollouts::analysis),
    ("argoproj.io", "Experiment", rollouts::analysis),
    ("cluster.x-k8s.io", "Cluster", cluster_api::cluster),
    ("cluster.x-k8s.io", "Machine", cluster_api::machine),
    ("cluster.x-k8s.io", "MachineDeployment", cluster_api::machine_deployment),
    ("cluster.x-k8s.io", "MachinePool", cluster_api::machine_pool),
    ("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", cluster_api::control_plane),
    ("pkg.crossplane.io", "Provider", crossplane::package),
    ("pkg.crossplane.io", "Configuration", crossplane::package),
    ("pkg.crossplane.io", "Function", crossplane::package),
    ("apiextensions.crossplane.io", "CompositeResourceDefinition", crossplane::definition),
    ("postgresql.cnpg.io", "Cluster", cloudnative_pg::cluster),
    ("bitnami.com", "SealedSecret", secrets::sealed),
    ("external-secrets.io", "ExternalSecret", secrets::external),
    ("external-secrets.io", "SecretStore", |store| awaiting(store, "Ready")),
    ("external-secrets.io", "ClusterSecretStore", |store| awaiting(store, "Ready")),
];

/// For a custom resource that no table lists. Crossplane's can be of any group, so only their fields tell.
pub(super) fn unlisted(object: &Value) -> Health {
    if crossplane::is_resource(object) { crossplane::resource(object) } else { by_conditions(object) }
}

#[cfg(test)]
mod tests;
