//! The controller for sets: one release for each matching namespace, moved from revision to revision in waves.
//!
//! A set applies nothing itself. It stores snapshots of its inputs, and pins each of its releases to one of them.

mod children;
mod confirmed;
mod inputs;
mod namespaces;
mod pass;
mod pin;
mod reconcile;
mod removal;
mod snapshot;
mod state;
mod status;
mod step;

pub use confirmed::Confirmed;
pub use pin::{Snapshots, resolve};
pub use reconcile::Reconciler;

use crate::cluster::Resource;

pub const KIND: &str = "TemplateReleaseSet";

fn sets() -> Resource {
    Resource::new(super::API_VERSION, "templatereleasesets", true)
}
