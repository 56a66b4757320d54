//! Builds a release's status, and writes it when it has changed. Nothing else writes it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;

use super::conditions::{Conditions, time};
use super::controller::name_of;
use super::deployed::{Deployed, Observed};
use super::events::Events;
use super::pass::{DriftPolicy, MOST_NAMED};
use super::problem::{Alarm, Problem, Reason};
use super::{Context, releases};
use crate::api::{
    DriftMode, DriftStatus, KindStatus, Plan, RevisionStatus, SourceStatus, TemplateRelease, TemplateReleaseStatus,
};
use crate::cluster::{Drift, Error, Outcome, Revision, Role, State, abridged, shortened};
use crate::k8s::ObjectId;

/// How long a rollout must stay in one state for that to be published.
const PASSING: Duration = Duration::from_secs(1);

/// These keep `inventory` and `drifted` small.
const MOST_KINDS: usize = 128;
const MOST_NAMESPACES: usize = 16;
const LONGEST_DRIFT: usize = 512;

/// What one pass found.
pub struct Report<'a> {
    /// `None` leaves Ready as it is, for the generation that it was about.
    pub verdict: Option<Result<(), Problem>>,
    pub deployed: Option<&'a Deployed>,
    pub policy: &'a DriftPolicy,
    pub handled_request: Option<String>,
}

/// Remembers what was written, since the watch takes a moment to bring it back.
pub struct Reporter {
    published: TemplateReleaseStatus,
    /// A write failed, and may have landed all the same.
    is_unsure: bool,
    /// The reason, the revision and the generation of the last Event about readiness.
    announced: Option<(String, Option<i64>, Option<i64>)>,
    /// Since when a passing state has been waiting to be published.
    withheld: Option<Instant>,
}

impl Reporter {
    pub fn new(release: &TemplateRelease) -> Self {
        let published = release.status.clone().unwrap_or_default();
        let ready = published.conditions.iter().find(|condition| condition.type_ == "Ready");
        let announced = ready.map(|ready| (ready.reason.clone(), published.revision, ready.observed_generation));
        Self { announced, is_unsure: false, withheld: None, published }
    }

    pub fn has_observed(&self, release: &TemplateRelease) -> bool {
        self.published.observed_generation == release.metadata.generation
    }

    fn says_ready(&self, release: &TemplateRelease) -> bool {
        let is_ready = |condition: &Condition| condition.type_ == "Ready" && condition.status == "True";
        self.has_observed(release) && self.published.conditions.iter().any(is_ready)
    }

    pub async fn report(
        &mut self,
        context: &Context,
        release: &TemplateRelease,
        report: Report<'_>,
        events: &mut Events,
        alarm: &mut Alarm,
    ) -> Result<(), Error> {
        let is_passing = report
            .verdict
            .as_ref()
            .is_none_or(|verdict| verdict.as_ref().is_err_and(|problem| problem.reason == Reason::Progressing));
        let mut status = self.published.clone();
        if let Some(deployed) = report.deployed {
            describe_revisions(&mut status, deployed);
            let (mut drifted, reason, message) = describe_drift(deployed, report.policy);
            let (count, message) = (drifted.len(), events.masked(reason, message));
            drifted.truncate(MOST_NAMED);
            for DriftStatus { message, .. } in &mut drifted {
                *message = shortened(&events.masked(reason, std::mem::take(message)), LONGEST_DRIFT);
            }
            status.drifted = drifted;
            context.metrics.set_drifted(&name_of(release), count);
            Conditions(&mut status.conditions, release.metadata.generation).set(
                "Drifted",
                Some(count > 0),
                reason,
                &message,
            );
        }
        if let Some(verdict) = report.verdict {
            let (reason, message) = match verdict {
                Ok(()) => describe_success(release, report.deployed.and_then(|deployed| deployed.state.current())),
                Err(problem) => (problem.reason, problem.message),
            };
            let news = (reason.to_string(), status.revision, release.metadata.generation);
            let is_news = self.announced.as_ref().is_none_or(|(said, revision, generation)| {
                (said, *revision) != (&news.0, news.1) || (reason.is_stall() && *generation != news.2)
            });
            if is_news && !matches!(reason, Reason::Progressing | Reason::Queued | Reason::Pruning) {
                events.add(reason, message.clone());
                self.announced = Some(news);
            }
            set_readiness(&mut status, release, reason, &events.masked(reason, message));
            status.plan = report.deployed.and_then(|deployed| deployed.plan.clone());
            if let Some(Plan { creates, changes, deletes, restarts, .. }) = &mut status.plan {
                let mask = events.masker();
                [creates, changes, deletes, restarts].into_iter().flatten().for_each(|line| *line = mask(line));
            }
            status.last_handled_reconcile = report.handled_request;
        }
        // Most such states are over in a moment. But a Ready that is no longer true is taken back at once.
        if is_passing && status != self.published && !self.says_ready(release) {
            let since = *self.withheld.get_or_insert_with(Instant::now);
            if !alarm.has_come(since + PASSING) {
                return Ok(());
            }
            if !context.progress_reports.try_take(Instant::now()) {
                alarm.set(Instant::now() + PASSING);
                return Ok(());
            }
        }
        self.withheld = None;
        self.publish(context, release, status).await
    }

    /// Says that a long piece of work has begun. If that fails, the report at its end makes up for it.
    pub async fn report_progress(&mut self, context: &Context, release: &TemplateRelease, progress: Problem) {
        // An obstacle stays in the status while it is tried again.
        let is_passing =
            |condition: &Condition| condition.type_ == "Ready" && condition.reason == progress.reason.to_string();
        if self.says_ready(release) || !self.has_observed(release) || self.published.conditions.iter().any(is_passing) {
            let mut status = self.published.clone();
            set_readiness(&mut status, release, progress.reason, &progress.message);
            let _ = self.publish(context, release, status).await;
        }
    }

    async fn publish(
        &mut self,
        context: &Context,
        release: &TemplateRelease,
        status: TemplateReleaseStatus,
    ) -> Result<(), Error> {
        if status == self.published && !self.is_unsure {
            return Ok(());
        }
        let name = name_of(release);
        let path = format!("{}/status", releases().path(&name.namespace, &name.name)?);
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": release.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.is_unsure = true;
        context.client.json_patch::<IgnoredAny>(&path, &patch).await?;
        (self.published, self.is_unsure) = (status, false);
        Ok(())
    }
}

fn set_readiness(status: &mut TemplateReleaseStatus, release: &TemplateRelease, reason: Reason, message: &str) {
    status.observed_generation = release.metadata.generation;
    Conditions(&mut status.conditions, release.metadata.generation).set_readiness(reason, message);
}

fn describe_success(release: &TemplateRelease, revision: Option<&Revision>) -> (Reason, String) {
    let (reason, state) = if release.spec.health.waits() {
        (Reason::Healthy, "applied and healthy")
    } else {
        (Reason::Applied, "applied")
    };
    let summary = revision.map(|Revision { number, size, .. }| {
        format!("revision {number} is {state} ({size} {})", if *size == 1 { "object" } else { "objects" })
    });
    let notes = revision.into_iter().flat_map(|revision| revision.notes.iter().cloned());
    (reason, summary.into_iter().chain(notes).collect::<Vec<_>>().join("; "))
}

fn describe_revisions(status: &mut TemplateReleaseStatus, deployed: &Deployed) {
    // After a loss of state, the old figures are the only record of what is deployed.
    let Some(current) = deployed.state.current() else { return };
    status.revision = Some(current.number as i64);
    status.digest = Some(current.digest.to_string());
    status.objects = Some(current.size as i64);
    let sources =
        |of: &Revision| of.sources.iter().cloned().map(|(name, revision)| SourceStatus { name, revision }).collect();
    (status.sources, status.inventory) = (sources(current), describe_inventory(&deployed.state));
    let describe = |revision: &Revision| RevisionStatus {
        revision: revision.number as i64,
        digest: revision.digest.to_string(),
        occasion: format!("{:?}", revision.occasion),
        outcome: String::from(match revision.outcome {
            Outcome::Pending if revision.number < current.number => "Superseded",
            Outcome::Pending => "Pending",
            Outcome::Healthy => "Healthy",
            Outcome::Failed(_) => "Failed",
        }),
        created: time(revision.created),
        sources: sources(revision),
    };
    status.history = deployed.state.revisions.iter().rev().map(describe).collect();
}

fn describe_inventory(state: &State) -> Vec<KindStatus> {
    let mut by_kind = BTreeMap::<_, (i64, BTreeSet<_>)>::new();
    for (id, entry) in state.inventory.iter().filter(|(_, entry)| !matches!(entry.role, Role::Moved | Role::Dormant)) {
        let (count, namespaces) = by_kind.entry((&id.group, &id.kind, &entry.api_version)).or_default();
        *count += 1;
        namespaces.extend(Some(&id.namespace).filter(|namespace| !namespace.is_empty()));
    }
    let describe = |((_, kind, api_version), (count, namespaces)): ((_, &String, &String), (_, BTreeSet<&String>))| {
        let namespaces =
            if namespaces.len() > MOST_NAMESPACES { Vec::new() } else { namespaces.into_iter().cloned().collect() };
        KindStatus { api_version: api_version.clone(), kind: kind.clone(), namespaces, count }
    };
    by_kind.into_iter().take(MOST_KINDS).map(describe).collect()
}

/// The objects that have drifted, and the reason and message of the Drifted condition.
fn describe_drift(deployed: &Deployed, policy: &DriftPolicy) -> (Vec<DriftStatus>, Reason, String) {
    if policy.mode == DriftMode::Disabled {
        return (Vec::new(), Reason::NotChecked, String::new());
    }
    let is_active = |id| deployed.state.inventory.get(id).is_some_and(|entry| entry.is_active());
    let is_off = |observed: &Observed| observed.drift.is_some() || observed.failure.is_some();
    let mut off: Vec<_> = deployed.observed.iter().filter(|(id, observed)| is_off(observed) && is_active(id)).collect();
    off.sort_by_key(|(id, _)| *id);
    let reason = match policy.mode {
        _ if off.is_empty() => Reason::InSync,
        _ if off.iter().any(|(_, observed)| observed.failure.is_some()) => Reason::RepairFailed,
        DriftMode::Correct => Reason::DriftContested,
        _ => Reason::DriftDetected,
    };
    let describe = |(id, observed): (&ObjectId, &Observed)| {
        let drift = observed.drift.as_ref().map_or("may have drifted".to_owned(), Drift::to_string);
        let message = match &observed.failure {
            Some((why, ..)) => format!("{drift}; {why}"),
            None if policy.mode != DriftMode::Correct => drift,
            None => format!("{drift} again and again, so trel backs off; spec.drift.ignore would give way"),
        };
        DriftStatus { object: id.clone(), message }
    };
    let drifted: Vec<_> = off.into_iter().map(describe).collect();
    let lines = drifted.iter().map(|DriftStatus { object, message }| format!("{object}: {message}"));
    let pause = policy.paused_until.map(|until| format!("repair is paused until {until}"));
    let message = abridged(pause.into_iter().chain(lines), MOST_NAMED, "; ");
    (drifted, reason, message)
}
