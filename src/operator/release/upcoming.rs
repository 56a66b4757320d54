//! What a revision is about to change that could turn a failed dry run into one that passes. It is pure.

use std::collections::{BTreeMap, HashSet};

use crate::apply::{Cause, Refusal, Render, Stage, Step, is_built_in};
use crate::k8s::{ObjectId, Phase, split_api_version};
use crate::state::{Entry, Role, State};

/// The kinds that admission or RBAC look up while they check another object.
const LOOKED_UP: &[&str] = &["ServiceAccount", "Role", "ClusterRole", "PriorityClass", "RuntimeClass"];

pub struct Upcoming<'a> {
    render: &'a Render,
    changing: BTreeMap<&'a ObjectId, Step>,
    /// Those of them that have passed their own dry run.
    passed: HashSet<&'a ObjectId>,
    looked_up: Vec<&'a ObjectId>,
    /// The group and kind of each definition that changes.
    kinds: Vec<(String, String)>,
    first_wave: Option<(Phase, i32)>,
    /// Of the hooks that run a program, which can do anything.
    first_hook: Option<Step>,
    has_webhooks: bool,
    /// What is pruned before anything is applied.
    pruned_first: Vec<&'a ObjectId>,
}

impl<'a> Upcoming<'a> {
    pub fn new(render: &'a Render, next: &'a State, passed: HashSet<&'a ObjectId>, prunes_first: bool) -> Self {
        let changing: BTreeMap<_, _> = next.pending().map(|(id, entry)| (id, entry.step)).collect();
        let defined =
            render.defined_kinds().into_iter().filter(|(definition, ..)| changing.contains_key(&definition.id));
        let hooks =
            next.pending().filter(|(_, entry)| entry.role == Role::Hook && entry.step.stage >= Stage::Workloads);
        Self {
            kinds: defined.map(|(_, group, kind)| (group, kind)).collect(),
            looked_up: changing.keys().copied().filter(|id| LOOKED_UP.contains(&&*id.kind)).collect(),
            first_wave: changing.values().copied().map(wave).min(),
            first_hook: hooks.map(|(_, entry)| entry.step).min(),
            has_webhooks: render.manifests.iter().any(|manifest| Stage::of(&manifest.id) == Stage::Webhooks),
            pruned_first: next.with_role(Role::Stale).map(|(id, _)| id).filter(|_| prunes_first).collect(),
            changing,
            passed,
            render,
        }
    }

    /// Whether the object cannot be checked until the rollout gets to it.
    pub fn may_resolve(&self, id: &ObjectId, entry: &Entry, refusal: &Refusal) -> bool {
        let changes = |group, kind, name: &str| self.changing.contains_key(&ObjectId::new(group, kind, "", name));
        let is_redefined = || self.kinds.iter().any(|(group, kind)| id.group == *group && id.kind == *kind);
        let version = split_api_version(&entry.api_version).1;
        let gets_api = || changes("apiregistration.k8s.io", "APIService", &format!("{version}.{}", id.group));
        let gets_namespace = || changes("", "Namespace", &id.namespace);
        let gets_binding =
            || self.changing.keys().any(|one| one.kind == "RoleBinding" && one.namespace == id.namespace);
        let gets_referent = || self.looked_up.iter().any(|other| refusal.message.contains(&*other.name));
        let loses_obstacle = || {
            let frees_quota = |old: &ObjectId| refusal.is_over_quota() && old.namespace == id.namespace;
            self.pruned_first.iter().any(|old| frees_quota(old) || self.is_behind(id, refusal, old))
        };
        // A controller or a hook that runs earlier can install anything.
        let comes_later = Some(wave(entry.step)) > self.first_wave;
        let is_behind_hook = self.first_hook.is_some_and(|hook| hook < entry.step);
        match refusal.cause {
            Cause::UnknownKind => comes_later || is_redefined() || gets_api(),
            // A hook can update a definition, but nothing makes a typo in a built-in kind right.
            Cause::Invalid => is_redefined() || (is_behind_hook && !is_built_in(&id.group)),
            Cause::Immutable => is_redefined() || is_behind_hook,
            Cause::Missing => comes_later || gets_namespace() || gets_referent(),
            Cause::Forbidden => entry.step.stage > Stage::Bindings && gets_namespace() && gets_binding(),
            // The release may be about to mend its own webhook.
            Cause::WebhookDown => {
                is_behind_hook || (self.has_webhooks && (comes_later || entry.step.stage == Stage::Custom))
            }
            Cause::Clash => is_behind_hook || !self.pruned_first.is_empty(),
            Cause::Denied => is_behind_hook || loses_obstacle(),
            Cause::Owned(_) | Cause::Transient => false,
        }
    }

    /// If the revision changes what has denied the object, and can do that first: the stages that this takes.
    pub fn making_way(&self, id: &ObjectId, entry: &Entry, refusal: &Refusal) -> Option<Vec<(ObjectId, Stage)>> {
        if refusal.cause != Cause::Denied {
            return None;
        }
        let stage = if entry.step.stage > Stage::Bindings { Stage::Bindings } else { Stage::Definitions };
        let mut found = None::<Vec<_>>;
        for (other, step) in self.changing.iter().filter(|(other, _)| self.is_behind(id, refusal, other)) {
            if *step < entry.step {
                found.get_or_insert_default();
            } else if wave(*step) == wave(entry.step) && stage < entry.step.stage && self.passed.contains(other) {
                found.get_or_insert_default().push(((*other).clone(), stage));
            }
        }
        found
    }

    /// Whether the denial of `id` may be the doing of `other`.
    fn is_behind(&self, id: &ObjectId, refusal: &Refusal, other: &ObjectId) -> bool {
        let is_by_webhook = refusal.message.contains("admission webhook");
        let is_by_policy = refusal.message.contains("ValidatingAdmissionPolicy");
        match &*other.kind {
            _ if other == id => false,
            "Namespace" => other.name == id.namespace && !refusal.is_over_quota(),
            "LimitRange" => other.namespace == id.namespace && !is_by_webhook && !is_by_policy,
            "ResourceQuota" => other.namespace == id.namespace && refusal.mentions(&format!("quota: {}", other.name)),
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => is_by_webhook,
            "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding" => {
                is_by_policy && refusal.mentions(&other.name)
            }
            // Policy engines name their policy, and webhooks the object that they miss.
            _ if is_by_webhook => other.name != id.name && other.name != id.namespace && refusal.mentions(&other.name),
            _ => is_by_policy && self.is_parameter(refusal, other),
        }
    }

    /// Whether a rendered binding that the refusal names takes its parameters from that object.
    fn is_parameter(&self, refusal: &Refusal, other: &ObjectId) -> bool {
        let bindings = self.render.manifests.iter().filter(|it| it.id.kind == "ValidatingAdmissionPolicyBinding");
        let mut named = bindings.filter(|binding| refusal.mentions(&binding.id.name));
        named.any(|binding| binding.value()["spec"]["paramRef"]["name"] == *other.name)
    }
}

fn wave(step: Step) -> (Phase, i32) {
    (step.phase, step.wave)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::apply::Manifest;
    use crate::engine::Key;
    use crate::k8s::Occasion;
    use crate::state::Revision;

    /// What becomes of the Service `web`, refused so, when the revision changes that other object too.
    fn fate(
        cause: Cause,
        message: &str,
        (group, kind, namespace, name): (&str, &str, &str, &str),
        note: (&str, &str),
    ) -> &'static str {
        let key = Key::new("test");
        let web = ObjectId::new("", "Service", "shop", "web");
        let other = ObjectId::new(group, kind, namespace, name);
        let annotated = json!({"metadata": {"annotations": {note.0: note.1}}}).to_string();
        let manifests =
            [(&web, "{}"), (&other, &annotated)].map(|(id, json)| Manifest::new(id.clone(), String::new(), json, &key));
        let render = Render::new(manifests.map(Result::unwrap).into()).unwrap();
        let next =
            State::default().intending(Revision { occasion: Occasion::Upgrade, ..Revision::default() }, &render, &key);
        let upcoming = Upcoming::new(&render, &next, [&other].into(), false);
        let refusal = Refusal { cause, message: message.to_owned() };
        if upcoming.may_resolve(&web, &next.inventory[&web], &refusal) {
            return "later";
        }
        upcoming
            .making_way(&web, &next.inventory[&web], &refusal)
            .map_or("refused", |moved| if moved.is_empty() { "later" } else { "reordered" })
    }

    #[test]
    fn only_what_the_revision_may_put_right_is_tried_again() {
        use Cause::*;
        let wave = |number| ("trel.dev/wave", number);
        let job = ("batch", "Job", "shop", "migrate");
        let quota = |namespace| ("", "ResourceQuota", namespace, "all");
        let policy = |name| ("admissionregistration.k8s.io", "ValidatingAdmissionPolicy", "", name);
        let over = "exceeded quota: all, requested: services=1";
        let by_policy = "ValidatingAdmissionPolicy 'ports' with binding 'b' denied request";
        let by_engine = "admission webhook \"validate\" denied the request: web was blocked by no-ports";
        for (cause, message, other, note, expected) in [
            (Denied, over, quota("shop"), wave("-1"), "later"),
            (Denied, over, quota("shop"), wave("0"), "reordered"),
            (Denied, over, quota("shop"), wave("1"), "refused"),
            (Denied, over, quota("other"), wave("-1"), "refused"),
            (Denied, by_policy, quota("shop"), wave("-1"), "refused"),
            (Denied, by_policy, policy("ports"), wave("0"), "reordered"),
            (Denied, by_policy, policy("port"), wave("0"), "refused"),
            (Denied, by_policy, ("", "Namespace", "", "shop"), wave("0"), "later"),
            (Denied, by_engine, ("kyverno.io", "ClusterPolicy", "", "no-ports"), wave("0"), "reordered"),
            (Denied, by_engine, ("apps", "Deployment", "shop", "web"), wave("-1"), "refused"),
            (Immutable, "", job, ("helm.sh/hook", "pre-upgrade"), "later"),
            (Immutable, "", job, ("helm.sh/hook", "post-upgrade"), "refused"),
            (Immutable, "", job, wave("-1"), "refused"),
            (Invalid, "", job, ("helm.sh/hook", "pre-upgrade"), "refused"),
        ] {
            assert_eq!(fate(cause.clone(), message, other, note), expected, "{cause:?} {message} {other:?} {note:?}");
        }
    }
}
