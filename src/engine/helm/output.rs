//! Reads what helm printed.

use std::sync::Arc;

use crate::engine::context::Context;
use crate::engine::source::Source;
use crate::files;
use crate::yaml::{self, Diagnostic, Document, Node, Result, SourceFile, text};

/// helm puts this, and the template's path, above each document.
const HEADER: &str = "---\n# Source: ";
const HOOK: [&str; 3] = ["metadata", "annotations", "helm.sh/hook"];
const RUN_HOOKS: [&str; 4] = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];

pub fn read(context: &Context<'_>, source: &Source, folder: &str, printed: &[u8]) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for piece in format!("\n{}", text::from_bytes(printed)).split(&format!("\n{HEADER}")).skip(1) {
        let (path, body) = piece.split_once('\n').unwrap_or((piece, ""));
        // The path starts with the chart's name. The lines are those of the result, not of the template.
        let name = format!("{} (rendered)", files::join(folder, path.split_once('/').map_or(path, |(_, rest)| rest)));
        for root in yaml::read(&Arc::new(SourceFile::new(name, format!("{body}\n")).in_step(&source.name)))? {
            context.warn(hook_warning(&root));
            if takes_part(&root) {
                documents.push(Document::new(root));
            }
        }
    }
    Ok(documents)
}

fn hook_phases(annotation: &Node) -> impl Iterator<Item = &str> {
    annotation.as_str().unwrap_or_default().split(',').map(str::trim)
}

/// A hook takes part only if it is for an install or an upgrade.
fn takes_part(root: &Node) -> bool {
    root.at(&HOOK).is_none_or(|annotation| hook_phases(annotation).any(|phase| RUN_HOOKS.contains(&phase)))
}

fn hook_warning(root: &Node) -> Option<Diagnostic> {
    let annotation = root.at(&HOOK)?;
    let not_run: Vec<_> =
        hook_phases(annotation).filter(|phase| !phase.starts_with("test") && !RUN_HOOKS.contains(phase)).collect();
    if not_run.is_empty() {
        return None;
    }
    let kind = root.str_at(&["kind"]).unwrap_or_default();
    let name = root.str_at(&["metadata", "name"]).unwrap_or_default();
    let message = format!("{kind} {name} is a {} hook, which trel does not run", not_run.join(" and "));
    Some(Diagnostic::warning(message).at(&annotation.origin).help("only install and upgrade hooks are run"))
}
