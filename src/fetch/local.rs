//! Files on this machine that take the place of a source's: a folder, or a commit of a checkout.

use std::path::PathBuf;

use super::folder::{Base, Tree, cannot_read};
use crate::files::{Entry, Files};
use crate::yaml::Result;

/// Its paths start at its root, and no link leads out of that.
#[derive(Clone)]
pub struct Local(pub(super) Tree);

impl Local {
    pub fn folder(root: PathBuf) -> Self {
        Self::of(Base::Local(root))
    }

    pub(super) fn of(base: Base) -> Self {
        Self(Tree { base, ..Tree::default() })
    }
}

impl Files for Local {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        self.0.locate(path).map_err(|error| cannot_read(path, &error))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.0.read(path).map_err(|error| cannot_read(path, &error))
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        self.0.walk(folder).map_err(|error| cannot_read(folder, &error))
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        self.0.walk_chart(folder).map_err(|error| cannot_read(folder, &error))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.0.children(folder).map_err(|error| cannot_read(folder, &error))
    }
}
