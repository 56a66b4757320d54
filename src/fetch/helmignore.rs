//! A chart's `.helmignore`. Its rules look like git's, and are not: there is no `**`, and `!` leaves out all else.

use std::io;

use regex::{RegexSet, RegexSetBuilder};

pub const IGNORE_FILE: &str = ".helmignore";

/// The rules are matched outside the sandbox.
const LARGEST_IGNORE_FILE: usize = 64 << 10;
/// helm adds this one to those of every folder.
const BUILT_IN: &str = "templates/.?*";

pub struct IgnoreRules {
    /// A path that matches any of these is left out.
    ignored: RegexSet,
    /// So is one that does not match all of these.
    required: RegexSet,
}

impl IgnoreRules {
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        if bytes.len() > LARGEST_IGNORE_FILE {
            let limit = LARGEST_IGNORE_FILE >> 10;
            return Err(io::Error::other(format!("its {IGNORE_FILE} is past the limit of {limit} KiB")));
        }
        let text = String::from_utf8_lossy(bytes);
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let mut ignored = Vec::new();
        let mut required = Vec::new();
        for rule in lines.filter(|line| !line.is_empty() && !line.starts_with('#')).chain([BUILT_IN]) {
            let invalid = || io::Error::other(format!("helm does not take the rule `{rule}` in {IGNORE_FILE}"));
            match rule.strip_prefix('!') {
                Some(rest) => required.push(pattern(rest).ok_or_else(invalid)?),
                None => ignored.push(pattern(rule).ok_or_else(invalid)?),
            }
        }
        let compile = |patterns: &[String]| {
            let set = RegexSetBuilder::new(patterns).build();
            set.map_err(|_| io::Error::other(format!("the rules in its {IGNORE_FILE} are too complex")))
        };
        Ok(Self { ignored: compile(&ignored)?, required: compile(&required)? })
    }

    /// Whether a rule leaves out this very path. What is in a folder that is left out goes with it.
    pub fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let path = if is_folder { format!("{path}/") } else { path.to_owned() };
        self.ignored.is_match(&path) || !self.required.matches(&path).matched_all()
    }

    /// Whether helm would not come to this file.
    pub fn hides(&self, file: &str) -> bool {
        self.ignores(file, false) || file.match_indices('/').any(|(end, _)| self.ignores(&file[..end], true))
    }
}

/// A regular expression for paths, in which that of a folder ends with `/`.
fn pattern(rule: &str) -> Option<String> {
    if rule.contains("**") {
        return None;
    }
    let (glob, end) = rule.strip_suffix('/').map_or((rule, "/?$"), |glob| (glob, "/$"));
    let mut pattern = if glob.contains('/') { "^" } else { "(?:^|/)" }.to_owned();
    let mut rest = glob.strip_prefix('/').unwrap_or(glob).chars().peekable();
    // No name is empty, but what follows a folder's last `/` is.
    if rest.clone().eq(['*']) {
        return Some(format!("{pattern}[^/]+{end}"));
    }
    let literal = |character: char| format!("\\x{{{:x}}}", u32::from(character));
    while let Some(character) = rest.next() {
        match character {
            '*' if pattern.ends_with(&literal('/')) && rest.peek().is_none() => pattern += "[^/]+",
            '*' => pattern += "[^/]*",
            '?' => pattern += "[^/]",
            '\\' => pattern += &literal(rest.next()?),
            '[' => {
                pattern += if rest.next_if_eq(&'^').is_some() { "[^/" } else { "[" };
                loop {
                    let first = class_member(&mut rest)?;
                    let last = if rest.next_if_eq(&'-').is_some() { class_member(&mut rest)? } else { first };
                    // Go takes a range that runs backwards as empty. No path holds a zero byte.
                    let (first, last) = if first <= last { (first, last) } else { ('\0', '\0') };
                    pattern += &format!("{}-{}", literal(first), literal(last));
                    if rest.next_if_eq(&']').is_some() {
                        break;
                    }
                }
                pattern += "]";
            }
            other => pattern += &literal(other),
        }
    }
    // A rule such as `/` names nothing.
    Some(if glob.is_empty() { literal('\0') } else { pattern + end })
}

fn class_member(rest: &mut impl Iterator<Item = char>) -> Option<char> {
    match rest.next()? {
        '-' | ']' => None,
        '\\' => rest.next(),
        other => Some(other),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_rule_hides_one_file_and_not_its_neighbour() {
        for (rules, hidden, seen) in [
            ("*.json", "charts/a/b.json", "a.jsonc"),
            ("/*.json", "a.json", "b/a.json"),
            ("docs/", "a/docs/b", "docs"),
            ("docs", "docs/b", "docs2/b"),
            ("ci/*", "ci/a/b", "a/ci/b"),
            ("a?[b-d][^x]", "a1cy", "a1cx"),
            ("\\*.md", "*.md", "a.md"),
            ("{a,b}", "{a,b}", "a"),
            ("\u{feff}# a\r\n\r\n  b  \r\n", "b", "# a"),
            ("!*.yaml", "a.md", "a.yaml"),
            ("/", "templates/.swp", "files/.ssh/config"),
        ] {
            let parsed = IgnoreRules::parse(rules.as_bytes()).unwrap();
            assert!(parsed.hides(hidden) && !parsed.hides(seen), "{rules}");
        }
        assert!(!IgnoreRules::parse(b"ci/*").unwrap().ignores("ci", true));
    }

    #[test]
    fn what_helm_refuses_and_what_is_too_large_is_refused() {
        for rules in ["**/a", "[a", "[]", "a\\", &"a\n".repeat(LARGEST_IGNORE_FILE)] {
            assert!(IgnoreRules::parse(rules.as_bytes()).is_err(), "{rules}");
        }
    }

    /// Whether a rule of letters, `/`, `?` and `*` matches all of a path, by trying every way.
    fn matches(glob: &[u8], path: &[u8]) -> bool {
        match (glob, path) {
            ([b'*', rest @ ..], _) if matches(rest, path) => true,
            ([b'*', ..], [first, path @ ..]) => *first != b'/' && matches(glob, path),
            ([b'?', glob @ ..], [first, path @ ..]) => *first != b'/' && matches(glob, path),
            ([wanted, glob @ ..], [first, path @ ..]) => wanted == first && matches(glob, path),
            _ => glob.is_empty() && path.is_empty(),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_rule_with_a_slash_is_about_the_path_and_any_other_about_the_name(
            glob in r"/?(\*|\*?[ab?]\*?)(/(\*|\*?[ab?]\*?))?",
            is_for_folders: bool,
            path in "[ab]{1,2}(/[ab]{1,2}){0,2}",
            is_folder: bool,
        ) {
            let rule = if is_for_folders { format!("{glob}/") } else { glob.clone() };
            let subject = if glob.contains('/') { &path } else { crate::files::name(&path) };
            let is_match = matches(glob.trim_start_matches('/').as_bytes(), subject.as_bytes());
            let expected = is_match && (is_folder || !is_for_folders);
            prop_assert_eq!(IgnoreRules::parse(rule.as_bytes()).unwrap().ignores(&path, is_folder), expected);
        }

        #[test]
        fn any_short_rule_is_read_or_named(rule in r"[]\[!^*?\\/é a-]{0,8}") {
            if let Err(error) = IgnoreRules::parse(rule.as_bytes()) {
                prop_assert!(error.to_string().contains("helm does not take the rule"), "{error}");
            }
        }
    }
}
