//! What a release has in the cluster: its stored state, and what is known of its objects since that was loaded.

use std::sync::Arc;

use tokio::time::Instant;

use super::checksums::Stamper;
use super::config::Config;
use super::env::Env;
use super::health::note_verdict;
use super::ledger::Ledger;
use super::observed::{Observed, ReadPace};
use super::outcome::Clock;
use super::preflight::DryRuns;
use super::verdicts::Verdicts;
use crate::api::Plan;
use crate::apply::Render;
use crate::k8s::ObjectId;
use crate::operator::inputs::Held;
use crate::operator::report::NotReady;
use crate::operator::runtime::{Retry, instant_of};
use crate::state::{Outcome, Revision, State};

pub struct Deployed {
    pub ledger: Ledger,
    pub observed: Observed,
    pub verdicts: Verdicts,
    pub config: Config,
    pub progress: Progress,
}

/// How the current revision's rollout is going.
pub struct Progress {
    pub clock: Clock,
    /// When next to look at the pods of unhealthy workloads, and how often that has been done.
    pub diagnosis: Option<(Instant, u32)>,
    /// Those of this pass.
    pub dry_runs: DryRuns,
    /// All that it waits for is a person, or releases and sets, which take turns of their own.
    pub waits_for_others: bool,
    /// All that it waits for is the first word of its health rules.
    pub is_unjudged: bool,
    /// What has left the render and is still needed, with the reason.
    pub still_needed: Vec<String>,
    /// A prune that waits for approval.
    pub held_prune: Option<Box<Plan>>,
    pub write_retry: Retry,
    pub prune_retry: Retry,
    pub rollback_retry: Retry,
    pub hook_retry: Retry,
}

impl Progress {
    fn new(dry_runs: DryRuns) -> Self {
        Self {
            clock: Clock::new(Instant::now()),
            diagnosis: None,
            dry_runs,
            waits_for_others: false,
            is_unjudged: false,
            still_needed: Vec::new(),
            held_prune: None,
            write_retry: Retry::default(),
            prune_retry: Retry::default(),
            rollback_retry: Retry::default(),
            hook_retry: Retry::default(),
        }
    }

    /// Whatever a person changed is a reason to try again at once.
    pub fn forgive_failures(&mut self) {
        self.write_retry = Retry::default();
        self.prune_retry = Retry::default();
        self.rollback_retry = Retry::default();
        self.hook_retry = Retry::default();
    }
}

/// A revision that has passed its dry runs, and has yet to be stored.
pub struct Intent {
    pub next: State,
    pub render: Arc<Render>,
    pub held: Held,
    /// The objects that it changes.
    pub changed: Vec<ObjectId>,
    pub dry_runs: DryRuns,
}

impl Deployed {
    pub fn new(ledger: Ledger) -> Self {
        Self {
            ledger,
            observed: Observed::default(),
            verdicts: Verdicts::default(),
            config: Config::default(),
            progress: Progress::new(DryRuns::new()),
        }
    }

    /// Takes up what the health rules said and the watches saw, without any request.
    pub fn observe(&mut self, env: &Env<'_>) {
        for verdict in self.verdicts.collect(env) {
            note_verdict(&mut self.ledger, &mut self.observed, verdict);
        }
        self.triage(env);
        self.config.notice_changes(Instant::now());
    }

    /// Has the health rules judge what has been read or written since the last call.
    pub fn ask_rules(&mut self, env: &Env<'_>) {
        for (id, is_written) in self.observed.take_for_rules() {
            if let Some(entry) = self.ledger.entry(&id) {
                self.verdicts.ask(&id, &entry.api_version, is_written);
            }
        }
        self.verdicts.start(env);
    }

    fn triage(&mut self, env: &Env<'_>) {
        let changes = self.ledger.take_changes();
        let has_backlog = env.shared.has_backlog(env.grant.name());
        let pace = ReadPace { waits: env.spec().health.waits(), has_backlog, now: Instant::now() };
        let hints = self.observed.triage(self.ledger.state(), changes, env.judge(), pace);
        self.observed.note_last_seen(self.ledger.state(), self.ledger.take_last_seen());
        if hints.write {
            self.progress.write_retry.hurry();
        }
        if hints.prune {
            self.progress.prune_retry.hurry();
        }
        if hints.config {
            self.config.invalidate();
        }
    }

    pub fn stamper<'a>(&'a mut self, env: &'a Env<'a>) -> Result<Stamper<'a>, NotReady> {
        Stamper::new(env, &self.ledger, &self.observed, &mut self.config)
    }

    /// Stores the intent, and makes it the current revision.
    pub async fn begin(&mut self, env: &Env<'_>, intent: Intent) -> Result<(), NotReady> {
        let Intent { next, held, dry_runs, .. } = intent;
        self.ledger.claim(dry_runs.iter().map(|(id, found)| (id, found.action)))?;
        // Restarts must not keep a failing revision from its deadline.
        let is_pending = |revision: &Revision| revision.outcome == Outcome::Pending;
        let carries_on =
            next.current().is_some_and(|new| new.is_restart) && self.ledger.state().current().is_some_and(is_pending);
        self.ledger.begin(next, held, env.notices).await?;
        let clock = self.progress.clock;
        self.progress = Progress::new(dry_runs);
        if carries_on {
            self.progress.clock = clock;
        }
        self.config.keep_only(&self.ledger.state().configs().collect());
        // What the watches knew before the writes is no news after them.
        self.triage(env);
        Ok(())
    }

    pub fn end_pass(&mut self) {
        self.ledger.end_pass();
        self.progress.dry_runs = DryRuns::new();
    }

    pub fn timers(&self, timeout: std::time::Duration) -> impl Iterator<Item = Instant> {
        let Progress { clock, diagnosis, write_retry, prune_retry, rollback_retry, hook_retry, .. } = &self.progress;
        let deadline = self.ledger.state().current().and_then(|current| clock.deadline(&current.outcome, timeout));
        let own = [
            deadline,
            diagnosis.map(|(time, _)| time),
            write_retry.timer(),
            prune_retry.timer(),
            rollback_retry.timer(),
            hook_retry.timer(),
        ];
        let of_hooks = self.ledger.state().sequences.iter().map(move |it| instant_of(it.deadline(timeout)?));
        own.into_iter().chain(of_hooks).flatten().chain(self.observed.timers()).chain(self.config.timers())
    }
}
