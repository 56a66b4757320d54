//! The virtual folder in which each source of a release has a folder of its name.
//!
//! Links are followed here and not by the system, so that none can lead out of its source.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::helmignore::{IGNORE_FILE, IgnoreRules};
use super::snapshot::Snapshot;
use super::{LARGEST_FILE, LARGEST_RELEASE, MAX_FILES, MAX_LISTING_SIZE};
use crate::files::{self, Entry, Files};
use crate::kustomize;
use crate::yaml::{Diagnostic, Result};

const CHART_FILE: &str = "Chart.yaml";
/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;
/// The same for the length of a path, and of a link's target.
const LONGEST_PATH: usize = 4096;
/// How many parts the targets of links may have: on the way to one file, and in the listing of a folder. Links are
/// followed outside the sandbox, where no time limit can stop that.
const MAX_LINK_PARTS: usize = 256;
const MAX_LISTED_LINK_PARTS: usize = 500_000;
const DEEPEST_FOLDER: usize = 100;
/// For a listing in which each name is matched against a chart's rules.
const CHART_LISTING_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Folder {
    pub(super) by_name: BTreeMap<String, Tree>,
}

/// One source's files: those in memory lie over those of the base.
#[derive(Clone, Default)]
pub(super) struct Tree {
    pub base: Base,
    pub in_memory: BTreeMap<String, Arc<[u8]>>,
    /// The folder of a snapshot that is the source's root. Mostly it is "".
    pub top: String,
}

#[derive(Clone, Default)]
pub(super) enum Base {
    #[default]
    Empty,
    Snapshot(Arc<Snapshot>),
    Local(PathBuf),
}

enum Kind {
    File,
    Folder,
    Link(String),
}

impl Folder {
    /// What a render holds on to cannot leave the cache, so it has a limit of its own.
    pub(super) fn insert(&mut self, name: &str, tree: Tree) -> Result<()> {
        self.by_name.insert(name.to_owned(), tree);
        let snapshots = self.by_name.values().filter_map(|tree| match &tree.base {
            Base::Snapshot(snapshot) => Some((Arc::as_ptr(snapshot), snapshot.size)),
            _ => None,
        });
        if snapshots.collect::<BTreeMap<_, _>>().values().sum::<u64>() > LARGEST_RELEASE.0 {
            return Err(Diagnostic::error(format!("with `{name}`, the files are past the limit of {LARGEST_RELEASE}")));
        }
        Ok(())
    }

    /// Runs `action` on the source that a path starts with, and the rest of the path. `None` if there is none.
    fn within<T>(&self, path: &str, action: impl FnOnce(&str, &Tree, &str) -> io::Result<T>) -> Result<Option<T>> {
        let path = files::join(".", path);
        let (name, rest) = path.split_once('/').unwrap_or((&path, ""));
        let result = self.by_name.get(name).map(|tree| action(name, tree, rest));
        result.transpose().map_err(|error| cannot_read(&path, &error))
    }
}

pub(super) fn cannot_read(path: &str, error: &io::Error) -> Diagnostic {
    match error.kind() {
        io::ErrorKind::NotFound => Diagnostic::error(format!("`{path}` does not exist")),
        _ => Diagnostic::error(format!("cannot read `{path}`: {error}")),
    }
}

impl Files for Folder {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        if files::join(".", path) == "." {
            return Ok(Some(Entry { path: ".".to_owned(), is_folder: true }));
        }
        let found = self.within(path, |name, tree, rest| {
            Ok(tree.locate(rest)?.map(|entry| Entry { path: files::join(name, &entry.path), ..entry }))
        });
        found.map(Option::flatten)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.within(path, |_, tree, rest| tree.read(rest))?.ok_or_else(|| cannot_read(path, &not_found()))
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        self.within(folder, |_, tree, rest| tree.walk(rest))?.ok_or_else(|| cannot_read(folder, &not_found()))
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        self.within(folder, |_, tree, rest| tree.walk_chart(rest))?.ok_or_else(|| cannot_read(folder, &not_found()))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.within(folder, |_, tree, rest| tree.children(rest))?.ok_or_else(|| cannot_read(folder, &not_found()))
    }
}

fn not_found() -> io::Error {
    io::ErrorKind::NotFound.into()
}

pub(super) fn check_size(size: u64) -> io::Result<()> {
    if size > LARGEST_FILE.0 {
        return Err(io::Error::other(format!("it is larger than the limit of {LARGEST_FILE}")));
    }
    Ok(())
}

/// The paths below a folder, relative to it. The root is "".
fn below<'a, T>(by_path: &'a BTreeMap<String, T>, folder: &str) -> impl Iterator<Item = &'a str> {
    let prefix = child(folder, "");
    let from = by_path.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
    from.map_while(move |(path, _)| path.strip_prefix(&prefix))
}

/// The names in a folder. It skips what lies deeper, of which there can be far more.
fn names_in<T>(by_path: &BTreeMap<String, T>, folder: &str) -> BTreeSet<String> {
    let prefix = child(folder, "");
    let mut names = BTreeSet::new();
    let mut from = Bound::Included(prefix.clone());
    while let Some((path, _)) = by_path.range((from, Bound::Unbounded)).next() {
        let Some(rest) = path.strip_prefix(&prefix) else { break };
        let name = rest.split('/').next().unwrap_or(rest);
        names.insert(name.to_owned());
        // `0` is the character after `/`.
        from = if name == rest { Bound::Excluded(path.clone()) } else { Bound::Included(format!("{prefix}{name}0")) };
    }
    names
}

fn child(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

fn drop_last_part(path: &mut String) {
    path.truncate(path.rfind('/').unwrap_or(0));
}

/// What one listing has cost so far.
#[derive(Default)]
struct Effort {
    entries: usize,
    path_bytes: u64,
    link_parts: usize,
}

impl Effort {
    fn count(&mut self, shown: &str, real: &str) -> io::Result<()> {
        self.entries += 1;
        self.path_bytes += shown.len().max(real.len()) as u64;
        let limit = if self.entries > 2 * MAX_FILES || shown.matches('/').count() > DEEPEST_FOLDER {
            format!("{MAX_FILES} files or {DEEPEST_FOLDER} levels")
        } else if self.path_bytes > MAX_LISTING_SIZE.0 {
            format!("{MAX_LISTING_SIZE} of names")
        } else if self.link_parts > MAX_LISTED_LINK_PARTS {
            format!("{MAX_LISTED_LINK_PARTS} parts in links")
        } else {
            return Ok(());
        };
        Err(io::Error::other(format!("with its links followed, it is past the limit of {limit}")))
    }
}

impl Tree {
    /// Makes a chart the root if it lies alone in one top folder, as in its package.
    pub fn enter_packaged_chart(&mut self) {
        let Base::Snapshot(snapshot) = &self.base else { return };
        let names = names_in(&snapshot.by_path, "");
        let Some(top) = names.first().filter(|_| names.len() == 1) else { return };
        // Inline files can make something else of it, and then name it by its folder.
        let is_laid_out = self.in_memory.keys().any(|path| {
            files::is_within(path, top) || path == CHART_FILE || kustomize::FILE_NAMES.contains(&path.as_str())
        });
        if !is_laid_out && snapshot.by_path.contains_key(&child(top, CHART_FILE)) {
            self.top.clone_from(top);
        }
    }

    fn in_snapshot<'a>(&'a self, path: &'a str) -> Cow<'a, str> {
        match (self.top.as_str(), path) {
            ("", only) | (only, "") => only.into(),
            (top, path) => child(top, path).into(),
        }
    }

    /// What is at a path that has no link before its last part.
    fn kind(&self, path: &str) -> io::Result<Option<Kind>> {
        if self.in_memory.contains_key(path) {
            return Ok(Some(Kind::File));
        }
        let in_base = match &self.base {
            Base::Empty => None,
            Base::Snapshot(snapshot) => match snapshot.by_path.get(&*self.in_snapshot(path)) {
                Some(blob) if blob.is_link && blob.size > LONGEST_PATH as u64 => {
                    return Err(io::Error::other(format!(
                        "the link `{path}` is past the limit of {LONGEST_PATH} bytes"
                    )));
                }
                Some(blob) if blob.is_link => {
                    Some(Kind::Link(String::from_utf8_lossy(&snapshot.read(*blob)?).into_owned()))
                }
                Some(_) => Some(Kind::File),
                None => below(&snapshot.by_path, &self.in_snapshot(path)).next().map(|_| Kind::Folder),
            },
            Base::Local(root) => match fs::symlink_metadata(root.join(path)) {
                Ok(found) if found.is_symlink() => {
                    Some(Kind::Link(fs::read_link(root.join(path))?.to_string_lossy().into_owned()))
                }
                Ok(found) if found.is_dir() => Some(Kind::Folder),
                Ok(found) => found.is_file().then_some(Kind::File),
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => None,
                Err(error) => return Err(error),
            },
        };
        match (in_base, below(&self.in_memory, path).next()) {
            (Some(Kind::File | Kind::Link(_)), Some(_)) => {
                Err(io::Error::other(format!("inline files lie below `{path}`, which is a file or a link")))
            }
            (None, Some(_)) => Ok(Some(Kind::Folder)),
            (in_base, _) => Ok(in_base),
        }
    }

    pub fn locate(&self, path: &str) -> io::Result<Option<Entry>> {
        self.follow("", path, &mut 0)
    }

    /// Where a path leads from a folder that has no link in its own. It adds the parts of each link to `link_parts`.
    fn follow(&self, folder: &str, path: &str, link_parts: &mut usize) -> io::Result<Option<Entry>> {
        let most_link_parts = *link_parts + MAX_LINK_PARTS;
        let mut ahead: Vec<String> = path.rsplit('/').map(str::to_owned).collect();
        let mut here = folder.to_owned();
        let mut is_folder = true;
        let mut links = Vec::new();
        let leads_out = |links: &[String]| {
            io::Error::other(format!(
                "the link `{}` leads out of its source",
                links.last().map_or(path, String::as_str)
            ))
        };
        while let Some(part) = ahead.pop() {
            match part.as_str() {
                _ if !is_folder => return Ok(None),
                "" | "." => continue,
                ".." if here.is_empty() => return Err(leads_out(&links)),
                ".." => {
                    drop_last_part(&mut here);
                    continue;
                }
                _ => here = child(&here, &part),
            }
            if here.len() > LONGEST_PATH {
                return Err(io::Error::other(format!("a path is past the limit of {LONGEST_PATH} bytes")));
            }
            match self.kind(&here)? {
                None => return Ok(None),
                Some(Kind::Folder) => {}
                Some(Kind::File) => is_folder = false,
                Some(Kind::Link(_)) if links.len() == MAX_LINKS => {
                    return Err(io::Error::other(format!("the link `{here}` leads in a circle")));
                }
                Some(Kind::Link(target)) => {
                    *link_parts += target.split('/').count();
                    if *link_parts > most_link_parts {
                        let limit = format!("the limit of {MAX_LINK_PARTS} parts in the links of one path");
                        return Err(io::Error::other(format!("the link `{here}` is past {limit}")));
                    }
                    links.push(here.clone());
                    if target.starts_with('/') {
                        return Err(leads_out(&links));
                    }
                    drop_last_part(&mut here);
                    ahead.extend(target.rsplit('/').map(str::to_owned));
                }
            }
        }
        Ok(Some(Entry { path: here, is_folder }))
    }

    pub fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let Entry { path, is_folder } = self.locate(path)?.ok_or_else(not_found)?;
        match (self.in_memory.get(&path), &self.base) {
            _ if is_folder => Err(io::Error::other("it is a folder")),
            (Some(bytes), _) => Ok(bytes.to_vec()),
            (None, Base::Empty) => Err(not_found()),
            (None, Base::Snapshot(snapshot)) => {
                let blob = snapshot.by_path.get(&*self.in_snapshot(&path)).ok_or_else(not_found)?;
                check_size(blob.size).and_then(|()| snapshot.read(*blob))
            }
            (None, Base::Local(root)) => {
                check_size(fs::metadata(root.join(&path))?.len()).and_then(|()| fs::read(root.join(&path)))
            }
        }
    }

    fn names(&self, folder: &str) -> io::Result<BTreeSet<String>> {
        let mut names = names_in(&self.in_memory, folder);
        match &self.base {
            Base::Snapshot(snapshot) => names.extend(names_in(&snapshot.by_path, &self.in_snapshot(folder))),
            Base::Local(root) if root.join(folder).is_dir() => {
                for entry in fs::read_dir(root.join(folder))? {
                    names.insert(entry?.file_name().to_string_lossy().into_owned());
                }
            }
            _ => {}
        }
        Ok(names)
    }

    pub fn children(&self, folder: &str) -> io::Result<Vec<String>> {
        let real = self.locate(folder)?.ok_or_else(not_found)?.path;
        let mut found = Vec::new();
        let mut effort = Effort::default();
        for name in self.names(&real)? {
            let path = child(&real, &name);
            effort.count(&name, &path)?;
            match self.kind(&path)? {
                Some(Kind::Folder) => found.push(name + "/"),
                Some(Kind::File) => found.push(name),
                // A broken link is listed, so that reading it fails and no object is pruned by mistake.
                Some(Kind::Link(_)) => match self.follow(&real, &name, &mut effort.link_parts) {
                    Ok(Some(entry)) if entry.is_folder => {}
                    _ => found.push(name),
                },
                None => {}
            }
        }
        Ok(found)
    }

    pub fn walk(&self, folder: &str) -> io::Result<Vec<String>> {
        self.list(folder, |path, is_folder| Ok(!is_folder || !files::name(path).starts_with('.')))
    }

    pub fn walk_chart(&self, folder: &str) -> io::Result<Vec<String>> {
        let ignore_file = child(folder, IGNORE_FILE);
        let is_package = matches!(&self.base, Base::Snapshot(snapshot) if snapshot.is_package);
        if is_package && !self.in_memory.contains_key(&ignore_file) {
            return self.list(folder, |_, _| Ok(true));
        }
        let has_rules = self.locate(&ignore_file)?.is_some_and(|entry| !entry.is_folder);
        let rules = IgnoreRules::parse(&if has_rules { self.read(&ignore_file)? } else { Vec::new() })?;
        let started = Instant::now();
        self.list(folder, |path, is_folder| {
            if started.elapsed() > CHART_LISTING_TIME {
                let limit = CHART_LISTING_TIME.as_secs();
                return Err(io::Error::other(format!("listing the chart is past the limit of {limit} seconds")));
            }
            // A fetched repository has no `.git`, and a working tree must render the same.
            Ok(files::name(path) != ".git" && !rules.ignores(path, is_folder))
        })
    }

    /// The files below a folder. `takes` is asked about each file and folder on the way, by its relative path.
    fn list(&self, folder: &str, takes: impl Fn(&str, bool) -> io::Result<bool>) -> io::Result<Vec<String>> {
        let start = self.locate(folder)?.ok_or_else(not_found)?.path;
        // Each folder still to be listed, by the path that is shown and its real path.
        let mut pending = vec![(String::new(), start)];
        let mut found = Vec::new();
        let mut effort = Effort::default();
        while let Some((shown, real)) = pending.pop() {
            for name in self.names(&real)? {
                let shown = child(&shown, &name);
                let path = child(&real, &name);
                effort.count(&shown, &path)?;
                match self.follow(&real, &name, &mut effort.link_parts) {
                    Ok(Some(entry)) if !takes(&shown, entry.is_folder)? => {}
                    Ok(Some(entry)) if !entry.is_folder => found.push(shown),
                    // A link to a folder above it adds no file.
                    Ok(Some(entry)) if entry.path.is_empty() || files::is_within(&real, &entry.path) => {}
                    Ok(Some(entry)) => pending.push((shown, entry.path)),
                    // Other tools keep all kinds of links in hidden places.
                    _ if shown.split('/').any(|part| part.starts_with('.')) => {}
                    Ok(None) if self.kind(&path)?.is_none() => {}
                    // It may lead to what a build makes. Without a manifest, objects would be pruned by mistake.
                    Ok(None) if !takes(&shown, false)? || !has_manifest_name(&shown) => {}
                    Ok(None) => return Err(io::Error::other(format!("the link `{path}` leads nowhere"))),
                    Err(error) => return Err(error),
                }
            }
        }
        found.sort();
        Ok(found)
    }
}

fn has_manifest_name(path: &str) -> bool {
    [".yaml", ".yml", ".json"].iter().any(|ending| path.ends_with(ending))
}

#[cfg(test)]
mod tests;
