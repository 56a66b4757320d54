//! The files that do not exist for a source's render: its `ignore`, and for Flux the `.sourceignore` files too.

mod host;
mod rules;

pub use host::Ignoring;
