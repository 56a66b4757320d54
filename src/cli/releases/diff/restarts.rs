//! Which workloads restart, and why. It compares the keys that they read, so it needs no checksum key.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::report::{Action, Pairs, Restart};
use crate::cluster::{self, abridged};
use crate::engine::{CHECKSUM, Consumers, Digest};
use crate::k8s::{ObjectId, rolls_out};
use crate::yaml::{Node, Origin};

const MOST_FIELDS: usize = 4;

/// The digest of each key, by ConfigMap or Secret. `None` where it is not known what the pods were given.
#[derive(Default)]
pub struct Configs(pub BTreeMap<ObjectId, Option<BTreeMap<String, Digest>>>);

impl Configs {
    pub fn add(&mut self, id: &ObjectId, object: Option<&Value>) {
        if id.group.is_empty() && ["ConfigMap", "Secret"].contains(&&*id.kind) {
            self.0.insert(id.clone(), Some(object.map(|it| Consumers::digests(id, tree(it))).unwrap_or_default()));
        }
    }

    /// Each key that a workload reads.
    fn read_by(&self, consumers: &Consumers, id: &ObjectId, workload: &Value) -> BTreeSet<(ObjectId, &str, Digest)> {
        let mut read = BTreeSet::new();
        for (config, wanted) in consumers.reads(id, tree(workload)) {
            let keys = self.0.get(&config).into_iter().flatten().flatten();
            let keys = keys.filter(|(key, _)| wanted.as_ref().is_none_or(|wanted| wanted.contains(key)));
            read.extend(keys.map(|(key, digest)| (config.clone(), key.as_str(), *digest)));
        }
        read
    }
}

pub fn tree(object: &Value) -> Node {
    Node::from_json(object, &Origin::default())
}

pub struct Restarts {
    pub consumers: Consumers,
    pub before: Configs,
    pub after: Configs,
}

impl Restarts {
    /// The configs that the workload reads and that cannot be compared.
    fn doubts(&self, id: &ObjectId, workload: &Value) -> BTreeSet<ObjectId> {
        let read = self.consumers.reads(id, tree(workload)).into_iter().map(|(config, _)| config);
        read.filter(|config| self.before.0.get(config).is_some_and(Option::is_none)).collect()
    }

    /// Such as `ConfigMap web, key GREETING`.
    pub fn changed_keys(&self, id: &ObjectId, before: &Value, after: &Value) -> Vec<String> {
        let (old, new) =
            (self.before.read_by(&self.consumers, id, before), self.after.read_by(&self.consumers, id, after));
        let (doubts, mut by_config) = (self.doubts(id, after), BTreeMap::<_, BTreeSet<_>>::new());
        for (config, key, _) in old.symmetric_difference(&new).filter(|(config, ..)| !doubts.contains(config)) {
            by_config.entry(config).or_default().insert(*key);
        }
        let describe = |(config, keys): (&ObjectId, BTreeSet<&str>)| {
            let noun = if keys.len() == 1 { "key" } else { "keys" };
            format!("{} {}, {noun} {}", config.kind, config.name, abridged(keys, MOST_FIELDS, ", "))
        };
        by_config.into_iter().map(describe).collect()
    }

    /// The pod template, without its checksum, and the checksum.
    pub fn split(&self, id: &ObjectId, workload: &Value) -> Option<(Value, Option<Value>)> {
        let mut template = self.consumers.template(id)?.iter().try_fold(workload, |value, key| value.get(key))?.clone();
        let metadata = template.get_mut("metadata").and_then(Value::as_object_mut);
        let checksum = metadata.and_then(|metadata| {
            let checksum = metadata.get_mut("annotations").and_then(Value::as_object_mut)?.shift_remove(CHECKSUM);
            metadata.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
            checksum
        });
        Some((template, checksum))
    }

    pub fn find(&self, pairs: &Pairs) -> Vec<Restart> {
        let mut found = Vec::new();
        for (id, pair) in pairs {
            let Some((before, after)) = pair.before.as_ref().zip(pair.after.as_ref()) else { continue };
            // A StatefulSet's pods outlive its replacement.
            let loses_pods = pair.action == Action::Replace && !["CronJob", "StatefulSet"].contains(&&*id.kind);
            if !loses_pods && !rolls_out(id, after) {
                continue;
            }
            let Some(((old, old_sum), (new, new_sum))) = self.split(id, before).zip(self.split(id, after)) else {
                continue;
            };
            let mut causes = if old_sum == new_sum { Vec::new() } else { self.changed_keys(id, before, after) };
            if old != new {
                let fields = cluster::changes(&old, &new).into_iter().map(|change| change.path.to_string());
                causes.push(format!("its pod template: {}", abridged(fields, MOST_FIELDS, ", ")));
            }
            if causes.is_empty() && old_sum != new_sum {
                causes.push(format!(
                    "its config checksum, which {}",
                    if old_sum.is_none() {
                        "is new"
                    } else if new_sum.is_none() {
                        "goes"
                    } else {
                        "changes"
                    }
                ));
            }
            causes.extend(loses_pods.then(|| "its replacement".to_owned()));
            let certain = !causes.is_empty();
            if !certain {
                causes.extend(
                    self.doubts(id, after)
                        .iter()
                        .map(|it| format!("{} {}, which could not be compared", it.kind, it.name)),
                );
            }
            found.extend((!causes.is_empty()).then(|| Restart { workload: id.clone(), certain, causes }));
        }
        found
    }
}
