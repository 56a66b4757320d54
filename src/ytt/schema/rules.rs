//! The named rules, which validations and the `assert` module share.
//!
//! Templates can read a failure's words through `assert.try_to`, so they are ytt's.

use std::cmp::Ordering;

use starlark::values::{Heap, Value};

use crate::yaml::{self, Diagnostic, Origin, Result};
use crate::ytt::builtins::length;
use crate::ytt::values::{Maps, from_value, number, repr, to_value, type_name};

pub enum Check {
    NotNull,
    MinLen(usize),
    MaxLen(usize),
    Min(yaml::Value),
    Max(yaml::Value),
    /// Of these keys, or of all.
    OneNotNull(Option<Vec<yaml::Value>>),
    OneOf(Vec<yaml::Value>),
}

impl Check {
    /// In the order in which they run.
    pub const NAMES: [&str; 7] = ["not_null", "min_len", "max_len", "min", "max", "one_not_null", "one_of"];

    pub fn new(name: &str, argument: Value<'_>) -> Result<Self> {
        let data = || to_value(argument, &Origin::default());
        let members = |what: &str| -> Result<Vec<_>> {
            let unfit = || Diagnostic::error(format!("expected {what}, but was a '{}'", type_name(argument)));
            Ok(data()?.as_seq().ok_or_else(unfit)?.iter().map(|item| item.value.clone()).collect())
        };
        Ok(match name {
            "min_len" => Self::MinLen(number(argument)? as usize),
            "max_len" => Self::MaxLen(number(argument)? as usize),
            "min" => Self::Min(data()?),
            "max" => Self::Max(data()?),
            "one_of" => Self::OneOf(members("a sequence")?),
            "one_not_null" => match argument.unpack_bool() {
                Some(true) => Self::OneNotNull(None),
                Some(false) => return Err(Diagnostic::error("cannot be False")),
                None => Self::OneNotNull(Some(members("a sequence of keys")?)),
            },
            _ => Self::NotNull,
        })
    }

    /// What a valid value is.
    pub fn describe(&self, heap: Heap<'_>) -> String {
        match self {
            Self::NotNull => "set, not null".to_owned(),
            Self::MinLen(least) => format!("of length >= {least}"),
            Self::MaxLen(most) => format!("of length <= {most}"),
            Self::Min(least) => format!(">= {}", show(least, heap)),
            Self::Max(most) => format!("<= {}", show(most, heap)),
            Self::OneNotNull(None) => "a map with exactly one child that is not null".to_owned(),
            Self::OneNotNull(Some(keys)) => format!("a map with exactly one of {} not null", show_all(keys, heap)),
            Self::OneOf(allowed) => format!("one of {}", show_all(allowed, heap)),
        }
    }

    /// Why the value breaks the rule, if it does.
    pub fn failure(&self, value: &yaml::Value, heap: Heap<'_>) -> Option<String> {
        let starlark = |value| from_value(value, Maps::Dict, heap);
        let bounded = |limit, beyond: Ordering, sign: char| match starlark(value).compare(starlark(limit)) {
            Ok(order) => (order == beyond).then(|| format!("value {sign} {}", show(limit, heap))),
            Err(_) => Some(format!("{} cannot be compared with {}", value.type_name(), limit.type_name())),
        };
        let sized = |fits: &dyn Fn(usize) -> bool| match length(starlark(value)) {
            Ok(length) => (!fits(length)).then(|| format!("length = {length}")),
            Err(error) => Some(error.message().to_owned()),
        };
        match self {
            Self::NotNull => value.is_null().then(|| "value is null".to_owned()),
            Self::MinLen(least) => sized(&|length| length >= *least),
            Self::MaxLen(most) => sized(&|length| length <= *most),
            Self::Min(least) => bounded(least, Ordering::Less, '<'),
            Self::Max(most) => bounded(most, Ordering::Greater, '>'),
            Self::OneOf(allowed) => {
                let is_allowed =
                    allowed.iter().any(|allowed| starlark(allowed).equals(starlark(value)).unwrap_or(false));
                (!is_allowed).then(|| "not one of allowed values".to_owned())
            }
            Self::OneNotNull(keys) => one_not_null(value, keys.as_deref(), heap),
        }
    }
}

fn one_not_null(value: &yaml::Value, keys: Option<&[yaml::Value]>, heap: Heap<'_>) -> Option<String> {
    let Some(map) = value.as_map() else {
        return Some(format!(
            "value must be a map or dict, but was '{}'",
            type_name(from_value(value, Maps::Dict, heap))
        ));
    };
    let keys = keys.map_or_else(|| map.keys().cloned().collect(), <[_]>::to_vec);
    let set: Vec<_> = keys.iter().filter(|key| map.get(*key).is_some_and(|node| !node.is_null())).cloned().collect();
    match set.len() {
        1 => None,
        0 if keys.is_empty() => Some("value is empty".to_owned()),
        0 => Some("all values are null".to_owned()),
        _ => Some(format!("{} are not null", show_all(&set, heap))),
    }
}

fn show(value: &yaml::Value, heap: Heap<'_>) -> String {
    repr(from_value(value, Maps::Dict, heap))
}

fn show_all(values: &[yaml::Value], heap: Heap<'_>) -> String {
    format!("[{}]", values.iter().map(|value| show(value, heap)).collect::<Vec<_>>().join(", "))
}
