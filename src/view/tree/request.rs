//! What a tree command is asked for, and what its walks share.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Handle;

use super::parallel::processors;
use crate::connection::Scoped;
use crate::engine::Review;
use crate::fetch::{Checkout, Fetcher, Keys};
use crate::files;
use crate::sandbox::Pool;
use crate::view::blocking::blocking;
use crate::view::load::{Options, Shared};
use crate::yaml::{Diagnostic, Node, Result};

#[derive(Clone)]
pub struct Request {
    pub folder: String,
    /// A source's name here is that of one of Flux's source objects.
    pub options: Options,
    /// Whether a release that cannot be fetched or rendered lets the others go on.
    pub keeps_going: bool,
    /// Whether the charts that lead to no further release are left out.
    pub skips_charts: bool,
}

/// A result, and what it lacks.
pub struct Partial<T> {
    pub value: T,
    pub warnings: Vec<Diagnostic>,
    /// Empty unless the request keeps going.
    pub failures: Vec<Diagnostic>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Resources are rendered as their own tools would.
    Review,
    /// They are rendered as trel will, and nothing is decrypted, so that no secret can get into a release.
    Import,
}

pub struct Session {
    pub request: Request,
    pub purpose: Purpose,
    pub checkout: Checkout,
    /// The tree's folder, from the checkout's root.
    pub folder: String,
    pub client: Option<Scoped>,
    pub(super) shared: Shared,
    pub(super) has_keys: bool,
    /// Objects that stand in for the cluster's.
    pub(super) given: Vec<Node>,
    runtime: Handle,
}

impl Session {
    /// Runs `work` on a thread that may block.
    pub async fn run<T: Send + 'static>(
        client: Option<&Scoped>,
        request: &Request,
        purpose: Purpose,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut given = Vec::new();
        for location in &request.options.with {
            given.extend(location.documents().await?);
        }
        let (request, client, runtime) = (request.clone(), client.cloned(), Handle::current());
        blocking(move || {
            let (checkout, folder) = locate(&request.folder)?;
            let mut fetcher = Fetcher::personal();
            if let Some(cache) = Fetcher::user_cache_folder() {
                fetcher = fetcher.with_disk_cache(cache);
            }
            let shared = Shared {
                pool: Arc::new(Pool::new(request.options.limits, processors())),
                // Every release, on both sides of a diff, gets the same answer from a server.
                fetcher: fetcher.accepting(Instant::now()),
                review: Review { opens_files: purpose == Purpose::Review },
            };
            let has_keys = purpose == Purpose::Review && !Keys::personal().is_empty();
            work(&Self { request, purpose, checkout, folder, client, shared, has_keys, given, runtime })
        })
        .await
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// A folder on this machine as a path from the checkout's root, if it is inside.
    pub fn in_checkout(&self, folder: &Path) -> Option<String> {
        within(&self.checkout, folder)
    }
}

fn locate(folder: &str) -> Result<(Checkout, String)> {
    let path = Path::new(folder);
    if !path.is_dir() {
        return Err(Diagnostic::error(format!("`{folder}` is not a folder")));
    }
    let found = Checkout::around(path).and_then(|checkout| Some((within(&checkout, path)?, checkout)));
    found.map(|(folder, checkout)| (checkout, folder)).ok_or_else(|| {
        Diagnostic::error(format!("`{folder}` is in no git checkout that git will read"))
            .help("a tree's paths start at its repository's root; see what `git status` says there")
    })
}

fn within(checkout: &Checkout, folder: &Path) -> Option<String> {
    let real = folder.canonicalize().ok()?;
    Some(files::join(".", real.strip_prefix(&checkout.root).ok()?.to_str()?))
}
