//! The files of a render, and how a path in a template finds one.
//!
//! A library is a folder under `_ytt_lib`. Its files are private to it: only `@name:path` and `library.get` reach them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use smol_str::SmolStr;

use super::Host;
use crate::yaml::{self, Diagnostic, Node, Result, SourceFile, text};

const PRIVATE: &str = "_ytt_lib";

#[derive(Clone)]
pub struct File {
    /// The path that `load` and `data.read` see, with `/` between its parts.
    pub path: SmolStr,
    /// The name that messages show.
    pub name: String,
    pub bytes: Arc<[u8]>,
    pub kind: Kind,
    /// Whether its documents or text are part of the result.
    pub is_output: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Yaml,
    /// YAML whose comments are never code.
    PlainYaml,
    /// JSON that is output if it holds Kubernetes objects and no template reads it as data.
    JsonManifest,
    Text,
    PlainText,
    Starlark,
    /// One Starlark expression of `values`.
    Expression,
    /// Only for `data.read`.
    Data,
}

impl File {
    /// A file of the kind that ytt takes its name to mean.
    pub fn new(path: &str, name: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        let kind = match path.rsplit_once('.').map(|(_, extension)| extension) {
            Some("yml" | "yaml") => Kind::Yaml,
            Some("txt") => Kind::Text,
            Some("star") => Kind::Starlark,
            _ => Kind::Data,
        };
        let mut file = Self { path: path.into(), name: name.into(), bytes: bytes.into(), kind, is_output: false };
        file.is_output = file.is_output_by_default();
        file
    }

    pub fn is_output_by_default(&self) -> bool {
        self.kind != Kind::Data && !self.is_module()
    }

    /// The Kubernetes objects in a JSON file. Other JSON is not even parsed, but a damaged manifest must fail the
    /// render, or its object would be pruned.
    pub fn json_objects(&self, step: &str) -> Result<Vec<Node>> {
        if !text::from_bytes(&self.bytes).replace('\0', "").contains("\"apiVersion\"") {
            return Ok(Vec::new());
        }
        let mut documents = yaml::read(&SourceFile::decode(&self.name, &self.bytes)?.in_step(step).into())?;
        documents.retain(|root| root.get("apiVersion").is_some());
        Ok(documents)
    }

    /// Whether it belongs to a library.
    pub fn is_private(&self) -> bool {
        is_private(&self.path)
    }

    /// Whether `load` may name it.
    pub fn is_module(&self) -> bool {
        self.kind == Kind::Starlark || self.path.rsplit('.').nth(1) == Some("lib") && self.path.matches('.').count() > 1
    }

    /// Ends in `/`, unless it is the top.
    pub fn folder(&self) -> &str {
        &self.path[..self.path.rfind('/').map_or(0, |slash| slash + 1)]
    }
}

/// A file and its number, by which what is known of it is kept.
#[derive(Clone)]
pub struct Numbered(pub usize, pub Arc<File>);

pub struct Files {
    all: Vec<Numbered>,
    /// Also those that the host gave later. Of two files with one path, the first.
    by_path: RefCell<HashMap<SmolStr, Numbered>>,
    read_as_data: RefCell<HashSet<usize>>,
    step: String,
}

impl Files {
    pub fn new(files: Vec<File>, step: String) -> Self {
        let all: Vec<_> =
            files.into_iter().enumerate().map(|(number, file)| Numbered(number, Arc::new(file))).collect();
        let by_path = all.iter().rev().map(|file| (file.1.path.clone(), file.clone())).collect();
        Self { all, by_path: RefCell::new(by_path), read_as_data: RefCell::default(), step }
    }

    pub fn first(&self) -> Option<&Numbered> {
        self.all.first()
    }

    pub fn decode(&self, file: &File) -> Result<Arc<SourceFile>> {
        Ok(Arc::new(SourceFile::decode(&file.name, &file.bytes)?.in_step(&self.step)))
    }

    /// The files below a folder, without those of its libraries.
    pub fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a Numbered> {
        self.all.iter().filter(move |file| file.1.path.strip_prefix(folder).is_some_and(|rest| !is_private(rest)))
    }

    /// Finds `path` from a file in `folder` of the library at `root`.
    pub fn find(&self, root: &str, folder: &str, path: &str, host: &dyn Host) -> Result<Numbered> {
        let full = join(root, folder, path)?;
        if let Some(file) = self.by_path.borrow().get(full.as_str()) {
            return Ok(file.clone());
        }
        if let Some(file) = host.file(&full)? {
            let mut by_path = self.by_path.borrow_mut();
            let file = Numbered(self.all.len() + by_path.len(), Arc::new(file));
            by_path.insert(full.into(), file.clone());
            return Ok(file);
        }
        let base = if path.starts_with('/') { root } else { folder };
        // The very file may be there under another path, and then the path is not what is misspelt.
        let others = self.under(base).filter(|file| !file.1.name.ends_with(&full));
        let nearby = others.map(|file| &file.1.path[base.len()..]);
        Err(Diagnostic::error(format!("there is no file `{path}`"))
            .help(host.how_to_add(&full))
            .suggest(path.trim_start_matches('/'), nearby))
    }

    /// The root of the library `name` in the nearest `_ytt_lib`, from `folder` up to `root`.
    pub fn find_library(&self, root: &str, folder: &str, name: &str, host: &dyn Host) -> Result<String> {
        let folders = folder.rmatch_indices('/').map(|(slash, _)| &folder[..=slash]).chain([""]);
        let mut candidates =
            folders.filter(|folder| folder.starts_with(root)).map(|folder| format!("{folder}{PRIVATE}/{name}/"));
        candidates.find(|candidate| self.all.iter().any(|file| file.1.path.starts_with(candidate))).ok_or_else(|| {
            let prefix = format!("{folder}{PRIVATE}/");
            let known = self.all.iter().filter_map(|file| Some(file.1.path.strip_prefix(&prefix)?.split_once('/')?.0));
            Diagnostic::error(format!("there is no library `{name}` in {prefix}"))
                .help(host.how_to_add(&format!("{prefix}{name}/")))
                .suggest(name, known)
        })
    }

    /// Paths as `data.list` gives them: each folder's own files, and then its folders.
    pub fn list(&self, root: &str, folder: &str, path: &str) -> Result<Vec<String>> {
        let listed = join(root, folder, path)?;
        let listed = if listed.is_empty() { listed } else { listed + "/" };
        let mut paths: Vec<_> = self.under(&listed).map(|file| &file.1.path[listed.len()..]).collect();
        if paths.is_empty() {
            return Err(Diagnostic::error(format!("there is no folder `{path}`")));
        }
        let mut first_seen = HashMap::new();
        paths.sort_by_cached_key(|&path| {
            let folders = path.match_indices('/').map(|(slash, _)| {
                let next = first_seen.len();
                *first_seen.entry(&path[..slash]).or_insert(next)
            });
            folders.collect::<Vec<_>>()
        });
        let prefix = if path.starts_with('/') { format!("/{}", &listed[root.len()..]) } else { String::new() };
        Ok(paths.into_iter().map(|path| format!("{prefix}{path}")).collect())
    }

    pub fn note_read(&self, file: &Numbered) {
        self.read_as_data.borrow_mut().insert(file.0);
    }

    pub fn unread_json_objects(&self, file: &Numbered) -> Result<Vec<Node>> {
        if self.read_as_data.borrow().contains(&file.0) { Ok(Vec::new()) } else { file.1.json_objects(&self.step) }
    }
}

fn is_private(path: &str) -> bool {
    path.contains(PRIVATE) && path.split('/').any(|part| part == PRIVATE)
}

/// A path that starts with `/` is from the library's root. Only the top library may climb above its root.
fn join(root: &str, folder: &str, path: &str) -> Result<String> {
    if is_private(path) {
        return Err(Diagnostic::error(format!("`{path}` is inside a private library"))
            .help(r#"name it as "@library:file", or use library.get"#));
    }
    let base = if path.starts_with('/') { root } else { folder };
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let full = parts.join("/");
    if !format!("{full}/").starts_with(root) {
        return Err(Diagnostic::error(format!("`{path}` is outside this library")));
    }
    Ok(full)
}
