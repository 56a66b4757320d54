//! Gives each release its name, its ServiceAccount, and the protection that its resource had.

use super::fate::{Fate, Plan};
use crate::api::TemplateReleaseSpec;
use crate::convert;
use crate::k8s::{Wish, find_mark};
use crate::view::tree::{Branch, Tree, objects_read};
use crate::yaml::Diagnostic;

pub fn settle(tree: &Tree<'_>, plan: &mut Plan) {
    let has_name = |index: &usize| matches!(plan.fates[*index], Fate::Release(_) | Fate::Native);
    let named: Vec<_> = (0..tree.branches.len()).filter(has_name).collect();
    let id_of = |index: &usize| {
        let id = &tree.branches[*index].id;
        plan.release(*index).and_then(|it| it.metadata.name.as_deref()).map_or(id.clone(), |name| id.with_name(name))
    };
    let names = convert::unique_names(&named.iter().map(id_of).collect::<Vec<_>>());
    for (index, name) in named.into_iter().zip(names) {
        let kept = plan.accounts.kept(tree, index).map(str::to_owned);
        let away = plan.accounts.away(&tree.branches[index]);
        let Some(release) = plan.release_mut(index) else { continue };
        if let Some(cluster) = &mut release.spec.cluster {
            cluster.service_account = away;
        }
        convert::rename(release, &name);
        release.spec.service_account_name = Some(kept.clone().unwrap_or_else(|| convert::deployer(&name)));
        if is_never_pruned(tree, index) {
            release.metadata.annotations.get_or_insert_default().insert("trel.dev/prune".to_owned(), "keep".to_owned());
        }
        // A suspended parent has held back the changes to its children.
        release.spec.suspend = tree.lineage(index).filter_map(Branch::spec).any(|spec| spec.suspend);
        let mut cautions = Vec::new();
        if release.spec.suspend {
            let caution = Diagnostic::warning("its release is suspended, and takes over only when you resume it");
            cautions.push(caution.help("no other release waits for it"));
        }
        if kept.is_some() && reads_objects(&release.spec) {
            let caution = Diagnostic::warning(
                "it keeps its ServiceAccount, as which trel also reads its logins, keys and values",
            );
            cautions.push(caution.help("`trel rbac` prints the rights that this takes"));
        }
        plan.cautions.extend(cautions.into_iter().map(|caution| (index, caution)));
        plan.kept_accounts.extend(kept.map(|_| index));
    }
}

fn reads_objects(spec: &TemplateReleaseSpec) -> bool {
    spec.decryption.is_some()
        || spec.cluster.is_some()
        || !objects_read(spec, &[], "").is_empty()
        || spec.sources.iter().any(|source| source.secret_name().is_some() || source.flux.is_some())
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
