//! The fields that differ between two renders of one object, for a person to review.

use indexmap::IndexMap;
use serde_json::Value;

use super::fields::item_segment;
use crate::yaml::{Path, Segment};

pub struct Change<'a> {
    pub path: Path,
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
}

pub fn changes<'a>(before: &'a Value, after: &'a Value) -> Vec<Change<'a>> {
    let mut found = Vec::new();
    compare(Some(before), Some(after), &mut Vec::new(), &mut found);
    found
}

fn compare<'a>(
    before: Option<&'a Value>,
    after: Option<&'a Value>,
    at: &mut Vec<Segment>,
    found: &mut Vec<Change<'a>>,
) {
    if before == after {
        return;
    }
    let already = found.len();
    if let (Some(old), Some(new)) = (before.and_then(parts), after.and_then(parts)) {
        for segment in new.keys().chain(old.keys().filter(|segment| !new.contains_key(*segment))) {
            at.push(segment.clone());
            compare(old.get(segment).copied(), new.get(segment).copied(), at, found);
            at.pop();
        }
    }
    // A list whose items only changed places is a change too.
    if found.len() == already {
        found.push(Change { path: Path(at.clone()), before, after });
    }
}

fn parts(value: &Value) -> Option<IndexMap<Segment, &Value>> {
    match value {
        Value::Object(fields) => Some(fields.iter().map(|(key, field)| (Segment::Key(key.clone()), field)).collect()),
        Value::Array(items) => {
            Some(items.iter().enumerate().map(|(index, item)| (item_segment(index, item), item)).collect())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn list_items_are_compared_by_name() {
        let before = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}], "same": 1});
        let after = json!({"env": [{"name": "C"}, {"name": "A", "value": "2"}], "same": 1});
        let found = changes(&before, &after);
        let found: Vec<_> =
            found.iter().map(|one| (one.path.to_string(), one.before.is_some(), one.after.is_some())).collect();
        let expected = [("env[name=C]", false, true), ("env[name=A].value", true, true), ("env[name=B]", true, false)];
        assert_eq!(found, expected.map(|(path, before, after)| (path.to_owned(), before, after)));
    }
}
