//! A file or a folder that the caller names.

use std::sync::Arc;

use crate::fetch::Disk;
use crate::files::Files;
use crate::k8s;
use crate::view::blocking::blocking;
use crate::yaml::{self, Node, Result, SourceFile};

#[derive(Clone)]
pub enum Location {
    /// A file or a folder on this machine.
    Path(String),
    /// A file that the caller has read, and what messages call it.
    Text { name: String, file: Arc<SourceFile> },
}

impl Location {
    pub(in crate::view) fn name(&self) -> &str {
        match self {
            Self::Path(name) | Self::Text { name, .. } => name,
        }
    }

    pub(in crate::view) async fn is_folder(&self) -> bool {
        let Self::Path(path) = self else { return false };
        tokio::fs::metadata(path).await.is_ok_and(|metadata| metadata.is_dir())
    }

    /// The documents of a file, with each List replaced by its items.
    pub(in crate::view) async fn documents(&self) -> Result<Vec<Node>> {
        let location = self.clone();
        blocking(move || {
            let file = match location {
                Self::Path(path) => Arc::new(SourceFile::decode(&path, &Disk.read(&path)?)?),
                Self::Text { file, .. } => file,
            };
            let documents = yaml::read(&file)?;
            let flat = documents.iter().flat_map(|one| k8s::list_items(one).unwrap_or(std::slice::from_ref(one)));
            Ok(flat.cloned().collect())
        })
        .await
    }
}
