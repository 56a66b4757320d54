//! The hooks of a render: their order, their names, and which of them last. It is pure.

use std::collections::HashSet;

use super::digest::Digest;
use super::manifest::Manifest;
use super::marks::HOOK_RUN;
use super::order::{Stage, Step};
use super::pods::pod_references;
use super::render::Render;
use crate::connection::Live;
use crate::engine::Key;
use crate::k8s::{HELM_HOOK, Hook, HookEvent, NAME_PLACEHOLDER, ObjectId, Phase, Workload, runs_to_an_end};

/// A hook in its place among those of one event.
pub struct Scheduled<'a> {
    pub manifest: &'a Manifest,
    pub hook: Hook,
    /// Where it is among the render's other hooks, if it is one of them.
    pub index: Option<u32>,
    place: u32,
}

impl Scheduled<'_> {
    pub fn step(&self, phase: Phase) -> Step {
        Step { place: self.place, ..self.manifest.step(phase) }
    }

    /// A generated name is drawn here and not by the API server, so that it is stored before the object exists.
    pub fn id(&self, run: Digest, key: &Key) -> ObjectId {
        let id = &self.manifest.id;
        let Some((start, end)) = id.name.rsplit_once(NAME_PLACEHOLDER).filter(|_| self.manifest.has_generated_name())
        else {
            return id.clone();
        };
        let drawn = Digest::of(key, [format!("{run} {:?}", self.index)]).to_string();
        id.with_name(&format!("{start}{}{end}", &drawn[..NAME_PLACEHOLDER.len()]))
    }
}

/// Whether a hook has made it, under trel or under helm.
pub fn is_from_hook(live: &Live) -> bool {
    live.annotation(HOOK_RUN).or(live.annotation(HELM_HOOK)).is_some()
}

impl Render {
    /// By weight and then by name, as helm runs them. But within a weight, what a Job needs comes before it.
    pub fn hooks_at(&self, event: HookEvent) -> Vec<Scheduled<'_>> {
        let others = self.other_hooks.iter().zip((0..).map(Some));
        let all = self.manifests.iter().map(|manifest| (manifest, None)).chain(others);
        let scheduled = all.filter_map(|(manifest, index)| {
            let hook = manifest.hook().filter(|hook| hook.runs_at(event))?;
            Some(Scheduled { manifest, hook, index, place: 0 })
        });
        let mut hooks: Vec<_> = scheduled.collect();
        let needed = read_by(hooks.iter().map(|one| one.manifest));
        hooks.sort_by_cached_key(|Scheduled { manifest, hook, .. }| {
            let stage = Stage::of(&manifest.id);
            let goes_first = stage <= Stage::Bindings
                || needed.contains(&manifest.id)
                || (hook.is_argo && !runs_to_an_end(&manifest.id));
            (hook.weight, if goes_first { (0, Some(stage)) } else { (1, None) }, manifest.id.name.clone(), stage)
        });
        // Argo CD starts all the hooks of a wave at once.
        for (one, place) in hooks.iter_mut().zip(1..).filter(|(one, _)| !one.hook.is_argo) {
            one.place = place;
        }
        hooks
    }

    /// `index` is that of a [`Scheduled`] hook.
    pub fn hook(&self, id: &ObjectId, index: Option<u32>) -> Option<&Manifest> {
        index.map_or_else(|| self.get(id), |index| self.other_hooks.get(index as usize))
    }

    pub fn other_hook(&self, id: &ObjectId) -> Option<&Manifest> {
        let index = self.other_hooks.binary_search_by(|manifest| manifest.id.cmp(id)).ok()?;
        self.other_hooks.get(index)
    }

    /// Whether a hook has left the object, and it is not pruned although no manifest has its id.
    pub fn has_left(&self, id: &ObjectId, live: &Live) -> bool {
        let has_drawn = |hook: &Manifest| {
            let parts = hook.id.name.rsplit_once(NAME_PLACEHOLDER);
            hook.id.kind == id.kind
                && parts.is_some_and(|(start, end)| id.name.starts_with(start) && id.name.ends_with(end))
        };
        let lasts = !runs_to_an_end(id) && live.meta.generate_name.is_none();
        is_from_hook(live) && (lasts || self.other_hook(id).is_some() || self.other_hooks.iter().any(has_drawn))
    }

    /// The hooks that are not cleared away, and that a workload reads.
    pub fn lasting_hooks(&self) -> HashSet<&ObjectId> {
        let stays = |manifest: &&Manifest| manifest.hook().is_some_and(|hook| !hook.delete_on_success);
        let mut lasting: HashSet<_> = self.manifests.iter().filter(stays).map(|manifest| &manifest.id).collect();
        lasting.retain(|id| !runs_to_an_end(id) && self.other_hook(id).is_none());
        if !lasting.is_empty() {
            let read = read_by(self.manifests.iter().filter(|manifest| manifest.hook().is_none()));
            lasting.retain(|id| read.contains(id));
        }
        lasting
    }

    pub fn has_delete_hooks(&self) -> bool {
        let mut hooks = self.all().filter_map(Manifest::hook);
        hooks.any(|hook| hook.runs_at(HookEvent::PreDelete) || hook.runs_at(HookEvent::PostDelete))
    }
}

fn read_by<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> HashSet<ObjectId> {
    let workloads = manifests.filter(|manifest| Workload::of(&manifest.id.group, &manifest.id.kind).is_some());
    workloads.flat_map(|workload| pod_references(&workload.id, &workload.value())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn hooks_go_by_weight_and_name_but_what_a_job_needs_goes_before_it() {
        let hook = |(group, kind, name, weight): (&str, &str, &str, &str)| {
            let object = json!({
                "metadata": {"annotations": {HELM_HOOK: "pre-install", "helm.sh/hook-weight": weight}},
                "spec": {"template": {"spec": {"volumes": [{"secret": {"secretName": "z-read"}}]}}},
            });
            Manifest::new(
                ObjectId::new(group, kind, "shop", name),
                String::new(),
                &object.to_string(),
                &Key::new("test"),
            )
        };
        let hooks = [
            ("batch", "Job", "a-heavy", "1"),
            ("batch", "Job", "b", "0"),
            ("", "Secret", "c-unread", "0"),
            ("batch", "Job", "d", "0"),
            ("", "ServiceAccount", "y", "0"),
            ("", "Secret", "z-read", "0"),
            ("batch", "Job", "z-light", "-1"),
        ];
        let render = Render::new(hooks.map(|one| hook(one).unwrap()).into()).unwrap();
        let names: Vec<_> = render.hooks_at(HookEvent::PreInstall).iter().map(|one| &*one.manifest.id.name).collect();
        assert_eq!(names, ["z-light", "y", "z-read", "b", "c-unread", "d", "a-heavy"]);
    }
}
