//! A release must not apply the resources that have moved, nor the sources of Flux that nothing needs any more.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::fate::{Fate, Plan};
use crate::api::TemplateRelease;
use crate::convert::Tool;
use crate::convert::flux::{GENERATOR_GROUP, SOURCE_GROUP};
use crate::engine::Object;
use crate::engine::spec::{Overlay, Target};
use crate::k8s::ObjectId;
use crate::view::tree::Tree;

/// Adds the overlays that remove them. A release that has nothing else is dissolved.
pub fn remove_moved_resources(tree: &Tree<'_>, plan: &mut Plan) {
    let removed = removed(tree, plan);
    for index in 0..tree.branches.len() {
        let ids = tree.objects(index).iter().map(|object| &object.id);
        let branch = &tree.branches[index];
        // Another cluster's resources can have the names of those that have moved here.
        let (gone, kept): (Vec<_>, Vec<_>) =
            ids.partition(|id| !branch.is_remote() && removed.contains(&branch.placed(id)));
        let Some(release) = plan.release_mut(index) else { continue };
        if kept.is_empty() && (!gone.is_empty() || index == 0) {
            plan.fates[index] = Fate::Dissolved;
            continue;
        }
        drop_idle_patches(release, &gone, &kept);
        // The user may delete their files now.
        let removal =
            |target| Overlay { remove: true, target: Some(target), optional: Some(true), ..Overlay::default() };
        release.spec.pipeline.overlays.extend(targets(&gone, &kept).into_iter().map(removal));
    }
    plan.removed = removed;
}

/// A parent often gives all its children a patch for their HelmReleases, which have now left with that patch in them.
fn drop_idle_patches(release: &mut TemplateRelease, gone: &[&ObjectId], kept: &[&ObjectId]) {
    let is_idle = |patch: &Value| {
        let is_for = |id: &&ObjectId| patch["target"]["kind"] == *id.kind;
        gone.iter().any(is_for) && !kept.iter().any(is_for)
    };
    for source in &mut release.spec.sources {
        let Some(fields) = &mut source.kustomize else { continue };
        if let Some(Value::Array(patches)) = fields.0.get_mut("patches") {
            patches.retain(|patch| !is_idle(patch));
        }
        fields.0.retain(|_, field| *field != json!([]));
        source.kustomize.take_if(|fields| fields.0.is_empty());
    }
}

fn is_source(id: &ObjectId) -> bool {
    id.group == SOURCE_GROUP || id.group == GENERATOR_GROUP
}

fn removed(tree: &Tree<'_>, plan: &Plan) -> HashSet<ObjectId> {
    let placed = |(index, object): (usize, &Object)| tree.branches[index].placed(&object.id);
    let moved = (1..tree.branches.len()).filter(|index| plan.moves(*index));
    let mut removed: HashSet<_> = moved.map(|index| tree.branches[index].id.clone()).collect();
    removed.extend(plan.removed.iter().cloned());
    let (mut unneeded, others): (Vec<_>, Vec<_>) = tree
        .local_objects()
        .filter(|(_, object)| Tool::of(&object.id) == Some(Tool::Flux))
        .partition(|(_, object)| is_source(&object.id));
    // Alerts and Receivers name sources too, and can do without them.
    let needs_sources =
        |it: &&(usize, &Object)| !removed.contains(&placed(**it)) && !it.1.id.group.starts_with("notification.");
    let mut named: String =
        others.iter().filter(needs_sources).map(|(_, object)| spec_of(object).to_string()).collect();
    for source in (0..tree.branches.len()).filter_map(|index| plan.release(index)).flat_map(|it| &it.spec.sources) {
        named.extend(source.flux.as_ref().map(|flux| json!(flux).to_string()));
    }
    // One source can be made from another.
    while let Some(at) = unneeded.iter().position(|(_, object)| names(object).iter().any(|name| named.contains(name))) {
        named += &spec_of(unneeded.swap_remove(at).1).to_string();
    }
    removed.extend(unneeded.into_iter().map(placed));
    removed
}

fn spec_of(object: &Object) -> Value {
    object.json.parse::<Value>().unwrap_or_default()["spec"].take()
}

/// How a spec would name the source, or what it generates.
fn names(object: &Object) -> Vec<String> {
    let generated = (object.id.group == GENERATOR_GROUP).then(|| spec_of(object)["artifacts"].take());
    let generated = generated.iter().filter_map(|all| all.as_array()).flatten().map(|it| it["name"].clone());
    generated.chain([json!(object.id.name)]).map(|name| format!("\"name\":{name}")).collect()
}

/// As few as select all that is gone and nothing that is kept.
fn targets(gone: &[&ObjectId], kept: &[&ObjectId]) -> Vec<Target> {
    let mut targets = BTreeMap::new();
    for id in gone {
        let shares_group = kept.iter().any(|other| other.group == id.group);
        let shares_kind = kept.iter().any(|other| (&other.group, &other.kind) == (&id.group, &id.kind));
        // Argo Rollouts and Argo Workflows are in the same group as Argo CD.
        let kind = (shares_group || id.group == "argoproj.io").then(|| id.kind.to_string());
        let name = shares_kind.then(|| id.name.to_string());
        let namespace = (shares_kind && !id.namespace.is_empty()).then(|| id.namespace.to_string());
        let key = (id.group.clone(), kind.clone(), namespace.clone(), name.clone());
        targets.insert(key, Target { group: Some(id.group.to_string()), kind, name, namespace, label_selector: None });
    }
    targets.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_as_wide_as_it_can_be_without_reaching_what_is_kept() {
        let id = |group, kind, name| ObjectId::new(group, kind, "shop", name);
        let gone = [id("a.io", "A", "1"), id("a.io", "B", "1"), id("b.io", "A", "1"), id("b.io", "B", "1")];
        let kept = id("b.io", "B", "2");
        let expected = json!([
            {"group": "a.io"},
            {"group": "b.io", "kind": "A"},
            {"group": "b.io", "kind": "B", "name": "1", "namespace": "shop"},
        ]);
        assert_eq!(json!(targets(&gone.each_ref(), &[&kept])), expected);
    }
}
