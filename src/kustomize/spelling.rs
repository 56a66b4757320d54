//! How a scalar was written, which kustomize goes by in places: an annotation `1.10` is the text "1.10".
//!
//! The tree does not keep spellings, so they are looked up at the node's origin, in the few places that need one.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use smol_str::{SmolStr, ToSmolStr};

use crate::yaml::{Flavor, Node, Value, resolve};

/// How far to look for a value. Minified JSON is one line, which must not be scanned once for each.
const MAX_ENTRY_BYTES: usize = 1024;

/// Where a scalar that is on its key's or dash's line is in its file. Block text gives the range of its `|`.
pub fn range(node: &Node) -> Option<Range<usize>> {
    let text = &node.origin.file()?.text;
    let ahead = text.get(node.origin.offset()..)?;
    let line = ahead[..ahead.floor_char_boundary(MAX_ENTRY_BYTES)].split(['\n', '\r']).next()?;
    let after_first = &line[token_length(line)..];
    let rest = match line.strip_prefix("- ") {
        Some(item) => item,
        None => after_first.trim_start().strip_prefix(':').unwrap_or(line),
    };
    let start = node.origin.offset() + line.len() - rest.trim_start().len();
    Some(start..start + token_length(rest.trim_start()))
}

fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    if let Some(quote @ (b'"' | b'\'')) = bytes.first() {
        let mut index = 1;
        while let Some(byte) = bytes.get(index) {
            let is_escape = if *quote == b'"' { *byte == b'\\' } else { bytes[index..].starts_with(b"''") };
            if byte == quote && !is_escape {
                return index + 1;
            }
            index += 1 + usize::from(is_escape);
        }
        return bytes.len();
    }
    let ends =
        |at: &usize| matches!(bytes[*at..], [b',' | b']' | b'}', ..] | [b':'] | [b':', b' ', ..] | [b' ', b'#', ..]);
    text[..(0..bytes.len()).find(ends).unwrap_or(bytes.len())].trim_end().len()
}

fn written(node: &Node) -> Option<&str> {
    node.origin.file()?.text.get(range(node)?)
}

/// A scalar's text as it was written. A container has none.
pub fn text(node: &Node) -> SmolStr {
    match &node.value {
        Value::Str(text) => text.clone(),
        Value::Seq(_) | Value::Map(_) => SmolStr::default(),
        value => match written(node).filter(|written| resolve(written, Flavor::Kubectl) == *value) {
            Some(written) => written.into(),
            None => value.to_smolstr(),
        },
    }
}

/// Whether a string was written so that it could be nothing else.
pub fn is_quoted(node: &Node) -> bool {
    node.as_str().is_some_and(|text| {
        resolve(text, Flavor::Kubectl).as_str().is_none()
            || written(node).is_some_and(|written| written.starts_with(['"', '\'', '|', '>']))
    })
}

/// Whether a string starts on the line below its key.
pub fn is_block(node: &Node) -> bool {
    written(node).is_some_and(|written| written.starts_with(['|', '>']))
}

pub fn is_folded(node: &Node) -> bool {
    written(node).is_some_and(|written| written.starts_with('>'))
}

/// Turns every value of a map into its text, as labels and annotations must be.
pub fn stringify(map: &mut Node) {
    if map.entries().any(|(_, value)| value.as_str().is_none()) {
        for value in map.make_map().values_mut() {
            value.value = text(value).into();
        }
    }
}

/// Rewrites the dates and times that have no quotes in the form of RFC 3339. Annotations are left alone.
pub fn expand_timestamps(node: &mut Node) {
    match &node.value {
        Value::Str(text) if text.as_bytes().get(4) == Some(&b'-') && text.starts_with(|c: char| c.is_ascii_digit()) => {
            if written(node) == Some(text)
                && let Some(expanded) = timestamp(text)
            {
                node.value = expanded.into();
            }
        }
        Value::Seq(_) => node.as_seq_mut().into_iter().flatten().for_each(expand_timestamps),
        Value::Map(_) => {
            let entries = node.make_map().iter_mut().filter(|(key, _)| key.as_str() != Some("annotations"));
            for (_, value) in entries {
                expand_timestamps(value);
            }
        }
        _ => {}
    }
}

fn timestamp(text: &str) -> Option<String> {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let clock = r"([Tt ])(\d\d?):(\d\d?):(\d\d?)(\.\d+)?(Z|[-+]\d\d:\d\d)?";
        Regex::new(&format!(r"(?-u)^(\d{{4}})-(\d\d?)-(\d\d?)(?:{clock})?$")).ok()
    });
    let found = PATTERN.as_ref()?.captures(text)?;
    let part = |index| found.get(index).map_or("", |part| part.as_str());
    // A time has a zone if, and only if, it follows a `T`.
    if part(4).eq_ignore_ascii_case("T") == part(9).is_empty() {
        return None;
    }
    let [year, month, day, hour, minute, second] = [1, 2, 3, 5, 6, 7].map(part);
    let moment = format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{minute:0>2}:{second:0>2}");
    // The parser knows no year before 1970, and these two differ in their leap day.
    let like_year = if year.parse::<u32>().ok()?.is_multiple_of(4) { "2000" } else { "2001" };
    humantime::parse_rfc3339_weak(&format!("{like_year}{}", &moment[4..])).ok()?;
    let fraction = part(8).trim_end_matches('0').trim_end_matches('.');
    let zone = if matches!(part(9), "" | "+00:00" | "-00:00") { "Z" } else { part(9) };
    Some(format!("{moment}{fraction}{zone}"))
}
