//! What the caller of a build decides, and lends to it.

use crate::yaml::{Node, Result};

#[derive(Default)]
pub struct Options<'a> {
    /// Lets a kustomization read files outside its own folder.
    pub is_unrestricted: bool,
    /// Keeps the order of the input, unless the kustomization has `sortOptions`.
    pub keeps_order: bool,
    /// Without it, `helmCharts` is refused.
    pub helm: Option<Helm>,
    /// Without it, plugins and functions are refused.
    pub plugins: Option<&'a dyn Plugins>,
    /// The source or overlay that the files belong to. Empty outside a release.
    pub step: String,
    /// Treats the first folder as Flux does: its kustomization may be absent or empty, and is read leniently.
    pub is_flux: bool,
    /// Fields to merge into the first kustomization.
    pub amendment: Option<Node>,
    /// Components to add to it, of which missing ones are skipped.
    pub optional_components: Vec<Node>,
}

/// What charts are told about the cluster, over what their own entries say.
#[derive(Default)]
pub struct Helm {
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

pub trait Plugins {
    /// Runs a program in a folder, and returns what it printed.
    fn run(&self, program: &Program, folder: &str, input: &str) -> Result<Vec<u8>>;
}

pub enum Program {
    /// Named by its kustomization. It reads and prints a ResourceList.
    Function { path: String, arguments: Vec<String>, environment: Vec<String> },
    /// Installed under the plugin home at this path. It takes its configuration as a file.
    Installed { path: String, arguments: Vec<String>, configuration: String },
}
