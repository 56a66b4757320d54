//! The one tree that every dialect works on, with its reader and writer.
//!
//! Every node knows the file and line that it came from, so any stage can report a [`Diagnostic`]
//! that points at the user's own text. Cloning a node is cheap: subtrees are shared until written to.

mod diagnostic;
mod document;
#[cfg(fuzzing)]
pub mod fuzz;
mod json;
mod node;
mod origin;
mod path;
mod private;
mod reader;
mod scalar;
mod style;
pub mod syntax;
#[cfg(test)]
mod tests;
pub mod text;
pub mod trace;
mod writer;

pub use diagnostic::{Diagnostic, Result, did_you_mean};
pub use document::{Document, Identity};
pub use json::Json;
pub use node::{Map, Mark, Node, Value};
pub use origin::{Origin, SourceFile};
pub use path::{Path, Segment};
pub use reader::{read, read_one, read_unmerged, read_with};
pub use scalar::{Flavor, format_float, resolve};
pub use writer::{Writer, write_documents};
