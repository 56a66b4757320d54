//! Checks a resource that was read from a file against its schema, as the API server would, but with lines.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use regex::Regex;
use serde_json::Value as Schema;

use crate::sync::locked;
use crate::yaml::{Diagnostic, Node, Value};

/// Every place where `node` breaks the schema, apart from its CEL rules.
pub fn check(node: &Node, schema: &Schema, path: &str, errors: &mut Vec<Diagnostic>) {
    let subject = if path.is_empty() { "the document".to_owned() } else { format!("`{path}`") };
    let mut fail = |problem: String| errors.push(Diagnostic::error(format!("{subject} {problem}")).at(&node.origin));
    let found = match node.value {
        // The API server drops a field that is null.
        Value::Null => return,
        Value::Map(_) => "object",
        Value::Float(_) => "number",
        _ => node.type_name(),
    };
    if let Some(wanted) =
        schema["type"].as_str().filter(|wanted| *wanted != found && (*wanted, found) != ("number", "integer"))
    {
        return fail(format!("must be of type {wanted}, not {found}"));
    }
    if let Some(text) = node.as_str() {
        let allowed: Vec<_> = schema["enum"].as_array().into_iter().flatten().filter_map(Schema::as_str).collect();
        if !allowed.is_empty() && !allowed.contains(&text) {
            fail(format!("must be one of {}", allowed.join(", ")));
        }
        if let Some(pattern) = schema["pattern"].as_str()
            && !is_match(pattern, text)
        {
            fail(format!("must match {pattern}"));
        }
    }
    let (size, unit, least, most) = match node.as_str() {
        Some(text) => (text.chars().count(), "characters", "minLength", "maxLength"),
        None => (node.items().len(), "items", "minItems", "maxItems"),
    };
    match (schema[least].as_u64(), schema[most].as_u64()) {
        (Some(least), _) if (size as u64) < least => fail(format!("has too few {unit}: the least is {least}")),
        (_, Some(most)) if size as u64 > most => fail(format!("has too many {unit}: the most is {most}")),
        _ => {}
    }
    for field in schema["required"].as_array().into_iter().flatten().filter_map(Schema::as_str) {
        if node.get(field).is_none_or(|value| value.is_null()) {
            fail(format!("needs the field `{field}`"));
        }
    }

    for (index, item) in node.items().iter().enumerate() {
        check(item, &schema["items"], &format!("{path}[{index}]"), errors);
    }
    for (key, value) in node.entries() {
        let key = key.to_string();
        let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        match schema["properties"].as_object() {
            Some(fields) if !fields.contains_key(&key) => errors.push(
                Diagnostic::error(format!("{subject} has no field `{key}`"))
                    .at(&value.origin)
                    .suggest(&key, fields.keys()),
            ),
            Some(fields) => check(value, &fields[&key], &path, errors),
            None => check(value, &schema["additionalProperties"], &path, errors),
        }
    }
}

/// The schemas have few patterns, and a tree has thousands of fields to match against them.
fn is_match(pattern: &str, text: &str) -> bool {
    static COMPILED: Mutex<BTreeMap<String, Option<Arc<Regex>>>> = Mutex::new(BTreeMap::new());
    let compile = || Regex::new(pattern).ok().map(Arc::new);
    let compiled = locked(&COMPILED).entry(pattern.to_owned()).or_insert_with(compile).clone();
    compiled.is_none_or(|compiled| compiled.is_match(text))
}
