//! How Go's templates see a value, and the limits on what they may make.

use std::cell::Cell;

use serde_json::Value;

use crate::k8s;
use crate::yaml::{Diagnostic, Result};

/// The largest value or output.
const MAX_SIZE: usize = 1 << 20;
const MAX_VALUE_DEPTH: usize = 64;
/// For all the templates of one ApplicationSet.
const MAX_WORK: usize = 128 << 20;
/// What a step or a node counts for, beside its text.
const UNIT: usize = 32;

/// Bounds time and memory together, in bytes that were made or copied.
#[derive(Default)]
pub struct Budget(Cell<usize>);

impl Budget {
    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.0.set(self.0.get().saturating_add(bytes).saturating_add(UNIT));
        if self.0.get() > MAX_WORK { Err(Diagnostic::error("its templates take too much work")) } else { Ok(()) }
    }

    pub fn admit(&self, value: &Value) -> Result<()> {
        if k8s::depth(value) > MAX_VALUE_DEPTH {
            return Err(Diagnostic::error(format!("a value is more than {MAX_VALUE_DEPTH} levels deep")));
        }
        let size = size(value);
        check_size(size)?;
        self.spend(size)
    }
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_SIZE { Err(Diagnostic::error("a template makes a value of more than 1 MiB")) } else { Ok(()) }
}

fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| UNIT + size(item)).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| UNIT + key.len() + size(field)).sum(),
        _ => 0,
    }
}

pub fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

/// As `%v` does.
pub fn print(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(print).collect::<Vec<_>>().join(" ")),
        Value::Object(_) => {
            let entries: Vec<_> = sorted(value).iter().map(|(key, field)| format!("{key}:{}", print(field))).collect();
            format!("map[{}]", entries.join(" "))
        }
        other => other.to_string(),
    }
}

/// Go visits a map in the order of its keys.
pub fn sorted(map: &Value) -> Vec<(&String, &Value)> {
    let mut entries: Vec<_> = map.as_object().into_iter().flatten().collect();
    entries.sort_by_key(|(key, _)| *key);
    entries
}

/// Maps are merged, and anything else is replaced.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}
