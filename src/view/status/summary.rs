//! How a release or a set is, by its own status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::set::WAVE_LABEL;
use crate::api::{Plan, Reason};
use crate::view::target::Target;

/// It leaves out the spec, which can be large and can hold secrets.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    /// `release shop/web`.
    pub title: String,
    pub readiness: Readiness,
    pub phase: Phase,
    /// Pending, Ready, Drifted, or else the reason of the Ready condition.
    pub state: String,
    /// That of the Ready condition. Unless `is_observed`, it is about an earlier spec.
    pub message: String,
    pub is_observed: bool,
    pub revision: Option<i64>,
    pub created: Option<Time>,
    pub plan: Option<Plan>,
    /// The Secret of the other cluster that a release deploys to.
    pub cluster: Option<String>,
    pub target_namespace: Option<String>,
    /// For a release of a set.
    pub membership: Option<Membership>,
    /// As the operator wrote it.
    pub status: Value,
}

#[derive(Serialize)]
pub struct Membership {
    pub set: String,
    /// Counted from 1.
    pub wave: Option<usize>,
    /// That of the set's revision which it has been given.
    pub digest: String,
}

/// How much it needs a person, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Phase {
    Failing,
    AwaitingApproval,
    Drifted,
    Progressing,
    Suspended,
    Ready,
}

impl Phase {
    fn of(target: &Target) -> Self {
        let state = state(target);
        let is_routine = state == "Pending" || Reason::parse(&state).is_some_and(Reason::is_routine);
        match Readiness::of(target) {
            _ if target.is_suspended() => Self::Suspended,
            _ if target.plan().is_some() => Self::AwaitingApproval,
            Readiness::Ready => Self::Ready,
            Readiness::Drifted => Self::Drifted,
            Readiness::Reconciling if is_routine => Self::Progressing,
            Readiness::Reconciling | Readiness::Stalled => Self::Failing,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Readiness {
    Ready,
    /// Ready, but some drift is not repaired.
    Drifted,
    Reconciling,
    Stalled,
}

impl Readiness {
    pub(super) fn of(target: &Target) -> Self {
        if target.is("Ready") {
            if target.is("Drifted") { Self::Drifted } else { Self::Ready }
        } else if target.is("Stalled") {
            Self::Stalled
        } else {
            Self::Reconciling
        }
    }
}

pub(super) fn state(target: &Target) -> String {
    match Readiness::of(target) {
        _ if !target.is_observed() => "Pending".to_owned(),
        Readiness::Ready => "Ready".to_owned(),
        Readiness::Drifted => "Drifted".to_owned(),
        _ => target.condition("Ready").map(|ready| ready.reason.clone()).unwrap_or_default(),
    }
}

impl Summary {
    pub fn of(target: &Target) -> Self {
        let status = match target {
            Target::Release(release) => json!(release.status),
            Target::Set(set) => json!(set.status),
        };
        Self { status, ..Self::without_status(target) }
    }

    /// Small enough to keep for thousands.
    pub(super) fn without_status(target: &Target) -> Self {
        let spec = target.spec();
        let wave = target.meta().labels.as_ref().and_then(|labels| labels.get(WAVE_LABEL)?.parse().ok());
        Self {
            kind: if matches!(target, Target::Set(_)) { "TemplateReleaseSet" } else { "TemplateRelease" },
            namespace: target.namespace().to_owned(),
            name: target.name().to_owned(),
            title: target.title(),
            readiness: Readiness::of(target),
            phase: Phase::of(target),
            state: state(target),
            message: target.condition("Ready").map(|ready| ready.message.clone()).unwrap_or_default(),
            is_observed: target.is_observed(),
            revision: target.revision(),
            created: target.meta().creation_timestamp.clone(),
            plan: target.plan().cloned(),
            cluster: spec.cluster.as_ref().map(|cluster| cluster.secret_name.clone()),
            target_namespace: spec.target_namespace.clone(),
            membership: spec.pin.as_ref().map(|pin| Membership {
                set: pin.set.clone(),
                wave,
                digest: pin.digest.clone(),
            }),
            status: Value::Null,
        }
    }

    pub fn is_set(&self) -> bool {
        self.kind == "TemplateReleaseSet"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::fixtures::{condition, release};

    #[test]
    fn what_time_alone_will_not_mend_is_failing_unless_it_waits_for_a_person() {
        let plan = json!({"id": "a", "summary": "b"});
        for (reason, suspend, plan, phase) in [
            ("Soaking", false, None, Phase::Progressing),
            ("SourceFailed", false, None, Phase::Failing),
            ("SomethingNewer", false, None, Phase::Failing),
            ("PruneHeld", false, Some(&plan), Phase::AwaitingApproval),
            ("AwaitingApproval", true, Some(&plan), Phase::Suspended),
        ] {
            let status = json!({"conditions": [condition("Ready", "False", reason)], "plan": plan});
            let release = release(json!({"spec": {"suspend": suspend}, "status": status}));
            assert_eq!(Phase::of(&Target::Release(release.into())), phase, "{reason}");
        }
        assert_eq!(Phase::of(&Target::Release(release(json!({})).into())), Phase::Progressing);
    }

    #[test]
    fn conditions_count_only_for_the_spec_that_they_observed() {
        let ready = condition("Ready", "True", "Healthy");
        let failed = condition("Ready", "False", "Unhealthy");
        for (generation, conditions, readiness, state) in [
            (1, json!([]), Readiness::Reconciling, "Pending"),
            (1, json!([ready]), Readiness::Ready, "Ready"),
            (2, json!([ready]), Readiness::Reconciling, "Pending"),
            (1, json!([ready, condition("Drifted", "True", "Edited")]), Readiness::Drifted, "Drifted"),
            (1, json!([failed]), Readiness::Reconciling, "Unhealthy"),
            (1, json!([failed, condition("Stalled", "True", "Unhealthy")]), Readiness::Stalled, "Unhealthy"),
        ] {
            let release =
                release(json!({"metadata": {"generation": generation}, "status": {"conditions": conditions}}));
            let summary = Summary::of(&Target::Release(release.into()));
            assert_eq!((summary.readiness, &*summary.state), (readiness, state), "{conditions}");
        }
    }
}
