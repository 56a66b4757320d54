//! Whether a render that the first release stored is the one that today's inputs give.
//!
//! Its digest of the inputs covered whole commits and outside config, so once either has moved only the objects can
//! tell. What differs between two fresh renders is random, and says nothing.

use serde_json::Value;

use crate::apply::{Manifest, Render};
use crate::engine::CHECKSUM;

/// Whether `stored` agrees with `fresh` wherever `again` does, checksums aside.
pub fn is_like(stored: &Render, fresh: &Render, again: &Render) -> bool {
    stored.manifests.len() == fresh.manifests.len()
        && fresh.manifests.iter().all(|manifest| match (stored.get(&manifest.id), again.get(&manifest.id)) {
            (Some(stored), Some(again)) => agrees(&stored.value(), &manifest.value(), &again.value()),
            _ => false,
        })
}

pub fn is_same_but_for_checksum(stored: &Manifest, fresh: &Manifest) -> bool {
    stored.digest == fresh.digest || {
        let fresh = fresh.value();
        agrees(&stored.value(), &fresh, &fresh)
    }
}

fn agrees(stored: &Value, fresh: &Value, again: &Value) -> bool {
    match (stored, fresh) {
        // A checksum brings the maps that hold it.
        (Value::Object(_), Value::Null) if !holds_checksum(stored) => false,
        (Value::Object(old), Value::Object(_) | Value::Null) => {
            let new = fresh.as_object().into_iter().flat_map(|fields| fields.keys());
            let mut names = old.keys().chain(new).filter(|name| *name != CHECKSUM);
            names.all(|name| agrees(&stored[name], &fresh[name], &again[name]))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            (0..new.len()).all(|index| agrees(&old[index], &new[index], &again[index]))
        }
        (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) if fresh != again => true,
        _ => stored == fresh,
    }
}

fn holds_checksum(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| fields.contains_key(CHECKSUM) || fields.values().any(holds_checksum))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_checksums_and_random_values_may_differ() {
        let stamped = json!({"metadata": {"annotations": {CHECKSUM: "1"}}, "a": 1});
        for (stored, fresh, again, expected) in [
            (json!({"a": "x", "b": [1]}), json!({"a": "y", "b": [1]}), json!({"a": "z", "b": [1]}), true),
            (json!({"a": "x", "b": [1]}), json!({"a": "y", "b": [2]}), json!({"a": "z", "b": [2]}), false),
            (json!({"a": "x"}), json!({"a": "y"}), json!({"a": "y"}), false),
            (json!({}), json!({"a": "y"}), json!({"a": "z"}), false),
            (json!({"a": [1]}), json!({"a": [1, 2]}), json!({"a": [1, 2]}), false),
            (json!({"emptyDir": {}}), json!({}), json!({}), false),
            (stamped.clone(), json!({"a": 1}), json!({"a": 1}), true),
            (stamped, json!({"a": 2}), json!({"a": 2}), false),
        ] {
            assert_eq!(agrees(&stored, &fresh, &again), expected, "{stored} {fresh}");
        }
    }
}
