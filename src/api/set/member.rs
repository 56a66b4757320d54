//! What a set has a release for: a namespace of its own cluster, another cluster, or a namespace there.

use std::collections::BTreeMap;
use std::fmt;

use sha2::{Digest as _, Sha256};

use crate::api::TemplateRelease;

/// With a set's name before it, it must still be a name.
const MAX_KEY_LENGTH: usize = 150;

/// A cluster goes by the name of its Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Namespace(String),
    Cluster(String),
    RemoteNamespace { cluster: String, namespace: String },
}

impl Place {
    /// Of one of a set's releases.
    pub fn of(release: &TemplateRelease) -> Self {
        let namespace = release.spec.target_namespace.clone().unwrap_or_default();
        let Some(cluster) = release.spec.cluster.as_ref().map(|cluster| &cluster.secret_name) else {
            return Self::Namespace(namespace);
        };
        // Only the name tells whether the namespace is the member's or the template's.
        let remote = Self::RemoteNamespace { cluster: cluster.clone(), namespace };
        let key = release.metadata.name.as_deref().and_then(|name| name.rsplit('.').next());
        if key == Some(&remote.key()) { remote } else { Self::Cluster(cluster.clone()) }
    }

    pub fn cluster(&self) -> Option<&str> {
        match self {
            Self::Namespace(_) => None,
            Self::Cluster(cluster) | Self::RemoteNamespace { cluster, .. } => Some(cluster),
        }
    }

    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Cluster(_) => None,
            Self::Namespace(namespace) | Self::RemoteNamespace { namespace, .. } => Some(namespace),
        }
    }

    /// Such as `shop`, `prod-eu` or `prod-eu/shop`.
    pub fn name(&self) -> String {
        Vec::from_iter(self.cluster().into_iter().chain(self.namespace())).join("/")
    }

    /// How the name of its release ends. It has no dot, so no two sets can share a release.
    pub fn key(&self) -> String {
        let name = self.name();
        if !name.contains(['.', '/']) && name.len() <= MAX_KEY_LENGTH {
            return name;
        }
        let start: String = name.replace(['.', '/'], "-").chars().take(MAX_KEY_LENGTH).collect();
        format!("{start}-{}", hex::encode(&Sha256::digest(name)[..8]))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = if self.namespace().is_some() { "namespace" } else { "cluster" };
        write!(f, "{noun} {}", self.name())
    }
}

/// Those of a place's Secret and of its Namespace, as far as it has them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    pub cluster: BTreeMap<String, String>,
    pub namespace: BTreeMap<String, String>,
}

/// A place that a set matches.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// That of its place.
    pub key: String,
    pub place: Place,
    pub labels: Labels,
    /// An index into [`super::Rollout::all_waves`], and into the status's `waves`.
    pub wave: usize,
    /// Its cluster's Secret asks that it be left out of rollouts.
    pub is_skipped: bool,
}

impl Member {
    pub fn new(place: Place, labels: Labels, wave: usize) -> Self {
        Self { key: place.key(), place, labels, wave, is_skipped: false }
    }

    /// Sorts them into the order in which they are changed.
    pub fn sort(members: &mut [Self]) {
        members.sort_by(|a, b| (a.wave, &a.key).cmp(&(b.wave, &b.key)));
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

    #[test]
    fn a_release_tells_its_place_and_no_two_places_share_a_release() {
        let remote = |cluster: &str, namespace: &str| Place::RemoteNamespace {
            cluster: cluster.to_owned(),
            namespace: namespace.to_owned(),
        };
        let mut blueprint = crate::api::set::Blueprint::default();
        blueprint.template.spec.target_namespace = Some("c".to_owned());
        let places = [
            Place::Namespace("c".to_owned()),
            Place::Cluster("a-b".to_owned()),
            remote("a-b", "c"),
            remote("a", "b-c"),
            remote("a.b", "c"),
        ];
        for place in &places {
            assert_eq!(Place::of(&blueprint.release("fleet", "base", place)), *place);
        }
        assert_eq!(std::collections::BTreeSet::from_iter(places.iter().map(Place::key)).len(), places.len());
        assert_eq!(remote("eu", "shop").key(), "eu-shop-6647016b9062aaff");
    }
}
