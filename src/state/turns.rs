//! When a revision writes each object, and as what. It is pure.

use std::collections::BTreeMap;

use super::entry::{Role, Turn};
use crate::apply::{Digest, Manifest, Render};
use crate::engine::Key;
use crate::k8s::{ObjectId, Occasion, Phase};

/// For each object, its manifest and its turns in order. `run` names the revision's runs of a phase, and `exists` says
/// whether the release has written an object before.
pub fn of_revision<'a>(
    render: &'a Render,
    occasion: Occasion,
    run: impl Fn(Phase) -> Digest,
    key: &Key,
    exists: impl Fn(&ObjectId) -> bool,
) -> BTreeMap<ObjectId, (&'a Manifest, Vec<Turn>)> {
    let mut by_id: BTreeMap<_, _> = render.manifests.iter().map(|it| (it.id.clone(), (it, Vec::new()))).collect();
    let mut has_pre_hooks = false;
    for (phase, event) in occasion.events() {
        for hook in render.hooks_at(event) {
            let turn = Turn { role: Role::Hook, step: hook.step(phase), wanted: run(phase), hook: hook.index };
            by_id.entry(hook.id(turn.wanted, key)).or_insert((hook.manifest, Vec::new())).1.push(turn);
            has_pre_hooks |= phase == Phase::Pre;
        }
    }
    let lasting = render.lasting_hooks();
    for (id, (manifest, turns)) in &mut by_id {
        let plain = Turn { role: Role::Managed, step: manifest.step(Phase::Main), wanted: manifest.digest, hook: None };
        if manifest.hook().is_some() {
            if lasting.contains(id) && (!turns.is_empty() || exists(id)) {
                turns.push(plain);
            }
        } else if turns.is_empty() && has_pre_hooks {
            turns.push(Turn { step: plain.step.ahead_of_hooks(), ..plain });
        } else {
            let before = turns.iter().take_while(|turn| turn.step.phase == Phase::Pre).count();
            // The plain object has the last word.
            if before < turns.len() {
                turns.push(plain);
            }
            turns.insert(before, plain);
        }
    }
    by_id
}
