//! Takes a render's inputs apart, each under the name that a person knows it by, so that a change can be named.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::address::without_login;
use super::folder::Base;
use super::git::Commit;
use super::{Fetching, Folder, Footprint, Resolved};
use crate::engine::{Digest, Source, Values};

/// The parts of one map of values or variables. A larger one is split less deeply.
const MAX_PARTS: usize = 48;
const MAX_DEPTH: usize = 6;
const MAX_NAME_BYTES: usize = 200;

/// By the names of the git sources.
pub type Commits = BTreeMap<String, Commit>;

/// Stands for what was read of a source's files.
pub fn source_ingredient(name: &str) -> String {
    format!("source {name}")
}

impl Fetching<Folder> {
    pub fn commits(&self) -> Commits {
        let mut commits = Commits::new();
        for (name, tree) in &self.own.by_name {
            if let Base::Snapshot(snapshot) = &tree.base
                && let Some(object) = &snapshot.commit
            {
                commits.insert(name.clone(), Commit::parse(object));
            }
        }
        commits
    }
}

impl Resolved {
    /// No name comes from the content of a Secret, other than its keys.
    pub fn ingredients(&self, footprint: &Footprint) -> Vec<(String, Digest)> {
        let input = &self.input;
        let key = &input.key;
        let mut parts = Vec::new();
        for (whose, part) in footprint.split() {
            let name = match whose {
                (Some(base), _) => format!("the remote base {}", without_login(base)),
                (None, source) if input.sources.iter().any(|own| own.name == source) => source_ingredient(source),
                // An overlay looks about at the top, where no source is.
                (None, _) => continue,
            };
            parts.push((name, part.digest(key)));
        }
        let mut fields = vec![("spec.targetNamespace".to_owned(), json!(input.target_namespace))];
        fields.extend(input.cluster.as_ref().map(|it| (format!("the labels of Secret {}", it.name), json!(it.labels))));
        fields.extend(leaves("spec", json!(input.pipeline), 1));
        for source in &input.sources {
            let settings = Source { values: Vec::new(), ..source.clone() };
            fields.push((format!("spec.sources[name={}]", source.name), json!(settings)));
        }
        for layer in input.layers() {
            fields.extend(of_layer(layer));
        }
        for variables in &input.variables {
            let data = variables.data.iter().map(|(name, bytes)| (name, hex::encode(bytes)));
            if variables.data.len() > MAX_PARTS {
                fields.push((variables.name.clone(), json!(BTreeMap::from_iter(data))));
            } else {
                fields.extend(data.map(|(name, value)| (format!("{}, key {name}", variables.name), json!(value))));
            }
        }
        parts.extend(fields.into_iter().map(|(name, value)| (name, key.digest([value.to_string()]))));
        parts.into_iter().map(|(name, digest)| (crate::wording::shortened(&name, MAX_NAME_BYTES), digest)).collect()
    }
}

/// Only the spec's own values are taken apart. The others are parsed nowhere but in a worker.
fn of_layer(layer: &Values) -> Vec<(String, Value)> {
    let whole = || vec![(layer.name.clone(), json!([hex::encode(&layer.bytes), layer.to_path, layer.helm_set]))];
    let is_own = layer.file.is_none() && layer.name.starts_with("spec.");
    let Some(values) = is_own.then(|| serde_yaml::from_slice::<Value>(&layer.bytes).ok()).flatten() else {
        return whole();
    };
    let mut splits = (1..=MAX_DEPTH).rev().map(|depth| leaves(&layer.name, values.clone(), depth));
    splits.find(|parts| parts.len() <= MAX_PARTS).unwrap_or_else(whole)
}

fn leaves(path: &str, value: Value, depth: usize) -> Vec<(String, Value)> {
    match value {
        Value::Object(map) if depth > 0 => {
            map.into_iter().flat_map(|(key, value)| leaves(&format!("{path}.{key}"), value, depth - 1)).collect()
        }
        value => vec![(path.to_owned(), value)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_values_of_the_spec_are_split_as_far_as_they_fit_and_those_of_a_secret_are_not() {
        let names = |name: &str, values: Value| {
            let layer = Values { name: name.to_owned(), bytes: values.to_string().into(), ..Values::default() };
            Vec::from_iter(of_layer(&layer).into_iter().map(|(name, _)| name))
        };
        let small = json!({"image": {"tag": "1"}, "ports": [1, 2]});
        assert_eq!(names("spec.values", small.clone()), ["spec.values.image.tag", "spec.values.ports"]);
        assert_eq!(names("Secret shop/db, key values.yaml", small), ["Secret shop/db, key values.yaml"]);
        let many = Value::from_iter((0..=MAX_PARTS).map(|number| (number.to_string(), json!(number))));
        assert_eq!(names("spec.values", json!({"many": many, "one": 1})), ["spec.values.many", "spec.values.one"]);
        assert_eq!(names("spec.values", many), ["spec.values"]);
    }
}
