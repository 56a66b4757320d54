//! Takes a tree through its text and back, and gives each node its origin again.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::expand::{Use, expand};
use crate::engine::context::Context;
use crate::engine::object::start;
use crate::engine::review::placeholder;
use crate::engine::spec::{AnyMap, Substitute};
use crate::yaml::{self, Diagnostic, Document, Map, Node, Origin, Result, SourceFile, Value, Writer, text, trace};

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

pub struct Substitution<'a> {
    context: &'a Context<'a>,
    spec: &'a Substitute,
    by_name: HashMap<String, Node>,
    has_stand_in: bool,
    /// The undefined names that have had their warning.
    reported: RefCell<HashSet<String>>,
}

impl<'a> Substitution<'a> {
    /// Without an overlay's index, it is `spec.substituteValues`.
    pub fn new(context: &'a Context<'a>, spec: &'a Substitute, overlay: Option<usize>) -> Result<Self> {
        let mut all =
            Self { context, spec, by_name: HashMap::new(), has_stand_in: false, reported: RefCell::default() };
        for from in context.input.variables.iter().filter(|from| from.overlay == overlay) {
            all.has_stand_in |= from.is_stand_in;
            for (name, bytes) in &from.data {
                let file = SourceFile::new(format!("{}, key {name}", from.name), "").with_secret(from.is_secret);
                all.define(name, &text::from_bytes(bytes), &Origin::new(&Arc::new(file), 0, 0))?;
            }
        }
        let owner =
            overlay.map_or("spec.substituteValues".into(), |index| format!("spec.overlays[{index}].substitute"));
        let inline = AnyMap(spec.values.iter().map(|(name, value)| (name.clone(), value.clone().into())).collect());
        let written = inline.to_node(&format!("{owner}.values"), "")?;
        for (name, value) in &spec.values {
            all.define(name, value, &written.get(name).unwrap_or(&written).origin)?;
        }
        Ok(all)
    }

    fn define(&mut self, name: &str, value: &str, origin: &Origin) -> Result<()> {
        if !is_name(name) {
            let help = "a name has letters, digits and `_`, and does not start with a digit";
            return Err(Diagnostic::error(format!("`{name}` is not a valid name for a variable"))
                .at(origin)
                .help(help));
        }
        self.by_name.insert(name.to_owned(), Node::new(value.replace('\n', ""), origin));
        Ok(())
    }

    pub fn objects(&self, mut documents: Vec<Document>) -> Result<Vec<Document>> {
        self.check_overrides()?;
        for Document { identity, root } in &mut documents {
            if ["labels", "annotations"].iter().any(|map| root.str_at(&["metadata", map, OPT_OUT]) == Some("disabled"))
            {
                continue;
            }
            if self.context.input.review.is_some() && self.depends_on_cluster(root) {
                self.context.unsubstituted.borrow_mut().entry(*identity).or_insert_with(|| root.clone());
            }
            *root = self.tree(root)?;
        }
        Ok(documents)
    }

    /// Where long text is folded decides what an empty variable leaves, so they stand as deep as in a HelmRelease.
    pub fn values(&self, values: Node) -> Result<Node> {
        let mut release = Node::new(Value::Null, &values.origin);
        *release.entry("spec", &values.origin).entry("values", &Origin::default()) = values.clone();
        Ok(self.tree(&release)?.at(&["spec", "values"]).cloned().unwrap_or_default())
    }

    /// A tenant could name a variable in a value, and read the set's Secret in the objects that it gets.
    fn check_overrides(&self) -> Result<()> {
        if self.spec.from.is_empty() {
            return Ok(());
        }
        for layer in self.context.input.layers().filter(|layer| layer.only.is_some()) {
            for document in layer.read()? {
                if let Some((_, origin)) = holders(&document).first() {
                    let message = "a namespace's override cannot hold a `$` while an overlay substitutes with `from`";
                    return Err(Diagnostic::error(message).at(origin));
                }
            }
        }
        Ok(())
    }

    fn depends_on_cluster(&self, root: &Node) -> bool {
        let is_from_cluster = |used: &Use<'_>| !self.spec.values.contains_key(used.name);
        !self.spec.from.is_empty() && holders(root).iter().any(|(text, _)| self.uses(text).iter().any(is_from_cluster))
    }

    fn expand<'t>(&self, text: &'t str) -> Result<(String, Vec<Use<'t>>)> {
        expand(text, &|name, has_default| match self.by_name.get(name) {
            Some(value) => value.to_string(),
            None if self.has_stand_in && !has_default && is_name(name) => placeholder(name),
            None => String::new(),
        })
    }

    fn uses<'t>(&self, text: &'t str) -> Vec<Use<'t>> {
        self.expand(text).map(|(_, uses)| uses).unwrap_or_default()
    }

    fn tree(&self, root: &Node) -> Result<Node> {
        let holders = holders(root);
        if holders.is_empty() || (self.by_name.is_empty() && !self.has_stand_in) {
            return Ok(root.clone());
        }
        let written = write(root);
        let (text, uses) = self.expand(&written).map_err(|error| {
            let culprit = holders.iter().find(|(text, _)| self.expand(text).is_err());
            error.at(culprit.map_or(start(root), |(_, origin)| origin))
        })?;
        for used in &uses {
            self.note(used, &holders);
        }
        // The reader's own error would quote the values.
        let mut new = read(text).map_err(|_| {
            let breaks = |text: &str| self.expand(&write(&in_map(text))).and_then(|(text, _)| read(text)).is_err();
            let culprit = holders.iter().find(|(text, _)| breaks(text));
            Diagnostic::error("with its variables replaced, this is not valid YAML")
                .at(culprit.map_or(start(root), |(_, origin)| origin))
                .help(
                    "a value goes into the YAML text as it is, so one with `: ` or a leading `*` needs its own quotes",
                )
        })?;
        self.restore(&mut new, root);
        Ok(new)
    }

    /// Keeps a secret out of messages, or warns of a variable that is not defined.
    fn note(&self, used: &Use<'_>, holders: &[(&str, &Origin)]) {
        let name = used.name;
        if let Some(value) = self.by_name.get(name) {
            if value.origin.file().is_some_and(|file| file.secret) {
                let mut secrets = self.context.looked_up.borrow_mut();
                secrets.add_yaml_text(&value.to_string());
                secrets.add_yaml_text(&used.result);
            }
            return;
        }
        if !used.is_needed || (self.has_stand_in && is_name(name)) || !self.reported.borrow_mut().insert(name.into()) {
            return;
        }
        let holder = holders.iter().find(|(text, _)| self.uses(text).iter().any(|it| it.name == name && it.is_needed));
        let (text, origin) = holder.map_or(("", Origin::default()), |(text, origin)| (*text, (*origin).clone()));
        // It may be a part of a password.
        let shown = if self.context.was_encrypted(text) { "(secret)" } else { name };
        let warning = Diagnostic::warning(format!("the variable `{shown}` is not defined, and becomes empty"));
        self.context.warn([warning.at(&origin).suggest(shown, self.by_name.keys().collect::<BTreeSet<_>>())]);
    }

    fn restore(&self, new: &mut Node, old: &Node) {
        new.origin = old.origin.clone();
        match (&mut new.value, &old.value) {
            (Value::Map(map), Value::Map(before)) => {
                let origin = &old.origin;
                let renamed = self.renamed_keys(before);
                for (key, child) in Arc::make_mut(map).iter_mut() {
                    match renamed.get(key).copied().or(before.get(key)) {
                        Some(old) => self.restore(child, old),
                        None => place(child, origin),
                    }
                }
            }
            (Value::Seq(items), Value::Seq(before)) if items.len() == before.len() => {
                for (item, old) in Arc::make_mut(items).iter_mut().zip(before.iter()) {
                    self.restore(item, old);
                }
            }
            (value, before) if value == before => {}
            // A float such as 1.0 is written as an integer.
            (Value::Int(_), Value::Float(_)) => new.value = old.value.clone(),
            _ => {
                let uses = self.uses(old.as_str().unwrap_or_default());
                let reads = uses.iter().filter_map(|used| Some((used.name, self.by_name.get(used.name)?)));
                place(new, &trace::substituted(&old.origin, reads).unwrap_or(old.origin.clone()));
            }
        }
    }

    /// The entries whose keys have variables, by what those keys become.
    fn renamed_keys<'m>(&self, map: &'m Map) -> HashMap<Value, &'m Node> {
        let mut renamed = HashMap::new();
        for (key, node) in map {
            if let Some(Ok((text, _))) = key.as_str().filter(|key| key.contains('$')).map(|key| self.expand(key)) {
                renamed.insert(yaml::resolve(&text, yaml::Flavor::Kubectl), node);
            }
        }
        renamed
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

/// The keys and strings that have a `$`.
fn holders(root: &Node) -> Vec<(&str, &Origin)> {
    fn collect<'a>(node: &'a Node, found: &mut Vec<(&'a str, &'a Origin)>) {
        let with_dollar = |value: &'a Value| value.as_str().filter(|text| text.contains('$'));
        found.extend(with_dollar(node).map(|text| (text, &node.origin)));
        for (key, child) in node.entries() {
            found.extend(with_dollar(key).map(|text| (text, &child.origin)));
            collect(child, found);
        }
        for item in node.items() {
            collect(item, found);
        }
    }
    let mut found = Vec::new();
    collect(root, &mut found);
    found
}

fn in_map(text: &str) -> Node {
    let mut root = Node::default();
    root.entry("key", &Origin::default()).value = text.into();
    root
}

fn write(root: &Node) -> String {
    let mut writer = Writer::folding();
    writer.document(root);
    writer.finish()
}

fn read(text: String) -> Result<Node> {
    yaml::read_one(&Arc::new(SourceFile::new("", text).with_secret(true)))
}

/// Gives the node and all in it this origin.
fn place(node: &mut Node, origin: &Origin) {
    node.origin = origin.clone();
    for child in node.as_map_mut().into_iter().flat_map(|map| map.values_mut()) {
        place(child, origin);
    }
    for item in node.as_seq_mut().into_iter().flatten() {
        place(item, origin);
    }
}
