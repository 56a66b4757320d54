//! An object during a build, with the names that it has had, and the ordered set of them.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smol_str::SmolStr;

use super::gvk::Gvk;
use super::{schema, spelling};
use crate::k8s;
use crate::yaml::{self, Diagnostic, Document, Flavor, Identity, Node, Origin, Result, SourceFile, trace};

/// Unlike the cluster's, kustomize's id includes the version.
#[derive(Clone, Debug, Default)]
pub struct Id {
    pub gvk: Gvk,
    pub name: SmolStr,
    /// As written.
    pub namespace: SmolStr,
    pub is_cluster_scoped: bool,
}

impl Id {
    pub fn of(root: &Node) -> Self {
        let text = |keys: &[&str]| root.at(keys).filter(|node| !node.is_null()).map(spelling::text).unwrap_or_default();
        let gvk = Gvk::new(&text(&["apiVersion"]), &text(&["kind"]));
        let is_cluster_scoped = schema::is_cluster_scoped(&gvk);
        Self { gvk, name: text(&["metadata", "name"]), namespace: text(&["metadata", "namespace"]), is_cluster_scoped }
    }

    /// Empty only for a cluster-scoped kind.
    pub fn effective_namespace(&self) -> &str {
        match self.namespace.as_str() {
            _ if self.is_cluster_scoped => "",
            "" => "default",
            namespace => namespace,
        }
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.effective_namespace() == other.effective_namespace() && self.gvk == other.gvk
    }
}

impl Eq for Id {}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, self.effective_namespace(), &self.gvk.kind).hash(state);
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.gvk.kind, self.namespace, self.name)
    }
}

#[derive(Clone)]
pub struct Resource {
    pub identity: Identity,
    pub root: Node,
    pub id: Id,
    /// Oldest first. Patches, vars and references find an object by any of them.
    pub earlier_ids: Vec<Id>,
    pub prefixes: Vec<SmolStr>,
    pub suffixes: Vec<SmolStr>,
    /// Whether the name gets a hash of the content at the end.
    pub needs_hash: bool,
    /// A chart sets its objects' namespaces itself.
    pub is_from_chart: bool,
    /// For `buildMetadata`: where it came from, and the transformers that ran over it.
    pub source: Option<Node>,
    pub transformers: Vec<Node>,
}

impl Resource {
    pub fn new(Document { identity, root }: Document) -> Result<Self> {
        let id = Id::of(&root);
        let missing =
            [("kind", &id.gvk.kind), ("metadata.name", &id.name)].into_iter().find(|(_, text)| text.is_empty());
        if let Some((field, _)) = missing {
            return Err(Diagnostic::error(format!("the document has no `{field}`")).at(&root.origin));
        }
        Ok(Self {
            identity,
            root,
            id,
            earlier_ids: Vec::new(),
            prefixes: Vec::new(),
            suffixes: Vec::new(),
            needs_hash: false,
            is_from_chart: false,
            source: None,
            transformers: Vec::new(),
        })
    }

    pub fn read(file: SourceFile) -> Result<Vec<Self>> {
        objects(file)?.into_iter().map(|root| Self::new(Document::new(root))).collect()
    }

    /// Every id that it has had, oldest first.
    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.earlier_ids.iter().chain([&self.id])
    }

    pub fn first_id(&self) -> &Id {
        self.earlier_ids.first().unwrap_or(&self.id)
    }

    /// Call it before a change that references should follow.
    pub fn remember_id(&mut self) {
        if self.earlier_ids.last() != Some(&self.id) {
            self.earlier_ids.push(self.id.clone());
        }
    }

    pub fn set_metadata(&mut self, key: &str, value: Node) {
        let origin = value.origin.clone();
        *self.root.entry("metadata", &origin).entry(key, &origin) = value;
    }

    pub fn annotation(&self, key: &str) -> Option<SmolStr> {
        self.root.at(&["metadata", "annotations", key]).map(spelling::text)
    }

    pub fn annotate(&mut self, key: &str, value: Node) {
        let origin = value.origin.clone();
        *["metadata", "annotations", key].iter().fold(&mut self.root, |node, key| node.entry(key, &origin)) = value;
    }

    pub fn take_annotation(&mut self, key: &str) -> Option<SmolStr> {
        self.root.at_mut(&["metadata", "annotations"])?.remove(key).as_ref().map(spelling::text)
    }

    pub fn drop_empty_annotations(&mut self) {
        if self.root.at(&["metadata", "annotations"]).is_some_and(|annotations| annotations.is_blank())
            && let Some(metadata) = self.root.get_mut("metadata")
        {
            metadata.remove("annotations");
        }
    }
}

/// The documents of a file that are not empty. The items of lists take the place of their list, at the end.
pub fn objects(file: SourceFile) -> Result<Vec<Node>> {
    let mut pending = VecDeque::from(yaml::read_with(&Arc::new(file), Flavor::Kustomize)?);
    let mut objects = Vec::with_capacity(pending.len());
    while let Some(mut root) = pending.pop_front() {
        match k8s::list_items(&root) {
            Some(items) => pending.extend(items.iter().cloned()),
            None if root.is_blank() => {}
            None if root.as_map().is_none() => {
                let message = format!("a document must be an object, but this one's type is {}", root.type_name());
                return Err(Diagnostic::error(message).at(&root.origin));
            }
            None => {
                spelling::expand_timestamps(&mut root);
                objects.push(root);
            }
        }
    }
    Ok(objects)
}

/// Resources in order. An index stays valid whatever is added or removed.
#[derive(Default)]
pub struct Resources {
    slots: Vec<Option<Resource>>,
    /// Under each name that it has had.
    by_name: HashMap<SmolStr, Vec<usize>>,
    /// The last to take each id, which may since have left it.
    by_id: HashMap<Id, usize>,
}

impl Resources {
    pub fn add(&mut self, resource: Resource) -> Result<()> {
        let index = self.slots.len();
        let earlier = self.by_id.insert(resource.id.clone(), index).and_then(|earlier| self.get(earlier));
        if let Some(first) = earlier.filter(|earlier| earlier.id == resource.id) {
            return Err(defined_twice(first, &resource));
        }
        for id in resource.ids() {
            Self::index(&mut self.by_name, &id.name, index);
        }
        self.slots.push(Some(resource));
        Ok(())
    }

    fn index(by_name: &mut HashMap<SmolStr, Vec<usize>>, name: &SmolStr, index: usize) {
        let indexes = by_name.entry(name.clone()).or_default();
        if let Err(place) = indexes.binary_search(&index) {
            indexes.insert(place, index);
        }
    }

    pub fn get(&self, index: usize) -> Option<&Resource> {
        self.slots.get(index)?.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Resource)> {
        self.slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.as_ref()?)))
    }

    /// Those that have, or once had, this name.
    pub fn named(&self, name: &str) -> impl Iterator<Item = (usize, &Resource)> + use<'_> {
        self.by_name.get(name).into_iter().flatten().filter_map(|&index| Some((index, self.get(index)?)))
    }

    /// Those that have, or once had, this id.
    pub fn with_id(&self, id: &Id) -> Vec<usize> {
        let found = self.named(&id.name).filter(|(_, resource)| resource.ids().any(|known| known == id));
        found.map(|(index, _)| index).collect()
    }

    /// Changes a resource and keeps its id up to date. One that is left null is removed.
    pub fn edit(&mut self, index: usize, change: impl FnOnce(&mut Resource) -> Result<()>) -> Result<()> {
        let Some(Some(resource)) = self.slots.get_mut(index) else { return Ok(()) };
        change(resource).map_err(|error| error.context(&resource.id))?;
        if resource.root.is_null() {
            self.slots[index] = None;
            return Ok(());
        }
        let id = Id::of(&resource.root);
        if id != resource.id {
            self.by_id.insert(id.clone(), index);
            Self::index(&mut self.by_name, &id.name, index);
        }
        resource.id = id;
        Ok(())
    }

    pub fn edit_all(&mut self, mut change: impl FnMut(&mut Resource) -> Result<()>) -> Result<()> {
        (0..self.slots.len()).try_for_each(|index| self.edit(index, &mut change))
    }

    /// Tells `explain` what a step has left.
    pub fn report(&self, action: &str, origin: &Origin) {
        let documents = self.iter().map(|(_, one)| Document { identity: one.identity, root: one.root.clone() });
        trace::step(action, origin, documents);
    }

    /// Fails if edits have given two resources one id.
    pub fn check_unique(&self) -> Result<()> {
        let mut by_id = HashMap::with_capacity(self.slots.len());
        for (_, resource @ Resource { id, .. }) in self.iter() {
            if let Some(first) = by_id.insert(id, resource) {
                return Err(defined_twice(first, resource));
            }
        }
        Ok(())
    }

    pub fn into_vec(self) -> Vec<Resource> {
        self.slots.into_iter().flatten().collect()
    }
}

fn defined_twice(first: &Resource, second: &Resource) -> Diagnostic {
    let error = Diagnostic::error(format!("{} is defined twice", second.id)).at(&second.root.origin);
    if first.root.origin.to_string() == second.root.origin.to_string() {
        error.help("a base that is included twice needs a different prefix, suffix or namespace each time")
    } else {
        error.related(&first.root.origin, "first defined here")
    }
}
