//! The kinds of glob that Argo CD uses, which differ in whether `*` matches a `/`.

use globset::{GlobBuilder, GlobMatcher};

use crate::convert::Repository;
use crate::files;
use crate::yaml::{Diagnostic, Result};

/// The longest glob, and the most patterns that one may turn into.
const MAX_LENGTH: usize = 1024;
const MAX_PATTERNS: usize = 128;

/// `*` stops at a `/`.
pub fn within_folders(pattern: &str) -> Result<GlobMatcher> {
    compile(pattern, true)
}

/// `*` matches a `/` too, and `**` means no more than it.
pub fn across_folders(pattern: &str) -> Result<GlobMatcher> {
    compile(&single_stars(pattern), false)
}

fn compile(pattern: &str, stops: bool) -> Result<GlobMatcher> {
    if pattern.len() > MAX_LENGTH || pattern.matches('{').count() > 32 {
        return Err(too_complex(pattern));
    }
    let glob = GlobBuilder::new(pattern).literal_separator(stops).empty_alternates(true).build();
    let glob = glob.map_err(|error| Diagnostic::error(format!("`{pattern}` is not a valid glob: {}", error.kind())))?;
    Ok(glob.compile_matcher())
}

fn too_complex(pattern: &str) -> Diagnostic {
    Diagnostic::error(format!("the glob `{pattern:.80}` is too long, or has too many stars and braces"))
}

fn single_stars(pattern: &str) -> String {
    let mut letters: Vec<_> = pattern.chars().collect();
    letters.dedup_by(|one, other| *one == '*' && *other == '*');
    letters.into_iter().collect()
}

/// The files below the folders that a glob starts with, by their path from the root.
pub fn candidates(repository: &Repository, pattern: &str) -> Result<Vec<String>> {
    let fixed = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
    let folder = files::join(".", fixed.rsplit_once('/').unwrap_or_default().0);
    if !files::is_within(&folder, ".") || !repository.locate(&folder)?.is_some_and(|entry| entry.is_folder) {
        return Ok(Vec::new());
    }
    Ok(repository.walk(&folder)?.iter().map(|path| files::join(&folder, path)).collect())
}

/// Patterns of a .gitignore that together match the files that [`across_folders`] does, or only those at the top.
pub fn as_gitignore(pattern: &str, is_recursive: bool) -> Result<Vec<String>> {
    across_folders(pattern)?;
    let mut patterns = Vec::new();
    for choice in without_braces(pattern)?.iter().map(|choice| single_stars(choice)) {
        if is_recursive {
            patterns.extend(with_folders(&choice).ok_or_else(|| too_complex(pattern))?);
        } else if !choice.contains('/') && !choice.is_empty() {
            patterns.push(choice);
        }
    }
    if patterns.len() > MAX_PATTERNS { Err(too_complex(pattern)) } else { Ok(patterns) }
}

fn without_braces(pattern: &str) -> Result<Vec<String>> {
    let mut done = Vec::new();
    let mut pending = vec![pattern.to_owned()];
    while let Some(next) = pending.pop() {
        // The last `{` has no other inside it.
        let group = next.rsplit_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
        match group {
            Some((before, (choices, after))) => {
                pending.extend(choices.rsplit(',').map(|choice| format!("{before}{choice}{after}")));
            }
            None if done.len() >= MAX_PATTERNS => return Err(too_complex(pattern)),
            None => done.push(next),
        }
    }
    let mut seen = std::collections::BTreeSet::new();
    done.retain(|choice| seen.insert(choice.clone()));
    Ok(done)
}

/// Writes out, for each `*`, the case that it spans folders.
fn with_folders(pattern: &str) -> Option<Vec<String>> {
    let mut parts = pattern.split('*');
    let mut patterns = vec![parts.next()?.to_owned()];
    for part in parts {
        let mut longer = Vec::new();
        for start in &patterns {
            if start.is_empty() || start.ends_with('/') {
                longer.push(format!("{start}**/*{part}"));
            } else {
                longer.extend([format!("{start}*{part}"), format!("{start}*/**/*{part}")]);
            }
        }
        patterns = Some(longer).filter(|longer| longer.len() <= MAX_PATTERNS)?;
    }
    patterns.retain(|pattern| !pattern.is_empty());
    Some(patterns)
}
