//! Recognises a render that the first release stored, so that an upgrade gives no chart new random values.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::answers::Answers;
use crate::apply::{Digest, Render};
use crate::engine::{Cluster, Consumers, counts_outside};
use crate::fetch::{RemoteBase, Resolved};
use crate::state::{Packed, is_like};
use crate::yaml::{Node, Origin, Result};

/// Stored renders whose digest of the inputs is of the first release's kind.
pub struct Earlier {
    /// Each with that digest.
    pub renders: Vec<(Digest, Packed)>,
    /// Whether the first release had nothing left to apply, so that a value which is random can be taken as unchanged.
    pub was_up_to_date: bool,
}

impl Earlier {
    /// The old digests that stand for this render. `first` is the one that the first release would give its inputs.
    pub(super) fn matching(
        &self,
        first: Digest,
        fresh: &Render,
        again: impl FnOnce() -> Option<Render>,
    ) -> Vec<Digest> {
        if self.renders.iter().any(|(inputs, _)| *inputs == first) {
            return vec![first];
        }
        let again = LazyCell::new(again);
        let is_it = |stored: Render| {
            is_like(&stored, fresh, fresh)
                || (self.was_up_to_date && again.as_ref().is_some_and(|again| is_like(&stored, fresh, again)))
        };
        let alike = self.renders.iter().filter(|(_, packed)| packed.render().is_some_and(is_it));
        alike.map(|(inputs, _)| *inputs).chain([first]).collect()
    }
}

/// The digest that the first release would store. It read the outside config while it rendered, so that is read here.
pub(super) fn inputs(resolved: &Resolved, render: &Render, answers: &Answers, bases: &[RemoteBase]) -> Result<Digest> {
    let checksums = resolved.input.pipeline.checksums.clone().unwrap_or_default();
    if checksums.enabled != Some(false) && checksums.external != Some(false) {
        let consumers = Consumers::new(&checksums)?;
        let mut read = BTreeSet::new();
        for manifest in render.manifests.iter().filter(|manifest| consumers.is_of_first_format(&manifest.id)) {
            let root = Node::from_json(&manifest.value(), &Origin::default());
            let consumer = consumers.consumer(&manifest.id, root);
            if !consumer.opts_out || consumer.keeps_checksum {
                read.extend(consumer.uses.iter().map(|used| used.config(&manifest.id)));
            }
        }
        for config in read.iter().filter(|config| counts_outside(&config.name) && render.get(config).is_none()) {
            answers.find(config, true)?;
        }
    }
    Ok(Digest::of(&resolved.input.key, [resolved.first_format_digest(answers.digest(), bases)]))
}
