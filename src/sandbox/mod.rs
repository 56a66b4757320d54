//! Runs untrusted templates in child processes, so that a bad one fails its own render and nothing else.
//!
//! The interpreter's own limits are not enough: one multiplication can exhaust memory, and a built-in function
//! cannot be interrupted. A [`Pool`] keeps workers warm for releases, [`confine`] runs a whole command in one
//! child, and [`Tool`] runs another program.

mod child;
mod limits;
mod pool;
mod protocol;
mod tool;
mod worker;

pub use child::confine;
pub use limits::{Limits, Size};
pub use pool::Pool;
pub use tool::Tool;
pub use worker::serve;
