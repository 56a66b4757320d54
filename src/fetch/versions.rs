//! Ranges of semantic versions, as Helm and Flux read them.

use semver::{Prerelease, Version};

use crate::yaml::{Diagnostic, Result};

/// The highest of these names that is a version in the range. A name may start with `v`.
pub fn highest<'a>(range: &str, names: impl IntoIterator<Item = &'a str>) -> Result<&'a str> {
    let mut highest = Highest::new(range);
    names.into_iter().for_each(|name| highest.offer(name, name));
    highest.finish().map(|(_, name)| name)
}

/// The same for names that come one by one, each with what belongs to it. It keeps only the best.
pub struct Highest<'a, T> {
    range: &'a str,
    alternatives: Option<Vec<Vec<Term>>>,
    best: Option<((Version, String), T)>,
    best_outside: Option<(Version, String)>,
}

impl<'a, T> Highest<'a, T> {
    pub fn new(range: &'a str) -> Self {
        Self { range, alternatives: range.split("||").map(terms).collect(), best: None, best_outside: None }
    }

    pub fn offer(&mut self, name: &str, item: T) {
        let Some(version) = version(name) else { return };
        let fits = self.alternatives.iter().flatten().any(|terms| {
            let takes_prereleases = terms.iter().any(|term| !term.least.pre.is_empty());
            (version.pre.is_empty() || takes_prereleases) && terms.iter().all(|term| term.holds(&version))
        });
        let rank = (version, name.to_owned());
        if !fits {
            self.best_outside = self.best_outside.take().max(Some(rank));
        } else if self.best.as_ref().is_none_or(|(best, _)| *best < rank) {
            self.best = Some((rank, item));
        }
    }

    pub fn finish(self) -> Result<(String, T)> {
        let range = self.range;
        if self.alternatives.is_none() {
            let error = Diagnostic::error(format!("`{range}` is not a range of versions"));
            return Err(error.help("write one like ^1.2 or >=1.0.0 <2.0.0"));
        }
        self.best.map(|((_, name), item)| (name, item)).ok_or_else(|| {
            let highest = self.best_outside.map(|(_, name)| format!("; the highest is {name}"));
            Diagnostic::error(format!("no version matches `{range}`{}", highest.unwrap_or_default()))
        })
    }
}

/// `_` stands for `+`, which a registry's tags cannot hold.
pub fn version(name: &str) -> Option<Version> {
    name.strip_prefix('v').unwrap_or(name).replace('_', "+").parse().ok()
}

/// An operator, and a version of which only the first `given` numbers were written.
struct Term {
    operator: &'static str,
    least: Version,
    given: usize,
}

const OPERATORS: [&str; 10] = [">=", "<=", "!=", "~>", ">", "<", "=", "~", "^", ""];

fn terms(text: &str) -> Option<Vec<Term>> {
    if let Some((from, to)) = text.split_once(" - ") {
        return Some(vec![Term::new(">=", from.trim())?, Term::new("<=", to.trim())?]);
    }
    let is_separator = |character: char| character == ',' || character.is_whitespace();
    let mut terms = Vec::new();
    let mut rest = text.trim_matches(is_separator);
    while !rest.is_empty() {
        let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator))?;
        let after = rest[operator.len()..].trim_start();
        let (version, after) = after.split_once(is_separator).unwrap_or((after, ""));
        terms.push(Term::new(operator, version)?);
        rest = after.trim_start_matches(is_separator);
    }
    (!terms.is_empty()).then_some(terms)
}

impl Term {
    fn new(operator: &'static str, text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
        let (numbers, pre) = text.split_once('-').unwrap_or((text, ""));
        let written = numbers.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*"));
        let numbers: Vec<u64> = written.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let number = |index| numbers.get(index).copied().unwrap_or_default();
        let least = Version { pre: Prerelease::new(pre).ok()?, ..Version::new(number(0), number(1), number(2)) };
        (numbers.len() <= 3).then_some(Self { operator, least, given: numbers.len() })
    }

    fn holds(&self, version: &Version) -> bool {
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let shares = |count: usize| numbers(version)[..count] == numbers(&self.least)[..count];
        let order = version.cmp_precedence(&self.least);
        let is_named = if self.given == 3 { order.is_eq() } else { shares(self.given) && order.is_ge() };
        match self.operator {
            ">=" => order.is_ge(),
            "<" => order.is_lt(),
            ">" => order.is_gt() && !is_named,
            "<=" => order.is_lt() || is_named,
            "!=" => !is_named,
            "~" | "~>" => order.is_ge() && shares(self.given.min(2)),
            "^" => {
                let zeros = numbers(&self.least).iter().take_while(|number| **number == 0).count();
                order.is_ge() && shares(self.given.min(zeros + 1))
            }
            _ => is_named,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn written_operators_mean_what_they_do_to_cargo(
            range in r"(\^|~|=|>|>=|<|<=)[0-2](\.[0-2]){0,2}",
            name in r"[0-2]\.[0-2]\.[0-2]",
        ) {
            let expected = semver::VersionReq::parse(&range).unwrap().matches(&name.parse().unwrap());
            prop_assert_eq!(highest(&range, [&*name]).is_ok(), expected);
        }
    }
}
