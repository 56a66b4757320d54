//! Judges a live object, and notes what was found.

use super::env::Env;
use super::ledger::Ledger;
use super::observed::{Observation, Observed};
use super::verdicts::Verdict;
use crate::apply::{Applied, Fingerprint, Health};
use crate::connection::Live;
use crate::k8s::ObjectId;
use crate::state::{Finished, Role};

/// `None` if it is for a rule of the release to say.
pub async fn health(env: &Env<'_>, id: &ObjectId, live: &Live) -> Option<Health> {
    // It would wait for itself.
    if env.grant.owner().is(id) {
        return Some(Health::Healthy);
    }
    env.judge().without_rules(&env.client, id, live).await
}

pub async fn after_read(env: &Env<'_>, id: &ObjectId, live: &Live) -> Observation {
    let found = Observation::of(&env.client, id, live, health(env, id, live).await);
    Observation { fingerprint: Some(Fingerprint::of(&live.meta)), ..found }
}

pub async fn after_write(env: &Env<'_>, id: &ObjectId, Applied { live, fingerprint }: &Applied) -> Observation {
    let found = Observation::of(&env.client, id, live, health(env, id, live).await);
    Observation { fingerprint: *fingerprint, is_written: true, ..found }
}

pub fn note_health(ledger: &mut Ledger, observed: &mut Observed, id: &ObjectId, found: &Observation) {
    observed.note_health(id, found);
    note_ending(ledger, id, found);
}

/// How a hook or an expiring Job ended is stored, since the object does not last.
fn note_ending(ledger: &mut Ledger, id: &ObjectId, found: &Observation) {
    ledger.change_entry(id, |entry| {
        let is_open_hook = entry.role == Role::Hook && entry.finished != Some(Finished::Succeeded);
        if found.has_ended && (entry.expires || is_open_hook) {
            entry.finished = match &found.health {
                Some(Health::Healthy) => Some(Finished::Succeeded),
                Some(Health::Failed(why)) => Some(Finished::Failed(why.clone())),
                _ => None,
            };
        }
    });
}

/// A verdict on an object that is yet to be written says nothing.
pub fn note_verdict(ledger: &mut Ledger, observed: &mut Observed, (id, found): Verdict) {
    let Some(entry) = ledger.entry(&id).filter(|entry| entry.is_active() && !entry.pending) else { return };
    let is_known = found.as_ref().is_some_and(|found| entry.uid.as_ref() == Some(&found.uid));
    if let Some(found) = found.as_ref().filter(|_| is_known) {
        note_ending(ledger, &id, found);
    }
    observed.note_verdict(&id, found.and_then(|found| found.health));
}

/// The object is as the release wants it.
pub fn note_in_sync(ledger: &mut Ledger, observed: &mut Observed, id: &ObjectId, found: &Observation) {
    ledger.change_entry(id, |entry| {
        entry.uid = Some(found.uid.clone());
        entry.fingerprint = found.fingerprint;
        entry.writing = entry.pending;
    });
    note_health(ledger, observed, id, found);
    observed.note_in_sync(id, found);
}
