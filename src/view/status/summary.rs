//! How a release or a set is, by its own status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::Plan;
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
    /// Pending, Ready, Drifted, or else the reason of the Ready condition.
    pub state: String,
    /// That of the Ready condition. Unless `is_observed`, it is about an earlier spec.
    pub message: String,
    pub is_observed: bool,
    pub revision: Option<i64>,
    pub created: Option<Time>,
    pub plan: Option<Plan>,
    /// As the operator wrote it.
    pub status: Value,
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
    pub(super) fn of(target: &Target) -> Self {
        let (kind, status) = match target {
            Target::Release(release) => ("TemplateRelease", json!(release.status)),
            Target::Set(set) => ("TemplateReleaseSet", json!(set.status)),
        };
        Self {
            kind,
            namespace: target.namespace().to_owned(),
            name: target.name().to_owned(),
            title: target.title(),
            readiness: Readiness::of(target),
            state: state(target),
            message: target.condition("Ready").map(|ready| ready.message.clone()).unwrap_or_default(),
            is_observed: target.is_observed(),
            revision: target.revision(),
            created: target.meta().creation_timestamp.clone(),
            plan: target.plan().cloned(),
            status,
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
