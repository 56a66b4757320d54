//! Removes what the release no longer wants, in the reverse of the order in which it was applied.

use std::collections::{BTreeMap, HashSet};

use super::annotation;
use super::metrics::Stage;
use super::pass::{MOST_NAMED, Pass, in_parallel};
use super::plan::summarised;
use super::problem::{Problem, Reason};
use crate::api::Plan;
use crate::cluster::{self, Cause, Digest, Entry, Refusal, Removal, Revision, Role, Step, abridged};
use crate::k8s::ObjectId;

/// How many notes on kept objects a revision holds.
const MOST_NOTES: usize = 10;

impl Pass<'_> {
    pub async fn prune(&mut self) -> Result<(), Problem> {
        let state = &self.deployed.state;
        let Some(size) = state.current().map(|current| current.size) else { return Ok(()) };
        // An object that moves to another group may be the very one that has yet to be written under its new name.
        let arriving: HashSet<_> = state.pending().map(|(id, _)| (&id.kind, &id.namespace, &id.name)).collect();
        let stale = state.with_role(Role::Stale).map(|(id, _)| id);
        let stale: Vec<_> =
            stale.filter(|id| !arriving.contains(&(&id.kind, &id.namespace, &id.name))).cloned().collect();

        if !stale.is_empty() {
            let is_enabled = self.release.spec.prune.is_enabled();
            if is_enabled {
                self.hold_if_suspicious(&stale)?;
            }
            self.deployed.prune_retry.wait(self.alarm)?;
            let keep_because = |entry: &Entry| match is_enabled {
                true => entry.spared.then_some("the approved plan did not list its deletion"),
                false => Some("pruning is disabled"),
            };
            let result = self.remove(stale, keep_because, Reason::Pruning).await;
            self.deployed.prune_retry.record(result, self.alarm)?;
        }
        self.deployed.change_revision(|revision| revision.peak_size = size);
        Ok(())
    }

    fn hold_if_suspicious(&mut self, stale: &[ObjectId]) -> Result<(), Problem> {
        let state = &self.deployed.state;
        let suspicious =
            state.current().filter(|current| cluster::shrinks_suspiciously(current.peak_size, current.size));
        let Some(&Revision { number, size, peak_size, .. }) = suspicious else { return Ok(()) };
        let id = Digest::of(&self.context.key, [format!("prune {} {number}", state.epoch)]).to_string();
        if self.is_approved(&id) {
            self.deployed.change_revision(|revision| revision.peak_size = size);
            self.deployed.plan = None;
            return Ok(());
        }
        let message = format!(
            "the render shrank from {peak_size} objects to {size}; to prune {}, annotate the release with {}={id}",
            abridged(stale, MOST_NAMED, ", "),
            annotation::APPROVE,
        );
        self.deployed.plan =
            Some(summarised(Plan { id, deletes: stale.iter().map(ObjectId::to_string).collect(), ..Plan::default() }));
        Err(Problem::new(Reason::PruneHeld, message))
    }

    /// Takes objects out of the cluster, or with `keep_because` only out of the release. A step begins once the one
    /// after it is gone, so that a controller is still there to finalize its resources.
    pub async fn remove(
        &mut self,
        ids: Vec<ObjectId>,
        keep_because: impl Fn(&Entry) -> Option<&'static str> + Copy + Send + Sync,
        waiting: Reason,
    ) -> Result<(), Problem> {
        let _timer = self.context.metrics.time(Stage::Prune);
        let (applier, inventory) = (&self.applier(&Default::default()), &self.deployed.state.inventory);
        let leaving: HashSet<_> = ids.iter().collect();
        let staying = inventory.iter().filter(|(id, entry)| !leaving.contains(id) && entry.role != Role::Stale);
        let wanted = &staying.filter_map(|(_, entry)| entry.uid.clone()).collect();
        let mut by_step = BTreeMap::<Step, Vec<_>>::new();
        for (id, entry) in ids.iter().filter_map(|id| Some((id, inventory.get(id)?.clone()))) {
            // Hooks have no say in the order: nothing depends on them.
            by_step.entry(Step { phase: Default::default(), ..entry.step }).or_default().push((id, entry));
        }

        for step in by_step.into_values().rev() {
            let results = in_parallel(step, |(id, entry)| async move {
                (id, applier.remove(id, &entry, wanted, keep_because(&entry)).await)
            });
            let (mut done, mut deleted, mut blocked, mut refused) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            for (id, result) in results.await {
                match result {
                    Ok(Removal::Terminating(finalizers)) => {
                        self.deployed.observed(id).is_being_deleted = true;
                        blocked.push(describe_wait(id, &finalizers));
                    }
                    Err(error) => refused.push((id, Refusal::from(error))),
                    Ok(removal) => {
                        match removal {
                            Removal::Kept(reason) => self.note_kept(format!("kept {id}: {reason}")),
                            Removal::Deleted => deleted.push(id),
                            _ => deleted.extend(self.deployed.observed(id).is_being_deleted.then_some(id)),
                        }
                        done.push(id.clone());
                    }
                }
            }
            self.deployed.forget(&done);
            if !deleted.is_empty() {
                self.events.add(Reason::Pruned, format!("deleted {}", abridged(deleted, MOST_NAMED, ", ")));
            }
            if !refused.is_empty() {
                let is_forbidden = refused.iter().any(|(_, refusal)| refusal.cause == Cause::Forbidden);
                let lines = refused.iter().map(|(id, refusal)| format!("cannot remove {id}: {refusal}"));
                return Err(Problem::new(
                    if is_forbidden { Reason::Forbidden } else { Reason::PruneFailed },
                    abridged(lines, MOST_NAMED, "; "),
                ));
            }
            if !blocked.is_empty() {
                return Err(Problem::new(waiting, abridged(blocked, MOST_NAMED, "; ")));
            }
        }
        Ok(())
    }

    fn note_kept(&mut self, note: String) {
        self.deployed.change_revision(|revision| {
            revision.notes.extend((revision.notes.len() < MOST_NOTES).then(|| note.clone()))
        });
        self.events.add(Reason::Kept, note);
    }
}

fn describe_wait(id: &ObjectId, finalizers: &[String]) -> String {
    match finalizers {
        [] => format!("{id} is being deleted"),
        _ => format!("{id} is being deleted, and waits for the finalizer {}", finalizers.join(" and ")),
    }
}
