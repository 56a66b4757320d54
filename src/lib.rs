//! trel renders Kubernetes manifests from sources and values, applies them and keeps them applied.
//!
//! The product is the `trel` command and its custom resources. The library exposes only the entry point.

// The build without default features shows that the whole engine compiles without kube and tokio, though
// only the drop-ins call it there.
#![cfg_attr(not(feature = "operator"), allow(dead_code, unused_imports))]

#[cfg(feature = "operator")]
mod api;
#[cfg(feature = "operator")]
mod apply;
mod cli;
#[cfg(feature = "operator")]
mod connection;
#[cfg(feature = "operator")]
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
#[cfg(feature = "operator")]
mod state;
mod sync;
#[cfg(feature = "operator")]
mod ui;
#[cfg(feature = "operator")]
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
