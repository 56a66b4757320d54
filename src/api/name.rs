//! The namespace and name of a release or a set.

use std::fmt;

use kube::ResourceExt;
use sha2::{Digest as _, Sha256};

use crate::k8s::ObjectId;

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

    /// Reads `name` or `namespace/name`, as written for this release.
    pub fn neighbour(&self, text: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or((&self.namespace, text));
        Self::new(namespace, name)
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
