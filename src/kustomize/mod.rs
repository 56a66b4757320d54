//! The kustomize dialect: builds a kustomization, or applies one's fields to documents that are already rendered.
//!
//! A build prints the same bytes as kustomize, quirks included. Where a quirk silently ignores what the user wrote
//! there is also a warning, and where it would destroy data trel does not follow. docs/kustomize.md lists both.

mod amend;
mod build;
mod config;
mod defaults;
mod exec;
mod field_spec;
mod fields;
mod folded;
mod generate;
mod gvk;
mod helm;
mod images;
mod json_patch;
mod kustomization;
mod merge;
mod names;
mod options;
mod output;
mod patch;
mod pipeline;
mod place;
mod plugins;
mod provenance;
mod remote;
mod replace;
mod resource;
mod scan;
mod schema;
mod select;
mod spelling;
#[cfg(test)]
mod tests;
mod transform;
mod vars;

#[cfg(test)]
pub use defaults::references;
pub use options::{Helm, Options, Plugins, Program};
pub use output::{file_names, write};
pub use pipeline::{build, overlay};
pub use place::FILE_NAMES;
#[cfg(feature = "cli")]
pub use remote::Remote;
