//! The names that every file can use: Starlark's own, ytt's versions of some, and what generated code calls.

use std::sync::LazyLock;

use starlark::environment::{Globals, GlobalsBuilder};
use starlark::values::Value;
use starlark::values::range::Range;

use super::compile::{rename, unrename};
use super::runtime::{self, Eval};
use super::values::{Args, Builtin, Set, entries, expect, number, repr, to_str, type_name};
use super::{errors, format, loader, methods};
use crate::yaml::{Diagnostic, Result, text};

const OWN: [Builtin; 17] = [
    Builtin("str", |eval, args| {
        let [value] = args.exactly()?;
        Ok(if value.unpack_str().is_some() { value } else { eval.heap().alloc(repr(value)) })
    }),
    Builtin("repr", |eval, args| Ok(eval.heap().alloc(repr(args.exactly::<1>()?[0])))),
    Builtin("type", |eval, args| Ok(eval.heap().alloc(type_name(args.exactly::<1>()?[0])))),
    Builtin("len", |eval, args| Ok(eval.heap().alloc(length(args.exactly::<1>()?[0])?))),
    Builtin("float", float),
    Builtin("dict", methods::dict),
    Builtin("set", |eval, args| Set::of(eval, args)),
    Builtin("getattr", getattr),
    Builtin("fail", |_, args| Err(Diagnostic::error(joined(&args)?))),
    Builtin("print", |eval, args| {
        runtime::host(eval).notify(Diagnostic::warning(joined(&args)?).at(&runtime::call_site(eval)));
        Ok(Value::new_none())
    }),
    Builtin("__ytt_attr", getattr),
    Builtin("__ytt_bytes", methods::index_by_byte),
    Builtin("__ytt_kwargs", |eval, args| {
        let keywords = methods::dict(eval, args)?;
        respell_keys(eval, keywords, |key| rename(key).into_owned()).map(|()| keywords)
    }),
    Builtin("__ytt_keywords", |eval, args| {
        respell_keys(eval, args.exactly::<1>()?[0], unrename).map(|()| Value::new_none())
    }),
    Builtin("__ytt_percent", format::percent),
    Builtin("__ytt_load", loader::load),
    Builtin("__ytt_builder", loader::builder),
];

/// Built once in a process, and shared by its renders: nothing in it can change.
pub fn globals() -> &'static Globals {
    static GLOBALS: LazyLock<Globals> = LazyLock::new(|| {
        let mut globals = GlobalsBuilder::standard();
        for builtin in OWN {
            globals.set(builtin.0, globals.frozen_heap().alloc_simple(builtin));
        }
        // A `while` is a `for` over this.
        globals.set(
            "__ytt_turns",
            Range::new(0, i32::MAX, std::num::NonZeroI32::new(1).unwrap_or(std::num::NonZeroI32::MAX)),
        );
        globals.build()
    });
    &GLOBALS
}

pub fn exists(name: &str) -> bool {
    globals().iter().any(|(own, _)| own == name)
}

/// A string's length counts bytes.
pub fn length(value: Value<'_>) -> Result<usize> {
    match value.unpack_str() {
        Some(text) => Ok(text::to_bytes(text).len()),
        None => value
            .length()
            .map(|length| length as usize)
            .map_err(|_| Diagnostic::error(format!("a value of type {} has no length", type_name(value)))),
    }
}

/// In place, and keeping their order.
fn respell_keys<'v>(eval: &mut Eval<'v, '_, '_>, dict: Value<'v>, respell: fn(&str) -> String) -> Result<()> {
    let heap = eval.heap();
    let entries = entries(dict, heap).unwrap_or_default();
    if entries.iter().filter_map(|(key, _)| key.unpack_str()).all(|key| respell(key) == key) {
        return Ok(());
    }
    runtime::call(eval, dict.get_attr_error("clear", heap).map_err(errors::plain)?, &[])?;
    for (key, value) in entries {
        let key = key.unpack_str().map_or(key, |key| heap.alloc(respell(key)));
        dict.set_at(key, value).map_err(errors::plain)?;
    }
    Ok(())
}

fn float<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    if args.positional.is_empty() && args.named.is_empty() {
        return Ok(eval.heap().alloc(0.0));
    }
    let [value] = args.exactly()?;
    let float = match (value.unpack_str(), value.unpack_bool()) {
        (Some(text), _) => parse_float(text).ok_or_else(|| Diagnostic::error(format!("{text:?} is not a number")))?,
        (_, Some(truth)) => f64::from(truth),
        _ if value.get_type() == "int" => repr(value).parse().unwrap_or(f64::INFINITY),
        _ => number(value)?,
    };
    Ok(eval.heap().alloc(float))
}

/// As Go reads it: `_` may stand between two digits, and digits may not overflow to infinity.
fn parse_float(text: &str) -> Option<f64> {
    let is_digit = |character: char| character.is_ascii_digit();
    let mut underscores = text.match_indices('_');
    if !underscores.all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit)) {
        return None;
    }
    text.replace('_', "").parse().ok().filter(|float: &f64| float.is_finite() || !text.contains(is_digit))
}

fn joined(args: &Args<'_>) -> Result<String> {
    args.allow_keywords(&["sep"])?;
    let parts: Vec<_> = args.positional.iter().map(|part| to_str(*part)).collect();
    Ok(parts.join(args.option("sep")?.unwrap_or(" ")))
}

fn getattr<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let (owner, name, default) = match args.positional[..] {
        [owner, name] => (owner, expect(name)?, None),
        [owner, name, default] => (owner, expect(name)?, Some(default)),
        _ => return Err(args.miscounted("2 or 3")),
    };
    match methods::replacement(owner, name) {
        Some(method) => Ok(method.bound(eval.heap(), &[owner])),
        None => owner.get_attr_error(name, eval.heap()).or_else(|error| default.ok_or_else(|| errors::plain(error))),
    }
}
