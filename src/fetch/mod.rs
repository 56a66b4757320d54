//! Gets a release's inputs: its files, from servers, the cluster or the spec, and its values.
//!
//! Resolving is cheap, pins each source to a digest and so says whether anything changed. Files are fetched only
//! when a render needs them, and exactly as they were pinned.

mod address;
#[cfg(feature = "archives")]
mod archive;
mod base;
mod cache;
#[cfg(feature = "cli")]
mod chart;
mod credentials;
#[cfg(feature = "cli")]
mod dependency;
mod disk;
mod disk_cache;
#[cfg(feature = "cli")]
mod expiring;
mod fetcher;
mod folder;
mod footprint;
#[cfg(fuzzing)]
pub mod fuzz;
mod git;
#[cfg(feature = "cli")]
mod github;
mod guard;
mod helm;
mod helmignore;
mod host;
#[cfg(feature = "cli")]
mod ingredients;
#[cfg(feature = "cli")]
mod jwt;
#[cfg(feature = "cli")]
mod keys;
#[cfg(feature = "cli")]
mod local;
mod lookups;
#[cfg(feature = "cli")]
mod objects;
#[cfg(feature = "cli")]
mod oci;
#[cfg(feature = "cli")]
mod personal;
#[cfg(feature = "cli")]
mod post;
#[cfg(feature = "cli")]
mod providers;
mod proxy;
#[cfg(feature = "cli")]
mod release;
#[cfg(feature = "cli")]
mod remote;
#[cfg(feature = "cli")]
mod set;
mod snapshot;
#[cfg(feature = "cli")]
mod stream;
#[cfg(feature = "cli")]
mod tls;
#[cfg(feature = "cli")]
mod verify;
mod versions;
mod vouched;
#[cfg(feature = "cli")]
mod web;

use std::time::Duration;

pub use disk::Disk;
pub use fetcher::Fetcher;
pub use folder::Folder;
#[cfg(feature = "cli")]
pub use git::Commit;
pub use host::Fetching;
#[cfg(feature = "cli")]
pub use {
    address::without_login,
    base::RemoteBase,
    credentials::Credentials,
    footprint::{Footprint, Question},
    git::Checkout,
    guard::{Guard, is_among_hosts},
    ingredients::{Commits, source_ingredient},
    keys::Keys,
    local::Local,
    lookups::Pin,
    objects::{FLUX_GROUP, Objects, config_map_data},
    post::{Post, Posted, Repository},
    providers::{Account, ProviderOptions, Providers},
    release::{Error, Pins, Resolved, Versions, resolve, resolve_pinned},
    set::{Tenant, resolve_member},
};

use crate::sandbox::Size;

/// The most files that one source may have.
const MAX_FILES: usize = 100_000;
/// The most that one source's files may add up to, and the largest download.
const MAX_SOURCE_SIZE: Size = Size::mebibytes(512);
/// The most that the fetched files of one render may add up to.
const LARGEST_RELEASE: Size = Size::mebibytes(1024);
/// The largest file that is read.
const LARGEST_FILE: Size = Size::mebibytes(64);
/// The limit on a list of references or of files.
const MAX_LISTING_SIZE: Size = Size::mebibytes(32);
/// For one git command, or for all the requests of one look-up or download.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Where the person at the command line keeps their age keys, which neither git nor helm needs.
const AGE_VARIABLES: [&str; 2] = ["SOPS_AGE_KEY", "SOPS_AGE_KEY_FILE"];
