//! The config that workloads read, before and after a change. It compares keys, so it needs no checksum key.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Mutex;

use serde_json::Value;

use crate::engine::spec::Checksums;
use crate::engine::{ConfigDigests, ConfigUse, Consumer, Consumers, Digest, Key};
use crate::k8s::ObjectId;
use crate::sync::locked;
use crate::yaml::{Json, Node, Origin, Result};

const MAX_NAMED_KEYS: usize = 4;

/// The digest of each key.
type Digests = BTreeMap<String, Digest>;

/// What is known of a ConfigMap or a Secret.
enum Content {
    Keys(Digests),
    Missing,
    /// It has `trel.dev/checksum: skip`.
    Skipped,
    /// It is not known what the pods were given.
    Unknown,
}

/// One side's ConfigMaps and Secrets. One that is not among them does not count for any checksum.
#[derive(Default)]
pub struct Configs(BTreeMap<ObjectId, Content>);

impl Configs {
    /// `None` if it does not exist. Objects of other kinds are ignored.
    pub fn add(&mut self, id: &ObjectId, object: Option<&Value>) {
        if !id.group.is_empty() || !["ConfigMap", "Secret"].contains(&&*id.kind) {
            return;
        }
        let content = match object {
            None => Content::Missing,
            Some(object) => match ConfigDigests::of(id, to_node(object), &Key::offline()) {
                Some(ConfigDigests(keys)) => Content::Keys(keys),
                None => Content::Skipped,
            },
        };
        self.0.insert(id.clone(), content);
    }

    pub fn add_unknown(&mut self, id: &ObjectId) {
        self.0.insert(id.clone(), Content::Unknown);
    }

    pub fn contains(&self, id: &ObjectId) -> bool {
        self.0.contains_key(id)
    }

    /// The digest of each key that these references to one config read.
    fn keys_read(&self, config: &ObjectId, references: &[ConfigRef]) -> Cow<'_, Digests> {
        let Some(Content::Keys(keys)) = self.0.get(config) else { return Cow::default() };
        let mut picked = Digests::new();
        for reference in references {
            let Some(key) = &reference.key else { return Cow::Borrowed(keys) };
            picked.extend(keys.get(key).map(|digest| (key.clone(), *digest)));
        }
        Cow::Owned(picked)
    }

    /// Whether the object is missing, or a key that the reference names. Either keeps a pod that needs it from starting.
    fn lacks(&self, reference: &ConfigRef) -> bool {
        match self.0.get(&reference.config) {
            Some(Content::Missing) => true,
            Some(Content::Keys(keys)) => reference.key.as_ref().is_some_and(|key| !keys.contains_key(key)),
            _ => false,
        }
    }

    fn is_comparable(&self, reference: &ConfigRef) -> bool {
        matches!(self.0.get(&reference.config), Some(Content::Keys(_) | Content::Missing))
    }
}

/// One way in which a workload reads a ConfigMap or a Secret.
#[derive(PartialEq)]
pub struct ConfigRef {
    pub config: ObjectId,
    /// `None` is all of them.
    key: Option<String>,
    is_optional: bool,
}

pub struct ConfigChange {
    consumers: Consumers,
    has_checksums: bool,
    pub before: Configs,
    pub after: Configs,
    /// Each config that is read whole is compared once, however many workloads read it.
    compared: Mutex<BTreeMap<ObjectId, ChangedKeys>>,
}

impl ConfigChange {
    pub fn new(settings: &Checksums, before: Configs, after: Configs) -> Result<Self> {
        Ok(Self {
            consumers: Consumers::new(settings)?,
            has_checksums: settings.enabled != Some(false),
            before,
            after,
            compared: Mutex::default(),
        })
    }

    /// The keys that lead to the pod template, for a kind in which that can change.
    pub fn template(&self, id: &ObjectId) -> Option<&[String]> {
        self.consumers.template(id)
    }

    fn consumer(&self, id: &ObjectId, workload: &Value) -> Option<Consumer> {
        self.template(id).map(|_| self.consumers.consumer(id, to_node(workload)))
    }

    /// None for a workload that opts out, and for any other object.
    fn uses(&self, id: &ObjectId, workload: &Value) -> Vec<ConfigUse> {
        let consumer = self.consumer(id, workload).filter(|consumer| !consumer.opts_out);
        consumer.map(|consumer| consumer.uses).unwrap_or_default()
    }

    /// The uses that can restart it.
    pub fn references(&self, id: &ObjectId, workload: &Value) -> Vec<ConfigRef> {
        let Some(consumer) = self.consumer(id, workload).filter(|consumer| !consumer.opts_out) else {
            return Vec::new();
        };
        let counted = consumer.uses.into_iter().filter(|used| !consumer.excluded.contains(&used.config(id)));
        counted
            .map(|used| ConfigRef { config: used.config(id), key: used.key, is_optional: used.is_optional })
            .collect()
    }

    /// Whether the operator looks after a checksum on it. Otherwise it removes the one that is there.
    pub fn is_checksummed(&self, id: &ObjectId, workload: &Value) -> bool {
        let is_kept = || self.consumer(id, workload).is_some_and(|consumer| consumer.keeps_checksum);
        self.has_checksums && (!self.uses(id, workload).is_empty() || is_kept())
    }

    /// New pods could not start without their required config, so the old ones are left to run.
    pub fn can_restart(&self, id: &ObjectId, workload: &Value) -> bool {
        let is_blocking = |reference: &ConfigRef| !reference.is_optional && self.after.lacks(reference);
        self.is_checksummed(id, workload) && !self.references(id, workload).iter().any(is_blocking)
    }

    /// Whether its pods would read other content than they were given.
    pub fn changes_content(&self, id: &ObjectId, workload: &Value) -> bool {
        self.references(id, workload).iter().any(|reference| self.changes(reference))
    }

    fn changes(&self, reference: &ConfigRef) -> bool {
        if !self.before.is_comparable(reference) || !self.after.is_comparable(reference) {
            return false;
        }
        let was_lacking = self.before.lacks(reference);
        // Pods that wait for required config start by themselves when it arrives.
        if was_lacking && !reference.is_optional {
            return false;
        }
        let read = slice::from_ref(reference);
        was_lacking != self.after.lacks(reference) || self.compare(&reference.config, read, read).count > 0
    }

    /// Whether it comes to read other ConfigMaps, Secrets or keys.
    pub fn changes_references(&self, id: &ObjectId, before: &Value, after: &Value) -> bool {
        self.uses(id, before) != self.uses(id, after)
    }

    /// Whether any config that it reads counts for a checksum.
    pub fn has_content(&self, id: &ObjectId, workload: &Value) -> bool {
        let reads_some = |it: &ConfigRef| !self.after.keys_read(&it.config, slice::from_ref(it)).is_empty();
        self.references(id, workload).iter().any(reads_some)
    }

    /// The configs that it reads and that cannot be compared.
    pub fn unknown(&self, id: &ObjectId, workload: &Value) -> BTreeSet<ObjectId> {
        let read = self.references(id, workload).into_iter().map(|reference| reference.config);
        read.filter(|config| matches!(self.before.0.get(config), Some(Content::Unknown))).collect()
    }

    /// The keys that only one side reads, or that differ, by their config.
    pub fn changed_keys(&self, id: &ObjectId, before: &Value, after: &Value) -> BTreeMap<ObjectId, ChangedKeys> {
        let mut by_config = BTreeMap::<_, [Vec<ConfigRef>; 2]>::new();
        for (side, workload) in [before, after].into_iter().enumerate() {
            for reference in self.references(id, workload) {
                by_config.entry(reference.config.clone()).or_default()[side].push(reference);
            }
        }
        let unknown = self.unknown(id, after);
        let mut changed = BTreeMap::new();
        for (config, [old, new]) in by_config {
            let keys = self.compare(&config, &old, &new);
            if keys.count > 0 && !unknown.contains(&config) {
                changed.insert(config, keys);
            }
        }
        changed
    }

    /// Compares what the old and the new references to one config read.
    fn compare(&self, config: &ObjectId, old: &[ConfigRef], new: &[ConfigRef]) -> ChangedKeys {
        match (self.before.keys_read(config, old), self.after.keys_read(config, new)) {
            (Cow::Borrowed(old), Cow::Borrowed(new)) => {
                locked(&self.compared).entry(config.clone()).or_insert_with(|| ChangedKeys::between(old, new)).clone()
            }
            (old, new) => ChangedKeys::between(&old, &new),
        }
    }
}

#[derive(Clone)]
pub struct ChangedKeys {
    /// The first few, in order.
    pub named: Vec<String>,
    pub count: usize,
}

impl ChangedKeys {
    /// Its time depends on the smaller side alone.
    fn between(one: &Digests, other: &Digests) -> Self {
        let (small, large) = if one.len() <= other.len() { (one, other) } else { (other, one) };
        let same = small.iter().filter(|(key, digest)| large.get(*key) == Some(digest)).count();
        let mut named: Vec<_> = small.keys().filter(|key| !large.contains_key(*key)).cloned().collect();
        let count = named.len() + large.len() - same;
        let differing = large.iter().filter(|(key, digest)| small.get(*key) != Some(digest));
        named.extend(differing.take(MAX_NAMED_KEYS).map(|(key, _)| key.clone()));
        named.sort();
        named.truncate(MAX_NAMED_KEYS);
        Self { named, count }
    }
}

fn to_node(object: &Value) -> Node {
    Node::from_json(object, &Origin::default())
}

pub fn to_json(document: &Node) -> Result<Value> {
    Ok(Json::default().write(document)?.parse().unwrap_or_default())
}
