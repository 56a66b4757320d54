//! Makes a stored render the current revision again: after a failure, or because a person asks for it.

use kube::ResourceExt;
use tokio::time::Instant;

use super::deployed::Deployed;
use super::env::Env;
use super::{cause, intend};
use crate::api::{OnFailure, Reason, annotation};
use crate::operator::report::NotReady;
use crate::state::Rollback;

/// Returns whether the current revision has failed, and a rollback has taken its place.
pub async fn if_failed(env: &Env<'_>, deployed: &mut Deployed) -> Result<bool, NotReady> {
    let is_wanted = env.spec().on_failure == Some(OnFailure::Rollback);
    match deployed.ledger.state().rollback_after_failure().filter(|_| is_wanted) {
        Some(rollback) => roll_back(env, deployed, rollback, false).await.map(|()| true),
        None => Ok(false),
    }
}

pub async fn if_asked(env: &Env<'_>, deployed: &mut Deployed) -> Result<(), NotReady> {
    let state = deployed.ledger.state();
    let asked = env.release.annotations().get(annotation::ROLLBACK).and_then(|text| annotation::rollback(text));
    // A set's release follows its pin, and nothing else.
    let Some((to, _)) = asked.filter(|(to, from)| state.is_at(*from) && to != from && env.spec().pin.is_none()) else {
        return Ok(());
    };
    let rollback = state.rollback_to(to);
    let rollback =
        rollback.ok_or_else(|| NotReady::new(Reason::RollbackFailed, format!("revision {to} is not kept")))?;
    roll_back(env, deployed, rollback, true).await
}

async fn roll_back(env: &Env<'_>, deployed: &mut Deployed, rollback: Rollback, is_asked: bool) -> Result<(), NotReady> {
    deployed.progress.rollback_retry.check(Instant::now())?;
    let begin = async {
        let to = rollback.to.number;
        let mut intent = intend::of_rollback(env, deployed, rollback).await?;
        cause::of_rollback(env, deployed.ledger.state(), &mut intent, (to, is_asked));
        deployed.begin(env, intent).await
    };
    let result = Box::pin(begin).await.map_err(|NotReady { reason, message }| {
        let reason = if reason.is_stall() { Reason::RollbackFailed } else { reason };
        NotReady::new(reason, format!("cannot roll back: {message}"))
    });
    deployed.progress.rollback_retry.record(result, Instant::now())
}
