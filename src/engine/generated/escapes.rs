//! Follows a Secret's generated key into the texts that hold it escaped: a URL, JSON or YAML. It is pure.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::fields::Field;
use super::hashes::is_digest;
use super::parts::{self, Kind};

/// A shorter text can be part of another by chance.
const MIN_BYTES: usize = 8;
/// Each is looked for in every field.
const MAX_PASSWORDS: usize = 64;
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// As it is, and as `quote`, `toJson`, `urlquery` and `toYaml` write it.
fn forms(text: &str) -> [String; 5] {
    let quoted = text.replace('\\', r"\\").replace('"', r#"\""#);
    let json = quoted.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
    let query = utf8_percent_encode(text, UNRESERVED).to_string().replace("%20", "+");
    [text.to_owned(), quoted, json, query, format!("'{}'", text.replace('\'', "''"))]
}

/// The fields, with the value that such a key will have in the place of its escaped copies.
pub fn settle(fields: &[Field]) -> Vec<Field> {
    let is_password = |field: &&Field| {
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let needs_escaping = ![&field.fresh, &field.again].into_iter().chain(&field.live).all(|text| is_plain(text));
        let is_whole = || {
            parts::split(&field.fresh, &field.again, None)
                .iter()
                .any(|it| it.kind == Kind::Random && it.fresh == field.fresh)
        };
        field.key.is_some()
            && field.fresh.len() >= MIN_BYTES
            && needs_escaping
            && !is_digest(&field.fresh)
            && is_whole()
    };
    let mut settled = fields.to_vec();
    for password in fields.iter().filter(is_password).take(MAX_PASSWORDS) {
        let is_renewed = fields.iter().any(|field| field.is_renewed && field.fresh.contains(&password.fresh));
        let Some(value) = (if is_renewed { Some(&password.fresh) } else { password.live.as_ref() }) else { continue };
        let all = [&password.fresh, &password.again, value].map(|text| forms(text));
        for field in settled.iter_mut().filter(|field| field.fresh != password.fresh) {
            if let Some(texts) = substituted(field, &all) {
                (field.fresh, field.again) = texts;
            }
        }
    }
    settled
}

/// A text that needs no escaping does not show which is used, and `toYaml` chooses for each. So every way is tried.
fn substituted(field: &Field, [fresh, again, value]: &[[String; 5]; 3]) -> Option<(String, String)> {
    let found =
        |forms: &[String], text: &str| (0..forms.len()).filter(|at| text.contains(&forms[*at])).collect::<Vec<_>>();
    let live = field.live.as_deref().unwrap_or_default();
    let mut ways = Vec::new();
    for one in found(fresh, &field.fresh) {
        for other in found(again, &field.again) {
            for new in found(value, live).into_iter().chain([one]) {
                let texts =
                    (field.fresh.replace(&fresh[one], &value[new]), field.again.replace(&again[other], &value[new]));
                let length = fresh[one].len() + value[new].len();
                let rank = (texts.0 == live, texts.0 == texts.1, live.contains(&value[new]), length, one == new);
                ways.push((rank, texts));
            }
        }
    }
    // Of equals, the plainest.
    ways.into_iter().rev().max_by_key(|(rank, _)| *rank).map(|(_, texts)| texts)
}
