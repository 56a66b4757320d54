//! Gathers why a revision is being made.

use std::collections::BTreeSet;

use super::config::Config;
use super::deployed::{Deployed, Intent};
use super::env::Env;
use crate::api::{Masked, annotation};
use crate::k8s::{ObjectId, Occasion};
use crate::operator::inputs::Candidate;
use crate::state::cause::{self, Origin};
use crate::state::{Outcome, State};
use crate::wording::abridged;

const MAX_KEYS: usize = 4;
const MAX_CAUSE_BYTES: usize = 400;

/// Of new checksums if there is no `candidate`.
pub fn of_change(env: &Env<'_>, deployed: &Deployed, intent: &mut Intent, candidate: Option<&Candidate>) {
    let state = deployed.ledger.state();
    let mut causes = Vec::new();
    if let Some(candidate) = candidate {
        let old = state.current().map(|current| Origin { versions: &current.sources, basis: state.basis.as_deref() });
        let new = Origin { versions: &candidate.sources, basis: candidate.basis.as_deref() };
        causes = cause::of_render(old, new, &candidate.commits);
    }
    // What the render holds has changed for one of those causes. One Secret can be both an input and config.
    let is_outside = |id: &ObjectId| candidate.is_none() || intent.render.get(id).is_none();
    let workloads = intent.next.inventory.keys();
    let configs = workloads.flat_map(|id| changed_config(state, &intent.next, id, &deployed.config));
    let configs = configs.filter(|(id, name)| is_outside(id) && !causes.iter().any(|cause| cause.contains(name)));
    let configs: BTreeSet<_> = configs.map(|(_, name)| name).collect();
    causes.extend(cause::of_changes(configs));

    let occasion = intent.next.current().map(|revision| revision.occasion);
    if candidate.is_some_and(|candidate| candidate.offer.is_requested) {
        causes
            .push(format!("{} asked for a reconcile", annotation::asker(&env.release.metadata, annotation::RECONCILE)));
    } else if occasion == Some(Occasion::Recovery) {
        causes = vec!["the stored state was lost".to_owned()];
    } else if causes.is_empty() {
        causes.push(if state.current().is_none() { "the first render" } else { "a change to its inputs" }.to_owned());
    }
    note(env, intent, &causes.join("; "));
}

pub fn of_rollback(env: &Env<'_>, state: &State, intent: &mut Intent, (to, is_asked): (u64, bool)) {
    let failed = state.current().filter(|current| matches!(current.outcome, Outcome::Failed(_)) && !is_asked);
    let cause = match failed {
        Some(failed) => format!("revision {} failed, so it returns to revision {to}", failed.number),
        None => format!(
            "{} asked to return to revision {to}",
            annotation::asker(&env.release.metadata, annotation::ROLLBACK)
        ),
    };
    note(env, intent, &cause);
}

pub fn add_approval(env: &Env<'_>, intent: &mut Intent) {
    let who = env.notices.mask(annotation::asker(&env.release.metadata, annotation::APPROVE));
    if let Some(cause) = intent.next.revisions.last_mut().and_then(|revision| revision.cause.as_mut()) {
        *cause = Masked::of(&[cause, &"; approved by ", &who]);
    }
}

fn note(env: &Env<'_>, intent: &mut Intent, cause: &str) {
    if let Some(revision) = intent.next.revisions.last_mut() {
        revision.cause = Some(env.notices.mask(cause).shortened(MAX_CAUSE_BYTES));
    }
}

/// Each ConfigMap and Secret for which this workload restarts, with its name and the keys that are known to have changed.
pub fn changed_config(state: &State, next: &State, workload: &ObjectId, config: &Config) -> Vec<(ObjectId, String)> {
    let [before, after] = [state, next].map(|state| state.entry(workload).and_then(|entry| entry.config.as_deref()));
    let Some((before, after)) = before.zip(after) else { return Vec::new() };
    let mut changed = Vec::new();
    for used in after.changed_since(before) {
        let id = used.config(workload);
        let keys = used.key.as_deref().map_or_else(|| config.changed_keys(&id), |key| [key].into());
        let name = match keys.len() {
            0 => id.to_string(),
            1 => format!("{id}, key {}", abridged(keys, MAX_KEYS, ", ")),
            _ => format!("{id}, keys {}", abridged(keys, MAX_KEYS, ", ")),
        };
        changed.push((id, name));
    }
    changed
}
