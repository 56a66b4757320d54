//! The fields in which two renders differ, each with its live value.

use std::collections::{HashMap, VecDeque};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::live::{DATA, LiveObjects, STRING_DATA, secret_values};
use super::renewal;
use crate::engine::object::Draft;
use crate::files::Withheld;
use crate::k8s::ObjectId;
use crate::yaml::{Node, Path, Result, Segment, Value, text};

/// It can hold secrets, so it cannot be printed. A Secret's values are decoded.
#[derive(Clone, Default)]
pub struct Field {
    pub object: usize,
    pub path: Path,
    /// For messages.
    pub name: String,
    /// If it is a Secret's.
    pub key: Option<String>,
    pub is_renewed: bool,
    pub fresh: String,
    pub again: String,
    pub live: Option<String>,
}

impl Field {
    pub fn set(&self, objects: &mut [Draft], value: &str) {
        if value == self.fresh {
            return;
        }
        let root = &mut objects[self.object].root;
        let Some(key) = &self.key else {
            return self.path.for_each_mut(root, &mut |node| node.value = value.into());
        };
        let bytes = text::to_bytes(value);
        if let Some(node) = root.at_mut(&[STRING_DATA, key]).filter(|_| str::from_utf8(&bytes).is_ok()) {
            node.value = value.into();
            return;
        }
        let origin = root.get_mut(STRING_DATA).and_then(|map| map.remove(key)).unwrap_or_default().origin;
        root.entry(DATA, &origin).entry(key, &origin).value = BASE64_STANDARD.encode(bytes).into();
    }
}

pub fn key_name(secret: &ObjectId, key: &str) -> String {
    format!("the key {key} of {secret}")
}

/// For each object, the same one in another render. An object with a random name is known by its place.
pub fn counterparts<'a>(objects: &[Draft], others: &'a [Draft]) -> Vec<Option<&'a Draft>> {
    let mut by_id = HashMap::<_, VecDeque<_>>::new();
    for other in others {
        by_id.entry(&other.id).or_default().push_back(other);
    }
    let mut found = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        let in_place = others.get(index).filter(|it| others.len() == objects.len() && it.id.kind == object.id.kind);
        found.push(by_id.get_mut(&object.id).and_then(VecDeque::pop_front).or(in_place));
    }
    found
}

pub fn differing(
    objects: &[Draft],
    again: &[Draft],
    live: &LiveObjects<'_>,
    renewed: &[Withheld],
) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    for (index, (object, other)) in objects.iter().zip(counterparts(objects, again)).enumerate() {
        let Some(other) = other.filter(|other| other.root != object.root) else { continue };
        let live = live.get(object)?;
        let first = fields.len();
        compare(&mut Path::default(), &object.root, &other.root, live.as_ref(), &mut fields);
        let mut own = fields.split_off(first);
        // Another name would be another object.
        own.retain(|field| {
            field.path.keys().is_none_or(|keys| !matches!(keys[..], ["metadata", "name" | "namespace"]))
        });
        for field in &mut own {
            field.name = format!("{} of {}", field.path, object.id);
        }
        if object.id.is_secret() {
            own.retain(|field| field.path.keys().is_none_or(|keys| !matches!(keys[..], [DATA | STRING_DATA, _])));
            own.extend(differing_keys(object, &other.root, live.as_ref(), renewed));
        }
        fields.extend(own.into_iter().map(|field| Field { object: index, ..field }));
    }
    Ok(fields)
}

fn differing_keys(Draft { id, root }: &Draft, again: &Node, live: Option<&Node>, renewed: &[Withheld]) -> Vec<Field> {
    let mut again = secret_values(again);
    let mut live = live.map(secret_values).unwrap_or_default();
    let mut fields = Vec::new();
    for (key, fresh) in secret_values(root) {
        let Some(again) = again.remove(&key).filter(|again| *again != fresh) else { continue };
        fields.push(Field {
            name: key_name(id, &key),
            is_renewed: renewed
                .iter()
                .any(|one| renewal::id_of(one) == *id && one.key.as_ref().is_none_or(|own| *own == key)),
            // A chart that is given no password may leave an empty one.
            live: live.remove(&key).filter(|live| !live.is_empty()),
            key: Some(key),
            fresh,
            again,
            ..Field::default()
        });
    }
    fields
}

fn compare(path: &mut Path, fresh: &Node, again: &Node, live: Option<&Node>, found: &mut Vec<Field>) {
    match (&fresh.value, &again.value) {
        (Value::Str(fresh), Value::Str(again)) if fresh != again => found.push(Field {
            path: path.clone(),
            fresh: fresh.to_string(),
            again: again.to_string(),
            live: live.and_then(|live| live.as_str()).map(str::to_owned),
            ..Field::default()
        }),
        (Value::Map(map), Value::Map(_)) => {
            for (key, child) in map.iter().filter_map(|(key, child)| Some((key.as_str()?, child))) {
                let Some(other) = again.get(key) else { continue };
                path.0.push(Segment::Key(key.to_owned()));
                compare(path, child, other, live.and_then(|live| live.get(key)), found);
                path.0.pop();
            }
        }
        (Value::Seq(items), Value::Seq(others)) => {
            let live = live.map_or(&[][..], |live| live.items());
            for (index, (item, other)) in items.iter().zip(others.iter()).enumerate().filter(|(_, (a, b))| a != b) {
                let live = match item.get("name").filter(|name| other.get("name") == Some(name)) {
                    Some(name) => live.iter().find(|live| live.get("name") == Some(name)),
                    None => live.get(index),
                };
                path.0.push(Segment::Index(index));
                compare(path, item, other, live, found);
                path.0.pop();
            }
        }
        _ => {}
    }
}
