//! Picks the highest version in a range.

use semver::Version;

use crate::range::Range;
use crate::yaml::{Diagnostic, Result};

/// The highest of these tags that is a version in the range.
pub fn highest<'a>(range: &str, names: impl IntoIterator<Item = &'a str>) -> Result<&'a str> {
    let mut highest = Highest::new(range, tag_version);
    names.into_iter().for_each(|name| highest.offer(name, name));
    highest.finish().map(|(_, name)| name)
}

/// The same for names that come one by one, each with what belongs to it. It keeps only the best.
pub struct Highest<'a, T> {
    range: &'a str,
    parsed: Option<Range>,
    version_of: fn(&str) -> Option<Version>,
    best: Option<((Version, String), T)>,
    best_outside: Option<(Version, String)>,
}

impl<'a, T> Highest<'a, T> {
    /// A name of which `version_of` makes nothing is skipped.
    pub fn new(range: &'a str, version_of: fn(&str) -> Option<Version>) -> Self {
        Self { range, parsed: Range::parse(range), version_of, best: None, best_outside: None }
    }

    pub fn offer(&mut self, name: &str, item: T) {
        let Some(version) = (self.version_of)(name) else { return };
        let fits = self.parsed.as_ref().is_some_and(|range| range.contains(&version));
        let rank = (version, name.to_owned());
        if !fits {
            self.best_outside = self.best_outside.take().max(Some(rank));
        } else if self.best.as_ref().is_none_or(|(best, _)| *best < rank) {
            self.best = Some((rank, item));
        }
    }

    pub fn finish(self) -> Result<(String, T)> {
        let range = self.range;
        if self.parsed.is_none() {
            let error = Diagnostic::error(format!("`{range}` is not a range of versions"));
            return Err(error.help("write one like ^1.2 or >=1.0.0 <2.0.0"));
        }
        self.best.map(|((_, name), item)| (name, item)).ok_or_else(|| {
            let highest = self.best_outside.map(|(_, name)| format!("; the highest is {name}"));
            Diagnostic::error(format!("no version matches `{range}`{}", highest.unwrap_or_default()))
        })
    }
}

/// A tag needs all three numbers, since a date or a build number would be higher than any version. It may start with
/// `v`, and `_` stands for `+`, which a registry's tags cannot hold.
pub fn tag_version(name: &str) -> Option<Version> {
    name.strip_prefix('v').unwrap_or(name).replace('_', "+").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 11] = [
        "latest",
        "20240101",
        "0.0.3",
        "0.2.1",
        "0.3.0",
        "v1.2.3",
        "1.2.9",
        "1.9.0",
        "1.10.0_b",
        "2.0.0",
        "3.0.0-rc.1",
    ];

    #[test]
    fn a_range_picks_the_highest_version_in_it() {
        for (range, name) in [
            ("*", "2.0.0"),
            ("1.2.3", "v1.2.3"),
            ("v1.2", "1.2.9"),
            ("1.x", "1.10.0_b"),
            ("^1.2", "1.10.0_b"),
            ("^0.2", "0.2.1"),
            ("^0", "0.3.0"),
            ("^0.0.3", "0.0.3"),
            ("~1.2.3", "1.2.9"),
            (">= 1.0.0 < 1.10", "1.9.0"),
            (">1.0.0, <=1.2, !=1.2.9", "v1.2.3"),
            ("0.1 - 1.2", "1.2.9"),
            ("^0.2 || ~1.9", "1.9.0"),
            (">=1.0.0-0", "3.0.0-rc.1"),
        ] {
            assert_eq!(highest(range, NAMES).unwrap(), name, "{range}");
        }
        assert_eq!(highest(">2", NAMES).unwrap_err().message(), "no version matches `>2`; the highest is 3.0.0-rc.1");
        for range in ["", "main", ">=", "1.2.3.4", "1 ||"] {
            assert!(highest(range, NAMES).unwrap_err().message().contains("is not a range"), "{range}");
        }
    }
}
