//! Which values may break their chart's schema: those that the first release applied, since it checked none.

use super::admission::Offer;
use super::release::State;
use crate::apply::Digest;

impl State {
    /// Whether the first release has stored this very render, and it has yet to be recognised.
    pub fn is_from_first_release(&self, offer: &Offer) -> bool {
        self.in_first_format().iter().any(|revision| offer.formerly.contains(&revision.inputs))
    }

    /// `subject` covers a chart and its values, so a change to either ends it.
    pub fn tolerates(&self, subject: Digest) -> bool {
        self.tolerated.contains(&subject)
    }

    pub fn tolerate(&mut self, subject: Digest) {
        if !self.tolerates(subject) {
            self.tolerated.push(subject);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Key;
    use crate::state::Revision;

    #[test]
    fn only_a_render_that_the_first_release_stored_is_tolerated() {
        let digest = |text: &str| Digest::of(&Key::new("test"), [text]);
        for (render_digest, formerly, expected) in
            [(None, "old", true), (None, "other", false), (Some(digest("render")), "old", false)]
        {
            let revision = Revision { inputs: digest("old"), render_digest, ..Revision::default() };
            let state = State { revisions: vec![revision], ..State::default() };
            let offer = Offer { formerly: vec![digest(formerly)], ..Offer::default() };
            assert_eq!(state.is_from_first_release(&offer), expected, "{formerly}");
        }
    }
}
