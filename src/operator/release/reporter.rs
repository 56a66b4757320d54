//! When a release's status is written, and which changes of it are worth an Event.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::api::{Masked, Observation, Reason, TemplateRelease, TemplateReleaseStatus};
use crate::connection::Error;
use crate::operator::access::Grant;
use crate::operator::report::{Notices, with_cause};
use crate::operator::runtime::{Quota, StatusWriter};
use crate::sync::Backoff;

/// How long a rollout must stay in one state for that to be published.
const PASSING: Duration = Duration::from_secs(1);
/// Thousands can wait for a quota, and must not all ask again each second.
const AFTER_REFUSAL: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5)).with_jitter();

/// The quotas of the statuses that can wait.
#[derive(Clone, Copy)]
pub struct Pace<'a> {
    /// If the status only says that the release is on its way.
    pub passing: Option<&'a Quota>,
    /// For a status that only has newer versions of the sources, unless another release waits to see those.
    pub versions: Option<&'a Quota>,
}

/// The reason, the revision and the generation of an Event about readiness.
type Announcement = (String, Option<i64>, Option<i64>);

pub enum Said {
    Ready,
    NotReady,
    Outdated,
}

pub struct Reporter {
    writer: StatusWriter<TemplateRelease>,
    announced: Option<Announcement>,
    /// Until when a status that can wait is not published, and how often its quota has refused it.
    withheld: Option<(Instant, u32)>,
}

impl Reporter {
    pub fn new(release: &Arc<TemplateRelease>) -> Self {
        let writer = StatusWriter::new(release);
        let published = writer.published();
        let ready = published.conditions.find("Ready");
        let announced = ready.map(|ready| (ready.reason.clone(), published.revision, ready.observed_generation));
        Self { writer, announced, withheld: None }
    }

    pub fn observe(&mut self, release: &Arc<TemplateRelease>) {
        self.writer.observe(release);
    }

    pub fn published(&self) -> &TemplateReleaseStatus {
        self.writer.published()
    }

    /// What the status says of the release's generation and of this revision.
    pub fn said(&self, release: &TemplateRelease, revision: Option<u64>) -> Said {
        let is_of_revision = revision.is_none_or(|number| self.published().revision == i64::try_from(number).ok());
        match self.says_ready(release) {
            _ if !self.has_observed(release) || !is_of_revision => Said::Outdated,
            true => Said::Ready,
            false => Said::NotReady,
        }
    }

    fn has_observed(&self, release: &TemplateRelease) -> bool {
        self.published().observed_generation == release.metadata.generation
    }

    fn says_ready(&self, release: &TemplateRelease) -> bool {
        self.has_observed(release) && self.published().conditions.is_true("Ready")
    }

    /// Puts the readiness into `status`, and gives notice of it if it is news.
    pub fn set_readiness(
        &mut self,
        status: &mut TemplateReleaseStatus,
        (reason, message): (Reason, Masked),
        notices: &Notices,
        at: Observation,
    ) {
        status.observed_generation = at.generation;
        status.conditions.set_readiness(reason, &message, at);
        let news = (reason.to_string(), status.revision, at.generation);
        if is_news(self.announced.as_ref(), &news, reason) {
            notices.add_masked(reason, with_cause(message, reason, status.cause()));
            self.announced = Some(news);
        }
    }

    /// Whether this status is not to be written yet.
    ///
    /// Most passing states are over in a moment, so one is written only once it has lasted and its quota allows. But a
    /// Ready that is no longer true is taken back at once.
    pub fn withholds(&mut self, release: &TemplateRelease, status: &TemplateReleaseStatus, pace: Pace<'_>) -> bool {
        let now = Instant::now();
        let published = self.published();
        let is_but_versions =
            || *status == TemplateReleaseStatus { sources: status.sources.clone(), ..published.clone() };
        let (quota, first) = match pace {
            _ if status == published => (None, now),
            Pace { passing: Some(quota), .. } if !self.says_ready(release) => (Some(quota), now + PASSING),
            Pace { versions, .. } => (versions.filter(|_| is_but_versions()), now),
        };
        let (until, refusals) = self.withheld.take().unwrap_or((first, 0));
        self.withheld = match quota {
            Some(_) if now < until => Some((until, refusals)),
            Some(quota) if !quota.try_take(now) => Some((now + AFTER_REFUSAL.delay(refusals), refusals + 1)),
            _ => None,
        };
        self.withheld.is_some()
    }

    pub async fn publish(
        &mut self,
        grant: &Grant<TemplateRelease>,
        status: TemplateReleaseStatus,
    ) -> Result<(), Error> {
        self.writer.write(grant, status).await
    }

    /// Says that a long piece of work has begun. If that fails, the report at its end makes up for it.
    pub async fn report_progress(
        &mut self,
        grant: &Grant<TemplateRelease>,
        release: &TemplateRelease,
        message: &Masked,
    ) {
        // An obstacle stays in the status while it is tried again.
        let ready = self.published().conditions.find("Ready");
        let is_progressing = ready.is_some_and(|ready| ready.reason == Reason::Progressing.to_string());
        if self.says_ready(release) || !self.has_observed(release) || is_progressing {
            let at = Observation { generation: release.metadata.generation, time: Timestamp::now() };
            let mut status = self.published().clone();
            status.observed_generation = at.generation;
            status.conditions.set_readiness(Reason::Progressing, message, at);
            let _ = self.writer.write(grant, status).await;
        }
    }

    pub fn timer(&self) -> Option<Instant> {
        self.withheld.map(|(until, _)| until)
    }
}

fn is_news(said: Option<&Announcement>, now: &Announcement, reason: Reason) -> bool {
    // A spec that fails as the one before it did is news too.
    let differs = |said: &Announcement| (&said.0, said.1) != (&now.0, now.1) || (reason.is_stall() && said.2 != now.2);
    !matches!(reason, Reason::Progressing | Reason::Queued | Reason::Pruning) && said.is_none_or(differs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Reason::*;

    #[test]
    fn a_state_is_announced_once_for_a_revision_and_a_stall_once_for_a_spec() {
        let of =
            |(reason, revision, generation): (Reason, i64, i64)| (reason.to_string(), Some(revision), Some(generation));
        for (said, now, expected) in [
            ((Healthy, 1, 1), (Healthy, 1, 2), false),
            ((Healthy, 1, 1), (Healthy, 2, 1), true),
            ((Healthy, 1, 1), (Progressing, 2, 2), false),
            ((Healthy, 1, 1), (SourceFailed, 1, 1), true),
            ((RenderFailed, 1, 1), (RenderFailed, 1, 1), false),
            ((RenderFailed, 1, 1), (RenderFailed, 1, 2), true),
        ] {
            assert_eq!(is_news(Some(&of(said)), &of(now), now.0), expected, "{said:?} {now:?}");
        }
    }
}
