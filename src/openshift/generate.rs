//! `generate: expression`: text from a pattern such as `[a-zA-Z0-9]{16}`.
//!
//! The characters come from a keyed digest and not from chance, so a value is the same on every render without
//! being stored. A change to how they are drawn changes every generated password. A test pins it.

use crate::yaml::{Diagnostic, Result};

/// As in OpenShift.
const LONGEST_RUN: usize = 255;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const DIGITS: &str = "0123456789";
const SYMBOLS: &str = "~!@#$%^&*()-_+={}[]\\|<,>.?/\"';:`";
const CLASSES: [(char, &[&str]); 4] =
    [('w', &[LETTERS, DIGITS, "_"]), ('d', &[DIGITS]), ('a', &[LETTERS, DIGITS]), ('A', &[SYMBOLS])];

/// An unguessable number for a parameter's name, its pattern and a position in its value.
pub type Entropy<'a> = dyn Fn(&str, &str, usize) -> Result<u64> + 'a;

pub fn expand(name: &str, pattern: &str, entropy: &Entropy<'_>) -> Result<String> {
    let mut out = String::new();
    let mut rest = pattern;
    while let Some((literal, after)) = rest.split_once('[') {
        out.push_str(literal);
        let run = after.split_once("]{").and_then(|(class, after)| Some((class, after.split_once('}')?)));
        let Some((class, (length, after))) = run.filter(|(class, _)| !class.contains('[')) else {
            out.push('[');
            rest = after;
            continue;
        };
        let length = length.parse().ok().filter(|length| (1..=LONGEST_RUN).contains(length));
        let length = length
            .ok_or_else(|| Diagnostic::error(format!("a length in `{pattern}` must be from 1 to {LONGEST_RUN}")))?;
        let alphabet = alphabet(class).ok_or_else(|| {
            Diagnostic::error(format!("`[{class}]` is not a valid class"))
                .help(r"use ranges such as a-z, or \w, \d, \a and \A")
        })?;
        for _ in 0..length {
            out.push(alphabet[(entropy(name, pattern, out.len())? % alphabet.len() as u64) as usize]);
        }
        rest = after;
    }
    Ok(out + rest)
}

fn alphabet(class: &str) -> Option<Vec<char>> {
    let symbols: Vec<char> = class.chars().collect();
    let mut alphabet = Vec::new();
    let mut rest = &symbols[..];
    loop {
        rest = match rest {
            [] => break,
            ['\\', name, rest @ ..] => {
                alphabet.extend(CLASSES.iter().find(|(own, _)| own == name)?.1.iter().flat_map(|part| part.chars()));
                rest
            }
            [first, '-', last, ..] if first > last || !last.is_ascii() => return None,
            [first, '-', last, rest @ ..] => {
                alphabet.extend(*first..=*last);
                rest
            }
            [single, rest @ ..] => {
                alphabet.push(*single);
                rest
            }
        };
    }
    alphabet.sort_unstable();
    alphabet.dedup();
    Some(alphabet).filter(|alphabet| !alphabet.is_empty())
}
