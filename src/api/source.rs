//! Where a release's files come from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, DNS_SUBDOMAIN, Values, ValuesFrom};
use crate::engine::Renderer;

/// A folder of files, and how to render it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.git) || has(self.configMap) || has(self.inline)", "message": "set git, configMap or inline"},
    {"rule": "!(has(self.git) && has(self.configMap))", "message": "set only one of git and configMap"},
]))]
pub struct Source {
    /// Unique in the release. The source's files land in a folder of this name, which is how errors refer to them.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub name: String,

    /// Takes the files from a git repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitSource>,

    /// Takes the files from a ConfigMap: each key is a file. A change to it takes effect at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSource>,

    /// Files by their path in the source. They are the whole source, or are laid over the fetched files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inline: Option<BTreeMap<String, String>>,

    /// The folder or file to render, relative to the source's root. Defaults to ".".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "!self.startsWith('/') && !('/' + self + '/').contains('/../')",
            "message": "must be a relative path without '..'",
        },
    ]))]
    pub path: Option<String>,

    /// How the files become objects. Auto, the default, picks Kustomize if there is a kustomization file at `path`,
    /// Helm if there is a Chart.yaml, and Ytt otherwise. OpenShift processes OpenShift Templates. Plain reads YAML
    /// and JSON and ignores template annotations. None renders nothing: the files are there for others to use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renderer: Option<Renderer>,

    /// Skips the source unless this Starlark expression of the release's `values` is true, such as: values.cache
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,

    /// What a chart sees as .Release.Name. Defaults to the release's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), regex(pattern = DNS_SUBDOMAIN))]
    pub release_name: Option<String>,

    /// Gives this source only the part of the release's values at this path, such as "cache" or "apps.shop".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub values_path: Option<String>,

    /// This source's own values from ConfigMaps and Secrets, merged in order. A source with values of its own gets
    /// none of the release's, except those that `valuesPath` selects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values_from: Vec<ValuesFrom>,

    /// This source's own values, merged over those of its `valuesFrom`. A source with values of its own gets none
    /// of the release's, except those that `valuesPath` selects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,
}

/// One revision of a git repository. Without a branch, tag or commit, it is the repository's default branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "(has(self.branch) ? 1 : 0) + (has(self.tag) ? 1 : 0) + (has(self.commit) ? 1 : 0) <= 1",
        "message": "set only one of branch, tag and commit",
    },
]))]
pub struct GitSource {
    /// The repository's address, starting with https://, http:// or git://.
    #[schemars(length(max = 2048), regex(pattern = r"^(https?|git)://[^\s]+$"))]
    pub url: String,

    /// Follows this branch, which is checked every `interval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub branch: Option<String>,

    /// Follows this tag, which is checked every `interval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub tag: Option<String>,

    /// Stays on this commit, given by its full hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[0-9a-f]{40}$"))]
    pub commit: Option<String>,
}

/// A ConfigMap whose keys are files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMapSource {
    /// The ConfigMap's name.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,

    /// Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
}
