//! Values that a render makes up from the operator's key, such as passwords.

use serde_json::Value;

use crate::engine::CHECKSUM;

/// What differs between renders with two keys was generated from the key, and the cluster keeps its own.
pub fn keep_generated(own: &mut Value, other: &Value, live: &Value) {
    match own {
        _ if own == other || live.is_null() => {}
        Value::Object(fields) => {
            for (key, field) in fields.iter_mut().filter(|(key, _)| *key != CHECKSUM) {
                keep_generated(field, &other[key], &live[key]);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                keep_generated(item, &other[index], &live[index]);
            }
        }
        _ => own.clone_from(live),
    }
}
