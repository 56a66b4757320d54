//! `trel import --tree`: prints or writes the releases, and says what is left to do.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use serde_json::Value;

use crate::cli::output::{self, Format};
use crate::cli::releases::style::counted;
use crate::cli::releases::{connection, tree};
use crate::view::import::{self, Handover, Import, ROOT_FILE, Summary};
use crate::view::tree::Request;
use crate::wording::abridged;
use crate::yaml::{self, Diagnostic, Node, Origin, Result};

const MAX_NAMES: usize = 5;

pub fn run(request: &Request, out: Option<&str>, format: Format) -> Result<ExitCode> {
    let import = connection::wait(None, async |_| import::of_tree(request, out.map(str::to_owned)).await)?;
    tree::finish(import, |Import { releases, files, summary }| {
        match out {
            Some(out) => write(Path::new(out), &files)?,
            None => format.print_objects(nodes(&releases))?,
        }
        let steps = out.map(|out| steps(&summary, &request.folder, out)).unwrap_or_default();
        outcome(&summary).into_iter().chain(steps).for_each(output::remark);
        Ok(ExitCode::SUCCESS)
    })
}

fn nodes(documents: &[Value]) -> Vec<Node> {
    documents.iter().map(|document| Node::from_json(document, &Origin::default())).collect()
}

fn write(out: &Path, files: &[(String, Vec<Value>)]) -> Result<()> {
    for (path, documents) in files {
        let path = out.join(path);
        let text = yaml::write_documents(nodes(documents).iter().map(|node| &node.value));
        let written = fs::create_dir_all(path.parent().unwrap_or(out)).and_then(|()| fs::write(&path, text));
        written.map_err(|error| Diagnostic::error(format!("cannot write `{}`: {error}", path.display())))?;
    }
    Ok(())
}

fn by_kind(counts: &BTreeMap<String, usize>) -> String {
    let count = |(kind, count): (&String, &usize)| match kind.strip_suffix('y').filter(|_| *count > 1) {
        Some(stem) => format!("{count} {stem}ies"),
        None => counted(*count, kind),
    };
    counts.iter().map(count).collect::<Vec<_>>().join(", ")
}

fn outcome(Summary { moved, releases, staying, other_kinds, .. }: &Summary) -> Vec<String> {
    let moved = if moved.is_empty() { "no resource".to_owned() } else { by_kind(moved) };
    let mut lines = vec![format!("Moved: {moved}, as {}.", counted(*releases, "release"))];
    let tools: BTreeSet<_> = staying.keys().map(|(tool, _)| tool).chain(other_kinds.keys()).collect();
    for tool in tools {
        lines.push(format!("Still needs {}:", tool.name()));
        for ((_, reason), ids) in staying.iter().filter(|((own, _), _)| own == tool) {
            lines.push(format!("  {}: {reason}", abridged(ids, MAX_NAMES, ", ")));
        }
        lines.extend(other_kinds.get(tool).map(|kinds| format!("  {}: trel has no such kind", by_kind(kinds))));
    }
    lines
}

fn steps(summary: &Summary, folder: &str, out: &str) -> Vec<String> {
    let quoted = |file: &str| {
        let path = format!("{}/{file}", out.trim_end_matches('/'));
        let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
        if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
    };
    // Flux undoes what kubectl's own field managers have set.
    let patch = |Handover { file, patch, .. }: &Handover| {
        Some(format!(
            "  kubectl patch -f {} --field-manager flux-client-side-apply --type merge -p '{}'",
            quoted(file),
            (*patch)?
        ))
    };
    let delete = |handover: &Handover| format!("  kubectl delete -f {}", quoted(&handover.file));
    let (resources, generators): (Vec<_>, Vec<_>) = summary.handovers.iter().partition(|it| it.patch.is_some());
    let mut lines = Vec::new();
    if summary.is_applied_from_outside {
        lines.push(format!("If anything else applies {folder}, stop that first, with its pruning off."));
    }
    lines.push(format!("Commit and push {out}. Then stop the old tool, which deletes nothing, and start trel:"));
    lines.extend(resources.iter().filter_map(|it| patch(it)));
    if !generators.is_empty() {
        // A parent would bring a generator back, and a generator would undo the patch of what it has made.
        lines.extend(generators.iter().map(|it| delete(it) + " --cascade=orphan"));
        lines.extend(resources.iter().filter_map(|it| patch(it)));
    }
    lines.push(format!("  kubectl apply --server-side -f {}", quoted(ROOT_FILE)));
    if !resources.is_empty() {
        lines.push("When `trel status -A` shows all Ready, remove the stopped resources:".to_owned());
        lines.extend(resources.iter().map(|it| delete(it)));
    }
    if summary.is_in_flux_system {
        lines.push("Some releases are in flux-system, so `flux uninstall` needs --keep-namespace.".to_owned());
    }
    lines
}
