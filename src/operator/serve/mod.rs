//! The operator's HTTP endpoints: probes and metrics on one address, push hooks on another.

mod hooks;
mod listener;
mod probes;
mod signature;

pub use hooks::serve_hooks;
pub use probes::serve_probes;
