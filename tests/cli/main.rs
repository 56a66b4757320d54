//! The commands that need no cluster, run as a user runs them.

#[cfg(feature = "operator")]
mod chart_sources;
#[cfg(all(feature = "operator", target_os = "linux"))]
mod children;
#[cfg(feature = "operator")]
mod git;
#[cfg(feature = "operator")]
mod habits;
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
#[cfg(feature = "operator")]
mod saved;
mod support;
#[cfg(feature = "operator")]
mod terminal;
