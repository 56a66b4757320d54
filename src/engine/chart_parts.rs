//! What a chart's documents are besides plain objects: definitions from `crds/`, and hooks that are not always run.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::source::Crds;
use crate::yaml::{Document, Identity, Node};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Definition(Crds),
    Occasional(Occasional),
}

/// A hook that no install or upgrade runs. An overlay may not expect it, and is not to fail over it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Occasional {
    Test,
    DeleteOrRollback,
}

#[derive(Default)]
pub struct ChartParts {
    by_identity: HashMap<Identity, Part>,
    /// Such hooks, and those before them in the enum, are left out of the render.
    left_out: Option<Occasional>,
}

impl ChartParts {
    /// Notes what a document is, and returns whether it takes part in the render.
    pub fn admit(&mut self, document: &Document, part: Part) -> bool {
        let is_left_out = match part {
            Part::Definition(crds) => crds == Crds::Skip,
            Part::Occasional(hook) => Some(hook) <= self.left_out,
        };
        if !is_left_out {
            self.by_identity.insert(document.identity, part);
        }
        !is_left_out
    }

    pub fn get(&self, identity: Identity) -> Option<Part> {
        self.by_identity.get(&identity).copied()
    }

    /// Starts over without the next sort of hooks, and returns it. `None` if the render had no more to do without.
    pub fn leave_out_more(&mut self) -> Option<Occasional> {
        let has = |hook: &Occasional| self.by_identity.values().any(|part| *part == Part::Occasional(*hook));
        let next = [Occasional::Test, Occasional::DeleteOrRollback].into_iter().find(has)?;
        *self = Self { left_out: Some(next), ..Self::default() };
        Some(next)
    }
}

pub fn is_definition(root: &Node) -> bool {
    root.str_at(&["kind"]) == Some("CustomResourceDefinition")
        && root.str_at(&["apiVersion"]).is_some_and(|version| version.starts_with("apiextensions.k8s.io/"))
}

/// Drops each definition that repeats an earlier one exactly, as those of a subchart under two aliases do.
pub fn collapse_definitions(documents: &mut Vec<Document>) {
    let mut first_by_name = HashMap::<String, Node>::new();
    documents.retain(|Document { root, .. }| {
        let Some(name) = root.str_at(&["metadata", "name"]).filter(|_| is_definition(root)) else { return true };
        match first_by_name.entry(name.to_owned()) {
            Entry::Occupied(first) => first.get() != root,
            Entry::Vacant(vacant) => {
                vacant.insert(root.clone());
                true
            }
        }
    });
}
