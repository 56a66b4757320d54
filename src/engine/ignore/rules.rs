//! Patterns in the syntax of .gitignore, and the two ways to weigh them: git's and Flux's.

use crate::engine::glob;

pub struct Rule {
    /// How many parts the path of its file's folder has. It is asked only about what lies below that.
    depth: usize,
    /// A pattern without a slash starts with `**`.
    parts: Vec<String>,
    is_negated: bool,
    is_for_folders: bool,
}

pub fn parse<'a>(lines: impl IntoIterator<Item = &'a str>, depth: usize) -> Vec<Rule> {
    lines.into_iter().filter_map(|line| Rule::parse(line, depth)).collect()
}

/// As git decides: nothing below a hidden folder can be brought back.
pub fn git_hides(rules: &[&Rule], path: &[&str], is_folder: bool) -> bool {
    (1..=path.len()).any(|length| {
        let last = rules.iter().rfind(|rule| rule.matches(&path[..length], is_folder || length < path.len()));
        last.is_some_and(|rule| !rule.is_negated)
    })
}

/// As Flux decides: the last rule wins that matches the path or a folder above it.
pub fn flux_hides(rules: &[&Rule], path: &[&str], is_folder: bool) -> bool {
    for rule in rules.iter().rev() {
        if (1..=path.len()).any(|length| rule.matches(&path[..length], is_folder || length < path.len())) {
            return !rule.is_negated;
        }
        // The folder must exist for what is brought back in it.
        if is_folder && rule.is_negated && rule.may_match_below(path) {
            return false;
        }
    }
    false
}

impl Rule {
    fn parse(line: &str, depth: usize) -> Option<Self> {
        let line = if line.ends_with("\\ ") { line } else { line.trim_end() };
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let body = pattern.strip_suffix('/').unwrap_or(pattern);
        if line.starts_with('#') || body.is_empty() {
            return None;
        }
        let mut parts = if body.contains('/') { Vec::new() } else { vec!["**".to_owned()] };
        parts.extend(body.split('/').filter(|part| !part.is_empty()).map(|part| part.replace("[!", "[^")));
        // `a/**` is what is in `a`, and not `a` itself.
        if parts.last().is_some_and(|last| last == "**") {
            parts.push("*".to_owned());
        }
        Some(Self { depth, parts, is_negated: line.starts_with('!'), is_for_folders: pattern.ends_with('/') })
    }

    fn matches(&self, path: &[&str], is_folder: bool) -> bool {
        if path.len() <= self.depth || (self.is_for_folders && !is_folder) {
            return false;
        }
        let mut path = &path[self.depth..];
        let mut parts = &self.parts[..];
        // Most rules fail on the name, which is the cheapest to ask.
        if !parts.last().zip(path.last()).is_some_and(|(part, name)| glob::matches(part, name)) {
            return false;
        }
        let mut retry = None;
        while let Some((name, below)) = path.split_first() {
            match (parts.split_first(), retry) {
                (Some((part, rest)), _) if part == "**" => {
                    parts = rest;
                    retry = Some((rest, below));
                }
                (Some((part, rest)), _) if glob::matches(part, name) => {
                    parts = rest;
                    path = below;
                }
                (_, Some((after_stars, later))) => {
                    parts = after_stars;
                    path = later;
                    retry = later.get(1..).map(|later| (after_stars, later));
                }
                (_, None) => return false,
            }
        }
        parts.is_empty()
    }

    fn may_match_below(&self, folder: &[&str]) -> bool {
        let mut parts = self.parts.iter();
        for name in folder.iter().skip(self.depth) {
            match parts.next() {
                Some(part) if part == "**" => return true,
                Some(part) if glob::matches(part, name) => {}
                _ => return false,
            }
        }
        parts.next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_and_flux_differ_only_below_a_folder_that_a_rule_names() {
        for (lines, path, by_git, by_flux) in [
            ("*.md", "a/b.md", true, true),
            ("/b.md", "a/b.md", false, false),
            ("/apps/*/", "apps/a.yaml", false, false),
            ("/apps/*/", "apps/sub/a.yaml", true, true),
            ("a/**/c", "a/c", true, true),
            ("a/**/c", "a/b/c/b/c", true, true),
            ("a/**", "a", false, false),
            ("#a,[!x]", "a", true, true),
            ("*,!*/,!*.yaml", "a/b.yaml", false, false),
            ("*,!*/,!*.yaml", "a/b.json", true, false),
            ("/*,!/a/b/", "a/b/c", true, false),
            ("/*,!/a/b/", "a/", true, false),
            ("/*,!/a/b/", "a/c/", true, true),
        ] {
            let rules = parse(lines.split(','), 0);
            let rules: Vec<_> = rules.iter().collect();
            let parts: Vec<_> = path.trim_end_matches('/').split('/').collect();
            let is_folder = path.ends_with('/');
            let hidden = (git_hides(&rules, &parts, is_folder), flux_hides(&rules, &parts, is_folder));
            assert_eq!(hidden, (by_git, by_flux), "{lines} on {path}");
        }
    }
}
