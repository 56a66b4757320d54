//! Reads a file that an argument names.

use std::io::Read;
use std::sync::Arc;

use crate::fetch::Disk;
use crate::files::Files;
use crate::k8s;
use crate::yaml::{self, Diagnostic, Node, Result, SourceFile};

/// `-` is standard input.
pub fn read(path: &str) -> Result<Arc<SourceFile>> {
    let (name, bytes) = if path == "-" { ("stdin", stdin()?) } else { (path, Disk.read(path)?) };
    SourceFile::decode(name, &bytes).map(Arc::new)
}

pub fn stdin() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::io::stdin().read_to_end(&mut bytes);
    read.map(|_| bytes).map_err(|error| Diagnostic::error(format!("cannot read standard input: {error}")))
}

/// The documents of a file, with each List replaced by its items.
pub fn documents(path: &str) -> Result<Vec<Node>> {
    let documents = yaml::read(&read(path)?)?;
    let flat = documents.iter().flat_map(|one| k8s::list_items(one).unwrap_or(std::slice::from_ref(one)));
    Ok(flat.cloned().collect())
}
