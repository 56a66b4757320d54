//! References between objects: they follow their target through every step, and are checked at the end.

mod change;
mod dangling;
mod graph;
mod labels;
mod linker;
mod names;
mod rules;
mod table;

pub use graph::{Edge, Graph, Link};
pub use linker::{Linker, link};
