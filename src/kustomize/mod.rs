//! The kustomize dialect: builds a kustomization, or applies one's fields to documents that are already rendered.
//!
//! A build prints the same bytes as kustomize, quirks included. Where a quirk silently ignores what the user wrote
//! there is also a warning, and where it would destroy data trel does not follow. docs/kustomize.md lists both.

mod build;
mod config;
mod defaults;
mod exec;
mod field_spec;
mod fields;
mod generate;
mod helm;
mod images;
mod json_patch;
mod kustomization;
mod merge;
mod names;
mod output;
mod patch;
mod place;
mod plugins;
mod provenance;
mod remote;
mod replace;
mod resource;
mod schema;
mod select;
mod spelling;
#[cfg(test)]
mod tests;
mod transform;
mod vars;

#[cfg(test)]
pub use defaults::references;
pub use exec::{Plugins, Program};
pub use kustomization::FILE_NAMES;
pub use output::{file_names, write};
#[cfg(feature = "operator")]
pub use remote::Remote;

use self::build::{Build, Layer};
use self::fields::Fields;
use self::place::Place;
use self::resource::Resource;
use crate::files::Host;
use crate::yaml::{Diagnostic, Document, Node, Result};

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
}

/// What charts are told about the cluster, over what their own entries say.
#[derive(Default)]
pub struct Helm {
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

pub struct Output {
    pub documents: Vec<Document>,
    pub warnings: Vec<Diagnostic>,
    /// An error for each patch, image or replacement that matched nothing. kustomize itself lets these pass.
    pub unmatched: Vec<Diagnostic>,
}

/// Builds the kustomization in a folder, or at the address of a git repository.
pub fn build(location: &str, host: &dyn Host, options: &Options<'_>) -> Result<Output> {
    let mut build = Build::new(host, options);
    let resources = build.top(Place::top(location, host)?)?;
    Ok(build.into_output(resources))
}

/// Applies the generators and transformers of `kustomization`, whose paths start at `folder`, to documents.
///
/// They keep their identities, origins and order, generated ones come last, and references follow renames.
pub fn overlay(
    kustomization: &Node,
    documents: Vec<Document>,
    folder: &str,
    host: &dyn Host,
    options: &Options<'_>,
) -> Result<Output> {
    let mut build = Build::new(host, options);
    let mut layer = Layer::default();
    for document in documents {
        layer.resources.add(Resource::new(document)?)?;
    }
    let fields = kustomization::check_overlay(Fields::strict(kustomization))?;
    build.apply(fields, &Place::at(folder, host)?, &mut layer)?;
    let mut resources = build.finish(layer)?;
    resources.iter_mut().for_each(Resource::drop_empty_annotations);
    Ok(build.into_output(resources))
}
