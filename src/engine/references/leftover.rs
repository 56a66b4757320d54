//! Finds old names that a rename has left behind, in fields that look like references and have no rule.

use std::collections::{HashMap, HashSet};

use super::change::{Change, Ids};
use super::rules::Rules;
use crate::engine::object::MAX_REPORTED;
use crate::k8s::{ObjectId, Scope};
use crate::yaml::{Diagnostic, Node, Path, Segment};

/// By the namespace that it is in now and its old name, each renamed object before and after.
type Renamed<'a> = HashMap<(&'a str, &'a str), Vec<(&'a ObjectId, &'a ObjectId)>>;

struct Search<'a> {
    renamed: &'a Renamed<'a>,
    referrer: &'a ObjectId,
    /// `None` is any item of a list.
    trail: Vec<Option<&'a str>>,
    found: Vec<(Path, &'a Node, &'a ObjectId, &'a ObjectId)>,
}

pub fn warnings(rules: &Rules, change: &Change, ids: &[Ids]) -> Vec<Diagnostic> {
    let current: HashSet<_> =
        ids.iter().flat_map(|ids| &ids.new).map(|id| (&id.kind, &id.namespace, &id.name)).collect();
    let mut renamed = Renamed::new();
    for (old, new) in ids.iter().filter_map(|ids| ids.old.as_ref().zip(ids.new.as_ref())) {
        if old.kind == new.kind && !current.contains(&(&old.kind, &new.namespace, &old.name)) {
            renamed.entry((&new.namespace, &old.name)).or_default().push((old, new));
        }
    }
    let mut reported = HashSet::new();
    let mut warnings = Vec::new();
    for (document, id) in change.after.iter().zip(ids).filter_map(|(document, ids)| Some((document, ids.new.as_ref()?)))
    {
        let is_custom = !renamed.is_empty() && Scope::of_built_in(&id.group, &id.kind).is_none();
        let Some(spec) = document.root.get("spec").filter(|_| is_custom && warnings.len() < MAX_REPORTED) else {
            continue;
        };
        let mut search = Search { renamed: &renamed, referrer: id, trail: vec![Some("spec")], found: Vec::new() };
        search.visit(spec, spec);
        for (path, node, old, new) in search.found.into_iter().filter(|(path, ..)| !rules.covers(id, path)) {
            if reported.insert((&id.kind, path.to_string(), &old.kind)) {
                let from = format!("{{group: {}, kind: {}, path: {:?}}}", id.group, id.kind, path.to_string());
                warnings.push(
                    Diagnostic::warning(format!("{id} still has the old name of {new}")).at(&node.origin).help(
                        format!("to follow it, add {{from: {from}, to: {{kind: {}}}}} to references.rules", old.kind),
                    ),
                );
            }
        }
    }
    warnings
}

impl<'a> Search<'a> {
    /// `holder` is the last map on the way.
    fn visit(&mut self, node: &'a Node, holder: &'a Node) {
        if let Some(text) = node.as_str() {
            let namespace = holder.str_at(&["namespace"]).unwrap_or(&self.referrer.namespace);
            let mut namesakes = [namespace, ""].into_iter().filter_map(|it| self.renamed.get(&(it, text))).flatten();
            if let Some((old, new)) =
                namesakes.find(|(old, new)| *new != self.referrer && self.names(&old.kind, holder))
            {
                let path = self.trail.iter().map(|key| key.map_or(Segment::Each, |key| Segment::Key(key.into())));
                self.found.push((Path(path.collect()), node, old, new));
            }
        }
        let fields = node.entries().filter_map(|(key, child)| Some((Some(key.as_str()?), child, node)));
        for (key, child, holder) in fields.chain(node.items().iter().map(|item| (None, item, holder))) {
            self.trail.push(key);
            self.visit(child, holder);
            self.trail.pop();
        }
    }

    /// Whether the field is called after the kind, or is a `name` in a map that is, or that says the kind.
    fn names(&self, kind: &str, holder: &Node) -> bool {
        let mut keys = self.trail.iter().rev().flatten();
        let is_called_after = |key: &&str| {
            let key = key.to_lowercase();
            let key = key.strip_suffix('s').filter(|_| !kind.ends_with('s')).unwrap_or(&key);
            ["", "name", "ref", "keyref"].iter().any(|end| key.ends_with(&(kind.to_lowercase() + end)))
        };
        match (keys.next(), holder.str_at(&["kind"])) {
            (Some(&"name"), Some(written)) => written == kind,
            (Some(&"name"), None) => keys.next().is_some_and(is_called_after),
            (key, _) => key.is_some_and(is_called_after),
        }
    }
}
