//! What a conversion can look up beside the object that it converts.

use std::sync::Arc;

use crate::files::Files;
use crate::k8s::{ObjectId, split_api_version};
use crate::yaml::{Node, Result};

pub type Repository = Arc<dyn Files + Send + Sync>;

pub trait Tree {
    /// An empty namespace, in `id` or in a document, matches any.
    fn find(&self, id: &ObjectId) -> Option<Node>;

    fn all(&self, group: &str, kind: &str) -> Vec<Node>;

    /// Whether it has all that a folder leads to, and not only some files.
    fn is_whole(&self) -> bool {
        false
    }

    /// The files of a git repository at a branch, tag or commit, or with "" or `HEAD` on its default branch. Their
    /// paths start at its root. `None` if this command reads no repository.
    fn repository(&self, _url: &str, _revision: &str) -> Result<Option<Repository>> {
        Ok(None)
    }
}

/// Files that were named one by one.
impl Tree for Vec<Node> {
    fn find(&self, id: &ObjectId) -> Option<Node> {
        self.all(&id.group, &id.kind).into_iter().find(|document| {
            let own = document.str_at(&["metadata", "namespace"]).unwrap_or_default();
            document.str_at(&["metadata", "name"]) == Some(&id.name)
                && (own.is_empty() || id.namespace.is_empty() || own == id.namespace)
        })
    }

    fn all(&self, group: &str, kind: &str) -> Vec<Node> {
        self.iter().filter(|document| group_and_kind(document) == (group, kind)).cloned().collect()
    }
}

pub fn group_and_kind(document: &Node) -> (&str, &str) {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| document.str_at(&[field]).unwrap_or_default());
    (split_api_version(api_version).0, kind)
}
