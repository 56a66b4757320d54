//! Keeps what cannot change on the disk of the person at the command line: snapshots by digest, and the digests of
//! exact versions. Whatever goes wrong with an entry, it is only a miss.
//!
//! The folder is one user's, so no key depends on credentials, and a token that changes with each CI job costs nothing.

mod store;
#[cfg(all(test, feature = "cli"))]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::store::Store;
use super::lookups::Pin;
use super::snapshot::{Blob, Snapshot, Submodules};
use crate::sandbox::Size;
use crate::sandbox::temp::TempFile;
use crate::yaml::Result;

/// It must change with the layout of an entry, and with what a snapshot holds of a source.
const FORMAT: &str = "v1";
const CAPACITY: Size = Size::mebibytes(2048);

pub struct DiskCache(Store);

/// A snapshot without its content.
#[derive(Serialize, Deserialize)]
struct Header {
    by_path: BTreeMap<String, Blob>,
    is_package: bool,
    submodules: Submodules,
    commit: Option<Vec<u8>>,
}

impl DiskCache {
    /// `None` if the folder cannot be made, or is someone else's.
    pub fn open(folder: &Path) -> Option<Self> {
        Store::open(folder.join(FORMAT), CAPACITY.0).ok().map(Self)
    }

    pub fn snapshot(&self, name: &str, fetch: impl FnOnce() -> Result<Snapshot>) -> Result<Snapshot> {
        let key = format!("snapshot {name}");
        if let Some(snapshot) = self.read_snapshot(&key) {
            return Ok(snapshot);
        }
        let snapshot = fetch()?;
        let Snapshot { content: _, size: _, by_path, is_package, submodules, commit } = &snapshot;
        let header = Header {
            by_path: by_path.clone(),
            is_package: *is_package,
            submodules: submodules.clone(),
            commit: commit.clone(),
        };
        if let Ok(header) = postcard::to_stdvec(&header) {
            let _ = self.0.write(&key, &header, snapshot.reader());
        }
        Ok(snapshot)
    }

    fn read_snapshot(&self, key: &str) -> Option<Snapshot> {
        let mut content = TempFile::new().ok()?;
        let (header, size) = self.0.read(key, &mut content).ok()?;
        let Header { by_path, is_package, submodules, commit } = postcard::from_bytes(&header).ok()?;
        Some(Snapshot { content, by_path, size, is_package, submodules, commit })
    }

    pub fn pin(&self, version: &str, ask: impl FnOnce() -> Result<Pin>) -> Result<Pin> {
        let key = pin_key(version);
        if let Some(pin) = self.0.read(&key, &mut io::sink()).ok().and_then(|(it, _)| serde_json::from_slice(&it).ok())
        {
            return Ok(pin);
        }
        let pin = ask()?;
        // An address can hold a login, or a signature in its query.
        if !pin.url.as_ref().is_some_and(|url| url.contains(['@', '?']))
            && let Ok(header) = serde_json::to_vec(&pin)
        {
            let _ = self.0.write(&key, &header, io::empty());
        }
        Ok(pin)
    }

    pub fn forget_pin(&self, version: &str) {
        self.0.remove(&pin_key(version));
    }
}

fn pin_key(version: &str) -> String {
    format!("pin {version}")
}
