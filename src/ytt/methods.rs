//! The methods of strings, lists and dicts that behave differently in ytt than in the `starlark` crate.
//!
//! Mostly that is because ytt's strings are indexed by byte, and its structs and fragments count as mappings.

use std::fmt;
use std::sync::LazyLock;

use allocative::Allocative;
use regex::Regex;
use starlark::collections::SmallMap;
use starlark::values::dict::Dict;
use starlark::values::list::AllocList;
use starlark::values::{Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Value, starlark_value};

use super::runtime::{Eval, call};
use super::values::{Args, Builtin, debug_as_display, entries, expect, type_name};
use super::{builtins, errors, format};
use crate::yaml::{Diagnostic, Result, text};

/// By the type of their owner, which is their first argument.
const REPLACED: [(&str, Builtin); 19] = [
    ("string", Builtin("splitlines", split_lines)),
    (
        "string",
        Builtin("upper", |eval, args| {
            Ok(eval.heap().alloc(args.one::<&str>()?.chars().map(upper).collect::<String>()))
        }),
    ),
    (
        "string",
        Builtin("lower", |eval, args| {
            Ok(eval.heap().alloc(args.one::<&str>()?.chars().map(lower).collect::<String>()))
        }),
    ),
    ("string", Builtin("capitalize", |eval, args| Ok(eval.heap().alloc(capitalized(args.one()?, |_| false))))),
    (
        "string",
        Builtin("title", |eval, args| {
            Ok(eval.heap().alloc(capitalized(args.one()?, |last| !last.is_lowercase() && !last.is_uppercase())))
        }),
    ),
    ("string", Builtin("isdigit", |_, args| consists_of(&args, &DIGITS))),
    ("string", Builtin("isalpha", |_, args| consists_of(&args, &LETTERS))),
    ("string", Builtin("isalnum", |_, args| consists_of(&args, &LETTERS_AND_DIGITS))),
    ("string", Builtin("format", format::method)),
    ("string", Builtin("find", |eval, args| search(eval, &args, false, Some(-1)))),
    ("string", Builtin("rfind", |eval, args| search(eval, &args, true, Some(-1)))),
    ("string", Builtin("index", |eval, args| search(eval, &args, false, None))),
    ("string", Builtin("rindex", |eval, args| search(eval, &args, true, None))),
    (
        "string",
        Builtin("elems", |eval, args| {
            let bytes = text::to_bytes(args.one()?);
            Ok(eval.heap().alloc(AllocList(bytes.chunks(1).map(|byte| text::from_bytes(byte).into_owned()))))
        }),
    ),
    (
        "string",
        Builtin("elem_ords", |eval, args| {
            Ok(eval.heap().alloc(AllocList(text::to_bytes(args.one()?).iter().map(|&byte| i32::from(byte)))))
        }),
    ),
    ("string", Builtin("codepoints", |eval, args| Ok(eval.heap().alloc(AllocList(args.one::<&str>()?.chars()))))),
    (
        "string",
        Builtin("codepoint_ords", |eval, args| {
            Ok(eval.heap().alloc(AllocList(args.one::<&str>()?.chars().map(u32::from))))
        }),
    ),
    ("list", Builtin("pop", pop)),
    ("dict", Builtin("update", update)),
];

/// Go's letters and digits are narrower than Rust's: `²` and `Ⅳ` are neither.
static DIGITS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^\p{Nd}+$").ok());
static LETTERS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^\p{L}+$").ok());
static LETTERS_AND_DIGITS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^[\p{L}\p{Nd}]+$").ok());

fn consists_of<'v>(args: &Args<'v>, class: &Option<Regex>) -> Result<Value<'v>> {
    let text: &str = args.one()?;
    Ok(Value::new_bool(class.as_ref().is_some_and(|class| class.is_match(text))))
}

pub fn is_replaced(name: &str) -> bool {
    REPLACED.iter().any(|(_, method)| method.0 == name)
}

pub fn replacement(owner: Value<'_>, name: &str) -> Option<Builtin> {
    REPLACED.iter().find(|(kind, method)| method.0 == name && *kind == owner.get_type()).map(|(_, method)| *method)
}

fn search<'v>(eval: &Eval<'v, '_, '_>, args: &Args<'v>, backwards: bool, absent: Option<i64>) -> Result<Value<'v>> {
    let [haystack, needle, bounds @ ..] = &args.positional[..] else { return Err(args.miscounted("1 to 3")) };
    let haystack = text::to_bytes(expect(*haystack)?);
    let needle = text::to_bytes(expect(*needle)?);
    let length = haystack.len() as i64;
    let bound = |index: usize, default: i64| -> Result<usize> {
        let given = bounds.get(index).filter(|bound| !bound.is_none()).map_or(Ok(default), |bound| expect(*bound))?;
        Ok(if given < 0 { given.saturating_add(length) } else { given }.clamp(0, length) as usize)
    };
    let start = bound(0, 0)?;
    let window = haystack.get(start..bound(1, length)?).unwrap_or_default();
    let found = if backwards { memchr::memmem::rfind(window, &needle) } else { memchr::memmem::find(window, &needle) };
    let position = found.map(|position| (start + position) as i64).or(absent);
    position.map(|position| eval.heap().alloc(position)).ok_or_else(|| Diagnostic::error("substring not found"))
}

/// Only a line feed ends a line.
fn split_lines<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let (text, keeps_ends): (&str, _) = match args.positional[..] {
        [text] => (expect(text)?, false),
        [text, keeps_ends] => (expect(text)?, expect(keeps_ends)?),
        _ => return Err(args.miscounted("0 or 1")),
    };
    let lines = text.split_inclusive('\n').map(|line| if keeps_ends { line } else { line.trim_end_matches('\n') });
    Ok(eval.heap().alloc(AllocList(lines)))
}

/// Go maps each character to one, so `ß` stays.
fn upper(character: char) -> char {
    let mut mapped = character.to_uppercase();
    mapped.next().filter(|_| mapped.len() == 0).unwrap_or(character)
}

fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

/// Lower case, but for the first character and each after one that ends a word.
fn capitalized(text: &str, ends_word: fn(char) -> bool) -> String {
    let starts = std::iter::once(true).chain(text.chars().map(ends_word));
    text.chars()
        .zip(starts)
        .map(|(character, starts)| if starts { upper(character) } else { lower(character) })
        .collect()
}

fn pop<'v>(eval: &mut Eval<'v, '_, '_>, mut args: Args<'v>) -> Result<Value<'v>> {
    let list = args.positional.remove(0);
    if let Some(index) = args.positional.first_mut()
        && let from_end @ ..0 = expect::<i64>(*index)?
    {
        *index = eval.heap().alloc(from_end + builtins::length(list)? as i64);
    }
    let method = list.get_attr_error("pop", eval.heap()).map_err(errors::plain)?;
    call(eval, method, &args.positional)
}

fn update<'v>(eval: &mut Eval<'v, '_, '_>, mut args: Args<'v>) -> Result<Value<'v>> {
    let target = args.positional.remove(0);
    for (key, value) in pairs(eval.heap(), &args)? {
        target.set_at(key, value).map_err(errors::plain)?;
    }
    Ok(Value::new_none())
}

pub fn dict<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let mut content = SmallMap::new();
    for (key, value) in pairs(eval.heap(), &args)? {
        content.insert_hashed(key.get_hashed().map_err(errors::plain)?, value);
    }
    Ok(eval.heap().alloc(Dict::new(content)))
}

/// The entries of a mapping or a list of pairs, and then the keyword arguments.
fn pairs<'v>(heap: Heap<'v>, args: &Args<'v>) -> Result<Vec<(Value<'v>, Value<'v>)>> {
    let members = |value: Value<'v>| value.iterate(heap).ok().map(Iterator::collect::<Vec<_>>);
    let mut pairs = match args.positional[..] {
        [] => Vec::new(),
        [source] => entries(source, heap)
            .or_else(|| {
                let pair = |pair| <[_; 2]>::try_from(members(pair)?).ok().map(|[key, value]| (key, value));
                members(source)?.into_iter().map(pair).collect()
            })
            .ok_or_else(|| {
                Diagnostic::error(format!("expected a mapping or a list of pairs, found {}", type_name(source)))
            })?,
        _ => return Err(Diagnostic::error("expected at most one positional argument")),
    };
    pairs.extend(args.named.iter().map(|(name, value)| (heap.alloc(*name), *value)));
    Ok(pairs)
}

/// Called on whatever is about to be indexed. It changes only a string whose bytes are not its characters.
pub fn index_by_byte<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [value] = args.exactly()?;
    Ok(match value.unpack_str() {
        Some(text) if !text.is_ascii() => {
            eval.heap().alloc_simple(Bytes(text::to_bytes(text).iter().copied().map(char::from).collect()))
        }
        _ => value,
    })
}

/// A string with one character for each byte, so that the crate's own indexing counts bytes.
#[derive(ProvidesStaticType, NoSerialize, Allocative)]
struct Bytes(String);

impl Bytes {
    fn restore<'v>(part: Value<'v>, heap: Heap<'v>) -> Value<'v> {
        let bytes: Vec<u8> = part.unpack_str().unwrap_or_default().chars().map(|byte| byte as u8).collect();
        heap.alloc(text::from_bytes(&bytes).as_ref())
    }
}

#[starlark_value(type = "string")]
impl<'v> StarlarkValue<'v> for Bytes {
    fn at(&self, index: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        Ok(Self::restore(heap.alloc(self.0.as_str()).at(index, heap)?, heap))
    }

    fn slice(
        &self,
        start: Option<Value<'v>>,
        stop: Option<Value<'v>>,
        stride: Option<Value<'v>>,
        heap: Heap<'v>,
    ) -> starlark::Result<Value<'v>> {
        Ok(Self::restore(heap.alloc(self.0.as_str()).slice(start, stop, stride, heap)?, heap))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

debug_as_display!(Bytes);
