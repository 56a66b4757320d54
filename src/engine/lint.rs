//! Mistakes that server-side apply would reject with a message that names no file.

use std::collections::HashMap;

use super::object::{Draft, fail_with};
use crate::k8s::Workload;
use crate::yaml::{Diagnostic, Node, Result};

/// A list's key, the noun for an item, and the fields, each with its default, that tell items apart.
type KeyedList = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const IN_CONTAINER: [KeyedList; 2] = [
    ("env", "environment variable", &[("name", "")]),
    ("ports", "port", &[("containerPort", ""), ("protocol", "TCP")]),
];
const IN_SERVICE: KeyedList = ("ports", "port", &[("port", ""), ("protocol", "TCP")]);

pub fn check(objects: &[Draft]) -> Result<()> {
    let mut errors = Vec::new();
    for object @ Draft { id, root } in objects {
        if let Some(pod) = Workload::of(&id.group, &id.kind).and_then(|workload| workload.pod_spec(root)) {
            let lists = ["initContainers", "containers"].into_iter().filter_map(|key| pod.get(key));
            for container in lists.flat_map(|list| list.items()) {
                for list in &IN_CONTAINER {
                    find_repeats(object, container, list, &mut errors);
                }
            }
        } else if let ("", "Service", Some(spec)) = (id.group.as_str(), id.kind.as_str(), root.get("spec")) {
            find_repeats(object, spec, &IN_SERVICE, &mut errors);
        }
    }
    fail_with(errors)
}

fn find_repeats(object: &Draft, parent: &Node, (list, noun, fields): &KeyedList, errors: &mut Vec<Diagnostic>) {
    let Some(items) = parent.get(list).map(|list| list.items()).filter(|items| items.len() > 1) else { return };
    let mut by_key = HashMap::new();
    for item in items {
        let parts = fields.iter().map(|(field, default)| {
            item.get(field).filter(|value| !value.is_null()).map_or_else(|| (*default).to_owned(), |v| v.to_string())
        });
        let key = parts.collect::<Vec<_>>().join("/");
        if let Some(first) = by_key.insert(key.clone(), item) {
            let error = Diagnostic::error(format!("{}: the {noun} {key} is given twice", object.id));
            errors.push(error.at(&item.origin).related(&first.origin, "first given here"));
        }
    }
}
