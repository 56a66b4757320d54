//! What a release's status and a set's have in common, as far as people are told of it.

use crate::api::notify::Notified;
use crate::api::set::TemplateReleaseSetStatus;
use crate::api::{Conditions, Masked, Plan, Reason, SourceStatus, TemplateReleaseStatus};

/// All its text is from a status, and so is masked.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub(super) conditions: &'a Conditions,
    pub(super) revision: Option<i64>,
    /// The revision is on its way, and is no rollback.
    pub(super) is_rolling: bool,
    /// The rollback, if there is one, is for a revision that has failed.
    pub(super) follows_failure: bool,
    /// A release is in the middle of a rollback.
    is_returning: bool,
    pub(super) cause: Option<&'a Masked>,
    pub(super) plan: Option<&'a Plan>,
    pub(super) sources: &'a [SourceStatus],
    /// Those of the current revision, where they are known.
    pub(super) deployed_sources: &'a [SourceStatus],
    pub(super) handled_reconcile: Option<&'a str>,
    pub(super) wave: Option<&'a str>,
    pub(super) notified: Option<&'a Notified>,
}

impl<'a> From<&'a TemplateReleaseStatus> for Situation<'a> {
    fn from(status: &'a TemplateReleaseStatus) -> Self {
        let current = status.history.first();
        Self {
            conditions: &status.conditions,
            revision: status.revision,
            is_rolling: current.is_some_and(|current| current.outcome == "Pending" && current.occasion != "Rollback"),
            follows_failure: status.history.get(1).is_some_and(|before| before.outcome == "Failed"),
            is_returning: current.is_some_and(|current| current.outcome == "Pending" && current.occasion == "Rollback"),
            cause: status.cause(),
            plan: status.plan.as_ref(),
            sources: &status.sources,
            deployed_sources: current.map_or(&[], |current| &current.sources),
            handled_reconcile: status.last_handled_reconcile.as_deref(),
            wave: None,
            notified: status.notified.as_deref(),
        }
    }
}

impl<'a> From<&'a TemplateReleaseSetStatus> for Situation<'a> {
    fn from(status: &'a TemplateReleaseSetStatus) -> Self {
        Self {
            conditions: &status.conditions,
            revision: status.revision,
            is_rolling: status.revision != status.good_revision,
            follows_failure: !status.failures.is_empty(),
            is_returning: false,
            cause: status.cause.as_ref(),
            plan: status.plan.as_ref(),
            sources: &status.sources,
            deployed_sources: &[],
            handled_reconcile: status.last_handled_reconcile.as_deref(),
            wave: status.wave.as_deref(),
            notified: status.notified.as_deref(),
        }
    }
}

impl Situation<'_> {
    pub(super) fn reason(&self) -> Option<Reason> {
        let reason = Reason::parse(&self.conditions.find("Ready")?.reason)?;
        Some(if self.is_returning && reason == Reason::Progressing { Reason::RollingBack } else { reason })
    }

    pub(super) fn message(&self, condition: &str) -> &str {
        self.conditions.find(condition).map_or("", |condition| &condition.message)
    }

    /// Whether something is wrong that may yet pass by itself.
    pub(super) fn is_in_trouble(&self) -> bool {
        match self.reason() {
            Some(Reason::RollingBack) => self.follows_failure,
            reason => reason.is_some_and(|reason| !reason.is_routine() && !reason.is_stall()),
        }
    }
}
