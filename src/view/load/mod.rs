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
pub use loader::{Loaded, Loader, fetcher_for};
pub(super) use loader::{Shared, distinct};
pub use location::Location;
pub use options::Options;
pub use surroundings::Asked;
pub(super) use surroundings::{Guesses, Surroundings};
pub use unit::Unit;
