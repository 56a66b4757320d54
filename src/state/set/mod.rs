//! A set's state, its snapshots, the pins that name them, and a rollout's next step.

pub mod pin;
mod record;
mod snapshot;
pub mod step;

pub use record::{Revision, State};
pub use snapshot::{Recorded, Snapshot};
