//! Documents before and after a step. An identity in both is one object.

use std::collections::HashMap;

use crate::k8s::{self, ObjectId};
use crate::yaml::{Document, Identity, Node, Result};
use crate::ytt::Output;

#[derive(Default)]
pub struct Change {
    pub after: Vec<Document>,
    before: HashMap<Identity, Node>,
    circles: HashMap<Identity, Circle>,
}

/// The documents that were written with each other in view. Among several targets, a reference means the nearest.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Circle {
    pub source: usize,
    /// A library's output, or the input of one `overlay.apply`.
    pub batch: Option<Identity>,
}

/// The ids of a document before and after, where it had any.
pub struct Ids {
    pub old: Option<ObjectId>,
    pub new: Option<ObjectId>,
}

/// The identity of a list's item, by the list, its length and the item's place. So it lasts while the list keeps its shape.
type ItemIdentities = HashMap<(Identity, usize, usize), Identity>;

impl Change {
    pub fn of_sources(outputs: Vec<Output>) -> Self {
        let mut change = Self::default();
        let mut items = HashMap::new();
        for (source, output) in outputs.into_iter().enumerate() {
            change.remember(flatten(output.before_overlays, &mut items));
            for document in output.documents {
                let circle = Circle { source, batch: output.batches.get(&document.identity).copied() };
                let flat = flatten(vec![document], &mut items);
                change.circles.extend(flat.iter().map(|document| (document.identity, circle)));
                change.after.extend(flat);
            }
        }
        change
    }

    pub fn of_overlay(before: Vec<Document>, after: Vec<Document>) -> Self {
        let mut change = Self { after: flatten(after, &mut HashMap::new()), ..Self::default() };
        change.remember(before);
        change
    }

    /// Takes an output's documents as they are, for a caller that prints them.
    pub fn keeping_lists(output: &mut Output) -> Self {
        let circles =
            output.batches.iter().map(|(document, batch)| (*document, Circle { source: 0, batch: Some(*batch) }));
        let mut change =
            Self { circles: circles.collect(), after: std::mem::take(&mut output.documents), ..Self::default() };
        change.remember(std::mem::take(&mut output.before_overlays));
        change
    }

    fn remember(&mut self, before: Vec<Document>) {
        self.before.extend(before.into_iter().map(|document| (document.identity, document.root)));
    }

    pub fn before(&self, document: &Document) -> Option<&Node> {
        self.before.get(&document.identity)
    }

    pub fn circle(&self, document: &Document) -> Circle {
        self.circles.get(&document.identity).copied().unwrap_or_default()
    }

    /// Whether the step changed any document that it was given.
    pub fn is_any(&self) -> bool {
        self.after.iter().any(|document| self.before(document).is_some_and(|old| *old != document.root))
    }

    /// In the order of `after`.
    pub fn ids(&self, id_of: impl Fn(&Node) -> Result<Option<ObjectId>>) -> Result<Vec<Ids>> {
        let ids = |document: &Document| {
            let old = self.before(document).map(&id_of).transpose()?.flatten();
            Ok(Ids { old, new: id_of(&document.root)? })
        };
        self.after.iter().map(ids).collect()
    }
}

/// Drops empty documents, and replaces each `kind: List` by its items.
fn flatten(documents: Vec<Document>, identities: &mut ItemIdentities) -> Vec<Document> {
    let mut flat = Vec::with_capacity(documents.len());
    for document in documents.into_iter().filter(|document| !document.root.is_blank()) {
        let Some(items) = k8s::list_items(&document.root) else {
            flat.push(document);
            continue;
        };
        let items = items.iter().enumerate().map(|(index, item)| Document {
            identity: *identities.entry((document.identity, items.len(), index)).or_insert_with(Identity::fresh),
            root: item.clone(),
        });
        flat.extend(flatten(items.collect(), identities));
    }
    flat
}
