//! Whether a render calls for a new revision, and what a rollback returns to and holds back.

use std::sync::Arc;

use super::release::{Outcome, Rejection, Revision, State};
use crate::apply::Digest;
use crate::engine::ChartNotes;
use crate::k8s::Occasion;

/// What is known of a fresh render.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub render: Digest,
    pub inputs: Digest,
    pub capabilities: Option<Digest>,
    pub charts: Option<Arc<ChartNotes>>,
    pub is_sensitive: bool,
    /// A person asked for it, which also gives a failed revision another try.
    pub is_requested: bool,
    /// The `inputs` under which the first release knew this same render.
    pub formerly: Vec<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Novelty {
    New,
    /// It is the current render, perhaps from other inputs.
    Current,
    /// Only the cluster's APIs differ. They come and go all the time, and must not give a chart new random values.
    OtherCapabilities,
    /// The same inputs rendered differently, so the stored render stays in force.
    Unstable,
    RolledBack,
}

/// A stored revision to make current again.
#[derive(Debug, PartialEq)]
pub struct Rollback {
    pub to: Revision,
    pub rejection: Option<Rejection>,
}

impl State {
    /// The revisions of the first release that a new render is compared with: the current and the rejected one.
    pub fn in_first_format(&self) -> Vec<&Revision> {
        let is_rejected = |old: &&Revision| self.rejected.as_ref().is_some_and(|it| it.inputs == old.inputs);
        let both = self.current().into_iter().chain(self.revisions.iter().rfind(is_rejected));
        both.filter(|revision| revision.render_digest.is_none()).collect()
    }

    /// Gives what the first release stored of this render the digests that it has today.
    pub fn recognise(&mut self, offer: &Offer) {
        for revision in self.revisions.iter_mut().filter(|old| offer.formerly.contains(&old.inputs)) {
            revision.inputs = offer.inputs;
            revision.render_digest = Some(offer.render);
        }
        if let Some(rejected) = self.rejected.as_mut().filter(|old| offer.formerly.contains(&old.inputs)) {
            rejected.inputs = offer.inputs;
            rejected.render = Some(offer.render);
        }
    }

    /// `rolls_back` is whether the spec still asks for automatic rollbacks. If not, one no longer holds.
    pub fn novelty(&self, offer: &Offer, rolls_back: bool) -> Novelty {
        let rejected = self.rejected.as_ref().filter(|rejected| rolls_back || rejected.is_by_hand);
        if rejected.is_some_and(|rejected| rejected.inputs == offer.inputs || rejected.render == Some(offer.render)) {
            return Novelty::RolledBack;
        }
        let Some(current) = self.current() else { return Novelty::New };
        // Where only a restart has failed, the render and its hooks have done their work.
        let has_worked = self.last_healthy().is_some_and(|good| good.shown_digest() == current.shown_digest());
        if offer.is_requested && matches!(current.outcome, Outcome::Failed(_)) && !(current.is_restart && has_worked) {
            Novelty::New
        } else if current.render_digest == Some(offer.render) {
            Novelty::Current
        } else if current.inputs != offer.inputs {
            Novelty::New
        } else if current.capabilities == offer.capabilities {
            Novelty::Unstable
        } else if offer.is_requested {
            Novelty::New
        } else {
            Novelty::OtherCapabilities
        }
    }

    /// Notes a render that calls for no new revision. The revision keeps the versions of the sources that made it.
    pub fn accept(&mut self, offer: &Offer, novelty: Novelty) {
        if matches!(novelty, Novelty::New | Novelty::RolledBack) {
            return;
        }
        self.rejected = None;
        if let Some(current) = self.revisions.last_mut().filter(|_| novelty == Novelty::Current) {
            current.inputs = offer.inputs;
            current.capabilities = offer.capabilities;
            current.is_sensitive |= offer.is_sensitive;
        }
    }

    /// Until one revision has been healthy, each is another try at the install.
    pub fn is_installing(&self) -> bool {
        self.revisions.iter().all(|old| old.occasion == Occasion::Install && old.outcome != Outcome::Healthy)
    }

    /// What takes the place of the current revision, if that has failed.
    pub fn rollback_after_failure(&self) -> Option<Rollback> {
        let failed = self.current().filter(|current| current.occasion != Occasion::Rollback)?;
        let Outcome::Failed(why) = &failed.outcome else { return None };
        // After a restart that failed, the same render would only meet the same config.
        let good = self.last_healthy().filter(|good| good.shown_digest() != failed.shown_digest())?;
        let message =
            format!("revision {} failed and was rolled back to revision {}: {why}", failed.number, good.number);
        let rejection = Rejection { inputs: failed.inputs, render: failed.render_digest, message, is_by_hand: false };
        Some(Rollback { to: good.clone(), rejection: Some(rejection) })
    }

    /// Whether that revision is the current one, or only restarts have come since.
    pub fn is_at(&self, number: u64) -> bool {
        let restarts = self.revisions.iter().rev().take_while(|revision| revision.is_restart).count();
        let mut chain = self.revisions.iter().rev().take(restarts + 1).zip(0..);
        chain.any(|(revision, steps)| revision.number == number && number + steps == self.serial)
    }

    /// `None` if that revision is not kept.
    pub fn rollback_to(&self, number: u64) -> Option<Rollback> {
        let current = self.current()?;
        let to = self.revisions.iter().find(|revision| revision.number == number)?;
        let (inputs, render) = match &self.rejected {
            Some(rejected) => (rejected.inputs, rejected.render),
            None => (current.inputs, current.render_digest),
        };
        let is_what_inputs_give = to.inputs == inputs || (render.is_some() && to.render_digest == render);
        let message = format!(
            "revision {} was rolled back by hand to revision {number}, which stays until the render changes",
            current.number
        );
        let rejection = (!is_what_inputs_give).then_some(Rejection { inputs, render, message, is_by_hand: true });
        Some(Rollback { to: to.clone(), rejection })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::apply::Render;
    use crate::engine::Key;

    fn digest(text: impl ToString) -> Digest {
        Digest::of(&Key::new("test"), [text.to_string()])
    }

    /// A letter for the render, then a digit for the inputs.
    fn offer(text: &str) -> Offer {
        Offer { render: digest(&text[..1]), inputs: digest(&text[1..]), ..Offer::default() }
    }

    fn begin(state: &mut State, revision: Revision, rejection: Option<Rejection>) {
        *state = state.intending(revision, &Render::default(), &Key::new("test"));
        state.rejected = rejection;
    }

    fn roll_back(state: &mut State, Rollback { to, rejection }: Rollback) {
        begin(state, Revision { occasion: Occasion::Rollback, outcome: Outcome::Healthy, ..to }, rejection);
    }

    /// Does what the operator does with a render. Renders in capitals fail, and are rolled back.
    fn take(state: &mut State, text: &str) -> Novelty {
        let offer = offer(text);
        let novelty = state.novelty(&offer, true);
        state.accept(&offer, novelty);
        if novelty == Novelty::New {
            let fails = text.starts_with(char::is_uppercase);
            let revision = Revision {
                render_digest: Some(offer.render),
                shown_digest: Some(offer.render),
                inputs: offer.inputs,
                outcome: if fails { Outcome::Failed(String::new()) } else { Outcome::Healthy },
                ..Revision::default()
            };
            begin(state, revision, None);
        }
        if let Some(rollback) = state.rollback_after_failure() {
            roll_back(state, rollback);
        }
        novelty
    }

    fn after(offers: &str) -> State {
        let mut state = State::default();
        for text in offers.split(' ') {
            take(&mut state, text);
        }
        state
    }

    #[test]
    fn a_render_is_new_only_if_both_it_and_its_inputs_are() {
        use Novelty::*;
        for (history, next, expected, what) in [
            ("a1", "b2", New, "a change"),
            ("a1", "a1", Current, "nothing"),
            ("a1", "a2", Current, "a comment"),
            ("a1", "b1", Unstable, "random values"),
            ("a1 a2", "b2", Unstable, "the inputs of a comment are remembered"),
            ("a1 B2", "B2", RolledBack, "the failed render"),
            ("a1 B2", "C2", RolledBack, "the failed inputs, with other random values"),
            ("a1 B2", "B3", RolledBack, "the failed render, with a comment"),
            ("a1 B2", "c3", New, "a fix"),
            ("a1 B2 c3", "B2", New, "the failed render, after another"),
            ("a1 B2 a1", "B2", New, "the failed render, after a revert"),
        ] {
            assert_eq!(take(&mut after(history), next), expected, "{what}");
        }
    }

    #[test]
    fn a_request_retries_a_halted_revision_and_takes_new_capabilities_but_ends_no_rollback() {
        let requested = |text| Offer { is_requested: true, ..offer(text) };
        assert_eq!(after("A1").novelty(&requested("A1"), true), Novelty::New);
        assert_eq!(after("a1").novelty(&requested("b1"), true), Novelty::Unstable);
        assert_eq!(after("a1 B2").novelty(&requested("B2"), true), Novelty::RolledBack);
        assert_eq!(after("a1 B2").novelty(&offer("B2"), false), Novelty::New, "onFailure is Halt now");

        let other = Offer { capabilities: Some(digest("more")), ..offer("b1") };
        assert_eq!(after("a1").novelty(&other, true), Novelty::OtherCapabilities);
        assert_eq!(after("a1").novelty(&Offer { is_requested: true, ..other }, true), Novelty::New);
    }

    #[test]
    fn a_rollback_by_hand_holds_until_it_names_what_the_inputs_give() {
        let mut state = after("a1 b2 c3 c4");
        for number in [2, 1] {
            let rollback = state.rollback_to(number).unwrap();
            roll_back(&mut state, rollback);
            assert_eq!(state.novelty(&offer("c5"), false), Novelty::RolledBack);
        }
        assert_eq!(state.rollback_to(3).unwrap().rejection, None);
        assert_eq!(state.rollback_to(9), None);
    }

    #[test]
    fn a_failed_restart_has_nothing_to_return_to() {
        let mut state = after("a1 b2");
        let failed =
            Revision { is_restart: true, outcome: Outcome::Failed(String::new()), ..state.current().unwrap().clone() };
        state = state.restarting(failed, &Render::default());
        assert_eq!(state.rollback_after_failure(), None);
        assert_eq!([1, 2, 3, 4].map(|number| state.is_at(number)), [false, true, true, false]);
    }

    #[test]
    fn what_the_first_release_stored_is_recognised_under_its_old_inputs() {
        let mut state = after("a1 B2");
        for revision in &mut state.revisions {
            revision.render_digest = None;
        }
        state.rejected.as_mut().unwrap().render = None;
        assert_eq!(state.in_first_format().iter().map(|old| old.number).collect::<Vec<_>>(), [3, 2]);

        let today = Offer { formerly: vec![digest(2)], ..offer("C7") };
        state.recognise(&today);
        assert_eq!(state.novelty(&today, true), Novelty::RolledBack);
        assert_eq!(state.in_first_format().iter().map(|old| old.number).collect::<Vec<_>>(), [3]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// The first digit stands for the render, so that equal inputs give equal renders.
        #[test]
        fn no_render_is_tried_twice_in_a_row_and_a_second_look_changes_nothing(
            offers in prop::collection::vec("(a1|b2|C3|D4)[1-3]", 1..16),
        ) {
            let mut state = after("a11");
            let mut last = "a".to_owned();
            for text in offers {
                let was_tried = take(&mut state, &text) == Novelty::New;
                prop_assert!(!was_tried || text[..1] != last);
                last = text[..1].to_owned();
                let current = state.current().unwrap();
                prop_assert_eq!(&current.outcome, &Outcome::Healthy);
                prop_assert_eq!(state.rejected.is_none(), current.render_digest == Some(digest(&last)));

                let before = state.clone();
                prop_assert_ne!(take(&mut state, &text), Novelty::New);
                prop_assert_eq!(&state, &before);
            }
        }
    }
}
