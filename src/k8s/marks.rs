//! What other deployment tools' annotations ask for an object. People bring their files unchanged.

use self::Match::*;
use self::Wish::*;
use super::hook::{ARGO_HOOK, ARGO_WAVE};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wish {
    NeverDelete,
    CreateOnce,
    Ignore,
    Recreate,
}

#[derive(Clone, Copy)]
enum Match {
    /// In any letter case.
    Is(&'static str),
    /// One of a list that commas separate.
    Lists(&'static str),
    /// Any value but `false`.
    Present,
}

/// Flux reads its marks from labels too.
const FLUX: &str = "kustomize.toolkit.fluxcd.io/";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

const MARKS: &[(&str, Match, Wish)] = &[
    ("helm.sh/resource-policy", Is("keep"), NeverDelete),
    ("kustomize.toolkit.fluxcd.io/prune", Is("disabled"), NeverDelete),
    ("kustomize.toolkit.fluxcd.io/ssa", Is("IfNotPresent"), CreateOnce),
    ("kustomize.toolkit.fluxcd.io/ssa", Is("Ignore"), Ignore),
    ("kustomize.toolkit.fluxcd.io/reconcile", Is("disabled"), Ignore),
    ("kustomize.toolkit.fluxcd.io/force", Is("enabled"), Recreate),
    (SYNC_OPTIONS, Lists("Prune=false"), NeverDelete),
    (SYNC_OPTIONS, Lists("Prune=confirm"), NeverDelete),
    (SYNC_OPTIONS, Lists("Delete=false"), NeverDelete),
    (SYNC_OPTIONS, Lists("Delete=confirm"), NeverDelete),
    (ARGO_HOOK, Lists("Skip"), Ignore),
    ("kapp.k14s.io/delete-strategy", Is("orphan"), NeverDelete),
    ("kapp.k14s.io/update-strategy", Is("skip"), CreateOnce),
    ("kapp.k14s.io/noop", Present, Ignore),
    ("kapp.k14s.io/exists", Present, Ignore),
    ("client.lifecycle.config.k8s.io/deletion", Is("detach"), NeverDelete),
    ("cli-utils.sigs.k8s.io/on-remove", Is("keep"), NeverDelete),
    ("client.lifecycle.config.k8s.io/mutation", Is("ignore"), CreateOnce),
    ("configmanagement.gke.io/managed", Is("disabled"), Ignore),
    ("config.kubernetes.io/local-config", Present, Ignore),
];

/// Whether an object with these annotations is applied with its SOPS ciphertext, for a program that decrypts it.
pub fn keeps_ciphertext<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> bool {
    let marks = ["trel.dev/decrypt", "kustomize.toolkit.fluxcd.io/decrypt"];
    marks.into_iter().filter_map(annotation).any(|value| value.eq_ignore_ascii_case("disabled"))
}

const RECREATE: &str = "trel.dev/recreate: allow has an object created again when it cannot be changed";
const WAVES: &str = "trel.dev/wave orders objects";
const DRIFT: &str = "spec.drift.ignore leaves fields to others";

/// The start of each annotation that tells another tool to do what trel does not, and what trel has for it.
const UNHONOURED: &[(&str, &str)] = &[
    ("kustomize.toolkit.fluxcd.io/force", RECREATE),
    ("kustomize.toolkit.fluxcd.io/ssa", DRIFT),
    ("helm.toolkit.fluxcd.io/driftDetection", DRIFT),
    (SYNC_OPTIONS, ""),
    (ARGO_WAVE, "spec.argoHooks: true has it followed, and trel.dev/wave orders objects too"),
    (ARGO_HOOK, "it is applied like any other object, and spec.argoHooks: true runs Argo CD's hooks"),
    ("argocd.argoproj.io/ignore-healthcheck", "spec.health.rules can judge its kind"),
    ("kapp.k14s.io/update-strategy", RECREATE),
    ("kapp.k14s.io/change-group", WAVES),
    ("kapp.k14s.io/change-rule", WAVES),
    ("kapp.k14s.io/versioned", "checksums restart the workloads whose config changes"),
    ("kapp.k14s.io/nonce", ""),
    ("kapp.k14s.io/renew-duration", ""),
    ("kapp.k14s.io/disable-wait", "spec.health says what is waited for"),
    ("config.kubernetes.io/depends-on", WAVES),
    ("config.kubernetes.io/apply-time-mutation", ""),
    ("configmanagement.gke.io/cluster-selector", ""),
    ("configmanagement.gke.io/namespace-selector", "a TemplateReleaseSet reaches many namespaces"),
    ("configsync.gke.io/cluster-name-selector", ""),
];

/// Values that ask for what trel does anyway.
const NEEDLESS: &[&str] = &["Override", "ServerSideApply=true", "SkipDryRunOnMissingResource=true", "PruneLast=true"];

impl Match {
    fn accepts(self, value: &str) -> bool {
        match self {
            Is(word) => value.trim().eq_ignore_ascii_case(word),
            Lists(word) => value.split(',').any(|item| Is(word).accepts(item)),
            Present => !Is("false").accepts(value),
        }
    }
}

/// The first mark that has this wish, as `name: value`. `read` gives an entry of `labels` or `annotations`.
pub fn find_mark<'a>(wish: Wish, read: impl Fn(&str, &str) -> Option<&'a str>) -> Option<String> {
    MARKS.iter().filter(|(.., listed)| *listed == wish).find_map(|(name, wanted, _)| {
        let label = read("labels", name).filter(|_| name.starts_with(FLUX));
        let value = read("annotations", name).into_iter().chain(label).find(|value| wanted.accepts(value))?;
        Some(format!("{name}: {value}"))
    })
}

/// The map of the metadata, and the name in it, of each mark.
pub fn mark_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    let labels = MARKS.iter().filter(|(name, ..)| name.starts_with(FLUX)).map(|(name, ..)| ("labels", *name));
    MARKS.iter().map(|(name, ..)| ("annotations", *name)).chain(labels)
}

/// If trel does not do all that the annotation asks, the row that it falls under and perhaps some advice.
pub fn unhonoured(name: &str, value: &str) -> Option<(&'static str, &'static str)> {
    let row = UNHONOURED.iter().find(|(start, _)| name.starts_with(start))?;
    let is_honoured = |item: &str| {
        MARKS.iter().any(|(known, wanted, _)| *known == name && wanted.accepts(item))
            || NEEDLESS.iter().any(|word| Is(word).accepts(item))
    };
    (!value.split(',').all(is_honoured)).then_some(*row)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_read_as_its_tool_reads_it() {
        for (map, name, value, expected) in [
            ("annotations", "helm.sh/resource-policy", " Keep", Some(NeverDelete)),
            ("labels", "helm.sh/resource-policy", "keep", None),
            ("labels", "kustomize.toolkit.fluxcd.io/prune", "Disabled", Some(NeverDelete)),
            ("annotations", "kustomize.toolkit.fluxcd.io/prune", "enabled", None),
            ("annotations", SYNC_OPTIONS, "Validate=false, Delete=false", Some(NeverDelete)),
            ("annotations", SYNC_OPTIONS, "Prune=true", None),
            ("annotations", "kustomize.toolkit.fluxcd.io/ssa", "ifnotpresent", Some(CreateOnce)),
            ("annotations", "kapp.k14s.io/noop", "", Some(Ignore)),
            ("annotations", "config.kubernetes.io/local-config", "false", None),
        ] {
            let read = |asked_map: &str, asked: &str| (asked_map == map && asked == name).then_some(value);
            let found = [NeverDelete, CreateOnce, Ignore].into_iter().find(|wish| find_mark(*wish, read).is_some());
            assert_eq!(found, expected, "{name}: {value}");
        }
    }

    #[test]
    fn only_an_instruction_that_is_not_followed_is_worth_a_warning() {
        for (name, value, warns) in [
            (SYNC_OPTIONS, "Prune=false,ServerSideApply=true", false),
            (SYNC_OPTIONS, "Prune=false,Replace=true", true),
            ("argocd.argoproj.io/hook", "Skip", false),
            ("argocd.argoproj.io/hook", "PreSync", true),
            ("argocd.argoproj.io/tracking-id", "a", false),
            ("kapp.k14s.io/change-rule.db", "upsert after upserting db", true),
            ("kapp.k14s.io/versioned", "", true),
        ] {
            assert_eq!(unhonoured(name, value).is_some(), warns, "{name}: {value}");
        }
    }
}
