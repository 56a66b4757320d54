//! String formatting as ytt has it: the `%` operator and `.format`. Neither takes widths or precisions.

use starlark::values::tuple::TupleRef;
use starlark::values::{Heap, Value};

use super::errors;
use super::runtime::Eval;
use super::values::{Args, expect, number, repr, to_str};
use crate::yaml::{Diagnostic, Result, format_float};

pub fn percent<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [left, right] = args.exactly()?;
    match left.unpack_str() {
        Some(pattern) => Ok(eval.heap().alloc(interpolate(pattern, right, eval.heap())?)),
        None => left.percent(right, eval.heap()).map_err(errors::plain),
    }
}

fn interpolate<'v>(pattern: &str, operand: Value<'v>, heap: Heap<'v>) -> Result<String> {
    let operands = TupleRef::from_value(operand).map_or(std::slice::from_ref(&operand), |tuple| tuple.content());
    let mut out = String::new();
    let mut rest = pattern;
    let mut used = 0;
    while let Some((literal, after)) = rest.split_once('%') {
        out.push_str(literal);
        if let Some(after) = after.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        let (value, after) = match after.strip_prefix('(').and_then(|keyed| keyed.split_once(')')) {
            Some((key, after)) => (operand.at(heap.alloc(key), heap).map_err(errors::plain)?, after),
            None => (
                *operands.get(used).ok_or_else(|| Diagnostic::error("not enough arguments for the format string"))?,
                after,
            ),
        };
        used += 1;
        let verb = after.chars().next().ok_or_else(|| Diagnostic::error("the format string ends in `%`"))?;
        out.push_str(&convert(verb, value).map_err(|error| error.context(format_args!("%{verb}")))?);
        rest = &after[verb.len_utf8()..];
    }
    if used < operands.len() {
        return Err(Diagnostic::error("too many arguments for the format string"));
    }
    Ok(out + rest)
}

fn convert(verb: char, value: Value<'_>) -> Result<String> {
    let text = match verb {
        's' => to_str(value).into_owned(),
        'r' => repr(value),
        'd' | 'i' if value.get_type() == "int" => repr(value),
        'd' | 'i' => format!("{:.0}", number(value)?.trunc() + 0.0),
        'o' | 'x' | 'X' => {
            let integer = expect::<i64>(value).or_else(|_| number(value).map(|number| number as i64))?;
            let sign = if integer < 0 { "-" } else { "" };
            let magnitude = integer.unsigned_abs();
            if verb == 'o' { format!("{sign}{magnitude:o}") } else { format!("{sign}{magnitude:x}") }
        }
        'f' | 'F' => format!("{:.6}", number(value)?),
        'g' | 'G' => format_float(number(value)?, None),
        'e' | 'E' => {
            let scientific = format!("{:.6e}", number(value)?);
            let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
            format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
        }
        'c' => {
            let of_code = value.unpack_i32().and_then(|code| char::from_u32(code.try_into().ok()?));
            let character = of_code.or_else(|| value.unpack_str()?.parse().ok());
            character.ok_or_else(|| Diagnostic::error("expected one character or its code"))?.to_string()
        }
        _ => {
            return Err(
                Diagnostic::error("unknown conversion").help("use %s, %r, %d, %o, %x, %e, %f, %g or %c, with no width")
            );
        }
    };
    Ok(if verb.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text })
}

pub fn method<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let mut rest: &str = expect(args.positional[0])?;
    let mut out = String::new();
    let mut numbering = Numbering::default();
    while let Some(brace) = rest.find(['{', '}']) {
        out.push_str(&rest[..brace]);
        rest = &rest[brace..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            out.push_str(&rest[..1]);
            rest = &rest[2..];
            continue;
        }
        let Some((field, after)) = rest.strip_prefix('{').and_then(|field| field.split_once('}')) else {
            return Err(Diagnostic::error(format!("unmatched `{}`", &rest[..1])).help("double it to print it"));
        };
        let (field, specification) = field.split_once(':').unwrap_or((field, ""));
        if !specification.is_empty() {
            return Err(Diagnostic::error(format!(
                "format specifications such as `:{specification}` are not supported"
            )));
        }
        let (name, conversion) = field.split_once('!').unwrap_or((field, "s"));
        let value = numbering.find(name, &args)?;
        match conversion {
            "s" => out.push_str(&to_str(value)),
            "r" => out.push_str(&repr(value)),
            _ => return Err(Diagnostic::error(format!("unknown conversion `!{conversion}`"))),
        }
        rest = after;
    }
    Ok(eval.heap().alloc(out + rest))
}

#[derive(Default)]
struct Numbering {
    automatic: usize,
    manual: bool,
}

impl Numbering {
    fn find<'v>(&mut self, name: &str, args: &Args<'v>) -> Result<Value<'v>> {
        let index = match name.parse::<usize>() {
            Ok(index) => {
                self.manual = true;
                index
            }
            Err(_) if name.is_empty() => {
                self.automatic += 1;
                self.automatic - 1
            }
            Err(_) => {
                return args.get(name).ok_or_else(|| {
                    Diagnostic::error(format!("no keyword argument `{name}`"))
                        .suggest(name, args.named.iter().map(|(name, _)| name))
                });
            }
        };
        if self.manual && self.automatic > 0 {
            return Err(Diagnostic::error("`{}` and numbered fields cannot be mixed"));
        }
        let arguments = &args.positional[1..];
        arguments.get(index).copied().ok_or_else(|| {
            Diagnostic::error(format!(
                "the string needs at least {} arguments, found {}",
                index.saturating_add(1),
                arguments.len()
            ))
        })
    }
}
