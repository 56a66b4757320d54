//! A fetched tree of files, kept as one nameless temporary file and an index.
//!
//! No fetched path or link ever reaches the file system, so none can escape, and a crash leaves nothing behind.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::sandbox::temp::TempFile;

pub struct Snapshot {
    pub content: TempFile,
    pub by_path: BTreeMap<String, Blob>,
    /// The length of `content`.
    pub size: u64,
    /// Whether it is a packaged chart, to which `.helmignore` has been applied already.
    pub is_package: bool,
    pub submodules: Submodules,
    /// The object of a git commit, which holds its signature. `None` too if it is past the limit.
    pub commit: Option<Vec<u8>>,
}

/// What a git commit records of its submodules, whose files are not in the snapshot.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Submodules {
    /// By path.
    pub commits: BTreeMap<String, String>,
    /// Its `.gitmodules`, as `git config --null` lists it.
    pub settings: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Blob {
    pub offset: u64,
    pub size: u64,
    /// A link's content is its target.
    pub is_link: bool,
}

/// Has a position of its own, so that several can read one file at a time.
struct Reader<'a> {
    snapshot: &'a Snapshot,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.snapshot.content.as_file().read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Snapshot {
    /// It has no files, and only its content counts.
    #[cfg(feature = "cli")]
    pub fn of_download(content: TempFile) -> crate::yaml::Result<Self> {
        let unreadable = |error| crate::yaml::Diagnostic::error(format!("cannot read the download: {error}"));
        let size = content.as_file().metadata().map_err(unreadable)?.len();
        let by_path = BTreeMap::new();
        Ok(Self { content, by_path, size, is_package: false, submodules: Submodules::default(), commit: None })
    }

    /// All of its content.
    pub fn reader(&self) -> impl Read {
        Reader { snapshot: self, offset: 0 }.take(self.size)
    }

    pub fn read(&self, blob: Blob) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; blob.size as usize];
        self.content.as_file().read_exact_at(&mut bytes, blob.offset)?;
        Ok(bytes)
    }
}
