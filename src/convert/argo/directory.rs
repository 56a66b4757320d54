//! A folder of plain manifests. Which of its files count is said with the source's `ignore`.

use serde_json::Value;

use super::glob;
use super::location::Location;
use super::nodes::is_set;
use crate::convert::{Remainder, Repository};
use crate::files;
use crate::yaml::{self, Diagnostic, Result, SourceFile};

const SKIP_MARKER: &str = "+argocd:skip-file-rendering";

pub fn convert(
    spec: &mut Remainder,
    location: &Location,
    repository: Option<&Repository>,
    source: &mut Value,
) -> Result<()> {
    let at = |field: &str| format!("{}.directory.{field}", location.at);
    if is_set(&spec.take(&at("jsonnet"))) {
        return Err(jsonnet(&format!("spec.{}", at("jsonnet"))));
    }
    let is_recursive = spec.take_if(&at("recurse"), true);
    let include = spec.take_text(&at("include")).filter(|glob| !glob.is_empty());
    let exclude = spec.take_text(&at("exclude")).filter(|glob| !glob.is_empty());
    let folder = location.folder();
    let root = if folder == "." { String::new() } else { format!("/{}", literal(&folder)) };

    let mut ignore = Vec::new();
    if let Some(include) = &include {
        ignore.push(format!("{root}/{}", if is_recursive { "**/*" } else { "*" }));
        ignore.extend(glob::as_gitignore(include, is_recursive)?.iter().map(|pattern| format!("!{root}/{pattern}")));
    }
    if let Some(exclude) = &exclude {
        ignore.extend(glob::as_gitignore(exclude, is_recursive)?.iter().map(|pattern| format!("{root}/{pattern}")));
    }
    if !is_recursive {
        ignore.push(format!("{root}/*/"));
    } else if !ignore.is_empty() {
        // The globs are for files, and must not hide a folder that they happen to match.
        ignore.push(format!("!{root}/**/*/"));
    }

    if let Some(repository) = repository
        && repository.locate(&folder)?.is_some_and(|entry| entry.is_folder)
    {
        let include = include.as_deref().map(glob::across_folders).transpose()?;
        let exclude = exclude.as_deref().map(glob::across_folders).transpose()?;
        for path in repository.walk(&folder)? {
            let is_chosen = (is_recursive || !path.contains('/'))
                && include.as_ref().is_none_or(|glob| glob.is_match(&path))
                && !exclude.as_ref().is_some_and(|glob| glob.is_match(&path));
            if is_chosen && is_passed_over(spec, repository, &files::join(&folder, &path))? {
                ignore.push(format!("{root}/{}", literal(&path)));
            }
        }
    }
    source["ignore"] = ignore.into();
    Ok(())
}

/// Whether Argo CD takes no object from a file that trel would read.
fn is_passed_over(spec: &mut Remainder, repository: &Repository, path: &str) -> Result<bool> {
    let extension = path.rsplit_once('.').unwrap_or_default().1;
    if !matches!(extension, "yaml" | "yml" | "json" | "jsonnet") {
        return Ok(false);
    }
    let text = String::from_utf8_lossy(&repository.read_undecrypted(path)?).into_owned();
    if text.contains(SKIP_MARKER) {
        return Ok(true);
    }
    if extension == "jsonnet" {
        return Err(jsonnet(path));
    }
    let is_manifest = ["apiVersion:", "kind:", "metadata:"].iter().all(|key| text.contains(key));
    if files::name(path).starts_with('.') {
        if is_manifest {
            spec.caution(&format!("trel does not read the hidden file {path}"), "give it a name without the dot");
        }
        return Ok(false);
    }
    if is_manifest || extension == "json" {
        return Ok(false);
    }
    // Such as a chart's values, beside the manifests.
    let Ok(documents) = yaml::read(&SourceFile::new(path, text).into()) else { return Ok(true) };
    Ok(documents.iter().find(|document| !document.is_null()).is_some_and(|first| first.get("kind").is_none()))
}

fn jsonnet(place: &str) -> Diagnostic {
    Diagnostic::error(format!("Jsonnet is not supported ({place})"))
        .help("commit or push what it evaluates to, and make that the source")
}

/// A pattern that matches only this path.
fn literal(path: &str) -> String {
    let mut pattern = String::new();
    for letter in path.chars() {
        if "*?[]{}\\".contains(letter) {
            pattern.push('\\');
        }
        pattern.push(letter);
    }
    pattern
}
