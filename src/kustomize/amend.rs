//! Merges fields into a kustomization, as Flux does with those of its spec and Argo CD with `kustomize edit`.

use crate::yaml::{Node, Origin, Value};

/// Scalars replace, maps merge and lists are appended. `images` and `replicas` merge by name.
pub fn amend(root: &mut Node, fields: &Node) {
    for (key, given) in fields.entries().filter(|(_, given)| !given.is_null()) {
        let key = key.to_string();
        let own = field(root, &key, &given.origin);
        match (own.as_seq_mut(), given.as_seq()) {
            (Some(entries), Some(more)) if key == "images" || key == "replicas" => {
                more.iter().for_each(|entry| merge_by_name(entries, entry));
            }
            (Some(entries), Some(more)) => entries.extend_from_slice(more),
            _ => merge(own, given),
        }
    }
}

/// As in kustomize, the case of a field's name does not matter.
pub fn field<'a>(map: &'a mut Node, key: &str, origin: &Origin) -> &'a mut Node {
    let written = map.entries().filter_map(|(own, _)| own.as_str()).find(|own| own.eq_ignore_ascii_case(key));
    let written = written.unwrap_or(key).to_owned();
    map.entry(&written, origin)
}

fn merge(own: &mut Node, given: &Node) {
    if own.as_map().is_none() || given.as_map().is_none() {
        *own = given.clone();
        return;
    }
    for (key, value) in given.entries() {
        merge(own.make_map().entry(key.clone()).or_default(), value);
    }
}

fn merge_by_name(entries: &mut Vec<Node>, given: &Node) {
    let Some(own) = entries.iter_mut().find(|own| own.get("name").is_some() && own.get("name") == given.get("name"))
    else {
        return entries.push(given.clone());
    };
    own.origin = given.origin.clone();
    let is_set = |value: &Node| !value.is_null() && value.as_str() != Some("");
    // A tag and a digest name one version together, so either replaces both.
    const VERSION: [&str; 2] = ["newTag", "digest"];
    if VERSION.iter().any(|key| given.get(key).is_some_and(is_set)) {
        for key in VERSION {
            field(own, key, &given.origin).value = Value::Null;
        }
    }
    for (key, value) in given.entries().filter(|(_, value)| is_set(value)) {
        *field(own, &key.to_string(), &value.origin) = value.clone();
    }
}
