//! Makes a stored render the current revision again: after a failure, or because a person asks for it.

use std::sync::Arc;

use kube::ResourceExt;

use super::annotation;
use super::pass::Pass;
use super::problem::{Problem, Reason};
use crate::api::OnFailure;
use crate::cluster::{Occasion, Outcome, Rejection, Revision};

impl Pass<'_> {
    /// Returns whether the current revision has failed, and a rollback has taken its place.
    pub async fn roll_back_if_failed(&mut self) -> Result<bool, Problem> {
        let state = &self.deployed.state;
        let (Some(failed), Some(good)) = (state.current(), state.last_healthy()) else { return Ok(false) };
        let Outcome::Failed(why) = &failed.outcome else { return Ok(false) };
        if self.release.spec.on_failure != Some(OnFailure::Rollback) || failed.occasion == Occasion::Rollback {
            return Ok(false);
        }
        let message =
            format!("revision {} failed and was rolled back to revision {}: {why}", failed.number, good.number);
        let rejection = Rejection { inputs: failed.inputs, message, is_by_hand: false };
        self.return_to(good.clone(), Some(rejection)).await.map(|()| true)
    }

    pub async fn roll_back_if_asked(&mut self) -> Result<(), Problem> {
        let state = &self.deployed.state;
        let asked = self.release.annotations().get(annotation::ROLLBACK).and_then(|text| annotation::rollback(text));
        let (Some((to, from)), Some(current)) = (asked, state.current()) else { return Ok(()) };
        // A set's release follows its pin, and nothing else.
        if from != current.number || to == from || self.release.spec.pin.is_some() {
            return Ok(());
        }
        let good = state.revisions.iter().find(|revision| revision.number == to).cloned();
        let good = good.ok_or_else(|| Problem::new(Reason::RollbackFailed, format!("revision {to} is not kept")))?;
        let inputs = state.rejected.as_ref().map_or(current.inputs, |rejected| rejected.inputs);
        let message =
            format!("revision {from} was rolled back by hand to revision {to}, which stays until the inputs change");
        let rejection = (inputs != good.inputs).then_some(Rejection { inputs, message, is_by_hand: true });
        self.return_to(good, rejection).await
    }

    async fn return_to(&mut self, good: Revision, rejection: Option<Rejection>) -> Result<(), Problem> {
        self.deployed.rollback_retry.wait(self.alarm)?;
        let result = self.begin_again(good, rejection).await.map_err(|Problem { reason, message }| {
            let reason = if reason.is_stall() { Reason::RollbackFailed } else { reason };
            Problem::new(reason, format!("cannot roll back: {message}"))
        });
        self.deployed.rollback_retry.record(result, self.alarm)
    }

    async fn begin_again(&mut self, good: Revision, rejection: Option<Rejection>) -> Result<(), Problem> {
        let packed = self.deployed.store.get(&good.render).await.map_err(Problem::state)?;
        let found = packed.and_then(|packed| Some((Arc::new(packed.render()?), packed)));
        let lost =
            || Problem::new(Reason::RollbackFailed, format!("the stored render of revision {} is lost", good.number));
        let (render, packed) = found.ok_or_else(lost)?;
        let revision = Revision { occasion: Occasion::Rollback, outcome: Outcome::Pending, notes: Vec::new(), ..good };
        let mut next = self.prepare(revision, &render).await?;
        next.rejected = rejection;
        self.begin(next, packed, render).await
    }
}
