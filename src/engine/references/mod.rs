//! References between objects: they follow their target through every step, and are checked at the end.

mod change;
mod dangling;
mod graph;
mod labels;
mod leftover;
mod linker;
mod made;
mod names;
mod rules;
mod shape;
mod table;

pub use graph::{Edge, Graph, Link};
pub use labels::missed_pods;
pub use linker::{Linker, link};
pub use shape::without_checksums;
