//! A set's inputs as they were when a revision was made: recorded once by the set, and replayed by each release.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use crate::api::set::Blueprint;
use crate::apply::{Digest, changes};
use crate::engine::{Fields, Key};
use crate::fetch::{Pins, RemoteBase};

type Data = BTreeMap<String, ByteString>;

/// The data of ConfigMaps and Secrets, by `Kind namespace/name`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recorded(BTreeMap<String, Data>);

fn address(kind: &str, namespace: &str, name: &str) -> String {
    format!("{kind} {namespace}/{name}")
}

impl Recorded {
    pub fn add(&mut self, kind: &str, namespace: &str, name: &str, data: Data) {
        self.0.insert(address(kind, namespace, name), data);
    }

    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<Data> {
        self.0.get(&address(kind, namespace, name)).cloned()
    }

    /// A key that nothing reads is not stored, and a change to it is no new revision.
    pub fn keep_used_keys(&mut self, blueprint: &Blueprint, home: &str) {
        let spec = &blueprint.template.spec;
        let mut used = HashSet::new();
        let at = |kind, namespace: &Option<String>, name| address(kind, namespace.as_deref().unwrap_or(home), name);
        for source in &spec.sources {
            for (kind, from) in [("ConfigMap", &source.config_map), ("Secret", &source.secret)] {
                used.extend(from.as_ref().map(|from| (at(kind, &from.namespace, &from.name), None)));
            }
        }
        for (_, variables) in spec.pipeline.variables_from() {
            for (kind, from) in [("ConfigMap", &variables.config_map), ("Secret", &variables.secret)] {
                used.extend(from.as_ref().map(|from| (at(kind, &from.namespace, &from.name), None)));
            }
        }
        let of_sources = spec.sources.iter().flat_map(|source| &source.values_from);
        let of_namespaces = blueprint.selected_values(None).into_iter().flat_map(|(_, entry)| &entry.values_from);
        for values in spec.values_from.iter().chain(of_sources).chain(of_namespaces) {
            for (kind, from) in [("ConfigMap", &values.config_map), ("Secret", &values.secret)] {
                used.extend(
                    from.as_ref().map(|from| (at(kind, &from.namespace, &from.name), Some(from.key().to_owned()))),
                );
            }
        }
        for (object, data) in self.0.iter_mut().filter(|(object, _)| !used.contains(&((*object).clone(), None))) {
            data.retain(|key, _| used.contains(&(object.clone(), Some(key.clone()))));
        }
    }
}

/// It can hold secrets, so it cannot be printed.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub blueprint: Blueprint,
    pub objects: Recorded,
    pub pins: Pins,
    pub bases: Vec<RemoteBase>,
}

impl Snapshot {
    /// The fields of the spec, the keys of ConfigMaps and Secrets, and the remote bases that differ.
    pub fn changes_since(&self, old: &Self) -> Vec<String> {
        let [before, after] = [old, self].map(|snapshot| serde_json::json!(snapshot.blueprint));
        let mut names: Vec<_> = changes(&before, &after).iter().map(|change| format!("spec.{}", change.path)).collect();
        for (object, data) in &self.objects.0 {
            let Some(known) = old.objects.0.get(object) else { continue };
            let keys = BTreeSet::from_iter(data.keys().chain(known.keys()));
            let changed = keys.into_iter().filter(|key| data.get(*key) != known.get(*key));
            names.extend(changed.map(|key| format!("{object}, key {key}")));
        }
        names.extend((self.bases != old.bases).then(|| "a remote base".to_owned()));
        names
    }

    pub fn digest(&self, key: &Key, set_uid: &str) -> String {
        let Self { blueprint, objects, pins, bases } = self;
        let fields = Fields::default()
            .with("set", &set_uid)
            .with("blueprint", blueprint)
            .with("objects", objects)
            .with("pins", &pins.iter().map(|(source, pin)| (source, pin.fields())).collect::<BTreeMap<_, _>>())
            .with("bases", &bases.iter().map(RemoteBase::fields).collect::<Vec<_>>());
        Digest::of(key, [fields.digest(key)]).to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A change to these would start a new revision of every set at an upgrade. They must never be regenerated.
    #[test]
    fn a_snapshot_has_the_digest_that_the_first_release_gave_it() {
        let digest = |snapshot| serde_json::from_value::<Snapshot>(snapshot).unwrap().digest(&Key::new("test"), "uid");
        let mut snapshot: Value = include_str!("fixtures/snapshot-1.json").parse().unwrap();
        assert_eq!(digest(snapshot.clone()), "b010e87d67dda3c4e5b0c4af");

        // Every part of a template with as few fields as it can have, so that a new one that is always written shows.
        let named = json!({"name": "a"});
        let url = json!({"url": "a"});
        let file = json!({"source": "a", "path": "a"});
        let kind_path = json!({"kind": "A", "path": "a"});
        snapshot["blueprint"]["template"] = json!({"metadata": {"labels": {"a": "a"}}, "spec": {
            "sources": [{
                "name": "a", "git": url, "oci": url, "http": url, "chart": {"repository": "a", "name": "a"},
                "flux": {"kind": "Bucket", "name": "a"}, "configMap": named,
            }],
            "valuesFrom": [{"secret": named, "file": file}],
            "decryption": {"secretName": "a"},
            "overlays": [{"file": file, "target": {}}],
            "references": {"rules": [{"from": kind_path, "to": {"kind": "A"}}]},
            "checksums": {},
            "policies": [{}],
            "prune": {"enabled": false},
            "drift": {"ignore": [{"paths": ["a"]}]},
            "health": {"rules": [{"kind": "A", "starlark": "a"}]},
            "dependsOn": [named],
        }});
        snapshot["blueprint"]["namespaceValues"] =
            json!([{"selector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]}}]);
        assert_eq!(digest(snapshot), "2e5102d961de718c85604d0f");
    }
}
