//! The pipeline: files and values in, objects out.
//!
//! It is pure. Whatever it finds that it needs, it asks of [`crate::files::Host`], [`Cluster`] and [`Keyring`], so the
//! same input and the same answers always give the same objects.

mod chart_parts;
mod checksum;
mod cluster;
mod context;
mod dialect;
mod digest;
mod explain;
mod foreign;
mod generated;
mod glob;
mod health;
mod helm;
mod helm_set;
mod history;
mod hooks;
mod ignore;
mod input;
mod keyring;
mod lint;
mod mistakes;
mod namespace;
mod object;
mod overlay;
mod pipeline;
mod policy;
mod references;
mod review;
mod secrets;
mod sops;
mod source;
pub mod spec;
mod substitute;
mod values;
mod variables;
mod workloads;

pub use checksum::{CHECKSUM, ConfigDigests, ConfigUse, Consumer, Consumers, checksum_of, counts_outside};
#[cfg(test)]
pub use cluster::Offline;
pub use cluster::{Capabilities, Cluster, Found, HelmRecord, MAX_LOOKUP_BYTES, Namespace};
pub use digest::{Digest, Fields, Key};
pub use explain::{Edit, Explanation, Field, Subject};
pub use health::{CelRule, HealthCode, health};
pub use helm::prepare::SchemaViolation;
pub use helm_set::helm_set;
pub use history::{ChartNotes, Expiry, HelmRelease, History};
pub use input::{Input, OtherCluster};
pub use keyring::Keyring;
pub use object::{Handling, Object, SERVER_METADATA, written_id};
pub use pipeline::{Rendered, explain, graph, render};
pub use policy::{Policies, PolicyReport, Violation, builtin_names};
pub use references::{Edge, Graph, Link, link};
pub use review::{PLACEHOLDER, PLACEHOLDER_ANNOTATION, Review, placeholder};
pub use secrets::Secrets;
#[cfg(fuzzing)]
pub use sops::fuzz;
pub use source::{Crds, Renderer, Source};
pub use values::Values;
pub use variables::Variables;
