//! Finds pods by their shape, in kinds that trel does not know.

use std::collections::HashSet;

use crate::engine::checksum::is_skipped;
use crate::engine::object::Draft;
use crate::engine::workloads::Workloads;
use crate::k8s::{POD_REFERENCES, Reads, Scope};
use crate::yaml::{Diagnostic, Node, Path, Segment};

const MAX_DEPTH: usize = 10;
/// Each adds rules, which every object of its kind then passes.
const MAX_FOUND: usize = 16;
/// What a chart makes of its values is its own affair.
const VALUES: [&str; 2] = ["values", "valuesObject"];
/// A kind with one of these in its name runs to an end, or runs nothing.
const NOT_LONG_RUNNING: [&str; 7] = ["Job", "Workflow", "Run", "Task", "Template", "Policy", "Sensor"];

/// The paths to the maps below `spec` that have a list of containers.
pub fn pod_specs(group: &str, kind: &str, root: &Node) -> Vec<Vec<Segment>> {
    let mut found = Vec::new();
    if let Some(spec) = root.get("spec").filter(|_| Scope::of_built_in(group, kind).is_none()) {
        search(spec, &mut vec![Some("spec")], &mut found);
    }
    found
}

/// In `trail`, `None` is any item of a list.
fn search<'a>(node: &'a Node, trail: &mut Vec<Option<&'a str>>, found: &mut Vec<Vec<Segment>>) {
    if node.is_scalar() || trail.len() > MAX_DEPTH || found.len() == MAX_FOUND {
        return;
    }
    let containers = node.get("containers").map_or(&[][..], |list| list.items());
    if containers.iter().any(|it| it.str_at(&["image"]).or(it.str_at(&["name"])).is_some()) {
        let path = trail.iter().map(|key| key.map_or(Segment::Each, |key| Segment::Key(key.into()))).collect();
        if !found.contains(&path) {
            found.push(path);
        }
        return;
    }
    let fields = node.entries().filter_map(|(key, child)| Some((key.as_str()?, child)));
    let fields = fields.filter(|(key, _)| !VALUES.contains(key)).map(|(key, child)| (Some(key), child));
    for (key, child) in fields.chain(node.items().iter().map(|item| (None, item))) {
        trail.push(key);
        search(child, trail, found);
        trail.pop();
    }
}

/// Once for each kind: its pods read config, and would get no checksum.
pub fn without_checksums(objects: &[Draft], workloads: &Workloads) -> Vec<Diagnostic> {
    let mut reported = HashSet::new();
    let mut warnings = Vec::new();
    for object @ Draft { id, root } in objects {
        if workloads.of(id).is_some()
            || NOT_LONG_RUNNING.iter().any(|word| id.kind.contains(word))
            || is_skipped(object)
        {
            continue;
        }
        for spec in pod_specs(&id.group, &id.kind, root).into_iter().map(Path) {
            let keys = spec.keys().unwrap_or_default();
            let Some((&"spec", template @ [_, ..])) = keys.split_last() else { continue };
            let Some(used) = root.at(&keys).and_then(first_use_of_config) else { continue };
            if reported.insert((&id.group, &id.kind)) {
                let entry = format!("{{group: {}, kind: {}, path: {}}}", id.group, id.kind, template.join("."));
                warnings.push(
                    Diagnostic::warning(format!("a change of config will not restart the pods of {id}"))
                        .at(&used.origin)
                        .help(format!("add {entry} to checksums.workloads, or annotate it trel.dev/checksum: skip")),
                );
            }
        }
    }
    warnings
}

fn first_use_of_config(pod: &Node) -> Option<&Node> {
    POD_REFERENCES.iter().filter(|field| field.reads != Reads::Nothing).find_map(|field| field.holder.select(pod).pop())
}
