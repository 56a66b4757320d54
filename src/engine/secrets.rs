//! Keeps what came from Secrets and encrypted files out of messages.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::{Deserialize, Serialize};

use super::review::PLACEHOLDER;
use crate::k8s::ObjectId;
use crate::yaml::{self, Diagnostic, Node, SourceFile, Value, text};

const MASK: &str = "(secret)";

/// Shorter text is masked only where it stands alone, since it is also part of ordinary words.
const MIN_DISTINCT_BYTES: usize = 4;
/// A rendered Secret's shorter values are mostly ports, users and switches.
const MIN_PASSWORD_BYTES: usize = 8;
/// Its longer values are bundles and dashboards. The largest private keys are below this.
const MAX_PASSWORD_BYTES: usize = 16 << 10;
/// The operator holds a release's secrets in memory, and in a dozen spellings while it masks.
const MAX_TOTAL_BYTES: usize = 4 << 20;

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The texts that no message may show. It cannot be printed.
#[derive(Clone, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct Secrets(BTreeSet<String>);

impl FromIterator<String> for Secrets {
    fn from_iter<T: IntoIterator<Item = String>>(texts: T) -> Self {
        let mut secrets = Self::default();
        secrets.extend(texts);
        secrets
    }
}

impl Extend<String> for Secrets {
    fn extend<T: IntoIterator<Item = String>>(&mut self, texts: T) {
        self.0.extend(texts.into_iter().filter(|text| !text.trim().is_empty() && !text.starts_with(PLACEHOLDER)));
    }
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn union(several: &[Self]) -> Self {
        several.iter().flat_map(|one| one.0.iter().cloned()).collect()
    }

    /// Replaces each of them by `(secret)`, in every likely spelling.
    pub fn masker(&self) -> impl Fn(&str) -> String + use<> {
        let spellings = self.0.iter().flat_map(|secret| spellings(secret)).filter(|spelling| !spelling.is_empty());
        let spellings = spellings.map(|spelling| spelling.to_ascii_lowercase().into_bytes());
        let (short, long) = spellings.partition(|spelling| spelling.len() < MIN_DISTINCT_BYTES);
        move |text| mask(&short, &long, text)
    }

    pub fn scrub(&self, diagnostics: &mut [Diagnostic]) {
        if !diagnostics.is_empty() {
            let masker = self.masker();
            for diagnostic in diagnostics {
                diagnostic.scrub(&masker);
            }
        }
    }

    pub(super) fn check_size(&self) -> yaml::Result<()> {
        if self.0.iter().map(String::len).sum::<usize>() > MAX_TOTAL_BYTES {
            let limit = MAX_TOTAL_BYTES >> 20;
            return Err(Diagnostic::error(format!("the release's secret values are past the limit of {limit} MiB")));
        }
        Ok(())
    }

    /// Adds a file of any format: all of it, and whatever a reader may pick out of it.
    pub(super) fn add_file(&mut self, bytes: &[u8]) {
        let whole = text::from_bytes(bytes);
        self.extend([whole.to_string()]);
        let documents = SourceFile::decode("", bytes).and_then(|file| yaml::read(&Arc::new(file)));
        for line in whole.lines() {
            let assigned = line.split_once('=').map(|(_, value)| value.trim().trim_matches(['"', '\'']));
            let quoted = line.split('"').skip(1).step_by(2).filter(|_| line.contains("#@"));
            // A syntax error can quote any word.
            let words = line.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it));
            let words = words.filter(|word| documents.is_err() && word.len() >= MIN_DISTINCT_BYTES);
            self.extend(assigned.into_iter().chain(quoted).chain(words).map(str::to_owned));
        }
        for mut document in documents.unwrap_or_default() {
            if document.get("kind").is_some() {
                for keys in IDENTITY {
                    if let Some(node) = document.at_mut(keys) {
                        node.value = Value::Null;
                    }
                }
            }
            self.add_scalars(&document);
        }
    }

    /// Adds what the render's own Secrets hold, such as a chart's random passwords.
    pub fn add_objects<'a>(&mut self, objects: impl Iterator<Item = (&'a ObjectId, &'a str)>) {
        for (_, json) in objects.filter(|(id, _)| id.is_secret()) {
            let secret: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
            let is_name = |value: &str| value == secret["metadata"]["name"] || value == secret["metadata"]["namespace"];
            let all = values_of(&secret);
            self.extend(
                all.filter(|value| (MIN_PASSWORD_BYTES..=MAX_PASSWORD_BYTES).contains(&value.len()) && !is_name(value)),
            );
        }
    }

    /// Adds the values of a Secret, or of a list of them, that a chart has looked up.
    pub(super) fn add_looked_up(&mut self, json: &str) {
        let found: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
        for secret in found["items"].as_array().map_or(std::slice::from_ref(&found), Vec::as_slice) {
            // helm's own records are large, and compressed.
            if secret["type"] != "helm.sh/release.v1" {
                let is_name =
                    |value: &String| value == &secret["metadata"]["name"] || value == &secret["metadata"]["namespace"];
                self.extend(values_of(secret).filter(|value| !is_name(value)));
            }
        }
    }

    /// Adds text that becomes a part of a YAML document, and what it reads as there.
    pub(super) fn add_yaml_text(&mut self, text: &str) {
        if self.0.contains(text) {
            return;
        }
        let read = yaml::read_one(&Arc::new(SourceFile::new("", text))).unwrap_or_default();
        if read.as_bool().is_none() {
            self.extend([text.to_owned()]);
            self.add_scalars(&read);
        }
    }

    pub(super) fn add_scalars(&mut self, node: &Node) {
        match &node.value {
            Value::Null | Value::Bool(_) => {}
            Value::Seq(items) => items.iter().for_each(|item| self.add_scalars(item)),
            Value::Map(map) => map.values().for_each(|value| self.add_scalars(value)),
            scalar => self.extend([scalar.to_string()]),
        }
    }
}

/// Keeps the warnings from quoting a line that has a value of one of the render's own Secrets, however short.
pub(super) fn unquote_values<'a>(objects: impl Iterator<Item = (&'a ObjectId, &'a str)>, warnings: &mut [Diagnostic]) {
    if warnings.is_empty() {
        return;
    }
    let secrets = objects.filter(|(id, _)| id.kind == "Secret").filter_map(|(_, json)| serde_json::from_str(json).ok());
    let values = secrets.flat_map(|secret| values_of(&secret).collect::<Vec<_>>());
    let mask = values.filter(|value| value.len() <= MAX_PASSWORD_BYTES).collect::<Secrets>().masker();
    for warning in warnings {
        warning.unquote(&|line| mask(line) != line);
    }
}

fn values_of(secret: &serde_json::Value) -> impl Iterator<Item = String> {
    let values = |field: &str| secret[field].as_object().into_iter().flatten().filter_map(|(_, it)| it.as_str());
    let decoded = values("data").filter_map(|encoded| BASE64_STANDARD.decode(encoded).ok());
    decoded.map(|bytes| text::from_bytes(&bytes).into_owned()).chain(values("stringData").map(str::to_owned))
}

/// The fields by which messages name an object. They are public even if its manifest is secret.
pub(super) const IDENTITY: [&[&str]; 4] =
    [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];

/// Every way in which a message is likely to spell a value.
fn spellings(whole: &str) -> Vec<String> {
    let bytes = text::to_bytes(whole);
    let mut spellings: Vec<_> = base64_spellings(&bytes).collect();
    spellings.extend([hex::encode(&bytes), percent_encode(&bytes, UNRESERVED).to_string()]);
    // A line of nothing but brackets or dashes would mask the punctuation of every message.
    let lines =
        whole.lines().map(str::trim).filter(|line| *line == whole.trim() || line.contains(char::is_alphanumeric));
    for line in lines {
        let json = serde_json::Value::from(line).to_string();
        let json = &json[1..json.len() - 1];
        // Go, and so the API server and helm, escape these in JSON.
        let go = json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
        let one_spaced = line.split_whitespace().collect::<Vec<_>>().join(" ");
        spellings.extend([line.escape_debug().to_string(), line.replace('\'', "''"), go, one_spaced]);
        spellings.extend([json, line].map(str::to_owned));
    }
    spellings
}

/// The value encoded by itself, and the digits that it decides wherever it stands in a longer text, such as
/// `user:password`.
fn base64_spellings(bytes: &[u8]) -> impl Iterator<Item = String> {
    let groups = (0..3).filter_map(|skipped| bytes.get(skipped..)).map(|rest| &rest[..rest.len() / 3 * 3]);
    let pieces = std::iter::once(bytes).chain(groups);
    pieces.flat_map(|piece| [BASE64_STANDARD_NO_PAD.encode(piece), BASE64_URL_SAFE_NO_PAD.encode(piece)])
}

/// The spellings are in lower case.
fn mask(short: &BTreeSet<Vec<u8>>, long: &BTreeSet<Vec<u8>>, text: &str) -> String {
    if short.is_empty() && long.is_empty() {
        return text.to_owned();
    }
    // A finder takes many times the memory of what it looks for, so it gets only what could be there.
    let lowered = text.to_ascii_lowercase();
    let present: HashSet<_> = lowered.as_bytes().windows(MIN_DISTINCT_BYTES).collect();
    let could_be_there =
        |it: &&Vec<u8>| it.len() <= text.len() && it.windows(MIN_DISTINCT_BYTES).all(|piece| present.contains(piece));
    let begun = present.iter().flat_map(|start| long.range(start.to_vec()..).take_while(|it| it.starts_with(start)));
    let Ok(finder) = AhoCorasick::new(begun.chain(short).filter(could_be_there)) else { return MASK.to_owned() };

    let is_word = |character: Option<char>| character.is_some_and(char::is_alphanumeric);
    let stands_alone =
        |at: &Range<usize>| !is_word(text[..at.start].chars().next_back()) && !is_word(text[at.end..].chars().next());
    let found = finder.find_overlapping_iter(&lowered).map(|found| found.range());
    let mut found: Vec<_> = found.filter(|at| at.len() >= MIN_DISTINCT_BYTES || stands_alone(at)).collect();
    found.sort_by_key(|at| at.start);

    let mut masked = String::new();
    let mut done = 0;
    for at in found {
        if at.start >= done {
            masked.extend([&text[done..at.start], MASK]);
        }
        done = done.max(at.end);
    }
    masked + &text[done..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn what_is_picked_out_of_a_secret_file_is_masked_but_not_the_name_of_its_object() {
        let mut secrets = Secrets::default();
        secrets.add_file(b"kind: Secret\nmetadata: {name: shop}\nstringData: {key: first}\n#@ x = f(\"second\")");
        secrets.add_file(b"USER=shopper\nPASSWORD='third'");
        assert_eq!(secrets.masker()("shop: first, second, third"), "shop: (secret), (secret), (secret)");
    }

    #[test]
    fn more_than_can_be_masked_is_refused() {
        let of_size = |size| Secrets::from_iter(["a".repeat(size)]).check_size();
        assert!(of_size(MAX_TOTAL_BYTES).is_ok() && of_size(MAX_TOTAL_BYTES + 1).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_usual_spelling_is_left(secret in "[!-~é][ -~é]{8,30}[!-~]", before in "[a-z:]{0,5}") {
            let masker = Secrets::from_iter([secret.clone()]).masker();
            for spelling in [
                secret.to_ascii_uppercase(),
                format!("{secret:?}"),
                serde_json::to_string(&secret).unwrap(),
                hex::encode(&secret),
                BASE64_STANDARD.encode(format!("{before}{secret}")),
            ] {
                let masked = masker(&format!("{before}{spelling}!"));
                // What is left is what stood before the secret, twice, and the edges of base64.
                prop_assert!(masked.contains(MASK) && masked.len() <= 3 * before.len() + MASK.len() + 10, "{masked}");
            }
        }
    }
}
