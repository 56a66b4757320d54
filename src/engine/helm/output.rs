//! Reads what helm printed.

use std::sync::Arc;

use crate::engine::chart_parts::{Occasional, Part};
use crate::engine::context::Context;
use crate::engine::hooks::hook_of;
use crate::engine::object::is_definition;
use crate::engine::source::{Crds, Source};
use crate::files;
use crate::k8s::{HELM_HOOK, list_items};
use crate::yaml::{self, Document, Node, Result, SourceFile, text};

/// helm puts this, and the template's path, above each document.
const HEADER: &str = "---\n# Source: ";

pub fn read(context: &Context<'_>, source: &Source, folder: &str, printed: &[u8]) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for piece in format!("\n{}", text::from_bytes(printed)).split(&format!("\n{HEADER}")).skip(1) {
        let (path, body) = piece.split_once('\n').unwrap_or((piece, ""));
        // The path starts with the chart's name. The lines are those of the result, not of the template.
        let path = path.split_once('/').map_or(path, |(_, rest)| rest);
        let name = format!("{} (rendered)", files::join(folder, path));
        let mut roots = yaml::read(&Arc::new(SourceFile::new(name, format!("{body}\n")).in_step(&source.name)))?;
        let crds = is_in_crds(path).then_some(source.crds);
        if crds.is_some() {
            roots = roots.into_iter().flat_map(unlisted).collect();
        }
        if context.input.history.is_template {
            roots.retain(was_kept_by_earlier_releases);
        }
        for document in roots.into_iter().map(Document::new) {
            let part = part_of(&document.root, crds, context.input.pipeline.argo_hooks);
            if part.is_none_or(|part| context.chart_parts.borrow_mut().admit(&document, part)) {
                documents.push(document);
            }
        }
    }
    Ok(documents)
}

/// They dropped every hook that did not name an install or an upgrade in lower case.
fn was_kept_by_earlier_releases(root: &Node) -> bool {
    let is_run = |event: &str| matches!(event.trim(), "pre-install" | "post-install" | "pre-upgrade" | "post-upgrade");
    let events = root.at(&["metadata", "annotations", HELM_HOOK]);
    events.is_none_or(|events| events.as_str().unwrap_or_default().split(',').any(is_run))
}

/// Whether the file is in the `crds/` of the chart or of a subchart, and not in some `templates/crds/`.
fn is_in_crds(path: &str) -> bool {
    match path.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
        Some((_, in_subchart)) => is_in_crds(in_subchart),
        None => path.starts_with("crds/"),
    }
}

fn unlisted(root: Node) -> Vec<Node> {
    list_items(&root).map(<[Node]>::to_vec).unwrap_or_else(|| vec![root])
}

/// `crds` is the source's policy, for a document from `crds/`.
fn part_of(root: &Node, crds: Option<Crds>, follows_argo: bool) -> Option<Part> {
    if let Some(crds) = crds {
        return (is_definition(root) || crds == Crds::Skip).then_some(Part::Definition(crds));
    }
    let hook = hook_of(root, follows_argo).filter(|hook| !hook.is_for_install_or_upgrade())?;
    Some(Part::Occasional(if hook.is_only_a_test() { Occasional::Test } else { Occasional::DeleteOrRollback }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_charts_own_crds_folder_counts() {
        for (path, expected) in [
            ("crds/a.yaml", true),
            ("charts/one/charts/two/crds/more/a.yaml", true),
            ("charts/crds/crds/a.yaml", true),
            ("charts/crds/templates/a.yaml", false),
            ("templates/crds/a.yaml", false),
        ] {
            assert_eq!(is_in_crds(path), expected, "{path}");
        }
    }
}
