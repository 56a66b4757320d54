//! The template functions on strings.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::data::{Budget, check_size};
use crate::convert::argo::nodes::normalized;
use crate::yaml::{Diagnostic, Result};
use crate::{files, range};

pub const NAMES: &str = "lower upper title trim nospace normalize slugify base dir ext clean b64enc b64dec sha256sum \
    trimPrefix trimSuffix trimAll contains hasPrefix hasSuffix split splitList semverCompare replace trunc substr \
    indent nindent regexMatch regexFind regexReplaceAll";

const SLUG_LENGTH: usize = 50;
const LARGEST_REGEX: usize = 256 << 10;

/// `None` if there is no such function for these arguments.
pub fn call(name: &str, arguments: &[Value], budget: &Budget) -> Result<Option<Value>> {
    use Value::{Number, String as Text};
    let count = |number: &serde_json::Number| usize::try_from(number.as_i64().unwrap_or_default()).ok();
    Ok(Some(match (name, arguments) {
        (_, [Text(text)]) => return Ok(of_one(name, text).map(Value::from)),
        ("regexMatch", [Text(pattern), Text(text)]) => regex(pattern, text, budget)?.is_match(text).into(),
        ("regexFind", [Text(pattern), Text(text)]) => {
            regex(pattern, text, budget)?.find(text).map_or("", |found| found.as_str()).into()
        }
        (_, [Text(part), Text(text)]) => return Ok(of_two(name, part, text)),
        ("regexReplaceAll", [Text(pattern), Text(text), Text(new)]) => {
            check_size((text.len() + 1) * new.len())?;
            regex(pattern, text, budget)?.replace_all(text, new).into()
        }
        ("replace", [Text(old), Text(new), Text(text)]) => {
            check_size(text.matches(old.as_str()).count() * new.len())?;
            text.replace(old, new).into()
        }
        ("trunc", [Number(length), Text(text)]) => {
            let length = length.as_i64().unwrap_or_default();
            let kept = (length.unsigned_abs() as usize).min(text.len());
            bytes(text, if length < 0 { text.len() - kept..text.len() } else { 0..kept })
        }
        ("substr", [Number(start), Number(end), Text(text)]) => {
            bytes(text, count(start).unwrap_or(0)..count(end).unwrap_or(text.len()).min(text.len()))
        }
        ("indent" | "nindent", [Number(width), Text(text)]) => {
            let width = count(width).unwrap_or(0);
            check_size(width.saturating_mul(text.matches('\n').count() + 1))?;
            let start = format!("\n{}", " ".repeat(width));
            format!("{}{}", &start[usize::from(name == "indent")..], text.replace('\n', &start)).into()
        }
        ("slugify", [Number(length), Text(text)]) => slug(text, count(length).unwrap_or(0), true).into(),
        ("slugify", [Number(length), Value::Bool(keeps_words), Text(text)]) => {
            slug(text, count(length).unwrap_or(0), *keeps_words).into()
        }
        _ => return Ok(None),
    }))
}

fn of_one(name: &str, text: &str) -> Option<String> {
    Some(match name {
        "lower" => text.to_lowercase(),
        "upper" => text.to_uppercase(),
        "title" => {
            let words = text.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_');
            words
                .flat_map(|word| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)))
                .collect()
        }
        "trim" => text.trim().to_owned(),
        "nospace" => text.replace(char::is_whitespace, ""),
        "normalize" => normalized(text),
        "slugify" => slug(text, SLUG_LENGTH, true),
        "base" if text.is_empty() => ".".to_owned(),
        "base" => files::name(text.trim_end_matches('/')).to_owned(),
        "dir" => files::join(".", &text[..text.rfind('/').map_or(0, |slash| slash + 1)]),
        "ext" => files::name(text).rsplit_once('.').map(|(_, extension)| format!(".{extension}")).unwrap_or_default(),
        "clean" => files::join(".", text),
        "b64enc" => BASE64_STANDARD.encode(text),
        "b64dec" => String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()?,
        "sha256sum" => hex::encode(Sha256::digest(text)),
        _ => return None,
    })
}

fn of_two(name: &str, part: &str, text: &str) -> Option<Value> {
    // An empty separator splits into letters, with nothing before the first.
    let pieces = || text.split(part).filter(|piece| !part.is_empty() || !piece.is_empty());
    Some(match name {
        "trimPrefix" => text.strip_prefix(part).unwrap_or(text).into(),
        "trimSuffix" => text.strip_suffix(part).unwrap_or(text).into(),
        "trimAll" => {
            let letters: std::collections::HashSet<_> = part.chars().collect();
            text.trim_matches(|letter| letters.contains(&letter)).into()
        }
        "contains" => text.contains(part).into(),
        "hasPrefix" => text.starts_with(part).into(),
        "hasSuffix" => text.ends_with(part).into(),
        "splitList" => pieces().collect(),
        "split" => {
            pieces().enumerate().map(|(at, piece)| (format!("_{at}"), piece.into())).collect::<Map<_, _>>().into()
        }
        "semverCompare" => range::Range::parse(part)?.contains(&range::chart_version(text)?).into(),
        _ => return None,
    })
}

/// Go counts bytes, even within a letter.
fn bytes(text: &str, range: std::ops::Range<usize>) -> Value {
    String::from_utf8_lossy(text.as_bytes().get(range).unwrap_or_default()).into()
}

fn regex(pattern: &str, text: &str, budget: &Budget) -> Result<Regex> {
    // Compiling one takes far longer than any other step.
    budget.spend(4096 + pattern.len() * (64 + text.len()))?;
    let built = RegexBuilder::new(pattern).size_limit(LARGEST_REGEX).build();
    built.map_err(|_| Diagnostic::error(format!("`{pattern:.60}` is not a valid regular expression, or too large")))
}

/// A length of 0 is no limit.
fn slug(text: &str, length: usize, keeps_words: bool) -> String {
    let name = normalized(text);
    let slug = name.split(['-', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if length == 0 || slug.len() <= length {
        return slug;
    }
    let end = if keeps_words { slug[..=length].rfind('-').unwrap_or(length) } else { length };
    slug[..end].to_owned()
}
