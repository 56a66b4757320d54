//! What is remembered of releases and sets, and the decisions that follow from it. All but the store is pure.

mod admission;
mod basis;
mod charts;
mod checksum;
mod keys;
mod leftovers;
mod likeness;
mod packed;
mod release;
pub mod set;
mod store;
mod tolerance;

pub use admission::{Novelty, Offer, Rollback};
pub use basis::Basis;
pub use charts::Histories;
pub use checksum::{Reading, RunsOn};
pub use keys::{Keys, Purpose, random_bytes};
pub use leftovers::StoredSecret;
pub use likeness::{is_like, is_same_but_for_checksum};
pub use packed::{Blob, Packed};
pub use release::{Entry, Finished, Next, Outcome, Revision, Role, State};
pub use store::{Head, Loaded, Store, load_key};
