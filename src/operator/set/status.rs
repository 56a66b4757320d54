//! Builds a set's status, and writes it when it has changed. Nothing else writes it.

use std::time::Duration;

use kube::ResourceExt;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;

use super::children::{Child, Children};
use super::pass::standing;
use super::removal::Removal;
use super::sets;
use super::state::State;
use super::step::{self, Health, MOST_INTERRUPTIONS, On, Stage, Wait};
use crate::api::set::{Failure, Member, TemplateReleaseSetStatus as Status, Wave, WaveState, WaveStatus};
use crate::api::{Plan, SourceStatus, TemplateReleaseSet};
use crate::cluster::{Error, abridged};
use crate::operator::conditions::{Conditions, time};
use crate::operator::events::Events;
use crate::operator::pass::MOST_NAMED;
use crate::operator::problem::{Alarm, Problem, Reason};
use crate::operator::{Context, annotation};

pub const MOST_FAILURES: usize = 10;
/// How many namespaces a message explains.
const MOST_EXPLAINED: usize = 3;
/// Between two writes that change only counts and messages.
const PACE: Duration = Duration::from_secs(1);

/// A set at the end of a pass.
pub struct View<'a> {
    pub set: &'a TemplateReleaseSet,
    pub state: &'a State,
    pub members: &'a [Member],
    pub children: &'a Children,
    pub waves: Vec<Wave>,
    pub wait: Wait,
    pub gate_id: String,
    pub removal: Removal,
    /// What went wrong in acting on the step.
    pub problem: Option<Problem>,
}

struct Row<'a> {
    namespace: &'a str,
    child: Option<&'a Child>,
    standing: step::Member,
}

impl Row<'_> {
    fn failure(&self) -> Option<Failure> {
        Some(self.child?.failure(self.namespace))
    }

    fn is_skipped(&self) -> bool {
        self.child.is_some_and(Child::is_skipped)
    }
}

fn explain<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> String {
    let line = |Failure { namespace, reason, message }: &Failure| format!("{namespace}: {reason}: {message}");
    abridged(failures.into_iter().map(line), MOST_EXPLAINED, "; ")
}

impl View<'_> {
    /// Fills in all but readiness, and returns the reason and the message for that.
    fn describe(&self, status: &mut Status) -> Problem {
        let (state, progress) = (self.state, self.state.progress);
        let rows = self.members.iter().map(|member| {
            let child = self.children.by_namespace.get(&member.namespace);
            Row { namespace: &member.namespace, child, standing: standing(state, member, child) }
        });
        let rows: Vec<_> = rows.collect();
        status.waves = (0..self.waves.len()).map(|index| self.describe_wave(index, &rows)).collect();
        let total = |count: fn(&WaveStatus) -> i64| status.waves.iter().map(count).sum::<i64>();
        (status.namespaces, status.updated, status.ready, status.failed) = (
            total(|wave| wave.namespaces),
            total(|wave| wave.updated),
            total(|wave| wave.ready),
            total(|wave| wave.failed),
        );
        let reached = if progress.stage == Stage::Complete { self.waves.len() } else { progress.wave + 1 };
        status.wave = Some(format!("{}/{}", reached.min(self.waves.len()), self.waves.len()));
        (status.revision, status.digest) = state.target().map(|target| (target.number, target.digest.clone())).unzip();
        (status.good_revision, status.good_digest) =
            state.good().map(|good| (good.number, good.digest.clone())).unzip();
        let sources = state.target().into_iter().flat_map(|target| target.sources.clone());
        status.sources = sources.map(|(name, revision)| SourceStatus { name, revision }).collect();

        let is_listed = |row: &&Row| state.failures.iter().any(|failure| failure.namespace == row.namespace);
        let failed = rows.iter().filter(|row| row.standing.health == Health::Failed && !is_listed(row));
        status.failures =
            state.failures.iter().cloned().chain(failed.filter_map(Row::failure)).take(MOST_FAILURES).collect();
        status.plan = match &self.removal {
            Removal::Held(plan) => Some(plan.clone()),
            _ => (self.wait == Wait::Approval).then(|| self.gate(&rows)),
        };

        let has_drifted =
            |row: &&Row| row.child.and_then(|child| child.condition("Drifted")).is_some_and(|it| it.status == "True");
        let drifted = abridged(rows.iter().filter(has_drifted).map(|row| row.namespace), MOST_NAMED, ", ");
        let reason = if drifted.is_empty() { Reason::InSync } else { Reason::DriftDetected };
        Conditions(&mut status.conditions, self.set.metadata.generation).set(
            "Drifted",
            Some(!drifted.is_empty()),
            reason,
            &drifted,
        );
        let mut verdict = self.verdict(status, &rows);
        verdict.message.extend(empty_waves(self.set, status).map(|remark| format!("; {remark}")));
        verdict
    }

    fn describe_wave(&self, index: usize, rows: &[Row]) -> WaveStatus {
        let progress = self.state.progress;
        let count = |counts: fn(&step::Member) -> bool| {
            rows.iter().filter(|row| row.standing.wave == index && counts(&row.standing)).count() as i64
        };
        let (state, soak_until) = match (progress.stage, self.wait) {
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

    fn title(&self, wave: usize) -> String {
        self.waves.get(wave).map_or_else(|| "the last wave".to_owned(), |found| found.title(wave))
    }

    fn gate(&self, rows: &[Row]) -> Plan {
        let wave = self.state.progress.wave;
        let is_due = |row: &&Row| row.standing.wave == wave && row.standing.on != On::Target && !row.is_skipped();
        let due: Vec<_> = rows.iter().filter(is_due).map(|row| format!("Namespace {}", row.namespace)).collect();
        let summary =
            format!("{} would bring revision {} to {}", self.title(wave), self.state.serial, namespaces(due.len()));
        Plan {
            id: self.gate_id.clone(),
            summary,
            changes: due.into_iter().take(MOST_NAMED).collect(),
            ..Plan::default()
        }
    }

    fn verdict(&self, status: &Status, rows: &[Row]) -> Problem {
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
            let flapped = (progress.interruptions >= MOST_INTERRUPTIONS)
                .then(|| format!(", whose soak was interrupted {MOST_INTERRUPTIONS} times"));
            format!("revision {serial} failed in {}{}", self.title(progress.wave), flapped.unwrap_or_default())
        };
        let (causes, good) = (explain(&self.state.failures), good.unwrap_or_default());
        let participants = || rows.iter().filter(|row| !row.is_skipped());
        // Those that wait for a person come first, since no time will settle them.
        let unready = |is_wanted: &dyn Fn(&step::Member) -> bool| {
            let mut rows: Vec<_> =
                participants().filter(|row| is_wanted(&row.standing) && row.standing.health != Health::Ready).collect();
            rows.sort_by_key(|row| std::cmp::Reverse(row.standing.health));
            let found: Vec<_> = rows.into_iter().filter_map(Row::failure).filter(|it| !it.message.is_empty()).collect();
            if found.is_empty() { String::new() } else { format!("; {}", explain(&found)) }
        };
        let counts = format!("{} of {} are ready on revision {serial}", status.ready, namespaces(rows.len()));
        let (reason, message) = match (progress.stage, self.wait, &status.plan) {
            (.., Some(plan)) if matches!(self.removal, Removal::Held(_)) => (Reason::PruneHeld, ask(plan)),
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
            _ if matches!(self.removal, Removal::Waiting) => {
                (Reason::Pruning, "removing the releases of namespaces that no longer match".to_owned())
            }
            _ if rows.is_empty() => (Reason::Healthy, "no namespace matches".to_owned()),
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
                    abridged(rows.iter().filter(|row| row.is_skipped()).map(|row| row.namespace), MOST_NAMED, ", ");
                (Reason::Healthy, if skipped.is_empty() { counts } else { format!("{counts}; skipped: {skipped}") })
            }
            _ if participants().any(|row| row.standing.health == Health::Failed) => {
                (Reason::Unhealthy, format!("{counts}{}", unready(&|member| member.health == Health::Failed)))
            }
            _ => (Reason::Progressing, format!("{counts}{}", unready(&|_| true))),
        };
        Problem { reason, message }
    }
}

fn empty_waves(set: &TemplateReleaseSet, status: &Status) -> Option<String> {
    let sizes: Vec<_> = status.waves.iter().map(|wave| wave.namespaces as usize).collect();
    set.spec.rollout.empty_waves(&sizes)
}

fn namespaces(count: usize) -> String {
    format!("{count} {}", if count == 1 { "namespace" } else { "namespaces" })
}

/// Remembers what was written, since the watch takes a moment to bring it back.
pub struct Reporter {
    published: Status,
    /// A write failed, and may have landed all the same.
    is_unsure: bool,
    last_write: Option<Instant>,
}

/// What is worth an Event, and a write at once.
fn headline(status: &Status) -> (Option<&str>, Option<i64>, Option<&str>) {
    (status.conditions.first().map(|ready| &*ready.reason), status.revision, status.wave.as_deref())
}

impl Reporter {
    pub fn new(set: &TemplateReleaseSet) -> Self {
        Self { published: set.status.clone().unwrap_or_default(), is_unsure: false, last_write: None }
    }

    /// `inputs` is why there is no newer revision, or `None` while that is not yet known for this spec.
    pub fn status(
        &self,
        set: &TemplateReleaseSet,
        view: Result<View, Problem>,
        inputs: Option<Result<(), Problem>>,
    ) -> Option<(Status, Problem)> {
        let mut status = self.published.clone();
        let is_observed = status.observed_generation == set.metadata.generation;
        let verdict = match (view, inputs) {
            // After a restart, what was said still holds.
            (Ok(_), None) if is_observed => return None,
            (Ok(_), None) => Problem::new(Reason::Progressing, "resolving the inputs"),
            (Err(problem), _) => problem,
            (Ok(view), Some(inputs)) => {
                status.last_handled_reconcile.clone_from(&view.state.request);
                let verdict = view.describe(&mut status);
                inputs.err().or(view.problem).unwrap_or(verdict)
            }
        };
        status.observed_generation = set.metadata.generation;
        Conditions(&mut status.conditions, set.metadata.generation).set_readiness(verdict.reason, &verdict.message);
        Some((status, verdict))
    }

    pub async fn publish(
        &mut self,
        context: &Context,
        set: &TemplateReleaseSet,
        (status, verdict): (Status, Problem),
        events: &mut Events,
        alarm: &mut Alarm,
    ) -> Result<(), Error> {
        let is_news = headline(&status) != headline(&self.published);
        let is_urgent = is_news || status.observed_generation != self.published.observed_generation;
        let is_said = status == self.published && !self.is_unsure;
        if is_said || (!is_urgent && self.last_write.is_some_and(|last| !alarm.has_come(last + PACE))) {
            return Ok(());
        }
        let path = format!("{}/status", sets().path(&set.namespace().unwrap_or_default(), &set.name_any())?);
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": set.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.is_unsure = true;
        context.client.json_patch::<IgnoredAny>(&path, &patch).await?;
        self.is_unsure = false;
        let said = empty_waves(set, &self.published).filter(|_| status.revision == self.published.revision);
        if let Some(remark) = empty_waves(set, &status).filter(|remark| Some(remark) != said.as_ref()) {
            events.add(Reason::EmptyWave, format!("{remark}; an empty wave passes at once, without its soak"));
        }
        (self.published, self.last_write) = (status, Some(Instant::now()));
        if is_news {
            events.add(verdict.reason, verdict.message);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
