//! Describes a release in its status. It is pure.

use std::collections::{BTreeMap, BTreeSet};

use super::drift_policy::DriftPolicy;
use super::observed::{Object, Observed};
use crate::api::{
    DriftMode, DriftStatus, KindStatus, Masked, Observation, Reason, RevisionStatus, SourceStatus,
    TemplateReleaseStatus, TestStatus, time,
};
use crate::apply::Drift;
use crate::fetch::Versions;
use crate::k8s::HookEvent;
use crate::operator::report::{MAX_NAMED, Notices};
use crate::state::{Finished, Outcome, Revision, Role, Sequence, State};

/// These keep `inventory`, `drifted` and `test` small.
const MAX_TESTS: usize = 50;
const MAX_KINDS: usize = 128;
const MAX_NAMESPACES: usize = 16;
const MAX_DRIFT_BYTES: usize = 512;

/// The reason and the message of a release that is Ready.
pub fn describe_success(
    revision: Option<&Revision>,
    more_notes: &[String],
    waits: bool,
    notices: &Notices,
) -> (Reason, Masked) {
    let (reason, state) =
        if waits { (Reason::Healthy, " is applied and healthy (") } else { (Reason::Applied, " is applied (") };
    let Some(Revision { number, size, notes, .. }) = revision else { return (reason, Masked::default()) };
    let summary = Masked::of(&[&"revision ", number, &state, size, &if *size == 1 { " object)" } else { " objects)" }]);
    let notes = notes.iter().chain(more_notes).map(|note| notices.mask(note));
    (reason, Masked::abridged([summary].into_iter().chain(notes), usize::MAX, "; "))
}

/// `checked` is the newest versions of the sources, if this process has seen any.
pub fn describe_revisions(status: &mut TemplateReleaseStatus, state: &State, checked: Option<&Versions>) {
    if let Some(checked) = checked {
        status.sources = SourceStatus::list(checked);
    }
    // After a loss of state, the old figures are the only record of what is deployed.
    let Some(current) = state.current() else { return };
    status.revision = Some(current.number as i64);
    status.digest = Some(current.shown_digest().to_string());
    status.objects = Some(current.size as i64);
    status.inventory = describe_inventory(state);
    status.charts = state.chart_statuses();
    let describe = |revision: &Revision| RevisionStatus {
        revision: revision.number as i64,
        digest: revision.shown_digest().to_string(),
        occasion: if revision.is_restart { "Restart".to_owned() } else { format!("{:?}", revision.occasion) },
        outcome: String::from(match revision.outcome {
            Outcome::Pending if revision.number < current.number => "Superseded",
            Outcome::Pending => "Pending",
            Outcome::Healthy => "Healthy",
            Outcome::Failed(_) => "Failed",
        }),
        created: time(revision.created),
        sources: SourceStatus::list(&revision.sources),
        cause: revision.cause.clone(),
    };
    status.history = state.revisions.iter().rev().map(describe).collect();
}

pub fn describe_test(state: &State, notices: &Notices) -> Option<Box<TestStatus>> {
    let Sequence { request, revision, succeeded, started, ending, .. } = state.sequence(HookEvent::Test)?;
    let (outcome, message) = match ending {
        None => ("Running", started.as_ref().map(|(id, _)| format!("waiting for {id}"))),
        Some(Finished::Succeeded) => ("Succeeded", None),
        Some(Finished::Failed(why)) => ("Failed", Some(why.clone())),
    };
    Some(Box::new(TestStatus {
        request: request.clone(),
        revision: *revision as i64,
        outcome: outcome.to_owned(),
        succeeded: succeeded.iter().take(MAX_TESTS).map(|id| notices.mask(&id.to_string())).collect(),
        message: message.map(|message| notices.mask(&message)),
    }))
}

fn describe_inventory(state: &State) -> Vec<KindStatus> {
    let mut by_kind = BTreeMap::<_, (i64, BTreeSet<_>)>::new();
    for (id, entry) in state.inventory.iter().filter(|(_, entry)| !matches!(entry.role, Role::Moved | Role::Dormant)) {
        let (count, namespaces) = by_kind.entry((&*id.group, &*id.kind, &*entry.api_version)).or_default();
        *count += 1;
        namespaces.extend(Some(&*id.namespace).filter(|namespace| !namespace.is_empty()));
    }
    let describe = |((_, kind, api_version), (count, namespaces)): ((_, &str, &str), (_, BTreeSet<&str>))| {
        let namespaces = if namespaces.len() > MAX_NAMESPACES {
            Vec::new()
        } else {
            namespaces.into_iter().map(String::from).collect()
        };
        KindStatus { api_version: api_version.to_owned(), kind: kind.to_owned(), namespaces, count }
    };
    by_kind.into_iter().take(MAX_KINDS).map(describe).collect()
}

/// Fills in `drifted` and the Drifted condition, and returns how many objects have drifted.
pub fn describe_drift(
    status: &mut TemplateReleaseStatus,
    (state, observed): (&State, &Observed),
    policy: &DriftPolicy,
    is_blind: bool,
    notices: &Notices,
    at: Observation,
) -> usize {
    let is_checked = policy.mode != DriftMode::Disabled;
    let is_active = |id| state.inventory.get(id).is_some_and(|entry| entry.is_active());
    let is_off = |object: &Object| object.drift.is_some() || object.failure.is_some();
    let mut off: Vec<_> =
        observed.iter().filter(|(id, object)| is_checked && is_off(object) && is_active(id)).collect();
    off.sort_by_key(|(id, _)| *id);
    let reason = match policy.mode {
        DriftMode::Disabled => Reason::NotChecked,
        _ if off.is_empty() => Reason::InSync,
        _ if off.iter().any(|(_, object)| object.failure.is_some()) => Reason::RepairFailed,
        DriftMode::Correct => Reason::DriftContested,
        DriftMode::Report => Reason::DriftDetected,
    };
    let describe = |object: &Object| {
        let drift = object.drift.as_deref().map_or("may have drifted".to_owned(), Drift::to_string);
        match &object.failure {
            Some(failure) => format!("{drift}; {}", failure.why),
            None if policy.corrects() => {
                format!("{drift} again and again, so trel backs off; spec.drift.ignore would give way")
            }
            None => drift,
        }
    };
    let named = off.iter().take(MAX_NAMED).map(|(id, object)| DriftStatus {
        object: (*id).clone(),
        message: notices.mask(&describe(object)).shortened(MAX_DRIFT_BYTES),
    });
    status.drifted = named.collect();

    let pause = policy.paused_until.filter(|_| is_checked).map(|until| format!("repair is paused until {until}"));
    let lines = off.iter().map(|(id, object)| format!("{id}: {}", describe(object)));
    let message = notices.mask(&crate::wording::abridged(pause.into_iter().chain(lines), MAX_NAMED, "; "));
    if is_blind && reason == Reason::InSync {
        status.conditions.set("Drifted", None, Reason::WatchFailed, &"see the condition Watching".into(), at);
    } else {
        status.conditions.set("Drifted", Some(!off.is_empty()), reason, &message, at);
    }
    off.len()
}
