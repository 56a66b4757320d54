//! The engine gets a spec's `values` as a file of their own. This leads its lines back to where the user wrote them.

use std::collections::HashMap;

use crate::engine::{Explanation, Input};
use crate::yaml::{self, Node, Path, SourceFile};

/// The better place for each `file:line` of the engine's.
pub struct Places(HashMap<String, String>);

impl Places {
    pub fn new(input: &Input, document: Option<&Node>) -> Self {
        let mut places = Self(HashMap::new());
        for layer in input.layers().filter(|layer| layer.name.starts_with("spec.")) {
            // Such a layer's name is its path in the release, or in a set's template.
            let roots = document.into_iter().flat_map(|root| [Some(root), root.at(&["spec", "template"])]).flatten();
            let path = layer.name.parse::<Path>().unwrap_or_default();
            let written = roots.flat_map(|root| path.select(root)).next();
            if let Ok(given) =
                SourceFile::decode(&layer.name, &layer.bytes).and_then(|file| yaml::read_one(&file.into()))
            {
                places.add(&given, written, &layer.name);
            }
        }
        places
    }

    /// Without a file, a line number would mean nothing.
    fn add(&mut self, given: &Node, written: Option<&Node>, layer: &str) {
        let place = written.map_or_else(|| layer.to_owned(), |node| node.origin.to_string());
        self.0.insert(given.origin.to_string(), place);
        for (key, child) in given.entries() {
            self.add(child, written.and_then(|node| node.get(&key.to_string())), layer);
        }
        for (index, item) in given.items().iter().enumerate() {
            self.add(item, written.and_then(|node| node.items().get(index)), layer);
        }
    }

    pub fn apply(&self, explanation: &mut Explanation) {
        for step in explanation.fields.iter_mut().flat_map(|field| &mut field.steps) {
            for place in step.place.iter_mut().chain(step.values.iter_mut().map(|used| &mut used.place)) {
                if let Some(better) = self.0.get(place) {
                    place.clone_from(better);
                }
            }
        }
    }
}
