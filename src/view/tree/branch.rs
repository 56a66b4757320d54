//! One resource of a tree, with the release that stands for it and what that renders.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::sources::Place;
use crate::api::{Dependency, TemplateReleaseSpec};
use crate::engine::{Object, Secrets};
use crate::fetch::Footprint;
use crate::files::Files;
use crate::k8s::{ObjectId, split_api_version};
use crate::view::load::{Asked, Loaded};
use crate::yaml::{self, Diagnostic, Node, Origin, Result, SourceFile};

pub const FOLDER: &str = "Folder";

pub struct Branch {
    /// The first branch is the folder itself, of the kind `Folder`.
    pub id: ObjectId,
    /// The index of the branch that renders or generates it.
    pub parent: Option<usize>,
    /// As its parent gives it.
    pub document: Node,
    /// The same before its parent put in variables from ConfigMaps and Secrets, if it has any.
    pub unsubstituted: Option<Node>,
    /// `None` until it is converted, and for a generator.
    pub release: Option<Release>,
    /// What the conversion has looked for.
    pub asked: Vec<ObjectId>,
    /// The conversion's warnings.
    pub notes: Vec<Diagnostic>,
    pub state: State,
}

pub struct Release {
    /// As it would be applied.
    pub written: Loaded,
    /// As it is rendered here: with no signature to check, and nothing to fetch of what is at hand.
    pub reviewed: Loaded,
    /// By the source's name.
    pub local: BTreeMap<String, Place>,
    /// Why it cannot take the resource's place.
    pub stays: Option<String>,
    pub is_remote: bool,
}

pub enum State {
    Unconverted,
    /// For a ConfigMap or a Secret that some other branch may render.
    Waiting,
    /// A chart that leads to no further branch, and is rendered only on demand.
    Chart,
    Rendered(Arc<Render>),
    /// Its children are what it generates.
    Generator,
    Unsupported(Diagnostic),
    Failed(Diagnostic),
}

/// For a set, of all its namespaces.
#[derive(Default)]
pub struct Render {
    pub objects: Vec<Object>,
    pub occasional_hooks: Vec<Object>,
    pub unsubstituted: Vec<(ObjectId, String)>,
    pub warnings: Vec<Diagnostic>,
    pub secrets: Secrets,
    pub asked: Asked,
    /// The ConfigMaps and Secrets that it had to do without.
    pub absent: Vec<ObjectId>,
    /// A digest of the release and of the objects that it read.
    pub settings: String,
    /// The files that it read. `None` for a set.
    pub footprint: Option<Footprint>,
}

impl Branch {
    pub fn new(id: ObjectId, parent: Option<usize>, document: Node) -> Self {
        let (asked, notes) = Default::default();
        Self { id, parent, document, unsubstituted: None, release: None, asked, notes, state: State::Unconverted }
    }

    /// Whether another tool applies it.
    pub fn is_foreign(&self) -> bool {
        self.id.group != "trel.dev"
    }

    /// Whether its objects are for another cluster.
    pub fn is_remote(&self) -> bool {
        self.release.as_ref().is_some_and(|release| release.is_remote)
    }

    /// The folder is in no namespace, though its objects can get one.
    pub fn shown_id(&self) -> ObjectId {
        if self.id.kind == FOLDER { self.id.in_namespace("") } else { self.id.clone() }
    }

    /// The id of a resource among its objects. A render does not know other tools' kinds, all of which are namespaced.
    pub fn placed(&self, id: &ObjectId) -> ObjectId {
        if !id.namespace.is_empty() || id.group.is_empty() {
            return id.clone();
        }
        id.in_namespace(self.spec().and_then(|spec| spec.target_namespace.as_deref()).unwrap_or(&self.id.namespace))
    }

    /// What `dependsOn` names. Another tool's resource depends on those of its own kind.
    pub fn needs(&self) -> Vec<ObjectId> {
        let named = |needed: &Dependency| {
            let (group, kind) = match (&needed.api_version, &needed.kind) {
                (Some(api_version), Some(kind)) => (split_api_version(api_version).0, &**kind),
                _ if self.is_foreign() => (&*self.id.group, &*self.id.kind),
                _ => ("trel.dev", "TemplateRelease"),
            };
            ObjectId::new(group, kind, needed.namespace.as_deref().unwrap_or(&self.id.namespace), &needed.name)
        };
        self.spec().iter().flat_map(|spec| &spec.depends_on).map(named).collect()
    }

    pub fn spec(&self) -> Option<&TemplateReleaseSpec> {
        self.release.as_ref().map(|release| release.written.spec())
    }

    pub fn render(&self) -> Option<&Arc<Render>> {
        if let State::Rendered(render) = &self.state { Some(render) } else { None }
    }

    /// The source's files, and the path among them, of a file as the engine names it.
    pub fn local_file<'a>(&self, name: &'a str) -> Option<(&Place, &'a str)> {
        let (source, path) = name.split_once('/')?;
        Some((self.release.as_ref()?.local.get(source)?, path))
    }

    /// A file or a `file:line` of the engine's, as a path in the checkout if it is there.
    pub fn show(&self, place: &str) -> String {
        self.local_file(place).map_or_else(|| place.to_owned(), |(files, path)| files.show(path))
    }

    /// A conversion's messages start with the resource's kind and name.
    pub fn without_name<'a>(&self, message: &'a str) -> &'a str {
        let names = [format!("{}: ", self.id), format!("{} {}: ", self.id.kind, self.id.name)];
        names.iter().find_map(|name| message.strip_prefix(name)).unwrap_or(message)
    }

    /// Names the files in a message as they are in the checkout.
    pub fn localize(&self, diagnostic: &mut Diagnostic) {
        diagnostic.rename_files(&|name| self.show(name));
        for (source, place) in self.release.iter().flat_map(|release| &release.local) {
            let root = place.show("_");
            let root = root.trim_end_matches('_');
            diagnostic.reword(&|text| text.replace(&format!("`{source}/"), &format!("`{root}")));
        }
    }

    /// One of its objects. With `written`, each field that its file has gets its own line there.
    pub fn document_of(&self, object: &Object, written: Option<&mut Written>) -> Result<Node> {
        let mut document = Node::parse_json(&object.json, &Origin::named(self.show(&object.origin)))?;
        if let Some((written, (name, line))) = written.zip(object.origin.rsplit_once(':')) {
            let by_line = written.0.entry(name.to_owned()).or_insert_with(|| self.read(name).unwrap_or_default());
            if let Some(own) = line.parse().ok().and_then(|line| by_line.get(&line)) {
                take_origins(&mut document, own);
            }
        }
        Ok(document)
    }

    fn read(&self, name: &str) -> Option<HashMap<u32, Node>> {
        let (place, path) = self.local_file(name)?;
        let file = SourceFile::decode(place.show(path), &place.files.read(path).ok()?).ok()?;
        let first_line = |root: &Node| root.entries().next().map(|(_, first)| first.origin.line());
        Some(yaml::read(&file.into()).ok()?.into_iter().filter_map(|root| Some((first_line(&root)?, root))).collect())
    }
}

/// The documents of those of one branch's files that have been read, by the line at which each starts.
#[derive(Default)]
pub struct Written(HashMap<String, HashMap<u32, Node>>);

fn take_origins(node: &mut Node, written: &Node) {
    node.origin = written.origin.clone();
    for (item, own) in node.as_seq_mut().into_iter().flatten().zip(written.items()) {
        take_origins(item, own);
    }
    for (key, child) in node.as_map_mut().into_iter().flat_map(|map| map.iter_mut()) {
        if let Some(own) = written.as_map().and_then(|map| map.get(key)) {
            take_origins(child, own);
        }
    }
}
