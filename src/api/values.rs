//! Values, written in a release or read from ConfigMaps, Secrets and files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, DNS_SUBDOMAIN};

/// Values from one key of a ConfigMap or Secret, or from a file of a source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "(has(self.configMap) ? 1 : 0) + (has(self.secret) ? 1 : 0) + (has(self.file) ? 1 : 0) == 1",
        "message": "set exactly one of configMap, secret and file",
    },
    {"rule": "!has(self.toPath) || !has(self.helmSet)", "message": "set only one of toPath and helmSet"},
    {"rule": "!has(self.literal) || !self.literal || has(self.helmSet)", "message": "literal needs helmSet"},
]))]
pub struct ValuesFrom {
    /// Reads a key of a ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<KeyRef>,

    /// Reads a key of a Secret. Its values are hidden in errors and warnings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<KeyRef>,

    /// Reads a file of one of the release's sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<ValuesFile>,

    /// Puts the content, as one string, at this path of the values, such as "db.password". Without it, the
    /// content is read as a YAML or JSON map of values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub to_path: Option<String>,

    /// Sets this path to the content as `helm --set PATH=CONTENT` does, so `false` is a boolean and `{a,b}` a list.
    /// Quotes around the content make it a string. It applies after all other values, and can reach into their lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub helm_set: Option<String>,

    /// With `helmSet`, takes the content as one string, exactly as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub literal: bool,

    /// Skips the entry while its object, key or file is missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

/// A file of a source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ValuesFile {
    /// The source's name.
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub source: String,

    /// The path from the source's root.
    #[schemars(length(min = 1, max = 1024))]
    pub path: String,
}

/// One key of a ConfigMap or Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyRef {
    /// The object's name.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub name: String,

    /// Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = DNS_LABEL))]
    pub namespace: Option<String>,

    /// The key to read. Defaults to "values.yaml".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = "^[-._a-zA-Z0-9]+$"))]
    pub key: Option<String>,
}

impl KeyRef {
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or("values.yaml")
    }
}
