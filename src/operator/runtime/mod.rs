//! What both controllers run on: one loop, and the tools of a pass.

mod controller;
mod job;
mod leadership;
mod parallel;
mod quota;
mod registry;
mod retry;
mod setup;
pub mod shard;
mod stalls;
mod status;
mod workers;

pub use controller::{Controller, Requeue, Runtime, instant_of};
pub use job::Job;
pub use leadership::{Leadership, Role};
pub use parallel::in_parallel;
pub use quota::Quota;
pub use registry::Registry;
pub use retry::Retry;
pub use setup::Setup;
pub use stalls::Stalls;
pub use status::StatusWriter;
pub use workers::Workers;
