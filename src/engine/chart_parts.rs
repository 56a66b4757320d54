//! What a chart's documents are besides plain objects: definitions from `crds/`, and hooks that are not always run.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::hooks::hook_of;
use super::object::{Draft, is_definition};
use super::source::Crds;
use crate::k8s::ObjectId;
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
pub struct Sorted {
    pub objects: Vec<Draft>,
    /// The delete and rollback hooks.
    pub occasional: Vec<Draft>,
    pub tests: Vec<Draft>,
    /// The policy for each definition that is from a chart's `crds/`.
    pub crds: HashMap<ObjectId, Crds>,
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

    pub fn sort_out(&self, drafts: Vec<Draft>, identities: Vec<Identity>, follows_argo: bool) -> Sorted {
        let mut sorted = Sorted::default();
        for (draft, identity) in drafts.into_iter().zip(identities) {
            // An overlay may have given a hook other events.
            let hook = || hook_of(&draft.root, follows_argo).filter(|hook| !hook.is_for_install_or_upgrade());
            match self.by_identity.get(&identity) {
                Some(Part::Definition(crds)) => {
                    sorted.crds.insert(draft.id.clone(), *crds);
                    sorted.objects.push(draft);
                }
                Some(Part::Occasional(_)) => match hook() {
                    Some(hook) if hook.is_only_a_test() => sorted.tests.push(draft),
                    Some(_) => sorted.occasional.push(draft),
                    None => sorted.objects.push(draft),
                },
                None => sorted.objects.push(draft),
            }
        }
        sorted
    }

    /// Starts over without the next sort of hooks, and returns it. `None` if the render had no more to do without.
    pub fn leave_out_more(&mut self) -> Option<Occasional> {
        let has = |hook: &Occasional| self.by_identity.values().any(|part| *part == Part::Occasional(*hook));
        let next = [Occasional::Test, Occasional::DeleteOrRollback].into_iter().find(has)?;
        *self = Self { left_out: Some(next), ..Self::default() };
        Some(next)
    }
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
