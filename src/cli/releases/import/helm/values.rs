//! The values in helm's record. Secrets stay out of the release, which more people can read than the record.

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use serde_json::{Map, Value};

use super::record::Record;
use crate::yaml::{self, Path, Segment, SourceFile};

/// Shorter text is too often a part of something else.
const MIN_EMBEDDED_BYTES: usize = 8;

static SECRET_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)(pass(word|wd|phrase)?|pwd|secret|token|key|credential|dsn|connection_?string)s?$").unwrap()
});
/// These name a Secret, a label or a taint.
static NAMING_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i)^(existing.*|key|topologyKey|.*pullSecrets?)$").unwrap());
static SECRET_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)PRIVATE KEY-----|://[^/\s:]*:[^/\s]+@|(password|secret|token|api_?key)"?\s*[=:]\s*\S"#).unwrap()
});

/// Which values go into a Secret.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum SecretValues {
    /// Those that look like secrets, or that the chart has put into a Secret
    Likely,
    All,
    None,
}

#[derive(Default)]
pub struct Split {
    pub open: Map<String, Value>,
    pub secret: Map<String, Value>,
    /// Of the values that look like secrets, wherever they have gone.
    pub likely: Vec<Path>,
}

pub fn split(record: &Record, wanted: SecretValues) -> Split {
    let hooks = record.hooks.iter().map(|hook| &hook.manifest);
    let in_secrets: Vec<_> = hooks.chain([&record.manifest]).flat_map(|text| texts_in_secrets(text)).collect();
    let split = split_table(&record.config, &[], &in_secrets);
    match wanted {
        SecretValues::Likely => split,
        SecretValues::All => Split { secret: record.config.clone(), open: Map::new(), ..split },
        SecretValues::None => Split { open: record.config.clone(), secret: Map::new(), ..split },
    }
}

/// A list goes as a whole, since one layer of values replaces another's.
fn split_table(table: &Map<String, Value>, above: &[&str], in_secrets: &[String]) -> Split {
    let mut split = Split::default();
    for (key, value) in table {
        let keys = [above, &[key.as_str()]].concat();
        match value {
            Value::Object(inner) if !inner.is_empty() => {
                let Split { open, secret, likely } = split_table(inner, &keys, in_secrets);
                split.open.extend((!open.is_empty()).then(|| (key.clone(), open.into())));
                split.secret.extend((!secret.is_empty()).then(|| (key.clone(), secret.into())));
                split.likely.extend(likely);
            }
            _ if holds_secret(value, keys.iter().any(|key| is_secret_key(key)), in_secrets) => {
                split.secret.insert(key.clone(), value.clone());
                split.likely.push(Path(keys.iter().map(|key| Segment::Key((*key).to_owned())).collect()));
            }
            _ => _ = split.open.insert(key.clone(), value.clone()),
        }
    }
    split
}

fn is_secret_key(key: &str) -> bool {
    SECRET_KEY.is_match(key) && !NAMING_KEY.is_match(key)
}

/// `is_named_so` if a key on the way to it says that it is one.
fn holds_secret(value: &Value, is_named_so: bool, in_secrets: &[String]) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        Value::Number(_) => is_named_so,
        Value::String(text) => {
            let is_in = |held: &String| held == text || (text.len() >= MIN_EMBEDDED_BYTES && held.contains(text));
            !text.is_empty() && (is_named_so || SECRET_TEXT.is_match(text) || in_secrets.iter().any(is_in))
        }
        Value::Array(items) => items.iter().any(|item| holds_secret(item, is_named_so, in_secrets)),
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            // As in a container's `env`.
            let name = value["name"].as_str().filter(|_| key == "value").unwrap_or(key);
            holds_secret(field, is_named_so || is_secret_key(name), in_secrets)
        }),
    }
}

pub fn has_null(table: &Map<String, Value>) -> bool {
    table.values().any(|value| value.is_null() || value.as_object().is_some_and(has_null))
}

/// The numbers that the chart has printed in full and may now print as `1e+06`. helm takes an integer from `--set`, but
/// a float from a file, and its record does not say which it was.
pub fn large_numbers(table: &Map<String, Value>, manifest: &str) -> Vec<Path> {
    let is_printed = |number: i64| number.unsigned_abs() >= 1_000_000 && manifest.contains(&number.to_string());
    let mut found = Vec::new();
    for (key, value) in table {
        let inner = match value {
            Value::Object(inner) => large_numbers(inner, manifest),
            _ if value.as_i64().is_some_and(is_printed) => vec![Path::default()],
            _ => Vec::new(),
        };
        found.extend(inner.into_iter().map(|Path(rest)| Path([vec![Segment::Key(key.clone())], rest].concat())));
    }
    found
}

fn texts_in_secrets(manifest: &str) -> Vec<String> {
    let mut texts = Vec::new();
    // One by one, so that a document which only helm can read hides no other.
    for text in manifest.split("\n---\n") {
        let documents = SourceFile::decode("", text.as_bytes()).and_then(|file| yaml::read(&Arc::new(file)));
        for secret in documents.iter().flatten().filter(|it| it.str_at(&["kind"]) == Some("Secret")) {
            let values =
                |field| secret.get(field).into_iter().flat_map(|map| map.entries()).map(|(_, it)| it.to_string());
            let decoded = values("data").filter_map(|encoded| BASE64_STANDARD.decode(encoded.trim()).ok());
            texts.extend(decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
            texts.extend(values("data").chain(values("stringData")));
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn record(values: &Value) -> Record {
        let manifest = "{kind: ConfigMap, data: {a: shop}}\n---\n{kind: Secret, data: {a: cm9zZQ==}, stringData: {b: 'x=rose-petal;'}}";
        Record { config: values.as_object().unwrap().clone(), manifest: manifest.into(), ..Record::default() }
    }

    #[test]
    fn a_value_is_secret_by_its_key_its_text_or_where_the_chart_has_put_it() {
        for (values, expected) in [
            (json!({"auth": {"adminPassword": "a", "user": "shop"}}), "auth.adminPassword"),
            (json!({"API_KEY": 1234}), "API_KEY"),
            (json!({"credentials": {"aws": "a"}}), "credentials.aws"),
            (json!({"url": "postgres://shop:a@db/shop"}), "url"),
            (json!({"app.ini": "[db]\npassword = a"}), r#"["app.ini"]"#),
            (json!({"env": [{"name": "A", "value": "1"}, {"name": "DB_PASS", "value": "a"}]}), "env"),
            (json!({"word": "rose"}), "word"),
            (json!({"word": "rose-petal"}), "word"),
            (json!({"word": "ros", "url": "https://shop.example:8443/a@b"}), ""),
            (json!({"existingSecret": "db", "imagePullSecrets": [{"name": "a"}], "tolerations": [{"key": "a"}]}), ""),
            (json!({"password": "", "usePassword": true, "token": null}), ""),
        ] {
            let found: Vec<_> =
                split(&record(&values), SecretValues::Likely).likely.iter().map(Path::to_string).collect();
            assert_eq!(found.join(" "), expected, "{values}");
        }
    }

    #[test]
    fn a_number_is_in_doubt_if_it_is_large_and_was_printed_in_full() {
        let values = json!({"run": {"as": 1000680000, "small": 999999}, "float": 3000000, "text": "1000680000"});
        let found = large_numbers(values.as_object().unwrap(), "1000680000 999999 3e+06");
        assert_eq!(found.iter().map(Path::to_string).collect::<Vec<_>>(), ["run.as"]);
    }

    #[test]
    fn each_value_goes_to_one_side_and_nulls_and_empty_maps_are_kept() {
        let all = json!({"a": {"token": "t", "gone": null, "empty": {}}, "b": {"password": "p"}});
        for (wanted, open, secret) in [
            (
                SecretValues::Likely,
                json!({"a": {"gone": null, "empty": {}}}),
                json!({"a": {"token": "t"}, "b": {"password": "p"}}),
            ),
            (SecretValues::All, json!({}), all.clone()),
            (SecretValues::None, all.clone(), json!({})),
        ] {
            let split = split(&record(&all), wanted);
            assert_eq!((split.open.into(), split.secret.into(), split.likely.len()), (open, secret, 2));
        }
    }
}
