//! What trel knows about Kubernetes without asking a cluster, as tables that the engine and the dialects share.

mod pods;
mod quantity;
mod scope;
mod selector;

use std::fmt;

pub use pods::{POD_REFERENCES, PodReference, Reads, WORKLOADS, Workload};
pub use quantity::Quantity;
pub use scope::Scope;
pub use selector::LabelSelector;
use serde::{Deserialize, Serialize};

use crate::yaml::Node;

/// What makes an object the same object. It has no version: one object is served under several.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }
}

/// `Deployment shop/web`, or `Namespace shop`.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}

/// The group, which is empty for the core group, and the version.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The items of a `List`, or of a typed list such as `ConfigMapList`. `None` for any other document.
pub fn list_items(document: &Node) -> Option<&[Node]> {
    let kind = document.str_at(&["kind"]).filter(|kind| kind.ends_with("List"))?;
    match document.get("items") {
        Some(items) if items.is_null() || items.as_seq().is_some() => Some(items.items()),
        None if kind == "List" => Some(&[]),
        _ => None,
    }
}
