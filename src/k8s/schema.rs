//! The fields of the built-in kinds, and their types.
//!
//! A line of `schema.txt` is a type's name, or a kind's `apiVersion/Kind`, and then each `field:type`. A cluster test
//! writes it from what the API server publishes. A line is read only when an object has that type.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

/// The Kubernetes 1.x that the fields are of.
pub const SCHEMA_MINOR: u32 = 34;

pub type Fields = HashMap<&'static str, &'static str>;

static TYPES: LazyLock<HashMap<&str, (&str, OnceLock<Fields>)>> = LazyLock::new(|| {
    let lines = include_str!("schema.txt").lines().filter_map(|line| line.split_once(' '));
    lines.map(|(name, fields)| (name, (fields, OnceLock::new()))).collect()
});

/// Each field's type is `[]TYPE`, `{}TYPE`, the name of another, a JSON type, or several of those with `|` between.
pub fn fields_of(type_name: &str) -> Option<&'static Fields> {
    let (line, fields) = TYPES.get(type_name)?;
    Some(fields.get_or_init(|| line.split(' ').filter_map(|field| field.split_once(':')).collect()))
}

/// The `apiVersion` and name of each built-in kind.
pub fn built_in_kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    TYPES.keys().filter_map(|name| name.rsplit_once('/'))
}
