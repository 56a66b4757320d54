//! Versions and ranges of them, as Helm and Flux read them. Both use Masterminds' library, whose rules these are.

use semver::{BuildMetadata, Prerelease, Version};

/// A chart's version. Unlike a semantic version it can have a `v`, leading zeros, and fewer than three numbers.
pub fn chart_version(text: &str) -> Option<Version> {
    let (version, wildcards) = Partial::parse(text)?;
    (wildcards == 0).then_some(version.least)
}

/// Alternatives, each of which holds if all its terms do.
pub struct Range(Vec<Vec<Term>>);

impl Range {
    pub fn parse(text: &str) -> Option<Self> {
        text.split("||").map(terms).collect::<Option<_>>().map(Self)
    }

    /// A pre-release counts only for an alternative that names one.
    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().any(|terms| {
            let takes_prereleases = terms.iter().any(|term| !term.version.least.pre.is_empty());
            (version.pre.is_empty() || takes_prereleases) && terms.iter().all(|term| term.holds(version))
        })
    }
}

/// Whether both can be read, and the chart's version is in the range.
pub fn is_in_range(version: &str, range: &str) -> bool {
    chart_version(version).zip(Range::parse(range)).is_some_and(|(version, range)| range.contains(&version))
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// No spelling comes after one that it starts with.
const OPERATORS: [(&str, Operator); 12] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::NotEqual),
    ("~>", Operator::Tilde),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Equal),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    ("", Operator::Equal),
];

struct Term {
    operator: Operator,
    version: Partial,
}

/// A version of which only the first `given` numbers were written.
struct Partial {
    least: Version,
    given: usize,
}

fn is_separator(character: char) -> bool {
    character == ',' || character.is_whitespace()
}

fn terms(text: &str) -> Option<Vec<Term>> {
    let mut terms = Vec::new();
    let mut rest = text.trim_matches(is_separator);
    while !rest.is_empty() {
        let (spelling, operator) = OPERATORS.into_iter().find(|(spelling, _)| rest.starts_with(spelling))?;
        let (version, after) = take_version(&rest[spelling.len()..])?;
        rest = after;
        match after.trim_start().strip_prefix('-') {
            Some(after) if spelling.is_empty() && after.starts_with(char::is_whitespace) => {
                let (last, after) = take_version(after)?;
                terms.push(Term { operator: Operator::AtLeast, version });
                terms.push(Term { operator: Operator::AtMost, version: last });
                rest = after;
            }
            _ => terms.push(Term { operator, version }),
        }
        rest = rest.trim_start_matches(is_separator);
    }
    (!terms.is_empty()).then_some(terms)
}

/// The version at the start, and what follows it.
fn take_version(text: &str) -> Option<(Partial, &str)> {
    let text = text.trim_start();
    let (word, rest) = text.split_at(text.find(is_separator).unwrap_or(text.len()));
    Some((Partial::parse(word)?.0, rest))
}

impl Partial {
    /// Also says how many parts are a wildcard or come after one.
    fn parse(text: &str) -> Option<(Self, usize)> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) = split_suffix(text, '+')?;
        let (text, pre) = split_suffix(text, '-')?;
        let written = text.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*"));
        let numbers: Vec<u64> = written.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let given = numbers.len();
        let number = |index| numbers.get(index).copied().unwrap_or_default();
        let least = Version {
            pre: Prerelease::new(pre).ok()?,
            build: BuildMetadata::new(build).ok()?,
            ..Version::new(number(0), number(1), number(2))
        };
        (given <= 3).then(|| (Self { least, given }, text.split('.').count() - given))
    }
}

/// `None` if nothing follows the mark.
fn split_suffix(text: &str, mark: char) -> Option<(&str, &str)> {
    match text.split_once(mark) {
        Some((_, "")) => None,
        found => Some(found.unwrap_or((text, ""))),
    }
}

impl Term {
    fn holds(&self, version: &Version) -> bool {
        let Partial { least, given } = &self.version;
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let by_first = |count: usize| numbers(version)[..count].cmp(&numbers(least)[..count]);
        let order = version.cmp_precedence(least);
        // With an operator that needs a number, `*` counts as zeros.
        match (self.operator, *given) {
            (Operator::AtLeast, _) => order.is_ge(),
            (Operator::Below, _) => order.is_lt(),
            (Operator::Above, 0 | 3) => order.is_gt(),
            (Operator::Above, given) => by_first(given).is_gt(),
            (Operator::AtMost, 3) => order.is_le(),
            (Operator::AtMost, 1) => by_first(1).is_le(),
            (Operator::AtMost, _) => by_first(2).is_le(),
            (Operator::NotEqual, 1) => by_first(1).is_ne(),
            (Operator::NotEqual, 2) => by_first(2).is_ne() || version.pre != least.pre,
            (Operator::NotEqual, _) => order.is_ne(),
            (Operator::Equal, 3) => order.is_eq(),
            (Operator::Tilde, 3) if numbers(least) == [0; 3] => order.is_ge(),
            (Operator::Equal | Operator::Tilde, given) => order.is_ge() && by_first(given.min(2)).is_eq(),
            (Operator::Caret, given) => {
                let zeros = numbers(least).iter().take_while(|number| **number == 0).count();
                let fixed = if given == 0 { 3 } else { given.min(zeros + 1) };
                order.is_ge() && by_first(fixed).is_eq()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_chart_can_have_a_version_that_is_not_semantic() {
        for (text, read) in [
            ("2025.01.05", Some("2025.1.5")),
            ("v1.10", Some("1.10.0")),
            ("7-rc.1+b", Some("7.0.0-rc.1+b")),
            ("1.x", None),
            ("1.2.3.4", None),
            ("1.2.3-", None),
            ("1.2.3-01", None),
            ("1..3", None),
            ("99999999999999999999", None),
            ("", None),
        ] {
            assert_eq!(chart_version(text).map(|version| version.to_string()).as_deref(), read, "{text}");
        }
    }

    #[test]
    fn each_form_has_what_is_in_it_and_what_is_just_outside() {
        for (range, inside, outside) in [
            ("=>1.2", "1.2.0", "1.1.9"),
            ("=<1.2", "1.2.9", "1.3.0"),
            ("1.0 - 1.6, !=1.5.0", "1.6.9", "1.5.0"),
            ("!=1.5.0, 1.0 - 1.6", "1.0.0", "1.7.0"),
            ("1 - 2 || 4 - 5", "5.9.0", "3.0.0"),
            (">1.2", "1.3.0", "1.2.9"),
            (">1.2-0", "1.3.0-rc.1", "1.2.9"),
            ("!=1.x", "2.0.0", "1.9.0"),
            ("~2025.01", "2025.1.9", "2025.02.0"),
            ("^0.0", "0.0.9", "0.1.0"),
            ("1.2.3+a", "1.2.3+b", "1.2.3-a"),
            (">=1.0.0-0 <2 || >=3", "1.1.0-rc.1", "3.1.0-rc.1"),
        ] {
            assert!(is_in_range(inside, range) && !is_in_range(outside, range), "{range}");
        }
        for text in ["", "main", ">=", "1.2.3.4", "1 ||", ">=1 - 2", "1 -", "1 -2", "1 - 2 - 3", ">=1<2"] {
            assert!(Range::parse(text).is_none(), "{text}");
        }
    }

    const PARTIAL: &str = r"[0-2](\.[0-2]){0,2}";
    const VERSION: &str = r"[0-2]\.[0-2]\.[0-2]";
    const TERM: &str = r"(\^|~|=|!=|>|>=|<|<=)?[0-2](\.[0-2]){0,2}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn written_operators_mean_what_they_do_to_cargo(
            range in r"(\^|~|=|>|>=|<|<=)[0-2](\.[0-2]){0,2}",
            version in VERSION,
        ) {
            prop_assume!(range != "~0.0.0");
            let expected = semver::VersionReq::parse(&range).unwrap().matches(&version.parse().unwrap());
            prop_assert_eq!(is_in_range(&version, &range), expected);
        }

        #[test]
        fn terms_combine_as_in_logic(one in TERM, other in TERM, version in VERSION) {
            let has = |range: &str| is_in_range(&version, range);
            prop_assert_eq!(has(&format!("{one}, {other}")), has(&one) && has(&other));
            prop_assert_eq!(has(&format!("{one} {other}")), has(&one) && has(&other));
            prop_assert_eq!(has(&format!("{one}||{other}")), has(&one) || has(&other));
        }

        #[test]
        fn a_dash_is_two_terms_wherever_it_stands(from in PARTIAL, to in PARTIAL, other in TERM, version in VERSION) {
            let expected = is_in_range(&version, &format!(">={from}, <={to}, {other}"));
            prop_assert_eq!(is_in_range(&version, &format!("{from} - {to}, {other}")), expected);
            prop_assert_eq!(is_in_range(&version, &format!("{other}, {from} - {to}")), expected);
        }

        #[test]
        fn leading_zeros_change_nothing(range in TERM, version in VERSION) {
            let padded = |text: &str| text.replace('.', ".0");
            prop_assert_eq!(is_in_range(&padded(&version), &padded(&range)), is_in_range(&version, &range));
        }

        #[test]
        fn a_version_that_can_be_read_is_a_range_that_holds_it(text in r"[v0-2][0-2.+é x*-]{0,6}") {
            prop_assert_eq!(is_in_range(&text, &text), chart_version(&text).is_some());
        }
    }
}
