//! The controller for releases. `pass.rs` is the pipeline, and each of its steps has a file.

mod admit;
mod check;
mod checksums;
mod cleanup;
mod config;
mod controller;
mod depends;
mod deployed;
mod drift_policy;
mod env;
mod generated;
mod health;
mod intend;
mod ledger;
mod loads;
mod observed;
mod outcome;
mod pass;
mod policy;
mod preflight;
mod prune;
mod renderer;
mod repair;
mod reporter;
mod review;
mod rights;
mod rollback;
mod rolling;
mod rollout;
mod status;
mod upcoming;
mod upstream;
mod verdicts;
mod write;

pub use controller::Release;
pub use env::Shared;
