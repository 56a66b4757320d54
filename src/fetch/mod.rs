//! Gets a release's inputs: its files, from git, ConfigMaps or the spec, and its values.
//!
//! Resolving is cheap and says whether anything changed. Files are fetched only when a render needs them.

mod cache;
mod disk;
mod folder;
mod git;
mod helm;
mod host;
#[cfg(feature = "operator")]
mod release;
mod snapshot;

pub use disk::Disk;
pub use folder::Folder;
pub use git::{Git, Reference};
pub use host::{Fetching, RemoteBase};
#[cfg(feature = "operator")]
pub use release::{Error, Objects, Resolved, resolve};

use crate::sandbox::Size;

/// The most files that one source may have.
const MOST_FILES: usize = 100_000;
/// The most that one source's files may add up to.
const LARGEST_SOURCE: Size = Size::mebibytes(512);
/// The largest file that is read.
const LARGEST_FILE: Size = Size::mebibytes(64);
