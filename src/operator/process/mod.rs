//! The operator as a process: its options, its start and stop, leader election, and wiring the parts together.

mod controllers;
mod election;
mod options;
mod run;
mod startup;

pub use options::Options;
pub use run::run;
