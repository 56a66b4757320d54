//! Follows up what the watches saw: reads the objects that may have changed, notes their health and repairs drift.

use std::collections::{BTreeMap, HashMap};

use tokio::time::Instant;

use super::env::Env;
use super::health::{after_read, after_write, note_health, note_in_sync};
use super::ledger::Ledger;
use super::observed::{Observation, Observed};
use crate::api::{DriftMode, Reason};
use crate::apply::{Applier, Cause, Claim, Drift, Finding, Health, JobProgress, Manifest, Refusal, Step};
use crate::connection::{Error, Live};
use crate::k8s::ObjectId;
use crate::operator::report::NotReady;
use crate::operator::runtime::in_parallel;
use crate::state::{Entry, Finished, Role};

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The objects that the current revision has no change for.
    Settled,
    /// Those that wait for their change.
    Pending,
}

/// What became of one object.
enum Repair {
    Needless(Observation),
    /// It is left as it is. Without drift, only the ownership of some fields is off.
    Skipped(Option<Drift>),
    Done(Option<Drift>, Observation),
    Failed(Option<Drift>, Refusal),
    /// To whom.
    Moved(String),
}

/// An object whose metadata does not vouch for it.
struct Suspect {
    id: ObjectId,
    live: Box<Live>,
    found: Observation,
}

struct Repairer<'a> {
    env: &'a Env<'a>,
    ledger: &'a mut Ledger,
    observed: &'a mut Observed,
}

pub async fn repair(env: &Env<'_>, ledger: &mut Ledger, observed: &mut Observed, scope: Scope) -> Result<(), NotReady> {
    let due = observed.due(ledger.state(), scope == Scope::Pending, env.drift.corrects(), Instant::now());
    if due.is_empty() {
        return Ok(());
    }
    let mut repairer = Repairer { env, ledger, observed };
    let (suspects, missing) = repairer.read(due).await;
    if suspects.is_empty() && missing.is_empty() {
        return Ok(());
    }
    let manifests = repairer.applied_manifests(suspects.iter().map(|it| &it.id).chain(&missing).collect()).await?;
    repairer.examine(suspects, &manifests).await;
    repairer.recreate(missing, &manifests).await
}

impl Repairer<'_> {
    /// Returns the objects to examine, and those to create again.
    async fn read(&mut self, due: Vec<ObjectId>) -> (Vec<Suspect>, Vec<ObjectId>) {
        let env = self.env;
        let applier = &env.applier();
        let is_doubted = |id| self.observed.get(id).is_some_and(|object| object.is_doubted);
        let due = due.iter().filter_map(|id| Some((id, self.ledger.entry(id)?, is_doubted(id))));
        let read = in_parallel(due.collect(), |(id, entry, is_doubted)| async move {
            let live = match applier.find(id, entry.record()).await {
                Ok(Some((_, live))) => live,
                other => return (id.clone(), other.map(|_| None)),
            };
            let found = after_read(env, id, &live).await;
            let differs = entry.uid.as_deref() != Some(live.uid()) || entry.fingerprint != found.fingerprint;
            let is_suspect = (is_doubted || differs) && entry.role == Role::Managed && !live.is_terminating();
            (id.clone(), Ok(Some((found, is_suspect.then(|| Box::new(live))))))
        });
        let mut suspects = Vec::new();
        let mut missing = Vec::new();
        for (id, result) in read.await {
            self.observed.object(&id).needs_reading = false;
            match result {
                Err(error) => self.note_unread(&id, error),
                Ok(None) => {
                    let needs_creating = self.note_gone(&id).await;
                    missing.extend(needs_creating.then_some(id));
                }
                Ok(Some((found, live))) => {
                    note_health(self.ledger, self.observed, &id, &found);
                    let object = self.observed.object(&id);
                    object.is_doubted |= live.is_some();
                    let is_drift = env.drift.mode != DriftMode::Disabled && !self.ledger.state().hooks_are_at_work;
                    match live.filter(|_| is_drift) {
                        Some(live) => suspects.push(Suspect { id, live, found }),
                        None => object.failure = None,
                    }
                }
            }
        }
        (suspects, missing)
    }

    fn note_unread(&mut self, id: &ObjectId, error: Error) {
        let refusal = Refusal::from(error);
        let is_outage = refusal.cause == Cause::Transient;
        self.observed.object(id).fail(format!("cannot read it: {refusal}"), is_outage, Instant::now());
    }

    /// How a hook or an expiring Job that is gone has ended. `None` if it had not, and is to run again.
    async fn ending(
        &self,
        id: &ObjectId,
        entry: &Entry,
        left_as: Option<JobProgress>,
    ) -> Result<Option<Finished>, Error> {
        let uid = entry.uid.as_deref().unwrap_or_default();
        Ok(match left_as {
            Some(JobProgress::Succeeded) if id.kind == "Job" => Some(Finished::Succeeded),
            Some(JobProgress::Unfinished) if entry.role != Role::Hook => None,
            None if id.kind == "Job" && self.env.grant.has_job_completed(&id.namespace, uid).await? => {
                Some(Finished::Succeeded)
            }
            _ => Some(Finished::Failed("it was deleted, and had not been seen to succeed".to_owned())),
        })
    }

    /// Returns whether that is drift to repair.
    async fn note_gone(&mut self, id: &ObjectId) -> bool {
        let Some(entry) = self.ledger.entry(id) else { return false };
        let mut ending = entry.finished.clone();
        if ending.is_none() && (entry.role == Role::Hook || entry.expires) {
            // The watch may be behind the read, and brings another pass.
            let Some(left_as) = self.observed.get(id).and_then(|object| object.left_as) else {
                self.observed.object(id).health = Some(Health::Progressing("it was deleted".to_owned()));
                return false;
            };
            ending = match self.ending(id, entry, left_as).await {
                Ok(ending) => ending,
                Err(error) => {
                    self.note_unread(id, error);
                    return false;
                }
            };
        }
        let object = self.observed.object(id);
        object.version = Default::default();
        object.is_unjudged = false;
        if ending.is_some() {
            object.drift = None;
            object.failure = None;
            self.ledger.change_entry(id, |entry| entry.finished = ending);
            return false;
        }
        object.health = Some(Health::Progressing("it was deleted".to_owned()));
        object.is_doubted = true;
        if self.ledger.state().hooks_are_at_work {
            object.failure = None;
            return false;
        }
        if self.env.drift.corrects() && !object.is_backing_off(Instant::now()) {
            return true;
        }
        object.failure = None;
        if self.env.drift.mode != DriftMode::Disabled {
            self.note_drift(id, Some(Drift::deleted()));
        }
        false
    }

    /// What was last applied to each object: the current render, or an earlier one while its change is pending.
    async fn applied_manifests(&self, mut ids: Vec<&ObjectId>) -> Result<HashMap<ObjectId, Manifest>, NotReady> {
        let mut render = self.ledger.render(self.env.notices);
        let mut earlier = self.ledger.state().revisions.iter().rev().skip(1);
        let mut found = HashMap::new();
        loop {
            for id in &ids {
                let applied = self.ledger.entry(id).and_then(|entry| entry.applied);
                let manifest = render.get(id).filter(|manifest| Some(manifest.digest) == applied);
                found.extend(manifest.map(|manifest| ((*id).clone(), manifest.clone())));
            }
            ids.retain(|id| !found.contains_key(id));
            let Some(revision) = earlier.next().filter(|_| !ids.is_empty()) else { return Ok(found) };
            render = self.ledger.stored_render(revision).await?.unwrap_or_default().into();
        }
    }

    async fn examine(&mut self, suspects: Vec<Suspect>, manifests: &HashMap<ObjectId, Manifest>) {
        let env = self.env;
        let applier = &Applier { repairs: true, ..env.applier_for(&self.ledger.render(env.notices)) };
        let now = Instant::now();
        let suspects = suspects.into_iter().filter_map(|suspect| {
            let is_backing_off = self.observed.get(&suspect.id).is_some_and(|object| object.is_backing_off(now));
            Some((manifests.get(&suspect.id)?, suspect, is_backing_off))
        });
        let repairs = in_parallel(suspects.collect(), |(manifest, suspect, is_backing_off)| async move {
            (&manifest.id, examine_one(env, applier, manifest, suspect, is_backing_off).await)
        });
        for (id, repair) in repairs.await {
            self.note(id, repair);
        }
    }

    async fn recreate(
        &mut self,
        missing: Vec<ObjectId>,
        manifests: &HashMap<ObjectId, Manifest>,
    ) -> Result<(), NotReady> {
        let mut by_step = BTreeMap::<Step, Vec<&Manifest>>::new();
        for id in &missing {
            let manifest = manifests.get(id);
            self.observed.object(id).drift = manifest.map(|_| Box::new(Drift::deleted()));
            self.ledger.change_entry(id, |entry| entry.writing = true);
            if let Some(entry) = self.ledger.entry(id) {
                by_step.entry(entry.step).or_default().extend(manifest);
            }
        }
        if by_step.is_empty() {
            return Ok(());
        }
        let env = self.env;
        self.ledger.save(env.notices).await?;
        let applier = &env.applier();
        // Such a Namespace is not watched. If it cannot be had, the objects in it say so.
        let render = self.ledger.render(env.notices);
        for namespace in render.manifests.iter().filter(|manifest| manifest.must_only_exist()) {
            if missing.iter().any(|id| id.namespace == namespace.id.name) {
                let _ = applier.provide(namespace).await;
            }
        }
        for manifests in by_step.into_values() {
            let repairs = in_parallel(manifests, |manifest| async move {
                let drift = Some(Drift::deleted());
                let repair = match applier.create(manifest).await {
                    Ok(new) => Repair::Done(drift, after_write(env, &manifest.id, &new).await),
                    Err(refusal) => Repair::Failed(drift, refusal),
                };
                (&manifest.id, repair)
            });
            for (id, repair) in repairs.await {
                self.note(id, repair);
            }
        }
        Ok(())
    }

    fn note(&mut self, id: &ObjectId, repair: Repair) {
        let notices = self.env.notices;
        match repair {
            Repair::Needless(found) => {
                if self.ledger.entry(id).and_then(|entry| entry.uid.as_ref()).is_some_and(|uid| *uid != found.uid) {
                    let text = format!("{id} has a new UID, as after a restore from a backup; adopted it");
                    notices.add(Reason::Replaced, text);
                }
                note_in_sync(self.ledger, self.observed, id, &found);
            }
            Repair::Done(drift, found) => {
                note_in_sync(self.ledger, self.observed, id, &found);
                if !drift.as_ref().is_some_and(Drift::is_by_hand) {
                    self.observed.object(id).count_repair(Instant::now());
                }
                if let Some(drift) = drift {
                    self.env.tools().metrics.count_drift(Reason::DriftRepaired);
                    notices.add(Reason::DriftRepaired, format!("{id}: {drift}"));
                }
            }
            Repair::Skipped(drift) => {
                self.observed.object(id).failure = None;
                self.note_drift(id, drift);
            }
            Repair::Failed(drift, refusal) => {
                let object = self.observed.object(id);
                object.drift = drift.map(Box::new).or(object.drift.take());
                if object.failure.is_none() {
                    notices.add(Reason::RepairFailed, format!("{id}: {refusal}"));
                }
                object.fail(format!("cannot repair it: {refusal}"), refusal.cause == Cause::Transient, Instant::now());
            }
            Repair::Moved(owner) => {
                notices.add(Reason::Moved, format!("{id} now belongs to {owner}"));
                self.ledger.hand_over(id);
                self.observed.forget(id);
            }
        }
    }

    /// Notes drift that stays for now, and says so if it is news.
    fn note_drift(&mut self, id: &ObjectId, drift: Option<Drift>) {
        let reason = if self.env.drift.corrects() { Reason::DriftContested } else { Reason::DriftDetected };
        let object = self.observed.object(id);
        if let Some(drift) = drift.as_ref().filter(|drift| object.drift.as_deref() != Some(drift)) {
            self.env.tools().metrics.count_drift(reason);
            self.env.notices.add(reason, format!("{id}: {drift}"));
        }
        object.drift = drift.map(Box::new);
    }
}

async fn examine_one(
    env: &Env<'_>,
    applier: &Applier,
    manifest: &Manifest,
    Suspect { id, live, found }: Suspect,
    is_backing_off: bool,
) -> Repair {
    let (drift, claim) = match applier.examine(manifest, &live).await {
        Ok(Finding::InSync) => return Repair::Needless(found),
        Ok(Finding::Moved(owner)) => return Repair::Moved(owner),
        Ok(Finding::Disowned) => (None, Claim::IfAny),
        Ok(Finding::Drifted(drift, claim)) => (Some(drift), claim),
        Err(refusal) => return Repair::Failed(None, refusal),
    };
    // A person's edit is undone even while trel is backing off from a controller.
    let is_by_hand = drift.as_ref().is_some_and(Drift::is_by_hand);
    if !env.drift.corrects() || (is_backing_off && !is_by_hand) {
        return Repair::Skipped(drift);
    }
    match applier.merge(manifest, *live, claim).await {
        Ok(applied) => Repair::Done(drift, after_write(env, &id, &applied).await),
        Err(refusal) => Repair::Failed(drift, refusal),
    }
}
