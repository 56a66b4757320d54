//! The forms of `${NAME}`. They look like the shell's, and mean what they mean to Flux.

use crate::engine::glob;
use crate::yaml::{Diagnostic, Result};

const MAX_DEPTH: usize = 32;
/// How much all the replacements in one text may come to.
const MAX_BYTES: usize = 8 << 20;

/// One `${...}` that was met.
pub struct Use<'a> {
    pub name: &'a str,
    /// Whether its value shows in the result: it has no default, and is in no default that was passed over.
    pub is_needed: bool,
    pub result: String,
}

/// Gives a variable's value. The flag says whether the text has a default for it.
pub type Lookup<'a> = dyn Fn(&str, bool) -> String + 'a;

/// No error quotes the text.
pub fn expand<'a>(text: &'a str, lookup: &Lookup<'_>) -> Result<(String, Vec<Use<'a>>)> {
    let mut expander = Expander { rest: text, lookup, uses: Vec::new(), depth: 0, room: MAX_BYTES };
    let mut output = String::with_capacity(text.len());
    while let Some((plain, rest)) = expander.rest.split_once('$') {
        output.push_str(plain);
        expander.rest = rest;
        if expander.eat("{") {
            output += &expander.variable()?;
        } else {
            expander.eat("$");
            output.push('$');
        }
    }
    Ok((output + expander.rest, expander.uses))
}

struct Expander<'a, 'b> {
    rest: &'a str,
    lookup: &'b Lookup<'b>,
    uses: Vec<Use<'a>>,
    depth: usize,
    room: usize,
}

fn malformed() -> Diagnostic {
    Diagnostic::error("`${` starts no valid substitution").help("write `$${` for the text itself")
}

fn too_large() -> Diagnostic {
    Diagnostic::error(format!("the substitutions in one object are past the limit of {} MiB", MAX_BYTES >> 20))
}

impl<'a> Expander<'a, '_> {
    fn eat(&mut self, token: &str) -> bool {
        self.one_of(&[token]).is_some()
    }

    fn one_of<'t>(&mut self, tokens: &[&'t str]) -> Option<&'t str> {
        let token = tokens.iter().find(|token| self.rest.starts_with(**token))?;
        self.rest = &self.rest[token.len()..];
        Some(token)
    }

    /// Skips one or more of the character.
    fn separator(&mut self, character: char) -> bool {
        let is_there = self.rest.starts_with(character);
        self.rest = self.rest.trim_start_matches(character);
        is_there
    }

    /// Reads from after a `${` to after its `}`.
    fn variable(&mut self) -> Result<String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Diagnostic::error(format!("substitutions are nested more than {MAX_DEPTH} deep")));
        }
        let wants_length = self.eat("#");
        let end = self.rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(self.rest.len());
        let name = &self.rest[..end];
        self.rest = &self.rest[end..];
        // To Flux, all of these give a default, also those that mean something else to the shell.
        let has_default = !wants_length && self.one_of(&[":=", ":-", ":?", ":+", "="]).is_some();
        let value = (self.lookup)(name, has_default);
        let result = match value {
            _ if name.is_empty() => return Err(malformed()),
            value if wants_length => value.len().to_string(),
            value if has_default => self.or_default(value)?,
            value => self.edited(value)?,
        };
        if !self.eat("}") {
            return Err(malformed());
        }
        self.depth -= 1;
        self.room = self.room.checked_sub(result.len()).ok_or_else(too_large)?;
        self.uses.push(Use { name, is_needed: !has_default, result: result.clone() });
        Ok(result)
    }

    fn or_default(&mut self, value: String) -> Result<String> {
        let first = self.uses.len();
        let mut default = String::new();
        while !self.rest.starts_with('}') {
            default += &self.argument("}", false)?;
        }
        if value.is_empty() {
            return Ok(default);
        }
        for inner in &mut self.uses[first..] {
            inner.is_needed = false;
        }
        Ok(value)
    }

    fn edited(&mut self, value: String) -> Result<String> {
        const OPERATORS: [&str; 15] =
            [",,", "^^", ",^", "^,", ",", "^", "##", "#", "%%", "%", "//", "/#", "/%", "/", ":"];
        let Some(operator) = self.one_of(&OPERATORS) else { return Ok(value) };
        let first = value.chars().next().map_or(0, char::len_utf8);
        let reversed = |text: &str| text.chars().rev().collect::<String>();
        Ok(match operator {
            ",," => value.to_lowercase(),
            "^^" => value.to_uppercase(),
            "," => value[..first].to_lowercase() + &value[first..],
            "^" => value[..first].to_uppercase() + &value[first..],
            ",^" | "^," => value,
            "#" | "##" => without_prefix(&value, &self.argument("}", false)?, operator == "##").to_owned(),
            // The pattern is reversed too, so in Flux a class such as `[ab]` never matches at the end.
            "%" | "%%" => {
                reversed(without_prefix(&reversed(&value), &reversed(&self.argument("}", false)?), operator == "%%"))
            }
            ":" => self.part(value)?,
            _ => self.replaced(value, operator)?,
        })
    }

    /// Counts bytes. What is no number leaves the value whole.
    fn part(&mut self, value: String) -> Result<String> {
        let start = self.argument(":}", false)?.parse::<isize>();
        let length = if self.separator(':') { self.argument("}", false)?.parse() } else { Ok(isize::MAX) };
        let (Ok(start), Ok(length)) = (start, length) else { return Ok(value) };
        let length = usize::try_from(length).map_err(|_| Diagnostic::error("a substring's length is negative"))?;
        let start = usize::try_from(start).unwrap_or_else(|_| value.len().saturating_add_signed(start));
        let rest = value.as_bytes().get(start..).unwrap_or_default();
        Ok(String::from_utf8_lossy(&rest[..length.min(rest.len())]).into_owned())
    }

    fn replaced(&mut self, value: String, operator: &str) -> Result<String> {
        let old = self.argument("/", true)?;
        if !self.separator('/') {
            return Err(malformed());
        }
        let new = if self.rest.starts_with('}') { None } else { Some(self.argument("}", true)?) };
        let replaced = match (operator, new.as_deref()) {
            ("/#", Some(new)) => value.strip_prefix(&old).map(|rest| format!("{new}{rest}")),
            ("/%", Some(new)) => value.strip_suffix(&old).map(|rest| format!("{rest}{new}")),
            ("/", new) => Some(value.replacen(&old, new.unwrap_or_default(), 1)),
            ("//", new) => {
                let new = new.unwrap_or_default();
                if value.matches(&old).count().saturating_mul(new.len()) > self.room {
                    return Err(too_large());
                }
                Some(value.replace(&old, new))
            }
            _ => None,
        };
        Ok(replaced.unwrap_or(value))
    }

    /// One variable, or some text up to a variable or one of `stops`.
    fn argument(&mut self, stops: &str, has_escapes: bool) -> Result<String> {
        if self.eat("${") {
            return self.variable();
        }
        let mut text = String::new();
        while let Some(next) = self.rest.chars().next().filter(|next| !stops.contains(*next)) {
            if self.rest.starts_with("${") {
                break;
            }
            if has_escapes && let Some(escape) = self.one_of(&["$$", "\\/", "\\\\"]) {
                text.push_str(&escape[1..]);
                continue;
            }
            text.push(next);
            self.rest = &self.rest[next.len_utf8()..];
        }
        if text.is_empty() { Err(malformed()) } else { Ok(text) }
    }
}

/// An empty prefix does not count as a match.
fn without_prefix<'a>(value: &'a str, pattern: &str, is_longest: bool) -> &'a str {
    let mut ends = value.char_indices().map(|(at, character)| at + character.len_utf8());
    let is_match = |end: &usize| glob::matches(pattern, &value[..*end]);
    let end = if is_longest { ends.rfind(is_match) } else { ends.find(is_match) };
    &value[end.unwrap_or(0)..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn expanded(text: &str) -> Result<String> {
        let lookup = |name: &str, _| match name {
            "A" => "a.b/a.B".to_owned(),
            "N" => "2".to_owned(),
            "U" => "éa".to_owned(),
            "BIG" => "x".repeat(1 << 20),
            _ => String::new(),
        };
        expand(text, &lookup).map(|(text, _)| text)
    }

    /// The right sides are what `flux envsubst` prints.
    #[test]
    fn each_form_gives_what_flux_gives() {
        for (text, expected) in [
            ("$A $$ $${A} $$${N} $", "$A $ ${A} $2 $"),
            ("${X:=d} ${X:-d} ${X=d} ${X:?d} ${X:+d} ${N:+d} ${X:=}", "d d d d d 2 "),
            ("${X:=a${N}$$b}", "a2$$b"),
            ("${#U} ${U^} ${A^^} ${A,,} ${A^,}", "3 Éa A.B/A.B a.b/a.b a.b/a.B"),
            ("${A:2} ${A:${N}:1} ${A:9} ${A: -1} ${A:1:99}", "b/a.B b  a.b/a.B .b/a.B"),
            ("${A#*.} ${A##*.} ${A%.*} ${A%%.*} ${A#*} ${A%[B]}", "b/a.B B a.b/a a .b/a.B a.b/a.B"),
            (
                r"${A/a/x} ${A//a/} ${A/\//-} ${A/#a/x} ${A/%B/x} ${A/#a/}",
                "x.b/a.B .b/.B a.b-a.B x.b/a.B a.b/a.x a.b/a.B",
            ),
        ] {
            assert_eq!(expanded(text).unwrap(), expected);
        }
    }

    #[test]
    fn what_flux_refuses_and_what_is_too_much_are_errors() {
        let deep = format!("{}x{}", "${X:=".repeat(33), "}".repeat(33));
        let long = "${BIG}".repeat(9);
        for text in [
            "${",
            "${}",
            "${a.b}",
            "${A-d}",
            "${A#}",
            "${A/a}",
            "${A#a${N}}",
            "${A:1:-1}",
            "${BIG//x/${BIG}}",
            &deep,
            &long,
        ] {
            assert!(expanded(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn no_text_panics_and_doubled_dollars_protect_any(text in r"(\$\{[AUX]|[$}}:=/#%^,*\[\]\\1é-]){0,12}") {
            let _ = expanded(&text);
            prop_assert_eq!(expanded(&text.replace('$', "$$")).unwrap(), text);
        }
    }
}
