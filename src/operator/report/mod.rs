//! What the operator says: why something is not Ready, Events, the log and metrics.

mod metrics;
mod not_ready;
mod notices;

pub use metrics::{Metrics, Readiness, Sample, Stage};
pub use not_ready::{MAX_NAMED, NotReady};
pub use notices::{Notice, Notices, with_cause};
