//! Documents become objects: each gets an id that only a hook may share, and a namespace if its kind takes one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::hooks::may_share_a_name;
use super::sops;
use super::source::Crds;
use crate::k8s::{ObjectId, Scope, split_api_version};
use crate::wording::abridged;
use crate::yaml::{Diagnostic, Document, Json, Node, Origin, Result};

/// A dump from `kubectl get` has these, and the API server would take some of them as preconditions.
pub const SERVER_METADATA: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// Others keep these current, so applying them would start a fight.
const SERVER_ANNOTATIONS: [&str; 3] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
];

/// After this many, more errors no longer help.
const MAX_ERRORS: usize = 20;
/// Of each sort of warning. More would not be read, and each costs a search for a likely name.
pub const MAX_REPORTED: usize = 50;

/// A finished object. It can hold secrets, so it cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    pub id: ObjectId,
    pub api_version: String,
    /// The whole object, with its keys in the order in which they were written.
    pub json: String,
    /// The `file:line` of its document.
    pub origin: String,
    pub handling: Handling,
}

/// What the release's spec says about applying an object, which its content does not show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handling {
    /// For a definition from a chart's `crds/`.
    pub crds: Option<Crds>,
    /// Whether Argo CD's hook and wave annotations count.
    pub follows_argo: bool,
}

impl Handling {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// An object that the pipeline is still working on.
pub struct Draft {
    pub id: ObjectId,
    pub root: Node,
}

impl Object {
    pub(super) fn new(Draft { id, root }: Draft, handling: Handling) -> Result<Self> {
        Ok(Self {
            api_version: root.str_at(&["apiVersion"]).unwrap_or_default().to_owned(),
            json: Json::default().write(&root).map_err(|error| error.context(&id))?,
            origin: start(&root).to_string(),
            id,
            handling,
        })
    }
}

pub fn is_definition(root: &Node) -> bool {
    root.str_at(&["kind"]) == Some("CustomResourceDefinition")
        && root.str_at(&["apiVersion"]).is_some_and(|version| version.starts_with("apiextensions.k8s.io/"))
}

/// A document's first field, which says more than the `---` above it.
pub fn start(root: &Node) -> &Origin {
    root.entries().next().map_or(&root.origin, |(_, first)| first.origin.or(&root.origin))
}

/// Finds a kind's scope: built in, defined by the release, or known to the cluster, in that order.
pub struct Scopes<'a> {
    cluster: &'a dyn Cluster,
    by_kind: HashMap<(String, String), Option<Scope>>,
    pub unknown: Vec<(String, String)>,
    /// What an object of such a kind is taken for if it names no namespace.
    pub of_unknown: Scope,
}

impl<'a> Scopes<'a> {
    pub fn new(cluster: &'a dyn Cluster) -> Self {
        Self { cluster, by_kind: HashMap::new(), unknown: Vec::new(), of_unknown: Scope::Namespaced }
    }

    pub fn learn(&mut self, root: &Node) {
        if is_definition(root)
            && let Some((group, kind, scope)) = Scope::defined_by(root)
        {
            self.by_kind.insert((group.to_owned(), kind.to_owned()), Some(scope));
        }
    }

    /// `None` if nobody knows.
    pub fn peek(&mut self, id: &ObjectId, root: &Node) -> Result<Option<Scope>> {
        if let Some(scope) = Scope::of_built_in(&id.group, &id.kind) {
            return Ok(Some(scope));
        }
        Ok(match self.by_kind.entry((id.group.to_string(), id.kind.to_string())) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(vacant) => {
                *vacant.insert(self.cluster.scope(root.str_at(&["apiVersion"]).unwrap_or_default(), &id.kind)?)
            }
        })
    }

    pub fn guess(&self, id: &ObjectId) -> Scope {
        let by_form = if id.namespace.is_empty() { self.of_unknown } else { Scope::Namespaced };
        Scope::of_well_known(&id.group, &id.kind).unwrap_or(by_form)
    }

    /// `guessed` gets the first object of each kind that a guess has given a namespace.
    fn of(&mut self, Draft { id, root }: &Draft, guessed: &mut Vec<(String, Origin)>) -> Result<Scope> {
        if let Some(scope) = self.peek(id, root)? {
            return Ok(scope);
        }
        let api_version = root.str_at(&["apiVersion"]).unwrap_or_default();
        let is_well_known = Scope::of_well_known(&id.group, &id.kind).is_some();
        if !self.unknown.iter().any(|(version, kind)| version == api_version && *kind == id.kind) {
            self.unknown.push((api_version.to_owned(), id.kind.to_string()));
            if id.namespace.is_empty() && !is_well_known && self.of_unknown == Scope::Namespaced {
                guessed.push((format!("{} of {api_version}", id.kind), start(root).clone()));
            }
        }
        Ok(self.guess(id))
    }
}

pub fn identify(
    documents: Vec<Document>,
    target_namespace: &str,
    follows_argo: bool,
    scopes: &mut Scopes<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Draft>> {
    let mut drafts = Vec::with_capacity(documents.len());
    let mut errors = Vec::new();
    for Document { root, .. } in documents {
        match sops::check_decrypted(&root).and_then(|()| written_id(&root)) {
            Ok(id) => drafts.push(Draft { id, root }),
            Err(error) => errors.push(error),
        }
    }
    fail_with(errors)?;
    let mut guessed = Vec::new();
    for draft in &mut drafts {
        let scope = scopes.of(draft, &mut guessed)?;
        settle_metadata(draft, scope, target_namespace);
    }
    warnings.extend(unknown_kinds(&guessed));

    let mut by_id = HashMap::<_, Vec<&Node>>::with_capacity(drafts.len());
    let mut repeats = Vec::new();
    for Draft { id, root } in &drafts {
        let namesakes = by_id.entry(id).or_default();
        let rival = namesakes.iter().find(|earlier| !may_share_a_name(earlier, root, follows_argo));
        let Some(first) = rival.copied().map(start) else {
            namesakes.push(root);
            continue;
        };
        let second = start(root);
        let steps = [first, second].map(|origin| origin.file().map_or("", |file| &file.step));
        let message = match steps {
            [one, other] if one != other => format!("the sources `{one}` and `{other}` both render {id}"),
            _ => format!("{id} is rendered twice"),
        };
        repeats.push(Diagnostic::error(message).at(second).related(first, "first rendered here"));
    }
    fail_with(repeats)?;
    Ok(drafts)
}

fn unknown_kinds(guessed: &[(String, Origin)]) -> Option<Diagnostic> {
    let kinds = abridged(guessed.iter().map(|(kind, _)| kind), MAX_ERRORS, ", ");
    let subject = if guessed.len() == 1 { format!("the kind {kinds} is") } else { format!("the kinds {kinds} are") };
    Some(Diagnostic::warning(format!("{subject} unknown, and taken to be namespaced")).at(&guessed.first()?.1))
}

pub fn fail_with(errors: impl IntoIterator<Item = Diagnostic>) -> Result<()> {
    Diagnostic::all(errors.into_iter().take(MAX_ERRORS))
}

fn settle_metadata(Draft { id, root }: &mut Draft, scope: Scope, target_namespace: &str) {
    // Only a dump has a uid, and its status is the old cluster's.
    if root.at(&["metadata", "uid"]).is_some() {
        root.remove("status");
        if let Some(all) = root.at_mut(&["metadata", "annotations"]) {
            for name in SERVER_ANNOTATIONS {
                all.remove(name);
            }
        }
        if root.at(&["metadata", "annotations"]).is_some_and(|all| all.is_blank())
            && let Some(metadata) = root.get_mut("metadata")
        {
            metadata.remove("annotations");
        }
    }
    let Some(metadata) = root.get_mut("metadata") else { return };
    for field in SERVER_METADATA {
        metadata.remove(field);
    }
    if scope == Scope::Cluster {
        *id = id.in_namespace("");
        metadata.remove("namespace");
    } else if id.namespace.is_empty() {
        *id = id.in_namespace(target_namespace);
        metadata.entry("namespace", &Origin::default()).value = target_namespace.into();
    }
}

/// The id with the namespace as written, which may be none.
pub fn written_id(root: &Node) -> Result<ObjectId> {
    if root.as_map().is_none() {
        let message = format!("a document must be a Kubernetes object, but this one's type is {}", root.type_name());
        return Err(Diagnostic::error(message).at(&root.origin));
    }
    // These texts become the path of a request, so none may hold anything that changes its meaning.
    let is_word = |text: &str, others: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    let kind = text_at(root, &["kind"], |kind| is_word(kind, "-"))?;
    let api_version = text_at(root, &["apiVersion"], |text| text.splitn(2, '/').all(|part| is_word(part, "-.")))?;
    let is_name =
        |name: &str| !matches!(name, "." | "..") && !name.contains(|c: char| "/%".contains(c) || c.is_control());
    let name = text_at(root, &["metadata", "name"], is_name).map_err(|error| {
        match root.at(&["metadata", "generateName"]) {
            Some(_) => error.help("`generateName` would make a new object on every apply; set `name`"),
            None => error,
        }
    })?;
    let namespace = match root.at(&["metadata", "namespace"]) {
        Some(node) if !node.is_null() && node.as_str() != Some("") => {
            text_at(root, &["metadata", "namespace"], |namespace| is_word(namespace, "-"))?
        }
        _ => "",
    };
    let group = split_api_version(api_version).0;
    Ok(ObjectId::new(group, kind, namespace, name))
}

fn text_at<'a>(root: &'a Node, keys: &[&str], is_valid: impl Fn(&str) -> bool) -> Result<&'a str> {
    let field = || keys.join(".");
    let Some(node) = root.at(keys).filter(|node| !node.is_null() && node.as_str() != Some("")) else {
        let (key, parents) = keys.split_last().unwrap_or((&"", &[]));
        let present = root.at(parents).unwrap_or(root).entries().map(|(key, _)| key.to_string());
        let error = Diagnostic::error(format!("the document has no `{}`", field())).at(start(root));
        return Err(match crate::yaml::did_you_mean(key, present) {
            Some(typo) => error.help(format!("is `{typo}` a misspelling of it?")),
            None => error,
        });
    };
    let error = match node.as_str() {
        Some(text) if is_valid(text) => return Ok(text),
        Some(text) => Diagnostic::error(format!("`{text}` is not a valid `{}`", field())),
        None => Diagnostic::error(format!("`{}` must be a string, but its type is {}", field(), node.type_name())),
    };
    Err(error.at(node.origin.or(start(root))))
}
