//! The objects that a walk has met so far and that others may need: sources, config and namespaces.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::json;

use super::sources::Sources;
use crate::api::GitSource;
use crate::convert::flux::SOURCE_GROUP;
use crate::convert::{self, Repository, group_and_kind};
use crate::engine::Object;
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Node, Origin, Result};

#[derive(Default)]
pub struct Catalog {
    documents: BTreeMap<ObjectId, Node>,
    /// The index of the branch that renders each.
    pub producers: HashMap<ObjectId, usize>,
    /// The GitRepositories that the tree names and never defines.
    pub assumed: BTreeSet<ObjectId>,
    pub scopes: Arc<HashMap<(String, String), Scope>>,
    /// Those of custom resources, which the cluster must serve if the tree works.
    pub api_versions: BTreeSet<String>,
}

impl Catalog {
    /// Whether a conversion or a render may ask for such an object.
    pub fn keeps(id: &ObjectId) -> bool {
        match &*id.group {
            "" => ["ConfigMap", "Secret", "Namespace"].contains(&&*id.kind),
            "argoproj.io" => true,
            group => group.ends_with(".fluxcd.io"),
        }
    }

    pub fn add(&mut self, id: ObjectId, document: Node) {
        self.documents.insert(id, document);
    }

    pub fn add_given(&mut self, document: &Node, namespace: &str) {
        let (group, kind) = group_and_kind(document);
        let name = document.str_at(&["metadata", "name"]).unwrap_or_default();
        let own = document.str_at(&["metadata", "namespace"]).unwrap_or(namespace);
        self.learn_definition(document);
        self.add(ObjectId::new(group, kind, if kind == "Namespace" { "" } else { own }, name), document.clone());
    }

    /// Notes what the object says of the cluster's APIs.
    pub fn learn(&mut self, Object { id, api_version, json, .. }: &Object) {
        if id.kind == "CustomResourceDefinition" {
            self.learn_definition(&Node::parse_json(json, &Origin::default()).unwrap_or_default());
        } else if Scope::of_built_in(&id.group, &id.kind).is_none() {
            self.api_versions.extend([api_version.clone(), format!("{api_version}/{}", id.kind)]);
        }
    }

    fn learn_definition(&mut self, document: &Node) {
        let Some((group, kind, scope)) = Scope::defined_by(document) else { return };
        Arc::make_mut(&mut self.scopes).insert((group.to_owned(), kind.to_owned()), scope);
        let versions = document.at(&["spec", "versions"]).map_or(&[][..], |all| all.items());
        for version in versions.iter().filter_map(|version| version.str_at(&["name"])) {
            self.api_versions.extend([format!("{group}/{version}"), format!("{group}/{version}/{kind}")]);
        }
    }

    /// From now on, this GitRepository is the checkout.
    pub fn assume(&mut self, id: &ObjectId, GitSource { url, branch, .. }: GitSource) {
        let document = json!({
            "apiVersion": format!("{SOURCE_GROUP}/v1"),
            "kind": id.kind,
            "metadata": {"name": id.name, "namespace": id.namespace},
            "spec": {"url": url, "ref": {"branch": branch}, "interval": "1m"},
        });
        self.add(id.clone(), Node::from_json(&document, &Origin::default()));
        self.assumed.insert(id.clone());
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Node> {
        self.documents.get(id)
    }

    pub fn of_kind<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = (&'a ObjectId, &'a Node)> {
        self.documents.iter().filter(move |(id, _)| id.group == group && id.kind == kind)
    }
}

/// The catalog as one conversion sees it. It notes what that asks for.
pub struct Lookup<'a> {
    pub catalog: &'a Catalog,
    pub sources: &'a Sources<'a>,
    /// The resource that is converted, which may be in no render.
    pub own: (&'a ObjectId, &'a Node),
    pub asked: RefCell<Vec<ObjectId>>,
    /// Whether a repository could not be had, which is no fault of the resource.
    pub has_fetch_failed: Cell<bool>,
}

impl convert::Tree for Lookup<'_> {
    fn find(&self, id: &ObjectId) -> Option<Node> {
        if id == self.own.0 {
            return Some(self.own.1.clone());
        }
        let anywhere = || self.catalog.of_kind(&id.group, &id.kind).find(|(own, _)| own.name == id.name);
        let id = id.namespace.is_empty().then(anywhere).flatten().map_or(id, |(id, _)| id);
        self.asked.borrow_mut().push(id.clone());
        self.catalog.get(id).cloned()
    }

    fn all(&self, group: &str, kind: &str) -> Vec<Node> {
        self.catalog.of_kind(group, kind).map(|(_, document)| document.clone()).collect()
    }

    fn is_whole(&self) -> bool {
        true
    }

    fn repository(&self, url: &str, revision: &str) -> Result<Option<Repository>> {
        self.sources.repository(url, revision).map(Some).inspect_err(|_| self.has_fetch_failed.set(true))
    }
}
