//! Gives each release its name, its ServiceAccount, and the protection that its resource had.

use serde_json::Value;

use super::fate::{Fate, Plan};
use crate::convert::{self, Tool};
use crate::k8s::{Wish, find_mark};
use crate::view::tree::{Branch, Tree};
use crate::yaml::Diagnostic;

pub fn settle_names_and_accounts(tree: &Tree<'_>, plan: &mut Plan) {
    let has_name = |index: &usize| matches!(plan.fates[*index], Fate::Release(_) | Fate::Native);
    let named: Vec<_> = (0..tree.branches.len()).filter(has_name).collect();
    let id_of = |index: &usize| {
        let id = &tree.branches[*index].id;
        plan.release(*index).and_then(|it| it.metadata.name.as_deref()).map_or(id.clone(), |name| id.with_name(name))
    };
    let names = convert::unique_names(&named.iter().map(id_of).collect::<Vec<_>>());
    let confined_to = default_account(tree);
    for (index, name) in named.into_iter().zip(names) {
        let branch = &tree.branches[index];
        let Some(release) = plan.release_mut(index) else { continue };
        convert::rename(release, &name);
        let given = own_account(branch).or(confined_to.as_deref().filter(|_| Tool::of(&branch.id) == Some(Tool::Flux)));
        release.spec.service_account_name = Some(given.map_or_else(|| convert::deployer(&name), str::to_owned));
        if is_never_pruned(tree, index) {
            release.metadata.annotations.get_or_insert_default().insert("trel.dev/prune".to_owned(), "keep".to_owned());
        }
        let spec = &release.spec;
        let reads = spec.decryption.is_some()
            || spec.values_from.iter().any(|from| from.file.is_none())
            || spec.sources.iter().any(|source| source.secret_name().is_some() || source.flux.is_some())
            || spec.pipeline.overlays.iter().any(|it| it.substitute.as_ref().is_some_and(|it| !it.from.is_empty()));
        if given.is_some() && reads {
            let caution = Diagnostic::warning(
                "it keeps its ServiceAccount, as which trel also reads its logins, keys and values",
            );
            plan.cautions.push((index, caution.help("`trel rbac` prints the rights that this takes")));
        }
    }
}

/// An import widens no rights that someone has chosen.
pub fn own_account(branch: &Branch) -> Option<&str> {
    branch.document.str_at(&["spec", "serviceAccountName"]).filter(|name| !name.is_empty())
}

/// The ServiceAccount to which the tree's Flux confines the resources that name none.
fn default_account(tree: &Tree<'_>) -> Option<String> {
    tree.all_objects().find_map(|(_, object)| {
        let is_controller = object.id.kind == "Deployment" && object.id.name == "kustomize-controller";
        let value: Value = (is_controller || object.id.kind == "FluxInstance").then(|| object.json.parse().ok())??;
        let cluster = &value["spec"]["cluster"];
        if cluster["multitenant"] == true {
            return Some(cluster["tenantDefaultServiceAccount"].as_str().unwrap_or("default").to_owned());
        }
        let arguments = value["spec"]["template"]["spec"]["containers"][0]["args"].as_array()?;
        arguments.iter().find_map(|it| it.as_str()?.strip_prefix("--default-service-account=")).map(str::to_owned)
    })
}

/// Whether the resource would have outlived its removal from git.
fn is_never_pruned(tree: &Tree<'_>, index: usize) -> bool {
    let branch = &tree.branches[index];
    let Some(parent) = branch.parent.map(|parent| &tree.branches[parent]) else { return false };
    let prefix = convert::mark_prefix(&parent.id);
    let read =
        |map: &str, name: &str| branch.document.str_at(&["metadata", map, name]).filter(|_| name.starts_with(prefix));
    parent.spec().is_some_and(|spec| !spec.prune.is_enabled()) || find_mark(Wish::NeverDelete, read).is_some()
}
