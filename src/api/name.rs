//! The namespace and name of a release or a set.

use std::fmt;

use kube::ResourceExt;
use sha2::{Digest as _, Sha256};

use crate::k8s::ObjectId;

/// In another cluster a release is known as `name@hub`. No name has this character.
const AT_HUB: char = '@';

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ReleaseName {
    pub namespace: String,
    pub name: String,
}

impl ReleaseName {
    /// Whether that object is this release.
    pub fn is(&self, id: &ObjectId) -> bool {
        id.group == "trel.dev" && id.kind == "TemplateRelease" && id.namespace == self.namespace && id.name == self.name
    }

    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(object: &impl ResourceExt) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }

    /// Reads `name` or `namespace/name`, as written for this release. It is of the same hub, unless it ends with
    /// `@hub`, or with `@` alone for a release in the objects' own cluster.
    pub fn neighbour(&self, text: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or((&self.namespace, text));
        match name.strip_suffix(AT_HUB) {
            Some(name) => Self::new(namespace, name),
            None if name.contains(AT_HUB) => Self::new(namespace, name),
            None => Self::new(namespace, name).of_hub(self.hub()),
        }
    }

    /// As it is known in the clusters that this hub deploys to.
    pub fn of_hub(&self, hub: Option<&str>) -> Self {
        let name = self.name.split(AT_HUB).next().unwrap_or_default();
        let name = hub.map_or_else(|| name.to_owned(), |hub| format!("{name}{AT_HUB}{hub}"));
        Self { namespace: self.namespace.clone(), name }
    }

    /// `None` for a release that is in the same cluster as its objects.
    pub fn hub(&self) -> Option<&str> {
        self.name.split_once(AT_HUB).map(|(_, hub)| hub)
    }

    /// A short stand-in for the name, where the name itself would not fit.
    pub fn hash(&self) -> String {
        hex::encode(&Sha256::digest(self.to_string())[..16])
    }
}

impl fmt::Display for ReleaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_neighbour_is_of_the_same_hub_unless_it_names_another() {
        let at_home = ReleaseName::new("shop", "app");
        let away = at_home.of_hub(Some("eu"));
        for (from, text, expected) in [
            (&at_home, "db", "shop/db"),
            (&at_home, "data/db@eu", "data/db@eu"),
            (&away, "db", "shop/db@eu"),
            (&away, "data/db@us", "data/db@us"),
            (&away, "data/db@", "data/db"),
        ] {
            assert_eq!(from.neighbour(text).to_string(), expected);
        }
        assert_eq!(away.of_hub(None), at_home);
    }
}
