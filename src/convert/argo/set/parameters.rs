//! The parameters that a generator gives for one Application: a map.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::{Value, json};

use crate::convert::argo::nodes::to_json;
use crate::convert::argo::template::print;
use crate::yaml::{Diagnostic, Node, Result};

const MAX_APPLICATIONS: usize = 5000;

pub fn check_count(count: usize) -> Result<()> {
    if count > MAX_APPLICATIONS {
        return Err(Diagnostic::error(format!("it generates more than {MAX_APPLICATIONS} Applications")));
    }
    Ok(())
}

/// Each scalar as text, under the keys that lead to it with dots between them.
pub fn flattened(parameters: &Value) -> BTreeMap<String, String> {
    fn visit(name: &str, value: &Value, found: &mut BTreeMap<String, String>) {
        let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
        match value {
            Value::Object(fields) => fields.iter().for_each(|(key, field)| visit(&below(key), field, found)),
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| visit(&below(&index.to_string()), item, found));
            }
            scalar => drop(found.insert(name.to_owned(), print(scalar))),
        }
    }
    let mut found = BTreeMap::new();
    visit("", parameters, &mut found);
    found
}

/// As the templates of that style read them.
pub fn in_style(parameters: Value, are_go: bool) -> Value {
    if are_go { parameters } else { json!(flattened(&parameters)) }
}

/// The maps in a list, or the one map.
pub fn maps_in(node: &Node) -> Result<Vec<Value>> {
    let maps = match to_json(node) {
        Value::Null if node.is_null() => vec![json!({})],
        Value::Array(items) => items,
        other => vec![other],
    };
    if !maps.iter().all(Value::is_object) {
        return Err(Diagnostic::error("parameters must be a map, or a list of maps").at(&node.origin));
    }
    Ok(maps)
}

/// The `selector` in this node. Without one, all match.
pub fn selector(node: &Node) -> Result<Selector> {
    let Some(written) = node.get("selector").filter(|selector| !selector.is_null()) else {
        return Ok(Selector::default());
    };
    let invalid = |cause: String| Diagnostic::error(format!("the selector is not valid: {cause}")).at(&written.origin);
    let selector: LabelSelector = serde_json::from_value(to_json(written)).map_err(|it| invalid(it.to_string()))?;
    Selector::try_from(selector).map_err(|it| invalid(it.to_string()))
}
