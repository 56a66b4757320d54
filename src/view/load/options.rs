//! How to load a release.

use std::path::PathBuf;

use super::location::Location;
use crate::engine::Capabilities;
use crate::fetch::Fetcher;
use crate::sandbox::Limits;
use crate::view::progress::OnProgress;

#[derive(Clone, Default)]
pub struct Options {
    /// For a release that names none, and for a folder. Defaults to the client's, or without one to `default`.
    pub namespace: Option<String>,
    /// Folders that take the place of sources, by the source's name.
    pub sources: Vec<(String, PathBuf)>,
    /// The only namespace of a set to take.
    pub member: Option<String>,
    /// Files of objects that stand in for the cluster's.
    pub with: Vec<Location>,
    /// What charts see, over what the cluster says.
    pub capabilities: Capabilities,
    pub limits: Limits,
    /// For a caller that renders again and again, and would keep what it has fetched.
    pub fetcher: Option<Fetcher>,
    pub on_progress: OnProgress,
}
