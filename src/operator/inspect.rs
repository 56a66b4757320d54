//! Follows up what the watches saw: reads the objects that may have changed, notes their health and repairs drift.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use super::deployed::{Observed, Sighting};
use super::health::Judge;
use super::pass::{Pass, in_parallel};
use super::problem::{Problem, Reason};
use crate::api::DriftMode;
use crate::cluster::{Applier, Claim, Drift, Entry, Finding, Finished, Health, Live, Manifest, Outcome};
use crate::cluster::{Refusal, ReleaseName, Role, Seen, Step};
use crate::k8s::ObjectId;

/// After this many repairs in quick succession, trel takes it that it is fighting another controller.
const FREE_REPAIRS: u32 = 5;
const QUICK_SUCCESSION: Duration = Duration::from_secs(10);
const LONGEST_TRUCE: Duration = Duration::from_secs(300);

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// How long to leave an object alone after this many repairs in a row.
fn truce(repairs: u32) -> Duration {
    repairs
        .checked_sub(FREE_REPAIRS)
        .map_or(Duration::ZERO, |over| Duration::from_secs(2 << over.min(16)).min(LONGEST_TRUCE))
}

impl Observed {
    pub fn truce_end(&self) -> Option<Instant> {
        self.repairs.map(|(count, last)| last + truce(count)).filter(|end| *end > Instant::now())
    }

    fn count_repair(&mut self) {
        let streak = self.repairs.filter(|(count, last)| last.elapsed() < truce(*count) + QUICK_SUCCESSION);
        self.repairs = Some((streak.map_or(1, |(count, _)| count + 1), Instant::now()));
    }

    fn fail(&mut self, why: String) {
        let delay = self.failure.as_ref().map_or(FIRST_RETRY, |(.., delay)| (*delay * 2).min(LONGEST_RETRY));
        (self.failure, self.needs_reading) = (Some((why, Instant::now() + delay, delay)), true);
    }
}

/// Whether the metadata alone shows that the object is still as it was written.
fn vouches(entry: &Entry, seen: &Seen) -> bool {
    entry.uid.as_deref() == Some(&seen.uid) && entry.fingerprint == Some(seen.fingerprint) && !seen.is_terminating
}

enum Verdict {
    Sound(Sighting),
    /// It is left as it is. Without drift, only the ownership of some fields is off.
    Unrepaired(Option<Drift>),
    Repaired(Option<Drift>, Sighting),
    Failed(Option<Drift>, Refusal),
    Moved(ReleaseName),
}

impl Pass<'_> {
    /// Decides, without any request, which of the changed objects are worth reading.
    pub fn triage(&mut self) {
        let (judge, deployed) = (self.judge(), &mut *self.deployed);
        let is_settled = deployed.state.current().is_some_and(|revision| revision.outcome == Outcome::Healthy);
        let tracks_health = self.release.spec.health.waits() || !is_settled;
        for (id, seen) in deployed.subscription.take_changes() {
            let Some(entry) = deployed.state.inventory.get(&id) else { continue };
            let is_vouched = seen.as_ref().is_some_and(|seen| vouches(entry, seen));
            if !is_vouched {
                // A person may just have removed the obstacle, or allowed a recreation.
                deployed.admit_retry.hurry();
                deployed.review.iter_mut().for_each(|review| review.is_outdated = true);
            }
            match entry.role {
                Role::Stale => deployed.prune_retry.hurry(),
                _ if entry.pending && seen.is_none() => deployed.write_retry.hurry(),
                _ => {}
            }
            if !entry.is_active() {
                continue;
            }
            let observed = deployed.observed.entry(id.clone()).or_default();
            if seen.as_ref().is_some_and(|seen| *seen.version == observed.version) {
                continue;
            }
            let needs_health = (tracks_health && judge.has_health(&id))
                || observed.health.as_ref().is_some_and(|health| *health != Health::Healthy);
            if !is_vouched || observed.is_doubted || needs_health || entry.expires {
                observed.needs_reading = true;
            } else {
                observed.health = None;
            }
        }
    }

    /// Reads what needs reading, and repairs what it may. Objects with a change pending are left out, or are all it does.
    pub async fn inspect(&mut self, pending: bool) -> Result<(), Problem> {
        let due = self.due(pending);
        if due.is_empty() {
            return Ok(());
        }
        let (applier, judge, mode) = (&self.applier(&Default::default()), &self.judge(), self.policy.mode);
        let read = in_parallel(due, |(id, entry, is_doubted)| async move {
            let found = match applier.find(&id, &entry).await {
                Ok(Some((_, live))) => {
                    let sighting = judge.sight(&id, &live, Some(live.fingerprint())).await;
                    let differs = is_doubted
                        || entry.uid.as_deref() != Some(live.uid())
                        || entry.fingerprint != sighting.fingerprint;
                    let is_suspect = differs && entry.role == Role::Managed && !live.is_terminating();
                    Ok(Some((sighting, is_suspect.then(|| Box::new(live)))))
                }
                other => other.map(|_| None),
            };
            (id, found)
        });
        let (mut suspects, mut missing) = (Vec::new(), Vec::new());
        for (id, found) in read.await {
            self.deployed.observed(&id).needs_reading = false;
            match found {
                Err(error) => self.fail(&id, format!("cannot read it: {error}")),
                Ok(None) => missing.push(id),
                Ok(Some((sighting, live))) => {
                    self.deployed.sighted(&id, &sighting);
                    let observed = self.deployed.observed(&id);
                    observed.is_doubted |= live.is_some();
                    match live.filter(|_| mode != DriftMode::Disabled) {
                        Some(live) => suspects.push((id, live, sighting)),
                        None => observed.failure = None,
                    }
                }
            }
        }
        missing.retain(|id| self.is_missed(id));
        if suspects.is_empty() && missing.is_empty() {
            return Ok(());
        }
        let manifests = self.applied_manifests(suspects.iter().map(|(id, ..)| id).chain(&missing).collect()).await?;
        self.examine(suspects, &manifests).await;
        self.recreate(missing, &manifests).await
    }

    /// Each object to read now, with its entry and whether it is doubted.
    fn due(&mut self, pending: bool) -> Vec<(ObjectId, Entry, bool)> {
        let mut due = Vec::new();
        for (id, observed) in &self.deployed.observed {
            let is_wanted = |entry: &&Entry| entry.is_active() && entry.pending == pending && entry.applied.is_some();
            let Some(entry) = self.deployed.state.inventory.get(id).filter(is_wanted) else { continue };
            let awaits_repair = observed.drift.is_some() && self.policy.mode == DriftMode::Correct;
            let may_repair = awaits_repair && observed.truce_end().is_none_or(|end| self.alarm.has_come(end));
            let may_retry = observed.failure.as_ref().is_none_or(|(_, until, _)| self.alarm.has_come(*until));
            if (observed.needs_reading || may_repair) && may_retry && !(pending && entry.role == Role::Hook) {
                due.push((id.clone(), entry.clone(), observed.is_doubted));
            }
        }
        due
    }

    fn fail(&mut self, id: &ObjectId, why: String) {
        let observed = self.deployed.observed(id);
        observed.fail(why);
        observed.failure.iter().for_each(|(_, until, _)| self.alarm.set(*until));
    }

    /// Notes that an object is gone, and returns whether that is drift to repair.
    fn is_missed(&mut self, id: &ObjectId) -> bool {
        let Some(entry) = self.deployed.state.inventory.get(id) else { return false };
        let ending = match entry.role {
            Role::Hook => Some(Finished::Failed("it was deleted before trel saw it finish".to_owned())),
            _ => entry.expires.then_some(Finished::Succeeded),
        };
        let observed = self.deployed.observed(id);
        observed.version.clear();
        if ending.is_some() {
            (observed.drift, observed.failure) = (None, None);
            self.deployed.change_entry(id, |entry| entry.finished = entry.finished.take().or(ending));
            return false;
        }
        (observed.health, observed.is_doubted) = (Some(Health::Progressing("it was deleted".to_owned())), true);
        if self.policy.mode == DriftMode::Correct && observed.truce_end().is_none() {
            return true;
        }
        observed.failure = None;
        if self.policy.mode != DriftMode::Disabled {
            self.note_drift(id, Some(Drift::deleted()));
        }
        false
    }

    /// What was last applied to each object: the current render, or an earlier one while its change is pending.
    async fn applied_manifests(&mut self, mut ids: Vec<&ObjectId>) -> Result<HashMap<ObjectId, Manifest>, Problem> {
        let (mut render, mut found) = (self.current_render(), HashMap::new());
        let mut earlier = self.deployed.state.revisions.iter().rev().skip(1);
        loop {
            ids.retain(|id| {
                let applied = self.deployed.state.inventory.get(id).and_then(|entry| entry.applied);
                let manifest = render.get(id).filter(|manifest| Some(manifest.digest) == applied);
                found.extend(manifest.map(|manifest| ((*id).clone(), manifest.clone())));
                manifest.is_none()
            });
            let Some(revision) = earlier.next().filter(|_| !ids.is_empty()) else { return Ok(found) };
            let packed = self.deployed.store.get(&revision.render).await.map_err(Problem::state)?;
            render = packed.and_then(|packed| packed.render()).unwrap_or_default().into();
        }
    }

    async fn examine(
        &mut self,
        suspects: Vec<(ObjectId, Box<Live>, Sighting)>,
        manifests: &HashMap<ObjectId, Manifest>,
    ) {
        let render = self.current_render();
        let (applier, judge, corrects) =
            (&self.applier(&render), &self.judge(), self.policy.mode == DriftMode::Correct);
        let suspects = suspects.into_iter().filter_map(|(id, live, sighting)| {
            let is_truce = self.deployed.observed(&id).truce_end().is_some();
            Some((manifests.get(&id)?, live, sighting, is_truce))
        });
        let verdicts = in_parallel(suspects.collect(), |(manifest, live, sighting, is_truce)| async move {
            // A person's edit is undone even while trel is backing off from a controller.
            let may_repair = |drift: Option<&Drift>| corrects && (!is_truce || drift.is_some_and(Drift::is_by_hand));
            (&manifest.id, examine_one(applier, judge, manifest, *live, sighting, may_repair).await)
        });
        for (id, verdict) in verdicts.await {
            self.settle(id, verdict);
        }
    }

    async fn recreate(
        &mut self,
        missing: Vec<ObjectId>,
        manifests: &HashMap<ObjectId, Manifest>,
    ) -> Result<(), Problem> {
        let mut by_step = BTreeMap::<Step, Vec<&Manifest>>::new();
        for id in &missing {
            let manifest = manifests.get(id);
            self.deployed.observed(id).drift = manifest.map(|_| Drift::deleted());
            self.deployed.change_entry(id, |entry| {
                entry.writing = true;
                by_step.entry(entry.step).or_default().extend(manifest);
            });
        }
        if by_step.is_empty() {
            return Ok(());
        }
        self.deployed.save().await?;
        let (applier, judge) = (&self.applier(&Default::default()), &self.judge());
        for manifests in by_step.into_values() {
            let verdicts = in_parallel(manifests, |manifest| async move {
                let verdict = match applier.create(manifest).await {
                    Ok(applied) => Verdict::Repaired(
                        Some(Drift::deleted()),
                        judge.sight(&manifest.id, &applied.live, applied.fingerprint).await,
                    ),
                    Err(refusal) => Verdict::Failed(Some(Drift::deleted()), refusal),
                };
                (&manifest.id, verdict)
            });
            for (id, verdict) in verdicts.await {
                self.settle(id, verdict);
            }
        }
        Ok(())
    }

    fn settle(&mut self, id: &ObjectId, verdict: Verdict) {
        match verdict {
            Verdict::Sound(sighting) => {
                if self
                    .deployed
                    .state
                    .inventory
                    .get(id)
                    .and_then(|entry| entry.uid.as_ref())
                    .is_some_and(|uid| *uid != sighting.uid)
                {
                    self.events.add(
                        Reason::Replaced,
                        format!("{id} has a new UID, as after a restore from a backup; adopted it"),
                    );
                }
                self.deployed.confirmed(id, &sighting);
            }
            Verdict::Repaired(drift, sighting) => {
                self.deployed.confirmed(id, &sighting);
                if !drift.as_ref().is_some_and(Drift::is_by_hand) {
                    self.deployed.observed(id).count_repair();
                }
                if let Some(drift) = drift {
                    self.context.metrics.count_drift(Reason::DriftRepaired);
                    self.events.add(Reason::DriftRepaired, format!("{id}: {drift}"));
                }
            }
            Verdict::Unrepaired(drift) => {
                self.deployed.observed(id).failure = None;
                self.note_drift(id, drift);
            }
            Verdict::Failed(drift, refusal) => {
                let observed = self.deployed.observed(id);
                observed.drift = drift.or(observed.drift.take());
                if observed.failure.is_none() {
                    self.events.add(Reason::RepairFailed, format!("{id}: {refusal}"));
                }
                self.fail(id, format!("cannot repair it: {refusal}"));
            }
            Verdict::Moved(owner) => {
                self.events.add(Reason::Moved, format!("{id} now belongs to the release {owner}"));
                self.hand_over(id);
            }
        }
    }

    pub fn hand_over(&mut self, id: &ObjectId) {
        self.deployed
            .change_entry(id, |entry| (entry.role, entry.pending, entry.writing) = (Role::Moved, false, false));
        self.deployed.observed.remove(id);
        self.deployed.unsubscribe();
    }

    /// Notes drift that stays for now, and says so if it is news.
    fn note_drift(&mut self, id: &ObjectId, drift: Option<Drift>) {
        let reason =
            if self.policy.mode == DriftMode::Correct { Reason::DriftContested } else { Reason::DriftDetected };
        let observed = self.deployed.observed(id);
        if let Some(drift) = drift.as_ref().filter(|drift| observed.drift.as_ref() != Some(drift)) {
            self.context.metrics.count_drift(reason);
            self.events.add(reason, format!("{id}: {drift}"));
        }
        observed.drift = drift;
        observed.truce_end().into_iter().for_each(|end| self.alarm.set(end));
    }
}

async fn examine_one(
    applier: &Applier,
    judge: &Judge,
    manifest: &Manifest,
    live: Live,
    sighting: Sighting,
    may_repair: impl Fn(Option<&Drift>) -> bool,
) -> Verdict {
    let (drift, claim) = match applier.examine(manifest, &live).await {
        Ok(Finding::InSync) => return Verdict::Sound(sighting),
        Ok(Finding::Moved(owner)) => return Verdict::Moved(owner),
        Ok(Finding::Disowned) => (None, Claim::IfAny),
        Ok(Finding::Drifted(drift, claim)) => (Some(drift), claim),
        Err(refusal) => return Verdict::Failed(None, refusal),
    };
    if !may_repair(drift.as_ref()) {
        return Verdict::Unrepaired(drift);
    }
    match applier.merge(manifest, live, claim).await {
        Ok(applied) => Verdict::Repaired(drift, judge.sight(&manifest.id, &applied.live, applied.fingerprint).await),
        Err(refusal) => Verdict::Failed(drift, refusal),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_truce_starts_after_a_few_repairs_and_doubles_up_to_a_limit() {
        assert_eq!([1, 4, 5, 6, 7, 100].map(|repairs| truce(repairs).as_secs()), [0, 0, 2, 4, 8, 300]);
    }
}
