//! Holds `src/` to its architecture: which module may use which.
//!
//! An import counts toward the file that defines the item, whatever re-exports lie between. Code for tests is left
//! out. The checker reads paths and knows no types, so it does not see a method call.

mod imports;
mod modules;
mod rules;
mod tests;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use imports::Crate;
use rules::Layers;

/// From the bottom up. A module may use only those in earlier rows, and not those beside it.
const LAYERS: Layers = &[
    &["yaml"],
    &["k8s", "files", "range", "sync", "wording"],
    &["ytt", "kustomize", "snipper", "openshift"],
    &["engine"],
    &["sandbox"],
    &["api"],
    &["fetch", "convert"],
    &["connection"],
    &["apply"],
    &["state"],
    &["view"],
    &["operator", "ui"],
    &["cli"],
];

/// Folders with no circle at any depth: not between files, and not between sub-folders taken as wholes.
const WITHOUT_CIRCLES: &[&str] =
    &["engine", "kustomize", "connection", "apply", "state", "view", "operator", "ui", "cli"];

/// Folders whose files and sub-folders form layers, as in [`LAYERS`]. The folder's `mod.rs` is above them all.
const SUB_LAYERS: &[(&str, Layers)] = &[(
    "operator",
    &[&["report"], &["access"], &["runtime"], &["inputs", "notify"], &["release", "set"], &["serve"], &["process"]],
)];

/// An item or a module, as a path from the crate's root, and the only folders and files that may name it. The module
/// before its last `::` may too.
const RESTRICTED: &[(&str, &[&str])] = &[
    // These hold the operator's own rights.
    ("connection::Cluster", &["operator/access", "operator/process", "cli"]),
    ("operator::access::Access", &["operator/runtime/controller.rs", "operator/process"]),
    // One that knows no secrets would mask nothing.
    ("api::Masker", &["operator/report"]),
];

/// Who may write to the log. `Notices` masks what it logs, and the others see no release's content.
const LOGGERS: &[&str] =
    &["operator/report/notices.rs", "operator/runtime/controller.rs", "operator/process", "cli/releases/operator.rs"];

static TREL: LazyLock<Crate> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    Crate::read(&|file| fs::read_to_string(root.join(file)).ok())
});

#[track_caller]
fn assert_none(problems: impl IntoIterator<Item = String>) {
    let problems: Vec<_> = problems.into_iter().collect();
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

#[test]
fn each_module_uses_only_those_below_it() {
    assert_none(rules::layers(&TREL, "", LAYERS));
}

#[test]
fn no_imports_run_in_a_circle() {
    assert_none(WITHOUT_CIRCLES.iter().flat_map(|folder| rules::circles(&TREL, folder)));
}

#[test]
fn each_part_of_a_layered_folder_uses_only_those_below_it() {
    assert_none(SUB_LAYERS.iter().flat_map(|(folder, layers)| rules::layers(&TREL, folder, layers)));
}

#[test]
fn restricted_items_are_named_only_where_they_may_be() {
    assert_none(RESTRICTED.iter().flat_map(|(item, places)| rules::restricted(&TREL, item, places)));
}

#[test]
fn code_that_sees_secrets_logs_only_through_the_masker() {
    assert_none(rules::restricted_crate(&TREL, "tracing", LOGGERS));
}
