//! What a render reads, and whether that has changed. Releases and sets follow their inputs in the same way.

mod answers;
mod attempt;
mod churn;
mod first_format;
mod follower;
mod held;
mod link;
mod past;
mod pinned;
mod pushes;
mod render;
mod replies;
mod schedule;
mod snapshots;

pub use answers::{apis_digest, guessed_wrong};
pub use attempt::{Attempt, Checks, Tools};
pub use churn::{Debounce, Flapping};
pub use first_format::Earlier;
pub use follower::Follower;
pub use held::{Allowance, Held};
pub use link::{Cut, Link};
pub use past::Past;
pub use pushes::Pushes;
pub use render::{Candidate, Rendering, Subject, Verified};
pub use schedule::Check;
pub use snapshots::Snapshots;
