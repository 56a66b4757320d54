//! What an import tells its user: what moves, what does not, and what will be different.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::fate::{Fate, Plan};
use crate::convert::Tool;
use crate::k8s::ObjectId;
use crate::view::tree::Tree;
use crate::wording::abridged;
use crate::yaml::Diagnostic;

const MAX_NAMES: usize = 3;

pub struct Summary {
    /// How many resources of each kind.
    pub moved: BTreeMap<String, usize>,
    pub releases: usize,
    /// What still needs another tool, by that tool and the reason.
    pub staying: IndexMap<(Tool, String), Vec<ObjectId>>,
    /// How many objects there are of each of the tools' kinds for which trel has nothing.
    pub other_kinds: BTreeMap<Tool, BTreeMap<String, usize>>,
    pub handovers: Vec<Handover>,
    /// Whether something that is not in the tree applies its folder.
    pub is_applied_from_outside: bool,
    /// Whether a release is in the namespace that Flux deletes when it is uninstalled.
    pub is_in_flux_system: bool,
}

/// Resources that have moved, and that are stopped and deleted in the same way.
pub struct Handover {
    /// It lists them for kubectl. No tree takes a file with its ending for manifests.
    pub file: String,
    /// `None` for generators, which are only deleted.
    pub patch: Option<&'static str>,
    /// Parents come first, since they would undo a change to their children.
    pub resources: Vec<Value>,
}

impl Handover {
    pub(super) fn of(tree: &Tree<'_>, plan: &Plan) -> Vec<Self> {
        let mut by_tool = BTreeMap::<_, Vec<_>>::new();
        for (index, branch) in tree.branches.iter().enumerate() {
            let Some(tool) = Tool::of(&branch.id).filter(|_| plan.moves(index)) else { continue };
            let metadata = json!({"name": branch.id.name, "namespace": branch.id.namespace});
            let named = json!({"apiVersion": branch.document.str_at(&["apiVersion"]), "kind": branch.id.kind, "metadata": metadata});
            by_tool.entry((tool, branch.release.is_none())).or_default().push(named);
        }
        let handover = |((tool, are_generators), resources): ((Tool, bool), _)| {
            let name = tool.name().to_lowercase().replace(' ', "-");
            let file = format!("moved/{name}{}.list", if are_generators { "-sets" } else { "" });
            Self { file, patch: (!are_generators).then(|| tool.stopping_patch()), resources }
        };
        by_tool.into_iter().map(handover).collect()
    }
}

impl Summary {
    pub(super) fn of(tree: &Tree<'_>, plan: &Plan, releases: usize) -> Self {
        let mut moved = BTreeMap::new();
        let mut staying = IndexMap::<_, Vec<_>>::new();
        for (index, branch) in tree.branches.iter().enumerate() {
            let Some(tool) = Tool::of(&branch.id) else { continue };
            let reason = match &plan.fates[index] {
                Fate::Stays(reason) => Some(reason.clone()),
                Fate::Release(release) if release.spec.sources.iter().any(|source| source.flux.is_some()) => {
                    Some("its release takes the files that Flux fetches".to_owned())
                }
                _ => None,
            };
            if let Some(reason) = reason {
                staying.entry((tool, reason)).or_default().push(branch.id.clone());
            }
            if plan.moves(index) {
                *moved.entry(branch.id.kind.to_string()).or_default() += 1;
            }
        }
        let mut other_kinds = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (index, object) in tree.local_objects() {
            let id = tree.branches[index].placed(&object.id);
            let is_only_named =
                id.group.starts_with("source.") || id.kind == "AppProject" || plan.removed.contains(&id);
            if let Some(tool) = Tool::of(&id).filter(|_| tree.get(&id).is_none() && !is_only_named) {
                *other_kinds.entry(tool).or_default().entry(id.kind.to_string()).or_default() += 1;
            }
        }
        let is_in_flux_system =
            |index: usize| plan.release(index).is_some() && tree.branches[index].id.namespace == "flux-system";
        Self {
            moved,
            releases,
            staying,
            other_kinds,
            handovers: Handover::of(tree, plan),
            is_applied_from_outside: !tree.applies_itself,
            is_in_flux_system: (0..tree.branches.len()).any(is_in_flux_system),
        }
    }
}

/// What is said of many resources, as after a patch for all of them, is said once.
pub fn warnings(tree: &Tree<'_>, plan: &Plan) -> Vec<Diagnostic> {
    let notes = (0..tree.branches.len()).filter(|index| plan.moves(*index));
    let notes = notes.flat_map(|index| tree.branches[index].notes.iter().map(move |note| (index, note)));
    let mut by_text = IndexMap::<_, (&Diagnostic, Vec<_>)>::new();
    for (index, warning) in notes.chain(plan.cautions.iter().map(|(index, caution)| (*index, caution))) {
        let branch = &tree.branches[index];
        let owners = &mut by_text.entry(branch.without_name(warning.message())).or_insert((warning, Vec::new())).1;
        owners.extend((index > 0).then_some(&branch.id));
    }
    let mut warnings = tree.partial_of((), (0..tree.branches.len()).filter(|index| plan.moves(*index))).warnings;
    for (text, (first, owners)) in by_text {
        let owners = abridged(owners, MAX_NAMES, ", ");
        warnings.push(first.clone().with_message(if owners.is_empty() {
            text.to_owned()
        } else {
            format!("{owners}: {text}")
        }));
    }
    for id in tree.assumed() {
        let git = tree.own_repository();
        let message = format!(
            "{id} is not in the tree, and is taken to be the branch {} of {}",
            git.branch.unwrap_or_default(),
            git.url
        );
        warnings
            .push(Diagnostic::warning(message).help("if it is another, or needs a login, give its file with --with"));
    }
    warnings
}
