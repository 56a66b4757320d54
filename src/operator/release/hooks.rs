//! What a rollout does about its hooks, besides writing them: it goes through their work, and clears them away.

use tokio::time::Instant;

use super::deployed::Deployed;
use super::env::Env;
use super::ledger::Ledger;
use crate::apply::{Cause, Refusal};
use crate::k8s::ObjectId;
use crate::operator::report::NotReady;
use crate::operator::runtime::in_parallel;
use crate::state::{Entry, Finished, Next, Outcome, Role, State};

/// Whether the hooks have had their way, and no further one is about to start.
pub fn are_through(state: &State, next: &Next) -> bool {
    let is_hook = |id| state.entry(id).is_some_and(|entry| entry.role == Role::Hook);
    let goes_on = matches!(next, Next::Write(ids) if ids.iter().all(is_hook)) && is_under_way(state);
    state.hooks_are_at_work && !state.has_running_hook() && !goes_on
}

fn is_under_way(state: &State) -> bool {
    state.current().is_some_and(|current| current.outcome == Outcome::Pending) && !state.has_failed_hook()
}

/// What hooks have added to the objects stays. What they have changed or deleted is written again, as helm's upgrade
/// would. The watches may not have seen their last moves yet, so every object is read.
pub async fn settle(env: &Env<'_>, Deployed { ledger, observed, .. }: &mut Deployed) -> Result<(), NotReady> {
    let render = ledger.render(env.notices);
    let applier = &env.applier();
    // Drift that was only reported is no hook's doing.
    let had_drifted = |id| observed.get(id).is_some_and(|object| object.drift.is_some());
    let applied = ledger.state().with_role(Role::Managed);
    let applied = applied.filter(|(id, entry)| entry.applied.is_some() && !entry.expires && !had_drifted(*id));
    let applied = applied.filter_map(|(id, entry)| Some((render.get(id)?, entry.fingerprint))).collect();
    let found = in_parallel(applied, |(manifest, written)| async move {
        (&manifest.id, applier.keep_filled_in(manifest, written).await.map(|now| now.is_none() || now != written))
    });
    let mut changed = Vec::new();
    for (id, result) in found.await {
        match result.map_err(Refusal::from) {
            Ok(is_changed) => changed.extend(is_changed.then_some(id)),
            Err(refusal) if refusal.cause == Cause::Transient => {
                return Err(NotReady::refused(id.to_string(), refusal));
            }
            // Drift repair meets the same refusal, and reports it.
            Err(_) => {}
        }
    }
    if is_under_way(ledger.state()) {
        for id in changed {
            ledger.change_entry(id, |entry| entry.expect(entry.wanted));
        }
    }
    ledger.change_state(|state| state.hooks_are_at_work = false);
    observed.read_doubted_soon(Instant::now());
    Ok(())
}

/// Follows the delete policies of these hooks, by how each has ended.
pub async fn clear(env: &Env<'_>, ledger: &mut Ledger, ids: &[ObjectId]) -> Result<(), NotReady> {
    let render = ledger.render(env.notices);
    let is_due = |id: &ObjectId, entry: &Entry| {
        let Some(hook) = render.hook(id, entry.hook).and_then(|manifest| manifest.hook()) else { return false };
        let has_failed = matches!(entry.finished, Some(Finished::Failed(_)));
        let is_asked = if has_failed { hook.delete_on_failure } else { hook.delete_on_success };
        is_asked && entry.role == Role::Hook && !entry.will_be_managed()
    };
    let due = ids.iter().filter(|id| ledger.entry(id).is_some_and(|entry| is_due(id, entry))).collect();
    delete(env, ledger, due).await
}

/// After a failure, as with helm: the hook that has failed, and those before it.
pub async fn clear_after_failure(env: &Env<'_>, ledger: &mut Ledger) -> Result<(), NotReady> {
    let state = ledger.state();
    if !state.has_failed_hook() {
        return Ok(());
    }
    let ended = state.with_role(Role::Hook).filter(|(_, entry)| entry.finished.is_some());
    let ended: Vec<_> = ended.map(|(id, _)| id.clone()).collect();
    clear(env, ledger, &ended).await
}

pub async fn delete(env: &Env<'_>, ledger: &mut Ledger, ids: Vec<&ObjectId>) -> Result<(), NotReady> {
    // How they ended is stored before the evidence goes, or a restart would run them again.
    ledger.save(env.notices).await?;
    let applier = &env.applier();
    let due = ids.into_iter().filter_map(|id| Some((id, ledger.entry(id)?))).collect();
    let refusals = in_parallel(due, |(id, entry)| async move {
        let error = applier.clear_hook(id, entry.record()).await.err()?;
        Some((format!("cannot delete the hook {id}"), error.into()))
    });
    NotReady::unless_none(&refusals.await.into_iter().flatten().collect::<Vec<_>>())
}
