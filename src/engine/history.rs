//! What came before this render, as far as a chart can tell.

use serde::{Deserialize, Serialize};

/// It is no input: a render for the next revision differs from the last although nothing has changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// What to tell each chart. One that is not here is installed, or taken over from helm.
    pub releases: Vec<HelmRelease>,
    /// The release has had this many revisions, of which no chart was told. Its charts are upgraded.
    pub uncounted: Option<u32>,
    /// Charts are rendered as `helm template` does it, which is how the first release of trel made its revisions.
    pub is_template: bool,
    /// Every random field keeps its live value, and not only those of Secrets.
    pub keeps_random: bool,
}

/// What a chart sees as `.Release`. It is part of a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HelmRelease {
    pub name: String,
    pub revision: u32,
    pub is_install: bool,
}

impl HelmRelease {
    /// The upgrade that follows a revision.
    pub fn after(name: &str, revision: u32) -> Self {
        Self { name: name.to_owned(), revision: revision.saturating_add(1), is_install: false }
    }
}

/// What a render says of its charts. It is part of a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ChartNotes {
    /// What each chart was told.
    pub releases: Vec<HelmRelease>,
    /// The generated keys of Secrets that have kept their live value.
    pub kept: Vec<String>,
    /// Of the certificates in Secrets, the first to need a warning.
    pub expiry: Option<Expiry>,
}

/// It is part of a stored format. Times are seconds since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expiry {
    /// Where the certificate is.
    pub place: String,
    pub at: u64,
    pub warn_from: u64,
}
