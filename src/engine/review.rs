//! A render for a reviewer who has no secrets. What cannot be read becomes a placeholder.

use serde::{Deserialize, Serialize};

/// How every placeholder starts.
pub const PLACEHOLDER: &str = "trel-placeholder";

/// Marks a ConfigMap or Secret that stands in for one that only the cluster has.
pub const PLACEHOLDER_ANNOTATION: &str = "trel.dev/placeholder";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// Whether the keys at hand are tried on SOPS files. If not, no key and no key service is asked.
    pub opens_files: bool,
}
