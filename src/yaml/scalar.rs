//! What unquoted text means, and how numbers are spelled.
//!
//! The tools that trel stands in for follow YAML 1.1 as Go reads it: `0644` is octal and `1_000` a number.

use std::sync::LazyLock;

use regex::Regex;

use super::Value;

/// Whose rules to read by, where ytt and kubectl differ from kustomize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flavor {
    /// `yes`, `on` and `n` are booleans; of duplicate keys the last wins; `<<` overrides the keys before it.
    #[default]
    Kubectl,
    /// Only `true` and `false` are booleans; a duplicate key is an error; `<<` overrides nothing.
    Kustomize,
    /// As `Kubectl`, but unquoted text that readers disagree about is an error: ytt's `--strict`.
    Strict,
}

/// The value of an unquoted scalar.
pub fn resolve(text: &str, flavor: Flavor) -> Value {
    resolve_non_string(text, flavor).unwrap_or_else(|| text.into())
}

pub(super) fn resolve_non_string(text: &str, flavor: Flavor) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if flavor != Flavor::Kustomize => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if flavor != Flavor::Kustomize => false.into(),
        ".nan" | ".NaN" | ".NAN" => f64::NAN.into(),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => f64::INFINITY.into(),
        "-.inf" | "-.Inf" | "-.INF" => f64::NEG_INFINITY.into(),
        _ => match text.as_bytes()[0] {
            b'.' => float(text)?,
            b'0'..=b'9' | b'+' | b'-' if text.contains('_') => number(&text.replace('_', ""))?,
            b'0'..=b'9' | b'+' | b'-' => number(text)?,
            _ => return None,
        },
    })
}

/// Why strict YAML would have this unquoted text quoted or respelled.
pub(super) fn ambiguity(text: &str) -> Option<String> {
    let is_digits = |digits: &str| !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit());
    let mantissa = text.strip_prefix('-').unwrap_or(text).split(['e', 'E']).next().unwrap_or_default();
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let is_decimal = is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    match resolve_non_string(text, Flavor::Kubectl) {
        _ if matches!(text, "" | "true" | "false") => None,
        Some(_) if is_decimal => None,
        Some(value) => Some(format!("could be a string or {}", value.type_name())),
        None if resembles_time(text) => Some("could be a string or a time".to_owned()),
        None if text.contains(char::is_whitespace) => Some("has white space".to_owned()),
        None => text.contains(':').then(|| "has a colon".to_owned()),
    }
}

fn number(text: &str) -> Option<Value> {
    integer(text).or_else(|| float(text))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') { 0i64.checked_sub_unsigned(magnitude).map(Value::Int) } else { Some(magnitude.into()) }
}

fn float(text: &str) -> Option<Value> {
    // The filter also turns away the words `inf` and `nan`, which Rust would read.
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::Float)
}

/// Whether some reader would take this text for a date or a base-60 number, so that a string must be quoted.
pub(super) fn resembles_time(text: &str) -> bool {
    static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let date = "[0-9]{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12][0-9]|3[01])";
        let clock = "([01]?[0-9]|2[0-3]):[0-5]?[0-9]:[0-5]?[0-9]([.,][0-9]+)?";
        let base60 = r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?";
        Regex::new(&format!("^({date}([Tt]{clock}(Z|[-+][0-9]{{2}}:[0-9]{{2}})| +{clock})?|{base60})$")).ok()
    });
    // Compiling the pattern costs more than writing a small file, so most text is ruled out first.
    let after_digits = text.trim_start_matches(|c: char| c.is_ascii_digit() || "+_".contains(c));
    let plausible = |c: char| c.is_ascii_digit() || "+-_:.,TtZ ".contains(c);
    after_digits.starts_with([':', '-'])
        && text.chars().all(plausible)
        && TIME.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

/// Go's `%g`: with that many significant digits, or with as few as identify the number.
pub fn format_float(number: f64, precision: Option<usize>) -> String {
    if !number.is_finite() {
        return if number.is_nan() { "NaN" } else { ["-Inf", "+Inf"][usize::from(number > 0.0)] }.to_owned();
    }
    let scientific = match precision {
        Some(digits) => format!("{number:.*e}", digits.saturating_sub(1)),
        None => format!("{number:e}"),
    };
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or_default();
    if exponent < -4 || exponent >= precision.map_or(6, |digits| digits as i32) {
        let mantissa =
            if mantissa.contains('.') { mantissa.trim_end_matches('0').trim_end_matches('.') } else { mantissa };
        format!("{mantissa}e{exponent:+03}")
    } else {
        scientific.parse::<f64>().unwrap_or(number).to_string()
    }
}
