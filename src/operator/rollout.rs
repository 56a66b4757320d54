//! Takes the current revision as far as it can go now, and decides whether it is healthy or has failed.
//!
//! It never waits. When something is not ready it returns, and the next watch event brings it back.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::metrics::Stage;
use super::pass::{Pass, in_parallel, refuse};
use super::problem::{Problem, Reason};
use crate::cluster::{self, Health, Hook, Next, Outcome, Revision, Role, abridged};
use crate::k8s::{ObjectId, Workload};

const MOST_UNHEALTHY_NAMED: usize = 5;
/// A pod's trouble does not show in its workload's metadata, so it is looked for at growing intervals.
const FIRST_DIAGNOSIS: Duration = Duration::from_secs(2);
const LONGEST_BETWEEN_DIAGNOSES: Duration = Duration::from_secs(300);

impl Pass<'_> {
    pub async fn roll_out(&mut self) -> Result<(), Problem> {
        if self.deployed.state.current().is_none() {
            return Ok(());
        }
        let result = self.advance().await;
        let result = self.conclude(result).await;
        if result.is_err() && self.roll_back_if_failed().await? {
            let result = self.advance().await;
            return self.conclude(result).await;
        }
        result
    }

    async fn advance(&mut self) -> Result<(), Problem> {
        let (judge, mut has_read) = (self.judge(), false);
        loop {
            match self.deployed.state.next(self.release.spec.health.waits(), |id| judge.known(self.deployed, id)) {
                Next::Done => return Ok(()),
                Next::WaitFor(ids) => {
                    let unknown: Vec<_> = ids.iter().filter(|id| judge.known(self.deployed, id).is_none()).collect();
                    if unknown.is_empty() || std::mem::replace(&mut has_read, true) {
                        return Err(self.waiting_for(&ids).await);
                    }
                    unknown.into_iter().for_each(|id| self.deployed.observed(id).needs_reading = true);
                    self.inspect(false).await?;
                }
                step => {
                    self.deployed.write_retry.wait(self.alarm)?;
                    if self.release.spec.prune.comes_first() && self.is_past_hooks(&step) {
                        self.prune().await?;
                    }
                    let result = match &step {
                        Next::Write(ids) => self.write(ids).await,
                        Next::EndHooks(ids) => self.end_hooks(ids).await,
                        Next::WaitFor(_) | Next::Done => Ok(()),
                    };
                    self.deployed.write_retry.record(result, self.alarm)?;
                }
            }
        }
    }

    /// Whether the hooks that could still stop this revision have passed.
    fn is_past_hooks(&self, step: &Next) -> bool {
        let Next::Write(ids) = step else { return false };
        ids.iter().any(|id| self.deployed.state.inventory.get(id).is_some_and(|entry| entry.role == Role::Managed))
    }

    async fn end_hooks(&mut self, ids: &[ObjectId]) -> Result<(), Problem> {
        self.clear_hooks(ids, |hook| hook.delete_on_success).await?;
        ids.iter().for_each(|id| self.deployed.change_entry(id, cluster::Entry::end_run));
        self.deployed.has_new_intent = true;
        Ok(())
    }

    async fn clear_hooks(&mut self, ids: &[ObjectId], is_due: fn(&Hook) -> bool) -> Result<(), Problem> {
        // How they ended is stored before the evidence goes, or a restart would run them again.
        self.deployed.save().await?;
        let render = self.current_render();
        let (applier, inventory) = (&self.applier(&render), &self.deployed.state.inventory);
        let due = ids
            .iter()
            .filter(|id| render.get(id).and_then(|manifest| manifest.hook()).is_some_and(|hook| is_due(&hook)));
        let due = due.filter_map(|id| inventory.get_key_value(id)).collect();
        let results = in_parallel(due, |(id, entry)| async move {
            applier
                .clear_hook(id, entry)
                .await
                .err()
                .map(|error| (format!("cannot delete the hook {id}"), error.into()))
        });
        refuse(&results.await.into_iter().flatten().collect::<Vec<_>>())
    }

    /// Says what is not healthy and why, failures first.
    async fn waiting_for(&mut self, ids: &[ObjectId]) -> Problem {
        let judge = self.judge();
        let mut ids: Vec<_> = ids.iter().map(|id| (id, judge.known(self.deployed, id))).collect();
        ids.sort_by_key(|(_, health)| !matches!(health, Some(Health::Failed(_))));
        let has_failed = matches!(ids.first(), Some((_, Some(Health::Failed(_)))));

        let is_undecided = self.deployed.state.current().is_some_and(|current| current.outcome == Outcome::Pending);
        let is_last_chance = is_undecided && (has_failed || self.deadline() <= Instant::now());
        let (time, wait) =
            *self.deployed.diagnosis.get_or_insert_with(|| (Instant::now() + FIRST_DIAGNOSIS, FIRST_DIAGNOSIS));
        if self.alarm.has_come(time) || is_last_chance {
            let wait = (wait * 2).min(LONGEST_BETWEEN_DIAGNOSES);
            self.deployed.diagnosis = Some((Instant::now() + wait, wait));
            self.alarm.set(Instant::now() + wait);
            for (id, _) in ids.iter().take(MOST_UNHEALTHY_NAMED) {
                self.diagnose(id).await;
            }
        }
        let lines = ids.iter().map(|(id, health)| {
            let observed = self.deployed.observed.get(id);
            let why = match (observed.and_then(|observed| observed.failure.as_ref()), health) {
                (Some((why, ..)), _) | (_, Some(Health::Progressing(why) | Health::Failed(why))) => why,
                _ => "not read yet",
            };
            match observed.and_then(|observed| observed.pod_trouble.as_ref()) {
                Some(trouble) => format!("{id}: {why} ({trouble})"),
                None => format!("{id}: {why}"),
            }
        });
        let reason = if has_failed { Reason::HealthCheckFailed } else { Reason::Progressing };
        Problem::new(reason, abridged(lines, MOST_UNHEALTHY_NAMED, "; "))
    }

    async fn diagnose(&mut self, id: &ObjectId) {
        let Some(entry) = self.deployed.state.inventory.get(id) else { return };
        let Ok(Some(live)) = self.client.get(&entry.api_version, id).await else { return };
        let has_pods = Workload::of(&id.group, &id.kind).is_some();
        let trouble = if has_pods { cluster::pod_trouble(&self.client, id, &live.value).await } else { None };
        let observed = self.deployed.observed(id);
        observed.pod_trouble = trouble;
        // This also keeps a rollout going where the kind cannot be watched.
        if observed.version != live.version() {
            observed.needs_reading = true;
            self.alarm.set(Instant::now());
        }
    }

    fn deadline(&self) -> Instant {
        self.deployed.started + self.release.spec.health.timeout()
    }

    /// Records the revision's outcome, and words the result to match it.
    async fn conclude(&mut self, result: Result<(), Problem>) -> Result<(), Problem> {
        let Some(Revision { outcome, created, .. }) = self.deployed.state.current() else { return result };
        let Err(problem) = result else {
            if *outcome == Outcome::Pending {
                drop(self.context.metrics.time_since(Stage::Health, self.deployed.started.into_std()));
            }
            (self.deployed.diagnosis, self.deployed.unhealthy_since) = (None, None);
            self.deployed.change_revision(|revision| revision.outcome = Outcome::Healthy);
            return Ok(());
        };
        let timeout = humantime::format_duration(self.release.spec.health.timeout());
        let age = Duration::from_secs((Timestamp::now().as_second() - created).try_into().unwrap_or(0));
        let late = match problem.reason {
            Reason::Progressing => {
                Problem::new(Reason::HealthTimeout, format!("not healthy after {timeout}: {}", problem.message))
            }
            _ => problem.clone(),
        };
        match (outcome, problem.reason) {
            // Scaling and repairs pass through this state too, so it is no warning until it has lasted.
            (Outcome::Healthy, Reason::Progressing) => {
                let since = *self.deployed.unhealthy_since.get_or_insert_with(Instant::now);
                let has_lasted = self.alarm.has_come(since + self.release.spec.health.timeout());
                Err(if has_lasted { Problem { reason: Reason::Unhealthy, ..problem } } else { problem })
            }
            (Outcome::Healthy, _) => Err(problem),
            // It failed early, and only looks as if it were on its way again.
            (Outcome::Failed(why), Reason::Progressing) if age < self.release.spec.health.timeout() => {
                Err(Problem::new(Reason::HealthCheckFailed, why))
            }
            (Outcome::Failed(_), _) => Err(late),
            // An outage, or a wait for a person, says nothing about the revision.
            (Outcome::Pending, Reason::ApiUnavailable | Reason::StateFailed | Reason::PruneHeld) => {
                self.deployed.started = Instant::now();
                Err(problem)
            }
            (Outcome::Pending, reason)
                if reason != Reason::HealthCheckFailed && !self.alarm.has_come(self.deadline()) =>
            {
                Err(problem)
            }
            (Outcome::Pending, _) => {
                self.deployed.change_revision(|revision| revision.outcome = Outcome::Failed(late.message.clone()));
                let has_failed = |entry: &cluster::Entry| matches!(entry.finished, Some(cluster::Finished::Failed(_)));
                let hooks = self.deployed.state.with_role(Role::Hook).filter(|(_, entry)| has_failed(entry));
                let hooks: Vec<_> = hooks.map(|(id, _)| id.clone()).collect();
                if let Err(problem) = self.clear_hooks(&hooks, |hook| hook.delete_on_failure).await {
                    self.events.add(problem.reason, problem.message);
                }
                Err(late)
            }
        }
    }
}
