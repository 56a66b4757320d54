//! What all fetches share: the guard, the cache, and the answers of recent look-ups.

use std::env;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::address::Address;
use super::cache::Cache;
use super::credentials::Credentials;
use super::disk_cache::DiskCache;
#[cfg(feature = "cli")]
use super::expiring::Expiring;
use super::guard::Guard;
use super::lookups::{Lookup, Lookups, Pin};
use super::snapshot::Snapshot;
use crate::sync::locked;
use crate::yaml::Result;

/// How many fetches run at once, and how many of them can be for one namespace.
#[cfg(feature = "cli")]
const CONCURRENT_FETCHES: (usize, usize) = (128, 8);

/// Clones share one cache.
#[derive(Clone)]
pub struct Fetcher {
    /// `None` acts as the person at the command line, with their settings, keys and files.
    guard: Option<Arc<Guard>>,
    shared: Arc<Shared>,
    /// An answer that was asked for before this is not used. `None` means the moment of each question.
    since: Option<Instant>,
    oldest_answer: Arc<Mutex<Option<Instant>>>,
    disk: Option<Arc<DiskCache>>,
}

struct Shared {
    cache: Cache,
    /// Those of chart repositories, each as a snapshot without files.
    #[cfg(feature = "cli")]
    indexes: Cache,
    lookups: Lookups,
    files: Tally,
    versions: Tally,
    #[cfg(feature = "cli")]
    threads: crate::sync::Shares,
    /// Those of GitHub Apps and of key services.
    #[cfg(feature = "cli")]
    tokens: Expiring<String>,
    /// The versions whose signature was good, each with what its pin carries.
    #[cfg(feature = "cli")]
    verified: Expiring<Option<Arc<str>>>,
    /// Those of SOPS files.
    #[cfg(feature = "cli")]
    data_keys: Expiring<Vec<u8>>,
}

/// How often a cache missed, and how often it hit.
#[derive(Default)]
struct Tally([AtomicU64; 2]);

impl Tally {
    fn count(&self, is_hit: bool) {
        self.0[usize::from(is_hit)].fetch_add(1, Ordering::Relaxed);
    }
}

impl Fetcher {
    /// For the command line.
    pub fn personal() -> Self {
        let shared = Shared {
            cache: Cache::default(),
            #[cfg(feature = "cli")]
            indexes: Cache::default(),
            lookups: Lookups::default(),
            files: Tally::default(),
            versions: Tally::default(),
            #[cfg(feature = "cli")]
            threads: crate::sync::Shares::with_limit(CONCURRENT_FETCHES.0, CONCURRENT_FETCHES.1),
            #[cfg(feature = "cli")]
            tokens: Expiring::default(),
            #[cfg(feature = "cli")]
            verified: Expiring::default(),
            #[cfg(feature = "cli")]
            data_keys: Expiring::default(),
        };
        Self { guard: None, shared: shared.into(), since: None, oldest_answer: Arc::default(), disk: None }
    }

    /// For the operator, which lends a release none of its settings, credentials or files.
    pub fn guarded(guard: Guard) -> Self {
        Self { guard: Some(guard.into()), ..Self::personal() }
    }

    /// For one run of a command. What cannot change is kept in this folder for later runs, and any other question is
    /// asked once. [`Self::accepting`] starts another run. A guarded fetcher stays as it is.
    pub fn with_disk_cache(self, folder: PathBuf) -> Self {
        if !self.is_personal() {
            return self;
        }
        Self { disk: DiskCache::open(&folder).map(Arc::new), since: self.since.or(Some(Instant::now())), ..self }
    }

    /// `$TREL_CACHE_DIR`, else `$XDG_CACHE_HOME/trel`, else `~/.cache/trel`.
    pub fn user_cache_folder() -> Option<PathBuf> {
        let named = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        // The XDG specification says to ignore a relative path.
        let shared = named("XDG_CACHE_HOME").filter(|path| path.is_absolute());
        named("TREL_CACHE_DIR").or_else(|| Some(shared.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("trel")))
    }

    #[cfg(feature = "cli")]
    pub(super) fn disk(&self) -> Option<&DiskCache> {
        self.disk.as_deref()
    }

    /// A chart repository's index, downloaded once in a run of a command. `None` outside such a run.
    #[cfg(feature = "cli")]
    pub(super) fn index_of_run(
        &self,
        url: &str,
        credentials: &Credentials,
        download: impl FnOnce() -> Result<Snapshot>,
    ) -> Option<Result<Arc<Snapshot>>> {
        let run = self.since.filter(|_| self.is_personal())?;
        Some(self.shared.indexes.get(format!("{run:?} {} {url}", credentials.fingerprint()), download))
    }

    /// The same, but content with what a server has told any release with the same credentials since that time.
    pub fn accepting(&self, since: Instant) -> Self {
        Self { since: Some(since), oldest_answer: Arc::default(), ..self.clone() }
    }

    /// When the oldest answer that was used since [`Self::accepting`] was asked for.
    pub fn oldest_answer(&self) -> Option<Instant> {
        *locked(&self.oldest_answer)
    }

    /// Each cache's name with its number of misses, and with its number of hits.
    #[cfg(feature = "cli")]
    pub fn cache_use(&self) -> impl Iterator<Item = (&'static str, bool, u64)> {
        [("files", &self.shared.files), ("versions", &self.shared.versions)].into_iter().flat_map(|(cache, tally)| {
            [false, true].map(|is_hit| (cache, is_hit, tally.0[usize::from(is_hit)].load(Ordering::Relaxed)))
        })
    }

    #[cfg(feature = "cli")]
    pub(super) fn tokens(&self) -> &Expiring<String> {
        &self.shared.tokens
    }

    #[cfg(feature = "cli")]
    pub(super) fn verified(&self) -> &Expiring<Option<Arc<str>>> {
        &self.shared.verified
    }

    pub(super) fn requires_signatures(&self) -> bool {
        self.guard.as_ref().is_some_and(|guard| guard.require_signatures)
    }

    #[cfg(feature = "cli")]
    pub(super) fn data_keys(&self) -> &Expiring<Vec<u8>> {
        &self.shared.data_keys
    }

    pub(super) fn is_personal(&self) -> bool {
        self.guard.is_none()
    }

    pub(super) fn for_flux(&self) -> Self {
        Self { guard: self.guard.as_ref().map(|guard| guard.for_flux().into()), ..self.clone() }
    }

    /// The addresses to connect to. With none, the name is left to the system or the proxy.
    pub(super) fn admit(&self, address: &Address) -> Result<Vec<IpAddr>> {
        self.guard.as_ref().map_or(Ok(Vec::new()), |guard| guard.admit(address))
    }

    pub(super) fn look_up(
        &self,
        question: &str,
        credentials: &Credentials,
        ask: impl FnOnce(Option<&Lookup>) -> Result<Lookup>,
    ) -> Result<Pin> {
        let key = format!("{} {question}", credentials.fingerprint());
        let mut is_hit = true;
        let (asked, result) = self.shared.lookups.get(key, self.since.unwrap_or_else(Instant::now), |last| {
            is_hit = false;
            ask(last)
        });
        self.shared.versions.count(is_hit);
        let mut oldest = locked(&self.oldest_answer);
        *oldest = Some(oldest.map_or(asked, |oldest| oldest.min(asked)));
        result.map_err(|error| credentials.hide(error))
    }

    /// Files are shared only among those who would have got them anyway: from that place, with those credentials.
    pub(super) fn cached(
        &self,
        place: &str,
        digest: &str,
        credentials: &Credentials,
        fetch: impl FnOnce() -> Result<Snapshot>,
    ) -> Result<Arc<Snapshot>> {
        let key = format!("{} {digest} {place}", credentials.fingerprint());
        let mut is_hit = true;
        let result = self.shared.cache.get(key, || {
            is_hit = false;
            match &self.disk {
                Some(disk) => disk.snapshot(&format!("{digest} {place}"), fetch),
                None => fetch(),
            }
        });
        self.shared.files.count(is_hit);
        result.map_err(|error| credentials.hide(error))
    }

    /// Runs work that waits for servers on a thread, of which a namespace has only its share.
    #[cfg(feature = "cli")]
    pub(super) async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let owner = namespace.to_owned();
        let work = move || crate::sandbox::temp::on_behalf_of(&owner, || work(&this));
        let result = self.shared.threads.run(namespace, work).await;
        result.map_err(|_| crate::yaml::Diagnostic::error("the fetch was interrupted"))?
    }
}
