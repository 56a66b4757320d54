//! Whose signature a source must have.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DNS_SUBDOMAIN;

/// Whose signature a source must have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// A Secret in the release's namespace. Each of its keys holds SSH, OpenPGP or cosign public keys, or sigstore's
    /// trusted root. The release's ServiceAccount must be allowed to read it.
    #[schemars(length(max = 253), regex(pattern = DNS_SUBDOMAIN))]
    pub secret_name: String,

    /// What must be signed in a git source: Commit, Tag or TagAndCommit. By default the commit, or else the tag that
    /// the source follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub require: Option<Signed>,

    /// Whose keyless cosign signatures count. The Secret must hold the trusted root.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub identities: Vec<Identity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Signed {
    Commit,
    Tag,
    TagAndCommit,
}

/// A signer, as its certificate names it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.issuer) != has(self.issuerPattern)", "message": "set one of issuer and issuerPattern"},
    {"rule": "has(self.subject) != has(self.subjectPattern)", "message": "set one of subject and subjectPattern"},
]))]
pub struct Identity {
    /// The OIDC issuer, such as https://token.actions.githubusercontent.com
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub issuer: Option<String>,

    /// A regular expression that the whole issuer must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub issuer_pattern: Option<String>,

    /// The email address or the URI, such as that of a workflow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub subject: Option<String>,

    /// A regular expression that the whole subject must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub subject_pattern: Option<String>,
}
