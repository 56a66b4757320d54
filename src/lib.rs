//! trel renders Kubernetes manifests from sources and values, applies them and keeps them applied.
//!
//! The product is the `trel` command and its custom resources. The library exposes only the entry point.

// A smaller build compiles shared modules whole, though only the operator or the commands about releases call parts of
// them. The default build finds what is really unused.
#![cfg_attr(not(feature = "operator"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod api;
#[cfg(feature = "cli")]
mod apply;
mod cli;
#[cfg(feature = "cli")]
mod connection;
#[cfg(feature = "cli")]
mod convert;
mod engine;
mod fetch;
mod files;
mod k8s;
mod kustomize;
mod openshift;
#[cfg(feature = "operator")]
mod operator;
mod range;
mod sandbox;
mod snipper;
#[cfg(feature = "cli")]
mod state;
mod sync;
#[cfg(feature = "cli")]
mod ui;
#[cfg(feature = "cli")]
mod view;
mod wording;
mod yaml;
mod ytt;

pub use cli::run;

/// The entry points of the targets in `fuzz/`.
#[cfg(fuzzing)]
pub mod fuzz {
    pub use crate::engine::fuzz::sops;
    pub use crate::fetch::fuzz::{archive, place, range};
    pub use crate::yaml::fuzz::{path, yaml};
    pub use crate::ytt::fuzz::ytt;
}
