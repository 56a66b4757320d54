//! The git generator: a set of parameters for each folder, or for each map in each file.

use std::collections::BTreeSet;

use globset::GlobMatcher;
use serde_json::{Value, json};

use super::parameters::{check_count, in_style, maps_in};
use crate::convert::argo::glob;
use crate::convert::argo::nodes::{self, normalized};
use crate::convert::{Repository, Tree};
use crate::files;
use crate::yaml::{Diagnostic, Node, Result};

pub fn generate(git: &Node, tree: &dyn Tree, are_go: bool) -> Result<Vec<Value>> {
    let text = |field| git.str_at(&[field]).unwrap_or_default();
    let list = |field| git.get(field).map_or(&[][..], |list| list.items());
    let repository = tree.repository(text("repoURL"), text("revision"))?.ok_or_else(|| {
        Diagnostic::error(format!("its git generator needs the files of {}", text("repoURL")))
            .help("run the command with --tree")
    })?;
    let prefix = text("pathParamPrefix");
    let mut found = Vec::new();
    if !list("directories").is_empty() {
        for folder in chosen(list("directories"), &repository, glob::within_folders, folders_of)? {
            found.push(with_path(json!({}), prefix, &folder, None, are_go));
        }
        return Ok(found);
    }
    if list("files").is_empty() {
        return Err(Diagnostic::error("a git generator needs `directories` or `files`"));
    }
    for path in chosen(list("files"), &repository, pathspec, |file| vec![file])? {
        for content in maps_in(&nodes::read(&repository, &path)?)? {
            found.push(with_path(content, prefix, &files::join(&path, ".."), Some(files::name(&path)), are_go));
        }
        check_count(found.len())?;
    }
    Ok(found)
}

/// By default Argo CD asks `git ls-files`, to which a `*` spans folders and a brace is a letter.
fn pathspec(pattern: &str) -> Result<GlobMatcher> {
    glob::across_folders(&files::join(".", pattern).replace('{', "\\{").replace('}', "\\}"))
}

/// Those above a file, down to the first hidden one.
fn folders_of(file: &str) -> Vec<&str> {
    let folders = file.match_indices('/').map(|(end, _)| &file[..end]);
    folders.take_while(|folder| !files::name(folder).starts_with('.')).collect()
}

/// An exclusion wins wherever it is in the list.
fn chosen(
    entries: &[Node],
    repository: &Repository,
    compile: fn(&str) -> Result<GlobMatcher>,
    paths_of: fn(&str) -> Vec<&str>,
) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    let mut exclusions = Vec::new();
    for entry in entries {
        let pattern = entry.str_at(&["path"]).unwrap_or_default();
        let matcher = compile(pattern).map_err(|error| error.at(&entry.origin))?;
        if entry.get("exclude").is_some_and(|flag| flag.as_bool() == Some(true)) {
            exclusions.push(matcher);
            continue;
        }
        for file in glob::candidates(repository, pattern)? {
            found.extend(paths_of(&file).into_iter().filter(|path| matcher.is_match(path)).map(str::to_owned));
        }
    }
    found.retain(|path| !exclusions.iter().any(|matcher| matcher.is_match(path)));
    Ok(found)
}

fn with_path(content: Value, prefix: &str, folder: &str, file: Option<&str>, are_go: bool) -> Value {
    let base = files::name(folder);
    let mut names = vec![("basename", base.to_owned()), ("basenameNormalized", normalized(base))];
    if let Some(file) = file {
        names.extend([("filename", file.to_owned()), ("filenameNormalized", normalized(file))]);
    }
    let mut parameters = in_style(content, are_go);
    if are_go {
        let mut path = json!({"path": folder, "segments": folder.split('/').collect::<Vec<_>>()});
        for (key, name) in names {
            path[key] = name.into();
        }
        match prefix {
            "" => parameters["path"] = path,
            prefix => parameters[prefix] = json!({"path": path}),
        }
        return parameters;
    }
    let path = if prefix.is_empty() { "path".to_owned() } else { format!("{prefix}.path") };
    for (key, name) in names {
        parameters[format!("{path}.{key}")] = name.into();
    }
    for (index, segment) in folder.split('/').enumerate() {
        parameters[format!("{path}[{index}]")] = segment.into();
    }
    parameters[path] = folder.into();
    parameters
}
