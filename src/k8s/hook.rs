//! Helm's and Argo CD's hook annotations: when an object runs, and when it is cleared away.

use serde::{Deserialize, Serialize};

use self::HookEvent::*;
use super::ObjectId;

pub const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const HELM_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

pub const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
pub const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
pub const ARGO_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";

/// In the name of a hook that has `generateName`, it stands for the letters that each run draws.
pub const NAME_PLACEHOLDER: &str = "xxxxx";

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

impl Occasion {
    pub fn events(self) -> impl Iterator<Item = (Phase, HookEvent)> {
        let events: &[HookEvent] = match self {
            Self::Install => &[PreInstall, Sync, PostInstall],
            Self::Upgrade => &[PreUpgrade, Sync, PostUpgrade],
            Self::Rollback => &[PreRollback, Sync, PostRollback],
            Self::Recovery => &[],
        };
        [Phase::Pre, Phase::Main, Phase::Post].into_iter().zip(events.iter().copied())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    Test,
    /// Together with the other objects of its wave.
    Sync,
    SyncFail,
}

type Words = &'static [(&'static str, &'static [HookEvent])];

const HELM_EVENTS: Words = &[
    ("pre-install", &[PreInstall]),
    ("post-install", &[PostInstall]),
    ("pre-upgrade", &[PreUpgrade]),
    ("post-upgrade", &[PostUpgrade]),
    ("pre-rollback", &[PreRollback]),
    ("post-rollback", &[PostRollback]),
    ("pre-delete", &[PreDelete]),
    ("post-delete", &[PostDelete]),
    ("test", &[Test]),
    ("test-success", &[Test]),
];

/// To Argo CD, an install, an upgrade and a rollback are all a sync.
const ARGO_EVENTS: Words = &[
    ("PreSync", &[PreInstall, PreUpgrade, PreRollback]),
    ("Sync", &[Sync]),
    ("PostSync", &[PostInstall, PostUpgrade, PostRollback]),
    ("SyncFail", &[SyncFail]),
    ("PreDelete", &[PreDelete]),
    ("PostDelete", &[PostDelete]),
];

fn lists(list: Option<&str>, word: &str) -> bool {
    list.is_some_and(|list| list.split(',').any(|item| item.trim().eq_ignore_ascii_case(word)))
}

fn events(list: Option<&str>, words: Words) -> Vec<HookEvent> {
    words.iter().filter(|(word, _)| lists(list, word)).flat_map(|(_, events)| events.iter().copied()).collect()
}

/// A hook's weight or a sync wave. Both tools pass over one that is not a number.
pub fn parse_weight(text: &str) -> Option<i32> {
    let weight: i64 = text.parse().ok()?;
    // The lowest is left free for what comes before all hooks.
    Some(weight.clamp(-i64::from(i32::MAX), i32::MAX.into()) as i32)
}

/// What an earlier run left is always replaced, so `before-hook-creation` needs no field.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    events: Vec<HookEvent>,
    pub weight: i32,
    pub delete_on_success: bool,
    pub delete_on_failure: bool,
    /// Argo CD's annotation made it a hook. Helm's events then do not count.
    pub is_argo: bool,
}

impl Hook {
    /// `None` for a plain object.
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>, follows_argo: bool) -> Option<Self> {
        let of_argo = |name| if follows_argo { annotation(name) } else { None };
        let argo_events = events(of_argo(ARGO_HOOK), ARGO_EVENTS);
        let is_argo = !argo_events.is_empty();
        let events = if is_argo { argo_events } else { events(Some(annotation(HELM_HOOK)?), HELM_EVENTS) };
        let weight = [of_argo(ARGO_WAVE), annotation(HELM_WEIGHT)].into_iter().flatten().find_map(parse_weight);
        let deletes =
            |helm, argo| lists(annotation(HELM_DELETE_POLICY), helm) || lists(of_argo(ARGO_DELETE_POLICY), argo);
        Some(Self {
            events,
            weight: weight.unwrap_or(0),
            delete_on_success: deletes("hook-succeeded", "HookSucceeded"),
            delete_on_failure: deletes("hook-failed", "HookFailed"),
            is_argo,
        })
    }

    pub fn runs_at(&self, event: HookEvent) -> bool {
        self.events.contains(&event)
    }

    pub fn runs_on(&self, occasion: Occasion) -> bool {
        occasion.events().any(|(_, event)| self.runs_at(event))
    }

    pub fn is_for_install_or_upgrade(&self) -> bool {
        self.runs_on(Occasion::Install) || self.runs_on(Occasion::Upgrade)
    }

    pub fn is_only_a_test(&self) -> bool {
        self.events.iter().all(|event| *event == Test)
    }

    pub fn shares_an_event_with(&self, other: &Self) -> bool {
        self.events.iter().any(|event| other.runs_at(*event))
    }

    /// Helm waits only for a Job or a Pod, and Argo CD for whatever has a health. A definition has to be served.
    pub fn is_awaited(&self, id: &ObjectId) -> bool {
        self.is_argo || runs_to_an_end(id) || id.kind == "CustomResourceDefinition"
    }
}

pub fn runs_to_an_end(id: &ObjectId) -> bool {
    matches!((&*id.group, &*id.kind), ("batch", "Job") | ("", "Pod"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(annotations: &[(&str, &str)], follows_argo: bool) -> Option<Hook> {
        Hook::read(|name| annotations.iter().find(|(own, _)| *own == name).map(|(_, value)| *value), follows_argo)
    }

    #[test]
    fn events_are_read_in_any_case_and_argos_only_on_request() {
        for (annotations, follows_argo, expected) in [
            (&[(HELM_HOOK, "Pre-Install, TEST")][..], false, Some(&[PreInstall, Test][..])),
            (&[(HELM_HOOK, "test-success")], false, Some(&[Test])),
            (&[(HELM_HOOK, "crd-install")], false, Some(&[])),
            (&[(ARGO_HOOK, "PreSync")], false, None),
            (&[(ARGO_HOOK, "PreSync")], true, Some(&[PreInstall, PreUpgrade, PreRollback])),
            (&[(ARGO_HOOK, "PreSink")], true, None),
            (&[(ARGO_HOOK, "Sync"), (HELM_HOOK, "pre-delete")], true, Some(&[Sync])),
            (&[(ARGO_HOOK, "Sync"), (HELM_HOOK, "pre-delete")], false, Some(&[PreDelete])),
        ] {
            let hook = read(annotations, follows_argo);
            assert_eq!(hook.as_ref().map(|hook| &*hook.events), expected, "{annotations:?} {follows_argo}");
        }
    }

    #[test]
    fn a_sync_wave_goes_before_a_weight_and_either_tools_delete_policy_counts() {
        let both = [
            (HELM_HOOK, "pre-install"),
            (HELM_WEIGHT, "+3"),
            (ARGO_WAVE, "-2"),
            (HELM_DELETE_POLICY, "Hook-Failed"),
            (ARGO_DELETE_POLICY, "BeforeHookCreation,HookSucceeded"),
        ];
        for (annotations, follows_argo, expected) in [
            (&both[..], true, (-2, true, true)),
            (&both, false, (3, false, true)),
            (&[(HELM_HOOK, "test"), (HELM_WEIGHT, "first")], false, (0, false, false)),
            (&[(HELM_HOOK, "test"), (HELM_WEIGHT, "-99999999999")], false, (-i32::MAX, false, false)),
        ] {
            let hook = read(annotations, follows_argo).unwrap();
            assert_eq!((hook.weight, hook.delete_on_success, hook.delete_on_failure), expected, "{annotations:?}");
        }
    }
}
