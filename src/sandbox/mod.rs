//! Runs untrusted templates in child processes, so that a bad one fails its own render and nothing else.
//!
//! The interpreter's own limits are not enough: one multiplication can exhaust memory, and a built-in function
//! cannot be interrupted. A [`Pool`] keeps workers warm for releases, [`confine`] runs a whole command in one
//! child, and [`Tool`] runs another program, whose files are in [`temp`].

mod child;
mod family;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod lookups;
mod open_files;
mod pool;
mod profile;
mod protocol;
pub mod temp;
mod tool;
mod worker;

pub use child::confine;
pub use limits::{Limits, Size};
pub use open_files::raise_open_files;
pub use pool::Pool;
pub use profile::Profile;
pub use tool::Tool;
pub use worker::serve;
