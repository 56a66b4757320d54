//! Conversions between Starlark values and the tree.

use std::borrow::Cow;

use starlark::collections::SmallMap;
use starlark::values::dict::{Dict, DictRef};
use starlark::values::float::StarlarkFloat;
use starlark::values::list::{AllocList, ListRef};
use starlark::values::tuple::TupleRef;
use starlark::values::{Heap, UnpackValue, Value, ValueLike};

use super::{Fragment, Record, RecordKind, Set, type_name};
use crate::yaml::syntax::MAX_DEPTH;
use crate::yaml::{self, Diagnostic, Map, Node, Origin, Result, text};

/// What the containers of a tree become.
#[derive(Clone, Copy)]
pub enum Maps {
    /// Dicts and lists.
    Dict,
    /// Structs and lists.
    Struct,
    /// Fragments, which keep their annotations.
    Fragment,
}

pub fn from_value<'v>(value: &yaml::Value, maps: Maps, heap: Heap<'v>) -> Value<'v> {
    match (value, maps) {
        (yaml::Value::Null, _) => Value::new_none(),
        (yaml::Value::Bool(value), _) => Value::new_bool(*value),
        (yaml::Value::Int(number), _) => heap.alloc(*number),
        (yaml::Value::BigInt(number), _) => heap.alloc(*number),
        (yaml::Value::Float(number), _) => heap.alloc(*number),
        (yaml::Value::Str(text), _) => heap.alloc(text.as_str()),
        (container, Maps::Fragment) => heap.alloc_simple(Fragment::Value(container.clone())),
        (yaml::Value::Seq(items), _) => heap.alloc(AllocList(items.iter().map(|item| from_value(item, maps, heap)))),
        (yaml::Value::Map(map), Maps::Struct) => Record::from_map(heap, map),
        (yaml::Value::Map(map), Maps::Dict) => {
            let entries = map.iter().filter_map(|(key, node)| {
                Some((from_value(key, maps, heap).get_hashed().ok()?, from_value(node, maps, heap)))
            });
            heap.alloc(Dict::new(entries.collect::<SmallMap<_, _>>()))
        }
    }
}

/// New nodes get `origin`. Those from a fragment or from data values keep their own.
pub fn to_value(value: Value<'_>, origin: &Origin) -> Result<yaml::Value> {
    convert(value, origin, 0)
}

pub fn to_node(value: Value<'_>, origin: &Origin) -> Result<Node> {
    Ok(Node::new(to_value(value, origin)?, origin))
}

fn convert(value: Value<'_>, origin: &Origin, depth: usize) -> Result<yaml::Value> {
    if let Some(text) = value.unpack_str() {
        // Slices of one character that were joined again are text once more.
        return Ok(match text::to_bytes(text) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(bytes) => text::from_bytes(&bytes).as_ref().into(),
        });
    }
    if depth > MAX_DEPTH {
        return Err(Diagnostic::error(format!(
            "the value holds itself, or nests deeper than the limit of {MAX_DEPTH} levels"
        )));
    }
    let node = |member: Value<'_>| Ok(Node::new(convert(member, origin, depth + 1)?, origin));
    Ok(if value.is_none() {
        yaml::Value::Null
    } else if let Some(value) = value.unpack_bool() {
        value.into()
    } else if value.get_type() == "int" {
        let signed = i64::unpack_value(value).ok().flatten().map(yaml::Value::from);
        let number = signed.or_else(|| u64::unpack_value(value).ok().flatten().map(yaml::Value::from));
        number.ok_or_else(|| Diagnostic::error("the integer does not fit in 64 bits"))?
    } else if let Some(number) = value.downcast_ref::<StarlarkFloat>() {
        number.0.into()
    } else if let Some(Fragment::Value(value)) = value.downcast_ref() {
        value.clone()
    } else if let Some(dict) = DictRef::from_value(value) {
        let mut map = Map::with_capacity(dict.len());
        for (key, member) in dict.iter() {
            map.insert(convert(key, origin, depth + 1)?, node(member)?);
        }
        map.into()
    } else if let Some(members) = sequence(value) {
        members.iter().copied().map(node).collect::<Result<Vec<_>>>()?.into()
    } else if let Some(record @ Record { kind: RecordKind::Struct, .. }) = value.downcast_ref() {
        convert_struct(record, origin, depth)?
    } else {
        return Err(not_data(value));
    })
}

fn convert_struct(record: &Record<'_>, origin: &Origin, depth: usize) -> Result<yaml::Value> {
    let Some(fields) = record.made_fields() else {
        return Ok(record.source().cloned().map(yaml::Value::Map).unwrap_or_default());
    };
    let mut map = Map::with_capacity(fields.len());
    for (index, (name, field)) in fields.iter().enumerate() {
        let source = record.source().and_then(|source| source.get_index(index));
        let (key, origin) = source.map_or((name.clone().into(), origin), |(key, node)| (key.clone(), &node.origin));
        map.insert(key, Node::new(convert(*field, origin, depth + 1)?, origin));
    }
    Ok(map.into())
}

fn not_data(value: Value<'_>) -> Diagnostic {
    let (what, help) = match type_name(value) {
        "yamlfragment" => ("a set of documents", "to emit them, write `--- #@ template.replace(...)`"),
        "function" | "builtin_function_or_method" => ("a function", "call it"),
        "template.replace" => {
            ("template.replace(...)", "make it the whole value of a document, an array item or a map entry")
        }
        object if object.starts_with('@') => (object, "use its .string()"),
        other => (other, "convert it to a list, a dict or a string"),
    };
    Diagnostic::error(format!("{what} cannot be a YAML value")).help(help)
}

/// The members of a list, a tuple or a set.
pub fn sequence(value: Value<'_>) -> Option<Cow<'_, [Value<'_>]>> {
    let slice =
        ListRef::from_value(value).map(ListRef::content).or_else(|| TupleRef::from_value(value).map(TupleRef::content));
    slice.map(Cow::Borrowed).or_else(|| Some(value.downcast_ref::<Set>()?.0.iter().copied().collect()))
}

/// The entries of a dict, a struct or a map fragment.
pub fn entries<'v>(value: Value<'v>, heap: Heap<'v>) -> Option<Vec<(Value<'v>, Value<'v>)>> {
    if let Some(dict) = DictRef::from_value(value) {
        return Some(dict.iter().collect());
    }
    if let Some(record) = value.downcast_ref::<Record>() {
        return Some(record.fields(heap).iter().map(|(name, field)| (heap.alloc(name.as_str()), *field)).collect());
    }
    match value.downcast_ref()? {
        Fragment::Value(map @ (yaml::Value::Map(_) | yaml::Value::Null)) => {
            let fragment = |value: &yaml::Value| from_value(value, Maps::Fragment, heap);
            Some(map.entries().map(|(key, node)| (fragment(key), fragment(node))).collect())
        }
        _ => None,
    }
}

pub fn number(value: Value<'_>) -> Result<f64> {
    match to_value(value, &Origin::default()) {
        Ok(yaml::Value::Int(number)) => Ok(number as f64),
        Ok(yaml::Value::BigInt(number)) => Ok(number as f64),
        Ok(yaml::Value::Float(number)) => Ok(number),
        _ => Err(Diagnostic::error(format!("expected a number, found {}", type_name(value)))),
    }
}
