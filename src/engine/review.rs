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

/// The placeholder for a variable or a key. With nine more characters it is still a DNS label.
pub fn placeholder(name: &str) -> String {
    const MAX_LENGTH: usize = 54;
    let words = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut text = std::iter::once(PLACEHOLDER).chain(words).collect::<Vec<_>>().join("-").to_ascii_lowercase();
    text.truncate(MAX_LENGTH);
    text.trim_end_matches('-').to_owned()
}
