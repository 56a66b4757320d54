//! The controller for sets: one release for each matching namespace or cluster, moved from revision to revision in waves.
//!
//! A set applies nothing itself. It stores snapshots of its inputs, and pins each of its releases to one of them.

mod child;
mod children;
mod clusters;
mod controller;
mod env;
mod inputs;
mod ledger;
mod members;
mod pass;
mod removal;
mod reporter;
mod snapshot;
mod status;
mod write;

pub use controller::Set;
pub use env::Shared;
