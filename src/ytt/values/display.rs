//! `str`, `repr` and `type` as ytt has them. Above all, a float prints with six digits and no `.0`.

use std::borrow::Cow;
use std::fmt::Write;

use starlark::values::dict::DictRef;
use starlark::values::float::StarlarkFloat;
use starlark::values::{Value, ValueLike};

use super::{Record, RecordKind, is_callable, sequence};
use crate::yaml::{format_float, text};
use crate::ytt::compile::unrename;

pub fn type_name(value: Value<'_>) -> &'static str {
    match value.downcast_ref::<Record>().map(|record| &record.kind) {
        Some(RecordKind::Module(_)) => "module",
        Some(RecordKind::Object(name)) => name,
        _ if is_callable(value) && value.parameters_spec().is_none() => "builtin_function_or_method",
        _ => value.get_type(),
    }
}

pub fn to_str(value: Value<'_>) -> Cow<'_, str> {
    value.unpack_str().map_or_else(|| repr(value).into(), Cow::Borrowed)
}

pub fn repr(value: Value<'_>) -> String {
    let mut out = String::new();
    write_repr(&mut out, value, &mut Vec::new());
    out
}

fn write_repr<'v>(out: &mut String, value: Value<'v>, ancestors: &mut Vec<Value<'v>>) {
    if let Some(text) = value.unpack_str() {
        return quote(out, text);
    }
    if let Some(number) = value.downcast_ref::<StarlarkFloat>() {
        return out.push_str(&format_float(number.0, Some(6)));
    }
    let members: Vec<_> = match (DictRef::from_value(value), sequence(value)) {
        (Some(dict), _) => dict.iter().map(|(key, member)| (Some(key), member)).collect(),
        (_, Some(members)) => members.iter().map(|member| (None, *member)).collect(),
        _ => return write_opaque(out, value),
    };
    let (open, close) = match value.get_type() {
        "dict" => ("{", "}"),
        "tuple" if members.len() == 1 => ("(", ",)"),
        "tuple" => ("(", ")"),
        "set" => ("set([", "])"),
        _ => ("[", "]"),
    };
    out.push_str(open);
    if ancestors.iter().any(|ancestor| ancestor.ptr_eq(value)) {
        out.push_str("...");
    } else {
        ancestors.push(value);
        for (index, (key, member)) in members.into_iter().enumerate() {
            out.push_str(if index == 0 { "" } else { ", " });
            if let Some(key) = key {
                write_repr(out, key, ancestors);
                out.push_str(": ");
            }
            write_repr(out, member, ancestors);
        }
        ancestors.pop();
    }
    out.push_str(close);
}

fn write_opaque(out: &mut String, value: Value<'_>) {
    let _ = match value.function_name().filter(|_| is_callable(value)) {
        Some(name) if value.parameters_spec().is_some() => write!(out, "<function {}>", unrename(name)),
        Some(name) => write!(out, "<built-in function {name}>"),
        None => write!(out, "{value}"),
    };
}

fn quote(out: &mut String, text: &str) {
    out.push('"');
    for character in text.chars() {
        let _ = match ("\x07\x08\x0c\n\r\t\x0b\\\"".find(character), text::held_byte(character)) {
            (Some(index), _) => write!(out, "\\{}", &"abfnrtv\\\""[index..=index]),
            (_, Some(byte)) => write!(out, "\\x{byte:02x}"),
            _ if character.is_ascii_control() => write!(out, "\\x{:02x}", u32::from(character)),
            _ => out.write_char(character),
        };
    }
    out.push('"');
}
