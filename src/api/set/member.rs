//! What a set has a release for: a namespace of its own cluster, or another cluster.

use std::collections::BTreeMap;
use std::fmt;

use sha2::{Digest as _, Sha256};

use crate::api::TemplateRelease;

/// With a set's name before it, it must still be a name.
const MAX_KEY_LENGTH: usize = 150;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Namespace(String),
    /// By the name of its Secret.
    Cluster(String),
}

impl Place {
    /// Of one of a set's releases.
    pub fn of(release: &TemplateRelease) -> Self {
        match &release.spec.cluster {
            Some(cluster) => Self::Cluster(cluster.secret_name.clone()),
            None => Self::Namespace(release.spec.target_namespace.clone().unwrap_or_default()),
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Namespace(name) | Self::Cluster(name)) = self;
        name
    }

    /// How the name of its release ends. It has no dot, so no two sets can share a release.
    pub fn key(&self) -> String {
        let name = self.name();
        if !name.contains('.') && name.len() <= MAX_KEY_LENGTH {
            return name.to_owned();
        }
        let start: String = name.replace('.', "-").chars().take(MAX_KEY_LENGTH).collect();
        format!("{start}-{}", hex::encode(&Sha256::digest(name)[..8]))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace(name) => write!(f, "namespace {name}"),
            Self::Cluster(name) => write!(f, "cluster {name}"),
        }
    }
}

/// A place that a set matches.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// That of its place.
    pub key: String,
    pub place: Place,
    pub labels: BTreeMap<String, String>,
    /// An index into [`super::Rollout::all_waves`], and into the status's `waves`.
    pub wave: usize,
}

impl Member {
    pub fn new(place: Place, labels: BTreeMap<String, String>, wave: usize) -> Self {
        Self { key: place.key(), place, labels, wave }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Releases are named after these, so they must never change.
    #[test]
    fn a_key_is_the_name_unless_that_has_a_dot_or_is_too_long() {
        let key = |name: &str| Place::Cluster(name.to_owned()).key();
        assert_eq!(key("prod-eu"), "prod-eu");
        assert_eq!(key("prod.eu"), "prod-eu-2740657d7b7520a7");
        let [one, other] = ["x", "y"].map(|end| key(&("a".repeat(252) + end)));
        assert!(one != other && one.len() + 64 <= 253);
    }
}
