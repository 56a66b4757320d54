//! Keeps values that came from Secrets out of errors and warnings.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

use super::Input;
use crate::yaml::{Diagnostic, Node, Value, text};

const MASK: &str = "(secret)";

/// Shorter text is masked only where it stands alone, since it is also part of ordinary words.
const SHORTEST_DISTINCT: usize = 4;

pub fn scrub(input: &Input, generated: &[String], diagnostics: &mut [Diagnostic]) {
    if diagnostics.is_empty() {
        return;
    }
    let layers = input.values.iter().chain(input.sources.iter().flat_map(|source| &source.values));
    let mut spellings = BTreeSet::new();
    for document in layers.filter(|layer| layer.is_secret).flat_map(|layer| layer.read().unwrap_or_default()) {
        collect(&document, &mut spellings);
    }
    generated.iter().for_each(|text| collect(&Value::from(text.as_str()).into(), &mut spellings));
    spellings.remove("");
    if spellings.is_empty() {
        return;
    }
    let finder = AhoCorasick::builder().ascii_case_insensitive(true).build(&spellings);
    for diagnostic in diagnostics {
        diagnostic.scrub(&|text| finder.as_ref().map_or_else(|_| MASK.to_owned(), |finder| mask(finder, text)));
    }
}

/// Every way in which a message is likely to spell the values below a node.
fn collect(node: &Node, spellings: &mut BTreeSet<String>) {
    match &node.value {
        Value::Null | Value::Bool(_) => {}
        Value::Seq(items) => items.iter().for_each(|item| collect(item, spellings)),
        Value::Map(map) => map.values().for_each(|value| collect(value, spellings)),
        scalar => {
            let whole = scalar.to_string();
            for line in whole.lines().map(str::trim) {
                let json = serde_json::Value::from(line).to_string();
                spellings.insert(json[1..json.len() - 1].to_owned());
                spellings.insert(line.escape_debug().to_string());
                spellings.insert(line.replace('\'', "''"));
                spellings.insert(line.to_owned());
            }
            let bytes = text::to_bytes(&whole);
            spellings.extend(base64_spellings(&bytes));
            spellings.insert(hex::encode(bytes));
        }
    }
}

/// The value encoded by itself, and the digits that it decides wherever it stands in a longer text, such as
/// `user:password`.
fn base64_spellings(bytes: &[u8]) -> impl Iterator<Item = String> {
    let groups = (0..3).filter_map(|skipped| bytes.get(skipped..)).map(|rest| &rest[..rest.len() / 3 * 3]);
    let pieces = std::iter::once(bytes).chain(groups);
    pieces.flat_map(|piece| [BASE64_STANDARD_NO_PAD.encode(piece), BASE64_URL_SAFE_NO_PAD.encode(piece)])
}

fn mask(finder: &AhoCorasick, text: &str) -> String {
    let is_word = |character: Option<char>| character.is_some_and(char::is_alphanumeric);
    let stands_alone =
        |at: &Range<usize>| !is_word(text[..at.start].chars().next_back()) && !is_word(text[at.end..].chars().next());
    let found = finder.find_overlapping_iter(text).map(|found| found.range());
    let mut found: Vec<_> = found.filter(|at| at.len() >= SHORTEST_DISTINCT || stands_alone(at)).collect();
    found.sort_by_key(|at| at.start);

    let (mut masked, mut done) = (String::new(), 0);
    for at in found {
        if at.start >= done {
            masked.extend([&text[done..at.start], MASK]);
        }
        done = done.max(at.end);
    }
    masked + &text[done..]
}
