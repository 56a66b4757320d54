//! The answers to one job's lookups. helm can run several times for it, and must find the same each time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::engine::{Cluster, Found, MAX_LOOKUP_BYTES};
use crate::files::Lookup;
use crate::yaml::{Diagnostic, Result};

const MAX_LOOKUPS: usize = 1000;

pub struct Lookups<'a> {
    cluster: &'a dyn Cluster,
    answers: RefCell<BTreeMap<Lookup, Found>>,
    bytes: Cell<usize>,
}

impl<'a> Lookups<'a> {
    pub fn new(cluster: &'a dyn Cluster) -> Self {
        Self { cluster, answers: RefCell::default(), bytes: Cell::new(0) }
    }

    pub fn get(&self, lookup: &Lookup) -> Result<Found> {
        let mut answers = self.answers.borrow_mut();
        if let Some(found) = answers.get(lookup) {
            return Ok(found.clone());
        }
        if answers.len() == MAX_LOOKUPS {
            return Err(Diagnostic::error(format!("the render is past its limit of {MAX_LOOKUPS} lookups")));
        }
        let found = self.cluster.look_up(lookup)?;
        if let Found::Present(Some(json)) = &found {
            self.bytes.set(self.bytes.get() + json.len());
        }
        if self.bytes.get() > MAX_LOOKUP_BYTES {
            let limit = MAX_LOOKUP_BYTES >> 20;
            return Err(Diagnostic::error(format!("what the render looks up is past the limit of {limit} MiB")));
        }
        answers.insert(lookup.clone(), found.clone());
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Offline;

    #[test]
    fn only_so_many_different_things_are_looked_up() {
        let lookups = Lookups::new(&Offline);
        let named = |name: usize| Lookup {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            namespace: String::new(),
            name: name.to_string(),
        };
        assert!((0..MAX_LOOKUPS).chain([0]).all(|name| lookups.get(&named(name)).is_ok()));
        assert!(lookups.get(&named(MAX_LOOKUPS)).is_err());
    }
}
