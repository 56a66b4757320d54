//! When a set's status is written, and which changes of it are worth an Event.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::env::Env;
use super::inputs::Inputs;
use super::status::{Report, empty_waves};
use crate::api::set::TemplateReleaseSetStatus as Status;
use crate::api::{Observation, Reason, SourceStatus, TemplateReleaseSet};
use crate::connection::Error;
use crate::operator::notify::Notifier;
use crate::operator::report::{NotReady, with_cause};
use crate::operator::runtime::StatusWriter;

/// Between two writes that change only counts and messages.
const PACE: Duration = Duration::from_secs(1);

pub struct Reporter {
    writer: StatusWriter<TemplateReleaseSet>,
    last_write: Option<Instant>,
    notifier: Notifier,
}

/// What is worth an Event, and a write at once.
fn headline(status: &Status) -> (Option<&str>, Option<i64>, Option<&str>) {
    (status.conditions.first().map(|ready| &*ready.reason), status.revision, status.wave.as_deref())
}

impl Reporter {
    pub fn new(set: &Arc<TemplateReleaseSet>) -> Self {
        Self { writer: StatusWriter::new(set), last_write: None, notifier: Notifier::default() }
    }

    pub fn says_ready(&self) -> bool {
        self.writer.published().conditions.is_true("Ready")
    }

    pub async fn report(
        &mut self,
        env: &Env<'_>,
        report: Result<Report<'_>, NotReady>,
        inputs: &Inputs,
    ) -> Result<(), Error> {
        let written = self.write(env, report, inputs).await;
        self.notifier.send(&env.audience(), self.writer.published().into(), env.notices);
        written
    }

    async fn write(
        &mut self,
        env: &Env<'_>,
        report: Result<Report<'_>, NotReady>,
        inputs: &Inputs,
    ) -> Result<(), Error> {
        let at = Observation { generation: env.set.metadata.generation, time: Timestamp::now() };
        self.writer.observe(env.set);
        let mut status = self.writer.published().clone();
        let (reason, message) = match (report, inputs.outcome()) {
            // After a restart, what was said still holds.
            (Ok(_), None) if status.observed_generation == at.generation => return Ok(()),
            (Ok(_), None) => (Reason::Progressing, "resolving the inputs".to_owned()),
            (Err(obstacle), _) => (obstacle.reason, obstacle.message),
            (Ok(report), Some(checked)) => {
                status.last_handled_reconcile.clone_from(&report.state.request);
                if let Some(versions) = inputs.versions() {
                    status.sources = SourceStatus::list(versions);
                }
                let readiness = report.describe(&mut status, at);
                checked.err().or(report.stepped.obstacle).map_or(readiness, |it| (it.reason, it.message))
            }
        };
        let message = env.notices.mask(&message);
        status.observed_generation = at.generation;
        status.conditions.set_readiness(reason, &message, at);
        status.conditions.set_watching(env.grant.describe_watch_failures(env.notices).as_ref(), at);

        let published = self.writer.published();
        status.notified = self.notifier.prepare(&env.audience(), published.into(), (&status).into());
        let is_news = headline(&status) != headline(published);
        let is_urgent = is_news || status.observed_generation != published.observed_generation;
        if self.writer.has_written(&status)
            || (!is_urgent && self.next_write().is_some_and(|time| Instant::now() < time))
        {
            return Ok(());
        }
        let said = empty_waves(env.set, published).filter(|_| status.revision == published.revision);
        let remark = empty_waves(env.set, &status).filter(|remark| Some(remark) != said.as_ref());
        let message = with_cause(message, reason, status.cause.as_ref());
        self.writer.write(env.grant, status).await?;
        self.last_write = Some(Instant::now());
        if let Some(remark) = remark {
            env.notices.add(Reason::EmptyWave, format!("{remark}; an empty wave passes at once, without its soak"));
        }
        if is_news {
            env.notices.add_masked(reason, message);
        }
        Ok(())
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        self.next_write().into_iter().chain(self.notifier.timers())
    }

    fn next_write(&self) -> Option<Instant> {
        self.last_write.map(|last| last + PACE)
    }
}
