//! The operator: it keeps each release rendered, applied and reported on, and rolls each set out in waves.
//!
//! Each folder uses only those before it: report, access, runtime, inputs and notify, release and set, serve, process.

mod access;
mod inputs;
mod notify;
mod process;
mod release;
mod report;
mod runtime;
mod serve;
mod set;

pub use process::{Options, run};
