//! The functions of Go, sprig and Argo CD that ApplicationSets use. Those on strings alone are in `text`.

use std::cmp::Ordering;

use serde_json::{Map, Value};

use super::data::{Budget, check_size, is_true, merge, print, sorted};
use super::text;
use crate::convert::argo::nodes;
use crate::yaml::{self, Diagnostic, Json, Node, Origin, Result};

/// The names in this file, to tell wrong arguments from an unknown function.
const NAMES: &str = "and or not eq ne lt le gt ge default empty coalesce ternary fail kindIs index get hasKey dig keys \
    dict merge mergeOverwrite list len first last rest initial append concat compact uniq has without sortAlpha slice \
    until join print printf cat quote squote toString int int64 atoi add add1 sub mul div mod toJson toRawJson \
    toPrettyJson toYaml fromJson fromYaml fromYamlArray";

pub fn call(name: &str, arguments: &[Value], budget: &Budget) -> Result<Value> {
    let name = match name.strip_prefix("must") {
        Some(rest) if rest.starts_with(|letter: char| letter.is_ascii_uppercase()) => {
            &format!("{}{}", rest[..1].to_lowercase(), &rest[1..])
        }
        _ => name,
    };
    let found = match logic(name, arguments).or_else(|| maps(name, arguments)).or_else(|| numbers(name, arguments)) {
        Some(value) => Some(value),
        None => lists(name, arguments, budget)?,
    };
    let found = if found.is_some() { found } else { formats(name, arguments)? };
    let found = if found.is_some() { found } else { text::call(name, arguments, budget)? };
    found.ok_or_else(|| {
        if NAMES.split(' ').chain(text::NAMES.split(' ')).any(|known| known == name) {
            Diagnostic::error(format!("the function `{name}` cannot take these arguments"))
        } else {
            Diagnostic::error(format!("the template function `{name}` is not supported"))
        }
    })
}

fn logic(name: &str, arguments: &[Value]) -> Option<Value> {
    Some(match (name, arguments) {
        // The evaluator has seen that no earlier argument decides.
        ("and" | "or", [.., last]) => last.clone(),
        ("not" | "empty", [value]) => (!is_true(value)).into(),
        ("eq", [value, others @ ..]) if !others.is_empty() => others.contains(value).into(),
        ("ne", [one, other]) => (one != other).into(),
        ("lt", [one, other]) => compare(one, other)?.is_lt().into(),
        ("le", [one, other]) => compare(one, other)?.is_le().into(),
        ("gt", [one, other]) => compare(one, other)?.is_gt().into(),
        ("ge", [one, other]) => compare(one, other)?.is_ge().into(),
        ("default", [fallback, given @ ..]) => given.first().filter(|it| is_true(it)).unwrap_or(fallback).clone(),
        ("coalesce", all) => all.iter().find(|value| is_true(value)).cloned().unwrap_or_default(),
        ("ternary", [yes, no, Value::Bool(test)]) => if *test { yes } else { no }.clone(),
        ("kindIs", [kind, value]) => (kind == kind_of(value)).into(),
        _ => return None,
    })
}

fn compare(one: &Value, other: &Value) -> Option<Ordering> {
    match (one, other) {
        (Value::String(one), Value::String(other)) => Some(one.cmp(other)),
        _ => one.as_f64()?.partial_cmp(&other.as_f64()?),
    }
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "invalid",
        Value::Bool(_) => "bool",
        Value::Number(_) => "float64",
        Value::String(_) => "string",
        Value::Array(_) => "slice",
        Value::Object(_) => "map",
    }
}

fn maps(name: &str, arguments: &[Value]) -> Option<Value> {
    Some(match (name, arguments) {
        ("index", [start, keys @ ..]) => keys.iter().try_fold(start.clone(), index)?,
        ("get", [Value::Object(map), Value::String(key)]) => map.get(key).cloned().unwrap_or("".into()),
        ("hasKey", [Value::Object(map), Value::String(key)]) => map.contains_key(key).into(),
        ("dig", [keys @ .., fallback, map @ Value::Object(_)]) if !keys.is_empty() => {
            keys.iter().try_fold(map, |map, key| map.get(key.as_str()?)).unwrap_or(fallback).clone()
        }
        ("keys", [map @ Value::Object(_)]) => sorted(map).into_iter().map(|(key, _)| key.as_str()).collect(),
        ("dict", pairs) => {
            let entries = pairs.chunks(2).map(|pair| (print(&pair[0]), pair.get(1).cloned().unwrap_or("".into())));
            entries.collect::<Map<_, _>>().into()
        }
        ("merge" | "mergeOverwrite", all) if all.iter().all(Value::is_object) => {
            let mut weakest_first: Vec<_> = all.iter().collect();
            if name == "merge" {
                weakest_first.reverse();
            }
            let mut merged = Map::new().into();
            weakest_first.into_iter().for_each(|map| merge(&mut merged, map));
            merged
        }
        _ => return None,
    })
}

fn index(value: Value, key: &Value) -> Option<Value> {
    match value {
        Value::Array(items) => items.into_iter().nth(usize::try_from(key.as_u64()?).ok()?),
        Value::Object(mut map) => {
            // Labels and `values` are maps of strings in Go, whose missing keys are empty.
            let missing = if map.values().all(Value::is_string) { "".into() } else { Value::Null };
            Some(map.swap_remove(key.as_str()?).unwrap_or(missing))
        }
        _ => None,
    }
}

fn lists(name: &str, arguments: &[Value], budget: &Budget) -> Result<Option<Value>> {
    use Value::Array;
    Ok(Some(match (name, arguments) {
        ("list", items) => items.into(),
        ("len", [Array(items)]) => items.len().into(),
        ("len", [Value::Object(map)]) => map.len().into(),
        ("len", [Value::String(text)]) => text.len().into(),
        ("first", [Array(items)]) => items.first().cloned().unwrap_or_default(),
        ("last", [Array(items)]) => items.last().cloned().unwrap_or_default(),
        ("rest", [Array(items)]) => items.get(1..).unwrap_or_default().into(),
        ("initial", [Array(items)]) => items[..items.len().saturating_sub(1)].into(),
        ("append", [Array(items), item]) => items.iter().chain([item]).cloned().collect(),
        ("concat", all) if all.iter().all(Value::is_array) => {
            all.iter().filter_map(Value::as_array).flatten().cloned().collect()
        }
        ("compact", [Array(items)]) => items.iter().filter(|item| is_true(item)).cloned().collect(),
        ("uniq", [Array(items)]) => {
            let mut seen = std::collections::HashSet::new();
            items.iter().filter(|item| seen.insert(item.to_string())).cloned().collect()
        }
        ("has", [item, Array(items)]) => items.contains(item).into(),
        ("has", [_, Value::Null]) => false.into(),
        ("without", [Array(items), unwanted @ ..]) => {
            budget.spend(items.len() * unwanted.len())?;
            items.iter().filter(|item| !unwanted.contains(item)).cloned().collect()
        }
        ("sortAlpha", [Array(items)]) => {
            let mut texts: Vec<_> = items.iter().map(print).collect();
            texts.sort();
            texts.into()
        }
        ("slice", [Array(items), bounds @ ..]) if bounds.len() <= 2 => {
            let bound = |at: usize, default| bounds.get(at).map_or(default, |it| integer(it) as usize);
            return Ok(items.get(bound(0, 0)..bound(1, items.len())).map(Value::from));
        }
        ("until", [count]) => {
            check_size(integer(count).max(0) as usize)?;
            (0..integer(count)).collect()
        }
        ("join", [Value::String(separator), Array(items)]) => {
            check_size(separator.len() * items.len())?;
            items.iter().filter(|item| !item.is_null()).map(print).collect::<Vec<_>>().join(separator).into()
        }
        _ => return Ok(None),
    }))
}

/// As in sprig, what is no number is 0.
fn integer(value: &Value) -> i64 {
    match value {
        Value::String(text) => text.parse().unwrap_or_default(),
        Value::Bool(flag) => i64::from(*flag),
        other => other.as_i64().or(other.as_f64().map(|number| number as i64)).unwrap_or_default(),
    }
}

fn numbers(name: &str, arguments: &[Value]) -> Option<Value> {
    let numbers = arguments.iter().map(integer);
    let result = match (name, arguments) {
        ("int" | "int64" | "atoi", [value]) => integer(value),
        ("add", _) => numbers.fold(0, i64::wrapping_add),
        ("mul", _) => numbers.fold(1, i64::wrapping_mul),
        ("add1", [value]) => integer(value).wrapping_add(1),
        ("sub", [one, other]) => integer(one).wrapping_sub(integer(other)),
        ("div", [one, other]) => integer(one).checked_div(integer(other))?,
        ("mod", [one, other]) => integer(one).checked_rem(integer(other))?,
        _ => return None,
    };
    Some(result.into())
}

fn formats(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let node = |value: &Value| {
        let mut sorted = value.clone();
        sorted.sort_all_objects();
        Node::from_json(&sorted, &Origin::default())
    };
    let each = |write: fn(String) -> String| {
        arguments.iter().filter(|value| !value.is_null()).map(print).map(write).collect::<Vec<_>>().join(" ")
    };
    let text = match (name, arguments) {
        ("fail", [message]) => return Err(Diagnostic::error(format!("the template fails: {}", print(message)))),
        ("fromJson", [Value::String(text)]) => return Ok(Some(text.parse().unwrap_or_default())),
        ("fromYaml" | "fromYamlArray", [Value::String(text)]) => {
            return Ok(Some(nodes::to_json(&nodes::parse(name, text)?)));
        }
        ("toString", [value]) => print(value),
        ("cat", _) => each(|text| text),
        ("quote", _) => each(|text| Value::from(text).to_string()),
        ("squote", _) => each(|text| format!("'{text}'")),
        ("print", _) => {
            let mut text = String::new();
            for (index, value) in arguments.iter().enumerate() {
                if index > 0 && !value.is_string() && !arguments[index - 1].is_string() {
                    text.push(' ');
                }
                text.push_str(&print(value));
            }
            text
        }
        ("printf", [Value::String(format), rest @ ..]) => printf(format, rest)?,
        ("toJson", [value]) => Json::GO.write(&node(value))?,
        ("toRawJson", [value]) => Json::default().write(&node(value))?,
        ("toPrettyJson", [value]) => Json { indent: 2, ..Json::GO }.write(&node(value))?,
        ("toYaml", [value]) => yaml::write_documents([&*node(value)]).trim_end_matches('\n').to_owned(),
        _ => return Ok(None),
    };
    Ok(Some(text.into()))
}

/// Where Go would print a complaint such as `%!s(<nil>)`, this fails.
fn printf(format: &str, arguments: &[Value]) -> Result<String> {
    let unfit = || Diagnostic::error(format!("printf cannot fill `{format:.60}` with these arguments"));
    let mut arguments = arguments.iter();
    let mut text = String::new();
    let mut rest = format;
    while let Some((before, directive)) = rest.split_once('%') {
        text.push_str(before);
        let (digits, after) = directive.split_at(directive.find(|it: char| !it.is_ascii_digit()).ok_or_else(unfit)?);
        let mut letters = after.chars();
        let verb = letters.next();
        rest = letters.as_str();
        if verb == Some('%') {
            text.push('%');
            continue;
        }
        let filled = match (verb, arguments.next().ok_or_else(unfit)?) {
            (Some('s'), value @ Value::String(_))
            | (Some('d'), value @ Value::Number(_))
            | (Some('t'), value @ Value::Bool(_))
            | (Some('v'), value) => print(value),
            (Some('q'), value @ Value::String(_)) => value.to_string(),
            _ => return Err(unfit()),
        };
        let width = if digits.is_empty() { 0 } else { usize::from(digits.parse::<u8>().map_err(|_| unfit())?) };
        let padding = if digits.starts_with('0') { "0" } else { " " };
        text.push_str(&padding.repeat(width.saturating_sub(filled.chars().count())));
        text.push_str(&filled);
        check_size(text.len())?;
    }
    if arguments.next().is_some() { Err(unfit()) } else { Ok(text + rest) }
}
