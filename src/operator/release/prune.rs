//! Removes what the release no longer wants, in the reverse of the order in which it was applied.

use std::collections::{BTreeMap, HashMap, HashSet};

use tokio::time::Instant;

use super::deployed::Deployed;
use super::env::Env;
use super::ledger::Ledger;
use super::observed::Observed;
use super::review::summarised;
use crate::api::{Plan, Reason, annotation};
use crate::apply::{Cause, Refusal, Removal, Step, holders, needed_by_old_pods, possible_bridge, shrinks_suspiciously};
use crate::k8s::{ObjectId, POD_REFERENCES};
use crate::operator::report::{MAX_NAMED, NotReady, Stage};
use crate::operator::runtime::in_parallel;
use crate::state::{Entry, Revision, Role, State};
use crate::wording::abridged;

/// How many notes on kept objects a revision holds.
const MAX_NOTES: usize = 10;

pub async fn prune(env: &Env<'_>, deployed: &mut Deployed) -> Result<(), NotReady> {
    let Deployed { ledger, observed, progress, .. } = deployed;
    let mut stale = stale(ledger.state());
    let is_enabled = env.spec().prune.is_enabled();
    progress.held_prune = None;
    let said = std::mem::take(&mut progress.still_needed);
    if stale.is_empty() {
        ledger.change_revision(|revision| revision.peak_size = revision.size);
        return Ok(());
    }
    let render = ledger.render(env.notices);
    let ignored: HashMap<_, _> = render.ignored.iter().map(|(id, mark)| (id, mark)).collect();
    let mut needs = env.needs(ledger.state(), &render);
    let may_be_used = |id: &ObjectId| needs.reason(id).is_none() && POD_REFERENCES.iter().any(|it| it.kind == id.kind);
    if is_enabled && stale.iter().any(may_be_used) {
        progress.prune_retry.check(Instant::now())?;
        for manifest in &render.manifests {
            let found = match needed_by_old_pods(&env.client, manifest).await {
                Ok(found) => found,
                Err(error) => return progress.prune_retry.record(Err(error.into()), Instant::now()),
            };
            for (id, pod) in found {
                needs.add(id, || format!("{pod}, which has not been updated, refers to it"));
            }
        }
    }
    // They stay in the inventory, and go once they are no longer needed.
    for id in stale.extract_if(.., |id| is_enabled && needs.reason(id).is_some() && !ignored.contains_key(id)) {
        let note = format!("kept {id}: {}", needs.reason(&id).unwrap_or_default());
        if progress.still_needed.len() < MAX_NOTES {
            if !said.contains(&note) {
                env.notices.add(Reason::Kept, &note);
            }
            progress.still_needed.push(note);
        }
    }
    let deletes_any = is_enabled && stale.iter().any(|id| !ignored.contains_key(id));
    if deletes_any && let Some((plan, wait)) = hold_if_suspicious(env, ledger, &stale) {
        progress.held_prune = Some(Box::new(plan));
        return Err(wait);
    }
    let keep_because = |id: &ObjectId, entry: &Entry| match is_enabled {
        true if ignored.contains_key(id) => needs.reason(id),
        true => entry.is_unapproved_to_delete.then_some("the approved plan did not list its deletion"),
        false => Some("pruning is disabled"),
    };
    if !stale.is_empty() {
        progress.prune_retry.run(remove(env, ledger, observed, stale, keep_because, Reason::Pruning)).await?;
    }
    ledger.change_revision(|revision| revision.peak_size = revision.size);
    Ok(())
}

fn stale(state: &State) -> Vec<ObjectId> {
    // An object that moves to another group may be the very one that has yet to be written under its new name.
    let arriving: HashSet<_> = state.pending().map(|(id, _)| (&id.kind, &id.namespace, &id.name)).collect();
    let bridges: HashSet<_> = state.pending().filter_map(|(id, _)| possible_bridge(id)).collect();
    let stale = state.with_role(Role::Stale).map(|(id, _)| id).filter(|id| !bridges.contains(id));
    stale.filter(|id| !arriving.contains(&(&id.kind, &id.namespace, &id.name))).cloned().collect()
}

/// The plan to approve and what to say of it, if the prune looks like an accident.
fn hold_if_suspicious(env: &Env<'_>, ledger: &mut Ledger, stale: &[ObjectId]) -> Option<(Plan, NotReady)> {
    let state = ledger.state();
    let &Revision { number, size, peak_size, .. } = state.current()?;
    if !shrinks_suspiciously(peak_size, size) {
        return None;
    }
    let id = env.plan_id(&[format!("prune {} {number}", state.epoch)]).to_string();
    if env.is_approved(&id) {
        ledger.change_revision(|revision| revision.peak_size = size);
        return None;
    }
    let message = format!(
        "the render shrank from {peak_size} objects to {size}; to prune {}, annotate the release with {}={id}",
        abridged(stale, MAX_NAMED, ", "),
        annotation::APPROVE,
    );
    let deletes = stale.iter().map(|id| env.notices.mask(&id.to_string())).collect();
    Some((summarised(Plan { id, deletes, ..Plan::default() }), NotReady::new(Reason::PruneHeld, message)))
}

/// Takes objects out of the cluster, or with `keep_because` only out of the release. A step begins once the one after
/// it is gone, so that a controller is still there to finalize its resources.
pub async fn remove<'r>(
    env: &Env<'_>,
    ledger: &mut Ledger,
    observed: &mut Observed,
    ids: Vec<ObjectId>,
    keep_because: impl Fn(&ObjectId, &Entry) -> Option<&'r str> + Copy + Send + Sync,
    waiting: Reason,
) -> Result<(), NotReady> {
    let _timer = env.tools().metrics.time(Stage::Prune);
    let applier = &env.applier();
    let leaving: HashSet<_> = ids.iter().collect();
    let staying =
        ledger.state().inventory.iter().filter(|(id, entry)| !leaving.contains(id) && entry.role != Role::Stale);
    let wanted = &staying.filter_map(|(_, entry)| entry.uid.clone()).collect();
    let mut by_step = BTreeMap::<Step, Vec<_>>::new();
    for (id, entry) in ids.iter().filter_map(|id| Some((id, ledger.entry(id)?))) {
        // Hooks have no say in the order: nothing depends on them.
        by_step.entry(Step { phase: Default::default(), place: 0, ..entry.step }).or_default().push(id);
    }
    for step in by_step.into_values().rev() {
        let step = step.into_iter().filter_map(|id| Some((id, ledger.entry(id)?.clone()))).collect();
        let results = in_parallel(step, |(id, entry): (_, Entry)| async move {
            (id, applier.remove(id, entry.record(), wanted, keep_because(id, &entry)).await.map_err(Refusal::from))
        });
        note_removals(env, ledger, observed, results.await, waiting)?;
    }
    Ok(())
}

/// Fails unless all of them have left the release.
fn note_removals(
    env: &Env<'_>,
    ledger: &mut Ledger,
    observed: &mut Observed,
    results: Vec<(&ObjectId, Result<Removal, Refusal>)>,
    waiting: Reason,
) -> Result<(), NotReady> {
    let mut done = Vec::new();
    let mut deleted = Vec::new();
    let mut blocked = Vec::new();
    let mut refused = Vec::new();
    for (id, result) in results {
        match result {
            Err(refusal) => refused.push((id, refusal)),
            Ok(Removal::Terminating(finalizers)) => {
                observed.object(id).is_being_deleted = true;
                blocked.push(describe_wait(id, &finalizers));
            }
            Ok(removal) => {
                if let Removal::Kept { reason, needs } = &removal {
                    note_kept(env, ledger, id, reason, needs);
                } else if removal == Removal::Deleted || observed.object(id).is_being_deleted {
                    deleted.push(id);
                }
                observed.forget(id);
                done.push(id.clone());
            }
        }
    }
    ledger.forget(&done);
    if !deleted.is_empty() {
        env.notices.add(Reason::Pruned, format!("deleted {}", abridged(deleted, MAX_NAMED, ", ")));
    }
    if !refused.is_empty() {
        let is_forbidden = refused.iter().any(|(_, refusal)| refusal.cause == Cause::Forbidden);
        let reason = if is_forbidden { Reason::Forbidden } else { Reason::PruneFailed };
        let lines = refused.iter().map(|(id, refusal)| format!("cannot remove {id}: {refusal}"));
        return Err(NotReady::new(reason, abridged(lines, MAX_NAMED, "; ")));
    }
    if !blocked.is_empty() {
        return Err(NotReady::new(waiting, abridged(blocked, MAX_NAMED, "; ")));
    }
    Ok(())
}

fn note_kept(env: &Env<'_>, ledger: &mut Ledger, id: &ObjectId, reason: &str, needs: &[ObjectId]) {
    let holders = holders(id, ledger.entry(id).and_then(|entry| entry.plural.as_deref()));
    // What is still rendered may outlive the kept object by years.
    let is_deleted = env.release.metadata.deletion_timestamp.is_some();
    let is_leaving = |need: &&ObjectId| is_deleted || ledger.entry(need).is_some_and(|entry| entry.role == Role::Stale);
    for served in needs.iter().filter(is_leaving).chain(&holders).collect::<Vec<_>>() {
        ledger.change_entry(served, |entry| entry.serves = Some(Box::new(id.clone())));
    }
    // It is stored, and shown when this render's secrets are long forgotten.
    let note = env.notices.mask(&format!("kept {id}: {reason}")).to_string();
    env.notices.add(Reason::Kept, &note);
    ledger.change_revision(|revision| {
        if revision.notes.len() < MAX_NOTES {
            revision.notes.push(note);
        }
    });
}

fn describe_wait(id: &ObjectId, finalizers: &[String]) -> String {
    match finalizers {
        [] => format!("{id} is being deleted"),
        _ => format!("{id} is being deleted, and waits for the finalizer {}", finalizers.join(" and ")),
    }
}
