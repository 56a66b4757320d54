//! The order of a rollout. Deletion runs through it backwards.

use serde::{Deserialize, Serialize};

use crate::k8s::{ObjectId, Phase};

/// Objects with the same step are written in parallel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    pub phase: Phase,
    /// The `trel.dev/wave` annotation, or a hook's weight. A wave starts once those before it are healthy.
    pub wave: i32,
    /// Helm's hooks go one at a time, so each has a place of its own.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub place: u32,
    pub stage: Stage,
}

fn is_zero(place: &u32) -> bool {
    *place == 0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Definitions,
    /// Before bindings: whoever binds a role is checked against its rules.
    Identities,
    Bindings,
    Config,
    Workloads,
    /// After their backends, which they could otherwise keep from being created.
    Webhooks,
    #[default]
    Custom,
}

const RBAC: &str = "rbac.authorization.k8s.io";

/// A group, and its kinds in that stage. No kinds stands for all others of the group.
const STAGES: &[(Stage, &str, &[&str])] = &[
    (Stage::Definitions, "", &["Namespace"]),
    (Stage::Definitions, "apiextensions.k8s.io", &[]),
    (Stage::Identities, "", &["ServiceAccount"]),
    (Stage::Identities, RBAC, &["Role", "ClusterRole"]),
    (Stage::Bindings, RBAC, &[]),
    (Stage::Workloads, "", &["Pod", "ReplicationController"]),
    (Stage::Workloads, "apps", &[]),
    (Stage::Workloads, "batch", &[]),
    (Stage::Workloads, "autoscaling", &[]),
    (Stage::Workloads, "networking.k8s.io", &["Ingress"]),
    (Stage::Webhooks, "admissionregistration.k8s.io", &[]),
    (Stage::Webhooks, "apiregistration.k8s.io", &[]),
];

/// The groups of Kubernetes itself. Some custom resources end in `.k8s.io` too, so the suffix cannot tell.
const BUILT_IN: &[&str] = &[
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

pub fn is_built_in(group: &str) -> bool {
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|start| BUILT_IN.contains(&start))
}

impl Stage {
    pub fn of(id: &ObjectId) -> Self {
        let listed = STAGES
            .iter()
            .find(|(_, group, kinds)| id.group == *group && (kinds.is_empty() || kinds.contains(&&*id.kind)));
        listed.map_or(if is_built_in(&id.group) { Self::Config } else { Self::Custom }, |(stage, ..)| *stage)
    }
}

impl Step {
    /// Whether `later` must wait until the objects of this step are healthy.
    pub fn gates(self, later: Self) -> bool {
        self < later && (self.stage == Stage::Definitions || Self { stage: later.stage, ..self } != later)
    }

    /// Definitions and Namespaces come before all hooks, unless they are given a later wave.
    pub fn ahead_of_hooks(self) -> Self {
        if self.stage == Stage::Definitions && self.wave <= 0 {
            Self { phase: Phase::Pre, wave: i32::MIN, ..self }
        } else {
            self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_come_after_what_they_need() {
        let kinds = [
            ("", "Namespace"),
            (RBAC, "Role"),
            (RBAC, "RoleBinding"),
            ("", "Service"),
            ("apps", "Deployment"),
            ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
            ("gateway.networking.k8s.io", "Gateway"),
        ];
        let stages = kinds.map(|(group, kind)| Stage::of(&ObjectId::new(group, kind, "", "a")));
        assert!(stages.is_sorted_by(|one, next| one < next), "{stages:?}");
    }

    #[test]
    fn only_definitions_waves_and_hooks_are_waited_for() {
        let step = |phase, wave, stage| Step { phase, wave, place: 0, stage };
        let workloads = step(Phase::Main, 0, Stage::Workloads);
        assert!(step(Phase::Main, 0, Stage::Definitions).gates(workloads));
        assert!(step(Phase::Main, -1, Stage::Custom).gates(workloads));
        assert!(step(Phase::Pre, 5, Stage::Workloads).gates(workloads));
        assert!(!step(Phase::Main, 0, Stage::Config).gates(workloads));
        assert!(!workloads.gates(workloads));
    }
}
