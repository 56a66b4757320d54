//! Helm's hook annotations: when an object runs, and when it is cleared away.

use serde::{Deserialize, Serialize};

pub(super) const HOOK: &str = "helm.sh/hook";
pub(super) const WEIGHT: &str = "helm.sh/hook-weight";
pub(super) const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
/// Says which run an object is, so that an operator that restarts mid-hook does not start it again.
pub(super) const RUN: &str = "trel.dev/hook-run";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    Pre,
    #[default]
    Main,
    Post,
}

/// Why a revision was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Occasion {
    #[default]
    Install,
    Upgrade,
    Rollback,
    /// The stored state was lost, and the render is the one already deployed. No hook runs.
    Recovery,
}

/// What an earlier run left is always replaced, so `before-hook-creation` needs no field.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    events: Vec<String>,
    pub delete_on_success: bool,
    pub delete_on_failure: bool,
}

impl Hook {
    pub(super) fn parse(events: &str, delete_policy: Option<&str>) -> Self {
        let words = |text: &str| text.split(',').map(|word| word.trim().to_lowercase()).collect::<Vec<_>>();
        let policies = words(delete_policy.unwrap_or_default());
        let has = |policy: &str| policies.iter().any(|listed| listed == policy);
        Self { events: words(events), delete_on_success: has("hook-succeeded"), delete_on_failure: has("hook-failed") }
    }

    pub fn phases(&self, occasion: Occasion) -> Vec<Phase> {
        let names = match occasion {
            Occasion::Install => ["pre-install", "post-install"],
            Occasion::Upgrade => ["pre-upgrade", "post-upgrade"],
            Occasion::Rollback => ["pre-rollback", "post-rollback"],
            Occasion::Recovery => return Vec::new(),
        };
        let phases = [Phase::Pre, Phase::Post].into_iter().zip(names);
        phases.filter(|(_, name)| self.events.iter().any(|event| event == name)).map(|(phase, _)| phase).collect()
    }

    /// Whether it asks to run when the release is deleted, which trel does not do.
    pub fn is_for_deletion(&self) -> bool {
        self.events.iter().any(|event| event.ends_with("-delete"))
    }
}
