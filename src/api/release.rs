//! The TemplateRelease resource.

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, DNS_SUBDOMAIN, Source, TemplateReleaseStatus, Values, ValuesFrom};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);

/// What to render, with which values, and as whom to apply it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "trel.dev",
    version = "v1alpha1",
    kind = "TemplateRelease",
    shortname = "trel",
    namespaced,
    status = "TemplateReleaseStatus",
    doc = "A TemplateRelease names sources and values. trel renders them, applies the result and keeps it applied."
)]
#[serde(rename_all = "camelCase")]
pub struct TemplateReleaseSpec {
    /// The ServiceAccount, in the release's namespace, as which inputs are read and objects are written.
    /// It must exist. Defaults to "default".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub service_account_name: Option<String>,

    /// The namespace of rendered objects that name none. Defaults to the release's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub target_namespace: Option<String>,

    /// Where the files come from. Each source is rendered by itself, and the release is the objects of all of them.
    #[schemars(length(min = 1, max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub sources: Vec<Source>,

    /// Values from ConfigMaps and Secrets, merged in order. A change to one of them takes effect at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values_from: Vec<ValuesFrom>,

    /// Values for the templates, merged over those of `valuesFrom`. Maps are merged; anything else is replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,

    /// How often remote sources are checked for a new revision, such as "30s" or "1h30m". Defaults to "1m".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = "^([0-9]{1,6}(s|m|h))+$"))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "duration(self) >= duration('1s')", "message": "must be at least 1s"},
    ]))]
    pub interval: Option<String>,
}

impl TemplateReleaseSpec {
    pub fn service_account(&self) -> &str {
        self.service_account_name.as_deref().unwrap_or("default")
    }

    pub fn interval(&self) -> Duration {
        let written = self.interval.as_deref().and_then(|text| humantime::parse_duration(text).ok());
        written.unwrap_or(DEFAULT_INTERVAL)
    }
}
