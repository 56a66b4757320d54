//! Turns a release file, a folder or a live release into what the engine takes, with the caller's own rights.

mod document;
mod loader;
mod location;
mod members;
mod options;
mod renderer;
mod surroundings;
mod unit;

pub(super) use document::is_release;
pub(super) use loader::distinct;
pub use loader::{Loaded, Loader};
pub use location::Location;
pub use options::Options;
pub use surroundings::Asked;
pub use unit::Unit;
