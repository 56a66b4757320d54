//! A fetched tree of files, kept as one nameless temporary file and an index.
//!
//! No fetched path or link ever reaches the file system, so none can escape, and a crash leaves nothing behind.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileExt;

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
#[derive(Clone, Default)]
pub struct Submodules {
    /// By path.
    pub commits: BTreeMap<String, String>,
    /// Its `.gitmodules`, as `git config --null` lists it.
    pub settings: String,
}

#[derive(Clone, Copy)]
pub struct Blob {
    pub offset: u64,
    pub size: u64,
    /// A link's content is its target.
    pub is_link: bool,
}

impl Snapshot {
    pub fn read(&self, blob: Blob) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; blob.size as usize];
        self.content.as_file().read_exact_at(&mut bytes, blob.offset)?;
        Ok(bytes)
    }
}
