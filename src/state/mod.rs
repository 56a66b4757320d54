//! What is remembered of releases and sets, and the decisions that follow from it. All but the store is pure.

mod admission;
mod basis;
pub mod cause;
mod charts;
mod checksum;
mod entry;
mod keys;
mod leftovers;
mod likeness;
mod packed;
mod release;
mod sequence;
pub mod set;
mod store;
mod tolerance;
mod turns;

pub use admission::{Novelty, Offer, Rollback};
pub use basis::Basis;
pub use charts::Histories;
pub use checksum::{Reading, RunsOn};
pub use entry::{Entry, Finished, Role};
pub use keys::{Keys, Purpose, random_bytes};
pub use leftovers::StoredSecret;
pub use likeness::{is_like, is_same_but_for_checksum};
pub use packed::{Blob, Packed};
pub use release::{Next, OtherCluster, Outcome, Revision, State};
pub use sequence::Sequence;
pub use store::{Head, Loaded, Store, load_key};
