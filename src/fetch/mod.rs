//! Gets a release's inputs: its files, from servers, the cluster or the spec, and its values.
//!
//! Resolving is cheap, pins each source to a digest and so says whether anything changed. Files are fetched only
//! when a render needs them, and exactly as they were pinned.

mod address;
#[cfg(feature = "archives")]
mod archive;
mod base;
mod cache;
#[cfg(feature = "operator")]
mod chart;
mod credentials;
#[cfg(feature = "operator")]
mod dependency;
mod disk;
mod disk_cache;
#[cfg(feature = "operator")]
mod expiring;
mod fetcher;
mod folder;
mod footprint;
#[cfg(fuzzing)]
pub mod fuzz;
mod git;
#[cfg(feature = "operator")]
mod github;
mod guard;
mod helm;
mod helmignore;
mod host;
#[cfg(feature = "operator")]
mod ingredients;
#[cfg(feature = "operator")]
mod jwt;
#[cfg(feature = "operator")]
mod keys;
#[cfg(feature = "operator")]
mod local;
mod lookups;
#[cfg(feature = "operator")]
mod objects;
#[cfg(feature = "operator")]
mod oci;
#[cfg(feature = "operator")]
mod personal;
#[cfg(feature = "operator")]
mod post;
#[cfg(feature = "operator")]
mod providers;
mod proxy;
#[cfg(feature = "operator")]
mod release;
#[cfg(feature = "operator")]
mod remote;
#[cfg(feature = "operator")]
mod set;
mod snapshot;
#[cfg(feature = "operator")]
mod stream;
#[cfg(feature = "operator")]
mod tls;
#[cfg(feature = "operator")]
mod verify;
mod versions;
mod vouched;
#[cfg(feature = "operator")]
mod web;

use std::time::Duration;

pub use disk::Disk;
pub use fetcher::Fetcher;
pub use folder::Folder;
#[cfg(feature = "operator")]
pub use git::Commit;
pub use host::Fetching;
#[cfg(feature = "operator")]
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
