//! The commands that need no cluster, run as a user runs them.

#[cfg(feature = "operator")]
mod git;
mod kustomize;
mod kustomize_tools;
#[cfg(feature = "operator")]
mod pages;
#[cfg(feature = "operator")]
mod references;
#[cfg(feature = "operator")]
mod render;
#[cfg(feature = "operator")]
mod sandbox;
mod support;
