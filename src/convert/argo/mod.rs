//! Argo CD's Application and ApplicationSet.

mod application;
mod differences;
mod directory;
#[cfg(test)]
mod fixtures;
mod glob;
mod helm;
mod kustomize;
mod location;
mod nodes;
mod overrides;
mod project;
mod secrets;
mod set;
mod sources;
mod sync;
mod template;
#[cfg(test)]
mod tests;
mod variables;

pub use self::application::application;
pub use self::set::{applications, as_fleet, as_set};
