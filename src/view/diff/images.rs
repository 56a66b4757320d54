//! The container images that a change replaces, adds or drops.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::k8s::ObjectId;

#[derive(Serialize)]
pub struct ImageChange {
    pub object: ObjectId,
    pub container: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

pub fn changes(object: &ObjectId, before: Option<&Value>, after: Option<&Value>) -> Vec<ImageChange> {
    let mut by_container = BTreeMap::<_, [Option<String>; 2]>::new();
    for (side, value) in [before, after].into_iter().enumerate() {
        let mut found = Vec::new();
        collect(value.unwrap_or(&Value::Null), &mut found);
        for (container, image) in found {
            by_container.entry(container).or_default()[side] = Some(image.to_owned());
        }
    }
    let changed = by_container.into_iter().filter(|(_, [before, after])| before != after);
    let change = |(container, [before, after]): (&str, [_; 2])| ImageChange {
        object: object.clone(),
        container: container.to_owned(),
        before,
        after,
    };
    changed.map(change).collect()
}

/// Containers are found by their shape, since custom resources have them too.
fn collect<'a>(value: &'a Value, found: &mut Vec<(&'a str, &'a str)>) {
    for (key, child) in value.as_object().into_iter().flatten() {
        let items = child.as_array().map_or(&[][..], Vec::as_slice);
        if key == "containers" || key == "initContainers" {
            found.extend(items.iter().filter_map(|item| item["name"].as_str().zip(item["image"].as_str())));
        }
        for inner in items.iter().chain([child]) {
            collect(inner, found);
        }
    }
}
