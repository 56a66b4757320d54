//! The files of this machine, for commands that are given a folder.

use std::fs;
use std::io::ErrorKind;

use super::folder::{Base, Tree, cannot_read, check_size};
use crate::files::{Entry, Files};
use crate::yaml::Result;

/// Paths are relative to the working directory, so messages name files as the user would.
pub struct Disk;

impl Files for Disk {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        let real = match fs::canonicalize(path) {
            Ok(real) => real,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            Err(error) => return Err(cannot_read(path, &error)),
        };
        Ok(Some(Entry { is_folder: real.is_dir(), path: real.to_string_lossy().into_owned() }))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let read = fs::metadata(path).and_then(|found| check_size(found.len())).and_then(|()| fs::read(path));
        read.map_err(|error| cannot_read(path, &error))
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        let tree = Tree { base: Base::Local(folder.into()), ..Tree::default() };
        tree.walk("").map_err(|error| cannot_read(folder, &error))
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        let tree = Tree { base: Base::Local(folder.into()), ..Tree::default() };
        tree.walk_chart("").map_err(|error| cannot_read(folder, &error))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let tree = Tree { base: Base::Local(folder.into()), ..Tree::default() };
        tree.children("").map_err(|error| cannot_read(folder, &error))
    }
}
