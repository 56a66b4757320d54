//! The commands that need no cluster, run as a user runs them.

#[cfg(feature = "cli")]
mod chart_sources;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod children;
#[cfg(feature = "cli")]
mod git;
#[cfg(feature = "cli")]
mod habits;
mod kustomize;
mod kustomize_tools;
#[cfg(feature = "cli")]
mod pages;
#[cfg(feature = "cli")]
mod real_tools;
#[cfg(feature = "cli")]
mod references;
#[cfg(feature = "cli")]
mod render;
#[cfg(feature = "cli")]
mod sandbox;
#[cfg(feature = "cli")]
mod saved;
mod support;
#[cfg(feature = "cli")]
mod terminal;
