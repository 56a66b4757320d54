//! The kubelet's CredentialProviderConfig, and how its patterns match an image.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::yaml::{Diagnostic, Result};

#[derive(Deserialize)]
struct Config {
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Provider {
    pub name: String,
    pub match_images: Vec<String>,
    #[serde(deserialize_with = "duration")]
    pub default_cache_duration: Duration,
    pub api_version: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: Vec<Variable>,
    pub token_attributes: Option<TokenAttributes>,
}

#[derive(Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenAttributes {
    pub service_account_token_audience: String,
    pub require_service_account: bool,
    #[serde(default)]
    required_service_account_annotation_keys: Vec<String>,
    #[serde(default)]
    optional_service_account_annotation_keys: Vec<String>,
}

impl TokenAttributes {
    /// Those of a ServiceAccount's annotations that the provider gets. `None` if one that it requires is missing.
    pub fn select(&self, mut annotations: BTreeMap<String, String>) -> Option<BTreeMap<String, String>> {
        let required = &self.required_service_account_annotation_keys;
        annotations
            .retain(|key, _| required.contains(key) || self.optional_service_account_annotation_keys.contains(key));
        required.iter().all(|key| annotations.contains_key(key)).then_some(annotations)
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    humantime::parse_duration(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

pub fn read(file: &Path, programs: &Path) -> Result<Vec<Provider>> {
    let invalid = |error: &dyn std::fmt::Display| Diagnostic::error(format!("{}: {error}", file.display()));
    let text = fs::read_to_string(file).map_err(|error| invalid(&error))?;
    let Config { providers } = serde_saphyr::from_str(&text).map_err(|error| invalid(&error))?;
    for Provider { name, .. } in &providers {
        if name.contains('/') || !programs.join(name).is_file() {
            return Err(invalid(&format!("there is no program `{name}` in {}", programs.display())));
        }
    }
    Ok(providers)
}

/// A `*` stands for any part of one label of the host. The port must be the same, and the path is a prefix.
pub fn matches(pattern: &str, image: &str) -> bool {
    fn parts(text: &str) -> (Vec<&str>, &str, &str) {
        let text = text.split_once("://").map_or(text, |(_, rest)| rest);
        let (authority, path) = text.split_once('/').unwrap_or((text, ""));
        let (host, port) = authority.rsplit_once(':').unwrap_or((authority, ""));
        (host.split('.').collect(), port, path)
    }
    let (labels, port, path) = parts(pattern);
    let (own_labels, own_port, own_path) = parts(image);
    let is_like = |(label, own): (&&str, &&str)| {
        let pattern = format!("(?i)^{}$", regex::escape(label).replace(r"\*", ".*"));
        regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(own))
    };
    labels.len() == own_labels.len()
        && port == own_port
        && own_path.starts_with(path)
        && labels.iter().zip(&own_labels).all(is_like)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_within_one_label() {
        for (pattern, image, expected) in [
            ("*.dkr.*.example.com", "12.dkr.eu.example.com/app", true),
            ("*.example.com", "a.b.example.com/app", false),
            ("*.example.com", "a.example.com.other.org/app", false),
            ("*-docker.example.com", "eu-docker.example.com/app", true),
            ("example.com", "example.com:5000/app", false),
            ("example.com:5000/team", "example.com:5000/team/app", true),
            ("example.com/team", "example.com/other/app", false),
        ] {
            assert_eq!(matches(pattern, image), expected, "{pattern} {image}");
        }
    }
}
