//! Explicit references: `ref.to` leaves a token in the tree, which is resolved once every overlay has run.
//!
//! A token is a string, so it passes unharmed through every dialect.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use smol_str::{SmolStr, format_smolstr};
use starlark::values::ValueLike;

use super::annotations::Annotation;
use super::overlay::{self, Matcher, is_subset};
use super::runtime::{Eval, Runtime};
use super::values::expect;
use crate::k8s::{Scope, split_api_version};
use crate::yaml::{Diagnostic, Document, Identity, Node, Origin, Path, Result, Segment, Value};

/// A private-use character that starts every token.
const TOKEN: char = '\u{10FF00}';
pub const DEFINITION: &str = "schema/definition";

/// One field of one object, to be read when that object is final.
pub struct Reference {
    token: SmolStr,
    by: Selector,
    path: Path,
    origin: Origin,
}

/// A field that a `@schema/definition` makes a reference in every object of a kind.
pub struct ReferenceType {
    pub api_version: String,
    pub kind: String,
    pub path: Path,
    /// Without it, the field is a map with its own `kind`.
    pub to: Option<String>,
}

/// A matcher as plain data, which outlives the interpreter and so can find a target in another source.
enum Selector {
    Subset(Value),
    All(Vec<Selector>),
    Any(Vec<Selector>),
    Not(Box<Selector>),
    /// What a function matched among the documents of its own render.
    Among(HashSet<Identity>),
}

/// What a render has asked for so far.
#[derive(Default)]
pub(super) struct Requests<'v> {
    pending: RefCell<Vec<(SmolStr, starlark::values::Value<'v>, Path, Origin)>>,
    pub types: RefCell<Vec<ReferenceType>>,
    pub is_loaded: Cell<bool>,
}

impl<'v> Requests<'v> {
    pub fn add(&self, by: starlark::values::Value<'v>, path: Path, origin: &Origin) -> Value {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let token = format_smolstr!("{TOKEN}ref.to#{}", NEXT.fetch_add(1, Ordering::Relaxed));
        self.pending.borrow_mut().push((token.clone(), by, path, origin.clone()));
        token.into()
    }

    /// Takes the references, whose functions are asked about `documents`.
    pub fn take(&self, eval: &mut Eval<'v, '_, '_>, documents: &[Document]) -> Result<Vec<Reference>> {
        let settle = |(token, by, path, origin)| {
            Ok(Reference { by: Selector::of(eval, by, documents, &origin)?, token, path, origin })
        };
        self.pending.take().into_iter().map(settle).collect()
    }

    /// Reads the reference fields of a `@schema/definition` document.
    pub fn define(&self, runtime: &Runtime<'v>, definition: &Annotation<'v>, document: &Node) -> Result<()> {
        let name = definition.args.with_keywords(&["name"]).and_then(|[]| definition.args.option::<&str>("name"));
        let name = name.map_err(|error| definition.blame(error))?.and_then(|name| name.rsplit_once('/'));
        let name = name.ok_or_else(|| definition.error(r#"needs name="<apiVersion>/<Kind>""#))?;
        self.find_fields(runtime, name, document, &mut Path::default())
    }

    fn find_fields(&self, runtime: &Runtime<'v>, name: (&str, &str), node: &Node, path: &mut Path) -> Result<()> {
        let annotations = runtime.annotations.of(node);
        if let Some(typed) = annotations.get("schema/type").filter(|typed| !typed.args.positional.is_empty()) {
            let to = reference_target(typed, node).map_err(|error| typed.blame(error))?;
            self.types.borrow_mut().push(ReferenceType {
                api_version: name.0.into(),
                kind: name.1.into(),
                path: path.clone(),
                to,
            });
            return Ok(());
        }
        let entries = node.entries().map(|(key, child)| (Segment::from(key), child));
        for (segment, child) in entries.chain(node.items().iter().map(|item| (Segment::Each, item))) {
            path.0.push(segment);
            self.find_fields(runtime, name, child, path)?;
            path.0.pop();
        }
        Ok(())
    }
}

fn reference_target(Annotation { args, .. }: &Annotation<'_>, field: &Node) -> Result<Option<String>> {
    let [kind] = args.with_keywords(&["to"])?;
    match (expect::<&str>(kind)?, args.option::<&str>("to")?) {
        ("reference", None) if field.as_str().is_some() => {
            Err(Diagnostic::error(r#"a string field needs to="<Kind>""#))
        }
        ("reference", to) => Ok(to.map(str::to_owned)),
        (other, _) => Err(Diagnostic::error(format!("unknown type `{other}`")).suggest(other, ["reference"])),
    }
}

/// Text that is made from a token, such as its base64, could never be resolved.
pub(super) fn refuse_token(text: &str) -> Result<()> {
    if text.contains(TOKEN) { Err(too_early()) } else { Ok(()) }
}

pub(super) fn refuse_tokens(value: &Value) -> Result<()> {
    if has_token(value) { Err(too_early()) } else { Ok(()) }
}

fn too_early() -> Diagnostic {
    Diagnostic::error("a `ref.to` has no value until all overlays have run, so it can only be a whole field")
}

impl Selector {
    fn of<'v>(
        eval: &mut Eval<'v, '_, '_>,
        by: starlark::values::Value<'v>,
        documents: &[Document],
        origin: &Origin,
    ) -> Result<Self> {
        let mut each = |all: &[starlark::values::Value<'v>]| {
            all.iter().map(|by| Self::of(eval, *by, documents, origin)).collect::<Result<Vec<_>>>()
        };
        Ok(match by.downcast_ref::<Matcher>() {
            Some(Matcher::Subset(wanted)) => Self::Subset(wanted.clone()),
            Some(Matcher::All) => Self::All(Vec::new()),
            Some(Matcher::And(all)) => Self::All(each(all)?),
            Some(Matcher::Or(any)) => Self::Any(each(any)?),
            Some(Matcher::Not(by)) => Self::Not(Box::new(Self::All(each(&[*by])?))),
            _ => {
                let roots = documents.iter().map(|document| (None, &document.root));
                let matched = overlay::select(eval, by, roots, &Node::new(Value::Null, origin))?;
                Self::Among(matched.into_iter().map(|index| documents[index].identity).collect())
            }
        })
    }

    fn matches(&self, document: &Document) -> bool {
        match self {
            Self::Subset(wanted) => is_subset(wanted, &document.root),
            Self::All(all) => all.iter().all(|by| by.matches(document)),
            Self::Any(any) => any.iter().any(|by| by.matches(document)),
            Self::Not(by) => !by.matches(document),
            Self::Among(identities) => identities.contains(&document.identity),
        }
    }

    /// The name that every match has, if the selector says.
    fn name(&self) -> Option<&str> {
        match self {
            Self::Subset(wanted) => wanted.str_at(&["metadata", "name"]),
            Self::All(all) => all.iter().find_map(Self::name),
            _ => None,
        }
    }
}

struct Resolver<'a> {
    by_token: HashMap<&'a str, &'a Reference>,
    first_written: &'a [Document],
    by_first_name: HashMap<&'a str, Vec<&'a Document>>,
    current: HashMap<Identity, Node>,
    default_namespace: &'a str,
    /// `None` while it is being resolved.
    resolved: HashMap<&'a str, Option<Value>>,
}

/// Replaces every token in `documents`. Targets are found among `first_written`, and read from `documents`.
pub fn resolve_references(
    references: &[Reference],
    first_written: &[Document],
    documents: &mut [Document],
    default_namespace: &str,
) -> Result<()> {
    let mut resolver = Resolver {
        by_token: references.iter().map(|reference| (reference.token.as_str(), reference)).collect(),
        first_written,
        by_first_name: HashMap::new(),
        current: documents.iter().map(|document| (document.identity, document.root.clone())).collect(),
        default_namespace,
        resolved: HashMap::new(),
    };
    for document in first_written {
        let name = document.root.str_at(&["metadata", "name"]).unwrap_or_default();
        resolver.by_first_name.entry(name).or_default().push(document);
    }
    documents.iter_mut().try_for_each(|document| resolver.fill(&mut document.root))
}

fn has_token(value: &Value) -> bool {
    let mut members = value
        .entries()
        .flat_map(|(key, child)| [key, &child.value])
        .chain(value.items().iter().map(|item| &item.value));
    value.as_str().is_some_and(|text| text.contains(TOKEN)) || members.any(has_token)
}

impl<'a> Resolver<'a> {
    fn fill(&mut self, node: &mut Node) -> Result<()> {
        if !has_token(node) {
            return Ok(());
        }
        if let Some(text) = node.as_str() {
            match self.by_token.get(text).copied() {
                Some(reference) => node.value = self.value_of(reference)?,
                None => refuse_token(text).map_err(|error| error.at(&node.origin))?,
            }
            return Ok(());
        }
        node.entries().try_for_each(|(key, child)| {
            refuse_token(key.as_str().unwrap_or_default()).map_err(|error| error.at(&child.origin))
        })?;
        node.as_seq_mut().into_iter().flatten().try_for_each(|item| self.fill(item))?;
        node.as_map_mut().into_iter().flat_map(|map| map.values_mut()).try_for_each(|child| self.fill(child))
    }

    fn value_of(&mut self, reference: &'a Reference) -> Result<Value> {
        match self.resolved.get(reference.token.as_str()) {
            Some(Some(value)) => return Ok(value.clone()),
            Some(None) => return Err(Diagnostic::error("ref.to: the references form a cycle").at(&reference.origin)),
            None => self.resolved.insert(&reference.token, None),
        };
        let mut field = self.field(reference).map_err(|error| error.context("ref.to").at(&reference.origin))?;
        self.fill(&mut field).map_err(|error| error.related(&reference.origin, "needed by this reference"))?;
        self.resolved.insert(&reference.token, Some(field.value.clone()));
        Ok(field.value)
    }

    fn field(&self, reference: &Reference) -> Result<Node> {
        let target = self.target(&reference.by)?;
        let root = self.current.get(&target.identity);
        let root = root.ok_or_else(|| {
            Diagnostic::error("an overlay removed the target").related(&target.root.origin, "the target")
        })?;
        let (group, kind) = (
            split_api_version(root.str_at(&["apiVersion"]).unwrap_or_default()).0,
            root.str_at(&["kind"]).unwrap_or_default(),
        );
        let has_namespace =
            !self.default_namespace.is_empty() && Scope::of_built_in(group, kind) != Some(Scope::Cluster);
        let selected = reference.path.select(root);
        let is_list = reference.path.0.contains(&Segment::Each);
        match (reference.path.to_string().as_str(), &selected[..]) {
            _ if is_list => Ok(Value::from(selected.into_iter().cloned().collect::<Vec<_>>()).into()),
            (_, [only]) => Ok((*only).clone()),
            ("apiGroup", []) => Ok(Value::from(group).into()),
            ("metadata.namespace", []) if has_namespace => Ok(Value::from(self.default_namespace).into()),
            (path, found) => {
                Err(Diagnostic::error(format!("the target has {} fields at `{path}`, expected 1", found.len()))
                    .related(&root.origin, "the target"))
            }
        }
    }

    fn target(&self, by: &Selector) -> Result<&'a Document> {
        let candidates = match by.name() {
            Some(name) => self.by_first_name.get(name).cloned().unwrap_or_default(),
            None => self.first_written.iter().collect(),
        };
        let mut matches = candidates.iter().copied().filter(|document| by.matches(document));
        match (matches.next(), matches.next()) {
            (Some(only), None) => Ok(only),
            (Some(one), Some(other)) => Err(Diagnostic::error("`by` matches several objects")
                .related(&one.root.origin, "this one")
                .related(&other.root.origin, "and this one")),
            (None, _) => {
                let error = Diagnostic::error("`by` matches no object")
                    .help("it is compared with objects as they were first written");
                let names =
                    self.first_written.iter().filter_map(|document| document.root.str_at(&["metadata", "name"]));
                let likely = by.name().and_then(|name| crate::yaml::did_you_mean(name, names));
                let near = likely
                    .as_ref()
                    .and_then(|name| self.by_first_name.get(name.as_str()))
                    .unwrap_or(&candidates)
                    .first();
                let error = near
                    .filter(|_| by.name().is_some())
                    .map_or(error.clone(), |near| error.related(&near.root.origin, "the closest"));
                Err(likely.map_or(error.clone(), |likely| error.help(format!("did you mean `{likely}`?"))))
            }
        }
    }
}
