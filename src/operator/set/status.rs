//! Describes a set in its status. It is pure.

use super::child::{Child, standing};
use super::children::Children;
use super::removal::Removal;
use crate::api::set::{Failure, Member, Place, TemplateReleaseSetStatus as Status, Wave, WaveState, WaveStatus};
use crate::api::{Observation, Plan, Reason, TemplateReleaseSet, annotation, time};
use crate::operator::report::{MAX_NAMED, NotReady, Notices};
use crate::state::set::State;
use crate::state::set::step::{self, Health, MAX_INTERRUPTIONS, On, Stage, Wait};
use crate::wording::abridged;

pub const MAX_FAILURES: usize = 10;
/// How many namespaces a message explains.
const MAX_EXPLAINED: usize = 3;

/// What a pass did and waits for.
pub struct Stepped {
    pub wait: Wait,
    pub gate_id: String,
    pub removal: Removal,
    /// What went wrong in acting on the step.
    pub obstacle: Option<NotReady>,
}

/// A set at the end of a pass.
pub struct Report<'a> {
    pub set: &'a TemplateReleaseSet,
    pub state: &'a State,
    pub members: &'a [Member],
    pub children: &'a Children,
    pub waves: Vec<Wave>,
    pub stepped: Stepped,
    pub notices: &'a Notices,
}

struct Row<'a> {
    place: &'a Place,
    child: Option<&'a Child>,
    standing: step::Member,
    is_skipped: bool,
}

impl Row<'_> {
    fn failure(&self, notices: &Notices) -> Option<Failure> {
        Some(self.child?.failure(self.place, notices))
    }
}

fn explain<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> String {
    let line = |failure: &Failure| format!("{}: {}: {}", failure.place(), failure.reason, failure.message);
    abridged(failures.into_iter().map(line), MAX_EXPLAINED, "; ")
}

impl Report<'_> {
    /// Fills in all but readiness, and returns the reason and the message for that.
    pub fn describe(&self, status: &mut Status, at: Observation) -> (Reason, String) {
        let state = self.state;
        let progress = self.state.progress;
        let rows = self.members.iter().map(|member| {
            let child = self.children.of(member);
            let is_skipped = self.children.is_skipped(member);
            Row { place: &member.place, child, standing: standing(state, member, child), is_skipped }
        });
        let rows: Vec<_> = rows.collect();
        status.waves = (0..self.waves.len()).map(|index| self.describe_wave(index, &rows)).collect();
        status.namespaces = status.waves.iter().map(|wave| wave.namespaces).sum();
        status.updated = status.waves.iter().map(|wave| wave.updated).sum();
        status.ready = status.waves.iter().map(|wave| wave.ready).sum();
        status.failed = status.waves.iter().map(|wave| wave.failed).sum();
        let reached = if progress.stage == Stage::Complete { self.waves.len() } else { progress.wave + 1 };
        status.wave = Some(format!("{}/{}", reached.min(self.waves.len()), self.waves.len()));
        (status.revision, status.digest) = state.target().map(|target| (target.number, target.digest.clone())).unzip();
        status.cause = state.target().and_then(|target| target.cause.clone());
        status.good_cause = state.good().and_then(|good| good.cause.clone());
        (status.good_revision, status.good_digest) =
            state.good().map(|good| (good.number, good.digest.clone())).unzip();

        let is_listed = |row: &&Row| state.failures.iter().any(|failure| failure.place() == row.place.name());
        let failed = rows.iter().filter(|row| row.standing.health == Health::Failed && !is_listed(row));
        status.failures = state
            .failures
            .iter()
            .cloned()
            .chain(failed.filter_map(|row| row.failure(self.notices)))
            .take(MAX_FAILURES)
            .collect();
        status.plan = match &self.stepped.removal {
            Removal::Held(plan) => Some(plan.clone()),
            _ => (self.stepped.wait == Wait::Approval).then(|| self.gate(&rows)),
        };

        let has_drifted =
            |row: &&Row| row.child.and_then(|child| child.condition("Drifted")).is_some_and(|it| it.status == "True");
        let drifted = abridged(rows.iter().filter(has_drifted).map(|row| row.place.name()), MAX_NAMED, ", ");
        let reason = if drifted.is_empty() { Reason::InSync } else { Reason::DriftDetected };
        status.conditions.set("Drifted", Some(!drifted.is_empty()), reason, &self.notices.mask(&drifted), at);
        let (reason, mut message) = self.readiness(status, &rows);
        message.extend(empty_waves(self.set, status).map(|remark| format!("; {remark}")));
        (reason, message)
    }

    fn describe_wave(&self, index: usize, rows: &[Row]) -> WaveStatus {
        let progress = self.state.progress;
        let count = |counts: fn(&step::Member) -> bool| {
            rows.iter().filter(|row| row.standing.wave == index && counts(&row.standing)).count() as i64
        };
        let (state, soak_until) = match (progress.stage, self.stepped.wait) {
            (Stage::Complete, _) => (WaveState::Passed, None),
            (Stage::Rolling, Wait::Wave(wave)) if wave == index => (WaveState::Rolling, None),
            _ if index < progress.wave => (WaveState::Passed, None),
            _ if index > progress.wave => (WaveState::Pending, None),
            (Stage::Halted | Stage::Reverting, _) => (WaveState::Halted, None),
            (_, Wait::Approval) => (WaveState::AwaitingApproval, None),
            (_, Wait::SoakUntil(end)) => (WaveState::Soaking, Some(time(end / 1000))),
            _ => (WaveState::Pending, None),
        };
        WaveStatus {
            name: self.waves[index].name.clone(),
            state,
            namespaces: count(|_| true),
            updated: count(|member| member.on == On::Target),
            ready: count(step::Member::is_done),
            failed: count(|member| member.health == Health::Failed),
            soak_until,
        }
    }

    fn count(&self, members: usize) -> String {
        format!("{members} {}{}", self.set.spec.noun(), if members == 1 { "" } else { "s" })
    }

    fn title(&self, wave: usize) -> String {
        self.waves.get(wave).map_or_else(|| "the last wave".to_owned(), |found| found.title(wave))
    }

    fn gate(&self, rows: &[Row]) -> Plan {
        let wave = self.state.progress.wave;
        let is_due = |row: &&Row| row.standing.wave == wave && row.standing.on != On::Target && !row.is_skipped;
        let kind = if self.set.spec.is_of_clusters() { "Cluster" } else { "Namespace" };
        let due: Vec<_> = rows.iter().filter(is_due).map(|row| format!("{kind} {}", row.place.name())).collect();
        let summary =
            format!("{} would bring revision {} to {}", self.title(wave), self.state.serial, self.count(due.len()));
        Plan {
            id: self.stepped.gate_id.clone(),
            summary: self.notices.mask(&summary),
            cause: self.state.target().and_then(|target| target.cause.clone()),
            changes: due.iter().take(MAX_NAMED).map(|line| self.notices.mask(line)).collect(),
            ..Plan::default()
        }
    }

    fn readiness(&self, status: &Status, rows: &[Row]) -> (Reason, String) {
        let (State { serial, progress, good, .. }, is_paused) = (self.state, self.set.spec.suspend);
        let ask = |plan: &Plan| {
            format!(
                "{}; review status.plan, then annotate the set with {}={}",
                plan.summary,
                annotation::APPROVE,
                plan.id
            )
        };
        let cause = || {
            let flapped = (progress.interruptions >= MAX_INTERRUPTIONS)
                .then(|| format!(", whose soak was interrupted {MAX_INTERRUPTIONS} times"));
            format!("revision {serial} failed in {}{}", self.title(progress.wave), flapped.unwrap_or_default())
        };
        let causes = explain(&self.state.failures);
        let good = good.unwrap_or_default();
        let participants = || rows.iter().filter(|row| !row.is_skipped);
        // Those that wait for a person come first, since no time will settle them.
        let unready = |is_wanted: &dyn Fn(&step::Member) -> bool| {
            let mut rows: Vec<_> =
                participants().filter(|row| is_wanted(&row.standing) && row.standing.health != Health::Ready).collect();
            rows.sort_by_key(|row| std::cmp::Reverse(row.standing.health));
            let found: Vec<_> = rows
                .into_iter()
                .filter_map(|row| row.failure(self.notices))
                .filter(|it| !it.message.is_empty())
                .collect();
            if found.is_empty() { String::new() } else { format!("; {}", explain(&found)) }
        };
        let counts = format!("{} of {} are ready on revision {serial}", status.ready, self.count(rows.len()));
        match (progress.stage, self.stepped.wait, &status.plan) {
            (.., Some(plan)) if matches!(self.stepped.removal, Removal::Held(_)) => (Reason::PruneHeld, ask(plan)),
            (Stage::Halted, ..) => (Reason::Halted, format!("{}: {causes}", cause())),
            _ if is_paused => (Reason::Suspended, format!("spec.suspend is set; {counts}")),
            (Stage::Reverting, Wait::Nothing, _) if self.state.failures.is_empty() => {
                (Reason::RolledBack, format!("revision {serial} was rolled back by hand to revision {good}"))
            }
            (Stage::Reverting, ..) if self.state.failures.is_empty() => {
                (Reason::RollingBack, format!("returning to revision {good}, as was asked"))
            }
            (Stage::Reverting, Wait::Nothing, _) => {
                (Reason::RolledBack, format!("{} and was rolled back to revision {good}: {causes}", cause()))
            }
            (Stage::Reverting, ..) => {
                (Reason::RollingBack, format!("{}; returning to revision {good}: {causes}", cause()))
            }
            _ if matches!(self.stepped.removal, Removal::Waiting) => {
                (Reason::Pruning, format!("removing the releases of {}s that no longer match", self.set.spec.noun()))
            }
            _ if rows.is_empty() => (Reason::Healthy, format!("no {} matches", self.set.spec.noun())),
            (.., Some(plan)) => (Reason::AwaitingApproval, ask(plan)),
            (_, Wait::SoakUntil(end), _) => {
                (Reason::Soaking, format!("{} soaks until {}; {counts}", self.title(progress.wave), time(end / 1000).0))
            }
            (_, Wait::Wave(wave), _) => {
                let waits = unready(&|member| member.wave == wave && member.on == On::Target);
                (Reason::Progressing, format!("rolling out {}; {counts}{waits}", self.title(wave)))
            }
            _ if participants().all(|row| row.standing.is_done()) => {
                let skipped =
                    abridged(rows.iter().filter(|row| row.is_skipped).map(|row| row.place.name()), MAX_NAMED, ", ");
                (Reason::Healthy, if skipped.is_empty() { counts } else { format!("{counts}; skipped: {skipped}") })
            }
            _ if participants().any(|row| row.standing.health == Health::Failed) => {
                (Reason::Unhealthy, format!("{counts}{}", unready(&|member| member.health == Health::Failed)))
            }
            _ => (Reason::Progressing, format!("{counts}{}", unready(&|_| true))),
        }
    }
}

pub fn empty_waves(set: &TemplateReleaseSet, status: &Status) -> Option<String> {
    let sizes: Vec<_> = status.waves.iter().map(|wave| wave.namespaces as usize).collect();
    set.spec.rollout.empty_waves(&sizes)
}

#[cfg(test)]
mod tests;
