//! The addresses of the screens. A name never changes the meaning of one.

use std::collections::BTreeMap;
use std::fmt;

use crate::connection::escaped;
use crate::k8s::ObjectId;
use crate::view::status::Summary;
use crate::view::target::{Target, TargetKind};

/// Stands in a path for the namespace of an object that has none.
pub const NO_NAMESPACE: &str = "-";

#[derive(Clone, Default)]
pub struct Link {
    path: String,
    query: BTreeMap<String, String>,
}

impl Link {
    pub fn home() -> Self {
        Self::default()
    }

    /// `path` is escaped already.
    pub fn new(path: &str, query: BTreeMap<String, String>) -> Self {
        Self { path: path.trim_end_matches('/').to_owned(), query }
    }

    pub fn named(kind: TargetKind, namespace: &str, name: &str) -> Self {
        Self::home().join(if kind == TargetKind::Set { "sets" } else { "releases" }).join(namespace).join(name)
    }

    pub fn target(target: &Target) -> Self {
        Self::named(target.kind(), target.namespace(), target.name())
    }

    pub fn summary(summary: &Summary) -> Self {
        let kind = if summary.is_set() { TargetKind::Set } else { TargetKind::Release };
        Self::named(kind, &summary.namespace, &summary.name)
    }

    pub fn join(&self, segment: &str) -> Self {
        Self { path: format!("{}/{}", self.path, escaped(segment)), query: BTreeMap::new() }
    }

    pub fn plan(&self, id: &str) -> Self {
        self.join("plans").join(id)
    }

    pub fn object(&self, id: &ObjectId) -> Self {
        let kind = if id.group.is_empty() { id.kind.to_string() } else { format!("{}.{}", id.kind, id.group) };
        let namespace = if id.namespace.is_empty() { NO_NAMESPACE } else { &id.namespace };
        self.join("objects").join(&kind).join(namespace).join(&id.name)
    }

    pub fn pod(&self, id: &ObjectId) -> Self {
        self.join("pods").join(&id.namespace).join(&id.name)
    }

    /// An empty value takes the parameter away.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut link = self.clone();
        link.query.insert(name.to_owned(), value.to_string());
        link
    }

    pub fn get(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn without_query(&self) -> Self {
        Self::new(&self.path, BTreeMap::new())
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.path.is_empty() { "/" } else { &self.path })?;
        for (index, (name, value)) in self.query.iter().filter(|(_, value)| !value.is_empty()).enumerate() {
            write!(f, "{}{}={}", if index == 0 { '?' } else { '&' }, escaped(name), escaped(value))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_within_their_segment_or_parameter() {
        let id = ObjectId::new("rbac.authorization.k8s.io", "ClusterRole", "", "a/b?c#d");
        let link = Link::home().object(&id).with("field", "x[name=a&b]").with("page", "");
        assert_eq!(
            link.to_string(),
            "/objects/ClusterRole.rbac.authorization.k8s.io/-/a%2Fb%3Fc%23d?field=x%5Bname%3Da%26b%5D"
        );
        assert_eq!(Link::home().with("q", "a b").to_string(), "/?q=a%20b");
    }
}
