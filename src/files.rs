//! How pure code asks for files. Paths have `/` between their parts on every system.

use serde::{Deserialize, Serialize};

use crate::yaml::Result;

/// What a path leads to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The path with every link followed.
    pub path: String,
    pub is_folder: bool,
}

pub trait Files {
    /// `None` if nothing is there.
    fn locate(&self, path: &str) -> Result<Option<Entry>>;

    fn read(&self, path: &str) -> Result<Vec<u8>>;

    /// The files below a folder, relative to it and in order. Hidden folders, such as `.git`, are left out.
    fn walk(&self, folder: &str) -> Result<Vec<String>>;
}

/// `path` as seen from `folder`, with `.` and `..` worked out. The current folder is ".".
pub fn join(folder: &str, path: &str) -> String {
    let folder = if path.starts_with('/') { "/" } else { folder };
    let is_absolute = folder.starts_with('/');
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            ".." if is_absolute => {}
            _ => parts.push(part),
        }
    }
    match parts.join("/") {
        joined if is_absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".to_owned(),
        joined => joined,
    }
}

/// Whether `path` is `folder` or below it. Both are as [`join`] returns them.
pub fn is_within(path: &str, folder: &str) -> bool {
    match folder {
        "." => !path.starts_with('/') && path != ".." && !path.starts_with("../"),
        "/" => path.starts_with('/'),
        _ => path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
    }
}

/// The last part of a path.
pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_works_out_dots() {
        for (folder, path, joined) in [
            ("a/b", "../c", "a/c"),
            ("a", "..", "."),
            ("a", "../../b", "../b"),
            (".", "./a//b/", "a/b"),
            ("/a", "../../b", "/b"),
            ("a", "/b", "/b"),
        ] {
            assert_eq!(join(folder, path), joined);
        }
    }

    #[test]
    fn a_shared_prefix_is_not_containment() {
        assert!(is_within("app/a", "app") && is_within("app", "app") && is_within("..a", "."));
        assert!(!is_within("apple", "app") && !is_within("../a", ".") && !is_within("/a", "."));
    }
}
