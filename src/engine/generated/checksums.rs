//! A chart's own checksum annotations. One that was hashed from a generated Secret must not restart pods by itself.

use std::collections::HashSet;

use super::fields::counterparts;
use super::hashes::is_digest;
use super::live::LiveObjects;
use crate::engine::object::Draft;
use crate::yaml::{Node, Result, Value};

/// Where objects, pod templates and CronJobs have annotations.
const PLACES: [&[&str]; 3] = [
    &["metadata", "annotations"],
    &["spec", "template", "metadata", "annotations"],
    &["spec", "jobTemplate", "spec", "template", "metadata", "annotations"],
];

pub struct Checksum {
    object: usize,
    place: &'static [&'static str],
    name: String,
    live: Value,
}

/// Those that would change although no config does that their object names.
pub fn changed_without_cause(objects: &[Draft], live: &LiveObjects<'_>) -> Result<Vec<Checksum>> {
    let is_config =
        |object: &&Draft| object.id.is_secret() || (object.id.group.is_empty() && object.id.kind == "ConfigMap");
    let configs: Vec<_> = objects.iter().filter(is_config).collect();
    if !configs.iter().any(|config| config.id.is_secret()) {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        let mut changed = Vec::new();
        for place in PLACES {
            let annotations = object.root.at(place).into_iter().flat_map(|all| all.entries());
            for (name, fresh) in annotations.filter(|(_, value)| value.as_str().is_some_and(is_digest)) {
                let name = name.to_string();
                let old = live.get(object)?.and_then(|live| live.at(place)?.get(&name).cloned());
                if let Some(old) = old.filter(|old| old != fresh && old.as_str().is_some_and(is_digest)) {
                    changed.push(Checksum { object: index, place, name, live: old.value });
                }
            }
        }
        if !changed.is_empty() && has_same_config(object, &configs, live)? {
            found.extend(changed);
        }
    }
    Ok(found)
}

/// Keeps those that another render of the same inputs shows to be random.
pub fn keep_random(objects: &mut [Draft], other: &[Draft], checksums: Vec<Checksum>) {
    let others = counterparts(objects, other);
    for Checksum { object, place, name, live } in checksums {
        let other = others[object].and_then(|other| other.root.at(place)?.get(&name));
        if let Some(own) = objects[object].root.at_mut(place).and_then(|all| all.get_mut(&name))
            && other.is_some_and(|other| other != own)
        {
            own.value = live;
        }
    }
}

/// An object that names no Secret can still have hashed any.
fn has_same_config(object: &Draft, configs: &[&Draft], live: &LiveObjects<'_>) -> Result<bool> {
    let mut strings = HashSet::new();
    collect_strings(&object.root, &mut strings);
    let is_named = |config: &Draft| strings.contains(&*config.id.name);
    let names_secret = configs.iter().any(|config| config.id.is_secret() && is_named(config));
    for config in configs.iter().filter(|config| is_named(config) || (config.id.is_secret() && !names_secret)) {
        if !live.has_same_data(config)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn collect_strings<'a>(node: &'a Node, strings: &mut HashSet<&'a str>) {
    strings.extend(node.as_str());
    for child in node.items().iter().chain(node.entries().map(|(_, child)| child)) {
        collect_strings(child, strings);
    }
}
