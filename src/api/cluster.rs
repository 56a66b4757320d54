//! The other cluster that a release's objects go to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, DNS_SUBDOMAIN};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRef {
    /// A Secret in the release's namespace, with a kubeconfig or in the form of an Argo CD cluster. It is read as the
    /// release's ServiceAccount. It is required, except in a set's template, where the set fills it in.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub secret_name: String,

    /// The key with the kubeconfig. Defaults to the first there is of "value", "value.yaml" and "kubeconfig".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,

    /// A ServiceAccount of that cluster to impersonate. By default the credentials act as themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccountRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceAccountRef {
    /// Its namespace, in that cluster.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: String,

    /// Its name.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,
}

impl ClusterRef {
    /// The user to impersonate.
    pub fn user(&self) -> Option<String> {
        let ServiceAccountRef { namespace, name } = self.service_account.as_ref()?;
        Some(format!("system:serviceaccount:{namespace}:{name}"))
    }
}
