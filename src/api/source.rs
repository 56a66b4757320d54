//! Where a release's files come from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, DNS_SUBDOMAIN, Values, ValuesFrom, Verify};
use crate::engine::spec::AnyMap;
use crate::engine::{Crds, Renderer};

/// A folder of files, and how to render it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.git) || has(self.oci) || has(self.http) || has(self.chart) || has(self.flux) || \
            has(self.configMap) || has(self.secret) || has(self.inline)",
        "message": "set git, oci, http, chart, flux, configMap, secret or inline",
    },
    {
        "rule": "[has(self.git), has(self.oci), has(self.http), has(self.chart), has(self.flux), \
            has(self.configMap), has(self.secret)].filter(given, given).size() <= 1",
        "message": "set only one of git, oci, http, chart, flux, configMap and secret",
    },
    {
        "rule": "!has(self.verify) || has(self.git) || has(self.oci) || has(self.chart)",
        "message": "only git, oci and chart sources can have verify",
    },
    {
        "rule": "!has(self.verify) || !has(self.verify.require) || has(self.git) && \
            (self.verify.require == 'Commit' || has(self.git.tag) || has(self.git.semver))",
        "message": "verify.require is for a git source, which for a signed tag must have tag or semver",
    },
    {
        "rule": "!has(self.verify) || !has(self.verify.identities) || !has(self.git)",
        "message": "verify.identities is for oci and chart sources",
    },
]))]
pub struct Source {
    /// Unique in the release. The source's files land in a folder of this name, which is how errors refer to them.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub name: String,

    /// Takes the files from a git repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<Box<GitSource>>,

    /// Takes the files from an artifact that `flux push artifact`, `oras push` or `helm push` made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oci: Option<Box<OciSource>>,

    /// Takes the files from an archive on a web server, or is one file there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<Box<HttpSource>>,

    /// Takes the files of a chart from a Helm repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<Box<ChartSource>>,

    /// Takes the files that Flux has fetched. A new artifact takes effect at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flux: Option<Box<FluxSource>>,

    /// Takes the files from a ConfigMap: each key is a file. A change to it takes effect at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<Box<ObjectSource>>,

    /// Takes the files from a Secret: each key is a file. Its content is hidden in errors, warnings and plans.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Box<ObjectSource>>,

    /// Renders only a version of a git, oci or chart source that one of these signers has signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<Box<Verify>>,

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
    /// Helm if there is a Chart.yaml, and Ytt otherwise. Flux builds the folder as Flux's kustomize-controller does.
    /// OpenShift processes OpenShift Templates. Plain reads YAML and JSON and ignores template annotations. None
    /// renders nothing: the files are there for others to use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renderer: Option<Renderer>,

    /// Fields that are merged into the kustomization at `path` before it is built, for the renderers Kustomize and
    /// Flux. Scalars replace, maps merge, lists are appended, and `images` and `replicas` merge by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kustomize: Option<AnyMap>,

    /// Components to add to that kustomization after all others, relative to `path`. Missing ones are skipped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), inner(length(min = 1, max = 1024)))]
    pub optional_components: Vec<String>,

    /// Patterns as in .gitignore, from the source's root. The files that match do not exist for this source's
    /// render. With the renderer Flux, they follow the .sourceignore files and replace the default exclusions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 1024)))]
    pub ignore: Vec<String>,

    /// Skips the source unless this Starlark expression of the release's `values` is true, such as: values.cache
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,

    /// What a chart sees as .Release.Name. Defaults to the release's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), regex(pattern = DNS_SUBDOMAIN))]
    pub release_name: Option<String>,

    /// What becomes of the definitions in a chart's crds/. Upgrade, the default, applies them like other objects.
    /// Create makes those that are missing and never changes them. Skip leaves the folder out. A definition that
    /// someone else manages is never overwritten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crds: Option<Crds>,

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

/// One revision of a git repository. Without a branch, tag, semver, commit or ref, it is the default branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.branch), has(self.tag), has(self.semver), has(self.commit), has(self.ref)]\
            .filter(given, given).size() <= 1",
        "message": "set only one of branch, tag, semver, commit and ref",
    },
]))]
pub struct GitSource {
    /// The repository's address, starting with https://, http://, ssh:// or git://, or like git@host:path.
    #[schemars(length(max = 2048), regex(pattern = r"^((https?|ssh|git)://|[a-zA-Z0-9_][a-zA-Z0-9._-]*@)[^\s]+$"))]
    pub url: String,

    /// Follows this branch, which is checked every `interval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub branch: Option<String>,

    /// Follows this tag, which is checked every `interval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub tag: Option<String>,

    /// Follows the highest tag in this range of versions, such as "^1.2".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub semver: Option<String>,

    /// Stays on this commit, given by its full hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^([0-9a-f]{40}|[0-9a-f]{64})$"))]
    pub commit: Option<String>,

    /// Follows what git would take this name for: a full ref such as refs/pull/1/head, else a tag, else a branch,
    /// else a commit, whose hash may be cut short.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub reference: Option<String>,

    /// Fetches its submodules too. Those on the same server get the same credentials.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub submodules: bool,

    /// A Secret in the release's namespace. For HTTP(S) it has `username` and `password`, `bearerToken` or a GitHub
    /// App's keys, and perhaps `ca.crt`. For SSH it has `identity` and `known_hosts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub secret_name: Option<String>,
}

/// One artifact in an OCI registry. Without a tag, semver or digest, it is the tag "latest".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "(has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) + (has(self.digest) ? 1 : 0) <= 1",
        "message": "set only one of tag, semver and digest",
    },
]))]
pub struct OciSource {
    /// The repository, without a tag: oci://registry.example.com/team/app
    #[schemars(length(max = 2048), regex(pattern = r"^oci://[^\s]+$"))]
    pub url: String,

    /// Follows this tag, which is checked every `interval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}$"))]
    pub tag: Option<String>,

    /// Follows the highest tag in this range of versions, such as "^1.2".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub semver: Option<String>,

    /// Stays on the manifest with this digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,

    /// Takes only the first layer of this media type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub layer_media_type: Option<String>,

    /// A Secret in the release's namespace with `.dockerconfigjson`, or `username` and `password`, and perhaps `ca.crt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub secret_name: Option<String>,

    /// Talks to the registry over HTTP, without TLS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plain_http: bool,
}

/// A tar, tar.gz or zip archive, or a single file, on a web server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpSource {
    /// Its address, starting with https:// or http://.
    #[schemars(length(max = 2048), regex(pattern = r"^https?://[^\s]+$"))]
    pub url: String,

    /// Accepts only a download with this SHA-256. Without it, the address is checked every `interval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[0-9a-fA-F]{64}$"))]
    pub sha256: Option<String>,

    /// A Secret in the release's namespace with `username` and `password`, or `bearerToken`, and perhaps `ca.crt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub secret_name: Option<String>,
}

/// A chart in a Helm repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartSource {
    /// The repository's address, starting with https://, http:// or oci://, and without the chart's name.
    #[schemars(length(max = 2048), regex(pattern = r"^(https?|oci)://[^\s]+$"))]
    pub repository: String,

    /// The chart's name.
    #[schemars(length(max = 253), regex(pattern = "^[a-zA-Z0-9][a-zA-Z0-9._/-]*$"))]
    pub name: String,

    /// A version, or a range such as "^20" that is checked every `interval`. Defaults to the highest that is no
    /// pre-release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub version: Option<String>,

    /// A Secret in the release's namespace with `username` and `password`, or `bearerToken`, and perhaps `ca.crt`.
    /// For a registry, it can have `.dockerconfigjson`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub secret_name: Option<String>,

    /// Talks to the registry over HTTP, without TLS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plain_http: bool,
}

/// An object of Flux's source-controller, whose artifact is followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FluxSource {
    /// The object's kind.
    pub kind: FluxKind,

    /// The object's name.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,

    /// Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum FluxKind {
    GitRepository,
    OCIRepository,
    Bucket,
    HelmChart,
    ExternalArtifact,
}

/// A Secret in the release's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretRef {
    /// The Secret's name. The release's ServiceAccount must be allowed to read it.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub secret_name: String,
}

impl Source {
    /// The Secret with its credentials.
    pub fn secret_name(&self) -> Option<&str> {
        let git = self.git.iter().map(|it| &it.secret_name);
        let oci = self.oci.iter().map(|it| &it.secret_name);
        let http = self.http.iter().map(|it| &it.secret_name);
        let chart = self.chart.iter().map(|it| &it.secret_name);
        git.chain(oci).chain(http).chain(chart).find_map(Option::as_deref)
    }

    /// Whether it can change without any event in the cluster.
    pub fn needs_polling(&self) -> bool {
        self.git.as_ref().is_some_and(|git| git.commit.is_none())
            || self.oci.as_ref().is_some_and(|oci| oci.digest.is_none())
            || self.http.as_ref().is_some_and(|http| http.sha256.is_none())
            || self.chart.is_some()
    }

    /// Leaves only what would lie over a folder that takes the source's place.
    pub fn clear_files(&mut self) {
        let before = self.clone();
        (self.git, self.oci, self.http, self.chart, self.flux, self.config_map, self.secret) = Default::default();
        if *self == before {
            self.inline = None;
        }
    }
}

/// A ConfigMap or Secret whose keys are files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectSource {
    /// The object's name.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,

    /// Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,
}
