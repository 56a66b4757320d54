//! A folder for a program that needs files with names. Only this user can enter it.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::TempDir;
use walkdir::WalkDir;

use super::root;
use super::space::Claim;
use crate::sync::locked;

/// What even the smallest file takes.
const BLOCK: u64 = 4 << 10;

pub struct Workspace {
    folder: TempDir,
    claim: Mutex<Claim>,
}

impl Workspace {
    pub fn new() -> io::Result<Self> {
        Ok(Self { folder: tempfile::tempdir_in(root::path()?)?, claim: Mutex::default() })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The folder that holds every workspace of this process.
    #[cfg(target_os = "linux")]
    pub(in crate::sandbox) fn root(&self) -> Option<&Path> {
        self.path().parent()
    }

    /// Writes a file and the folders above it, and returns its full path.
    pub fn write(&self, path: &str, content: &[u8]) -> io::Result<PathBuf> {
        let path = self.path().join(path);
        let parent = path.parent().unwrap_or(self.path());
        let new_folders = parent.ancestors().take_while(|folder| !folder.is_dir()).count() as u64;
        locked(&self.claim).grow_by(content.len() as u64 + BLOCK * (1 + new_folders))?;
        fs::create_dir_all(parent)?;
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?.write_all(content)?;
        Ok(path)
    }

    /// Counts what another process has written to it.
    pub(in crate::sandbox) fn measure(&self) -> io::Result<()> {
        let entries = WalkDir::new(self.path()).into_iter().flatten();
        let bytes = entries.filter_map(|entry| entry.metadata().ok()).map(|found| found.len().max(BLOCK)).sum();
        locked(&self.claim).grow_to(bytes)
    }
}
