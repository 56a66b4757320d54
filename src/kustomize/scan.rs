//! The resources of a folder that has no kustomization, as Flux finds them.

use super::place::FILE_NAMES;
use crate::files::{self, Host};
use crate::yaml::Result;

/// Its YAML files, and the folders that have a kustomization. It goes depth first, and by name within a folder.
pub fn resources(root: &str, host: &dyn Host) -> Result<Vec<String>> {
    let mut found = Vec::new();
    let mut pending = children(root, "./", host)?;
    while let Some(path) = pending.pop() {
        match path.strip_suffix('/') {
            Some(folder) if has_kustomization(&files::join(root, folder), host)? => found.push(folder.to_owned()),
            Some(_) => pending.extend(children(root, &path, host)?),
            None if path.ends_with(".yaml") || path.ends_with(".yml") => found.push(path),
            None => {}
        }
    }
    Ok(found)
}

/// The last comes first.
fn children(root: &str, folder: &str, host: &dyn Host) -> Result<Vec<String>> {
    let names = host.list(&files::join(root, folder))?;
    Ok(names.iter().rev().map(|name| format!("{folder}{name}")).collect())
}

fn has_kustomization(folder: &str, host: &dyn Host) -> Result<bool> {
    for name in FILE_NAMES {
        if host.locate(&files::join(folder, name))?.is_some_and(|entry| !entry.is_folder) {
            return Ok(true);
        }
    }
    Ok(false)
}
