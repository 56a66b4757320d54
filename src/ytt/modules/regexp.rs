//! `@ytt:regexp`, in Go's syntax. The `regex` crate's is close to it, and the differences are rewritten.

use std::sync::Arc;

use regex::Regex;
use starlark::values::Value;

use crate::yaml::{Diagnostic, Result};
use crate::ytt::runtime::{self, Eval, Runtime};
use crate::ytt::values::{Args, Builtin, expect, is_callable};

/// Go's classes are ASCII, and these escapes are literal there.
const ESCAPES: [(char, &str); 8] = [
    ('d', "[0-9]"),
    ('D', "[^0-9]"),
    ('w', "[0-9A-Za-z_]"),
    ('W', "[^0-9A-Za-z_]"),
    ('s', "[\\t\\n\\f\\r ]"),
    ('S', "[^\\t\\n\\f\\r ]"),
    ('<', "<"),
    ('>', ">"),
];

pub const FUNCTIONS: [Builtin; 2] = [
    Builtin("regexp.match", |eval, args| {
        let [pattern, text] = args.exactly()?;
        Ok(Value::new_bool(compile(eval, expect(pattern)?)?.is_match(expect(text)?)))
    }),
    Builtin("regexp.replace", replace),
];

fn replace<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [pattern, text, replacement] = args.exactly()?;
    let (pattern, text): (_, &str) = (compile(eval, expect(pattern)?)?, expect(text)?);
    if !is_callable(replacement) {
        return Ok(eval.heap().alloc(pattern.replace_all(text, expect::<&str>(replacement)?).as_ref()));
    }
    let mut out = String::new();
    let mut done = 0;
    for found in pattern.find_iter(text) {
        out.push_str(&text[done..found.start()]);
        let argument = eval.heap().alloc(found.as_str());
        out.push_str(expect(runtime::call(eval, replacement, &[argument])?)?);
        done = found.end();
    }
    Ok(eval.heap().alloc(out + &text[done..]))
}

fn compile(eval: &Eval<'_, '_, '_>, pattern: &str) -> Result<Arc<Regex>> {
    let mut compiled = Runtime::of(eval).patterns.borrow_mut();
    if let Some(regex) = compiled.get(pattern) {
        return Ok(regex.clone());
    }
    let regex = Regex::new(&from_go_syntax(pattern)).map_err(|error| {
        let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        Diagnostic::error(format!("invalid pattern `{pattern}`: {cause}"))
    })?;
    Ok(compiled.entry(pattern.to_owned()).or_insert(regex.into()).clone())
}

fn from_go_syntax(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    // Inside a class: where in `out` its members start.
    let mut class_start = None;
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        let after = &rest[length..];
        match (character, class_start) {
            ('\\', _) => length += escape(after, class_start.is_some(), &mut out),
            ('[', None) => {
                length += usize::from(after.starts_with('^'));
                out.push_str(&rest[..length]);
                class_start = Some(out.len());
            }
            ('[', Some(_)) if after.starts_with(':') && after.contains(":]") => {
                length = rest.find(":]").map_or(length, |end| end + 2);
                out.push_str(&rest[..length]);
            }
            (']', Some(start)) if start < out.len() => {
                out.push(']');
                class_start = None;
            }
            // The crate has nested classes and set operators.
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', character]),
            ('-', Some(_)) if out.ends_with([']', '-']) && !out.ends_with("\\]") => out.push_str("\\-"),
            ('{', None) if !is_repetition(after) => out.push_str("\\{"),
            _ => out.push(character),
        }
        rest = &rest[length..];
    }
    out
}

/// Rewrites what follows a backslash, and returns how much of it that was.
fn escape(after: &str, in_class: bool, out: &mut String) -> usize {
    let Some(name) = after.chars().next() else {
        out.push('\\');
        return 0;
    };
    match (name, ESCAPES.iter().find(|(own, _)| *own == name)) {
        (_, Some((_, replacement))) => out.push_str(replacement),
        ('b' | 'B', _) if !in_class => out.push_str(&format!("(?-u:\\{name})")),
        ('Q', _) => {
            let quoted = after[1..].split("\\E").next().unwrap_or_default();
            out.push_str(&regex::escape(quoted));
            return (quoted.len() + "Q\\E".len()).min(after.len());
        }
        // A lone digit from 1 on would be a backreference, which neither has.
        ('0'..='7', _) if name == '0' || after[1..].starts_with(|digit: char| digit.is_digit(8)) => {
            let digits = after.chars().take(3).map_while(|digit| digit.to_digit(8)).collect::<Vec<_>>();
            out.push_str(&format!("\\x{{{:x}}}", digits.iter().fold(0, |code, digit| code * 8 + digit)));
            return digits.len();
        }
        ('p' | 'P' | 'x', _) if after[1..].starts_with('{') => {
            let length = after.find('}').map_or(after.len(), |end| end + 1);
            out.extend(["\\", &after[..length]]);
            return length;
        }
        _ => out.extend(['\\', name]),
    }
    name.len_utf8()
}

/// Whether `{` is followed by `2}`, `2,}` or `2,5}`. Otherwise Go takes it literally.
fn is_repetition(after: &str) -> bool {
    after.split_once('}').is_some_and(|(counts, _)| {
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        !least.is_empty() && least.chars().chain(most.chars()).all(|digit| digit.is_ascii_digit())
    })
}
