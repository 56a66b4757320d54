//! What a person is shown, as data that serializes: status, history, diff, graph and explain.
//!
//! A view reads with the rights of the `Scoped` that it is given, and masks secrets before it returns. It knows no
//! terminal. `load` and `target` find what a view is about: what they return is not masked, and does not serialize.

pub mod away;
mod blocking;
pub mod diff;
pub mod draft;
pub mod events;
pub mod explain;
#[cfg(test)]
mod fixtures;
pub mod graph;
pub mod history;
pub mod import;
pub mod inputs;
pub mod load;
pub mod plan;
pub mod pods;
pub mod progress;
pub mod request;
pub mod rights;
pub mod status;
pub mod target;
pub mod topology;
pub mod tree;

#[cfg(test)]
mod tests;
