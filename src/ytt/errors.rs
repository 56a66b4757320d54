//! Carries diagnostics through the interpreter, and turns its errors into ones about the user's file.

use starlark::codemap::FileSpan;

use super::compile::{FILE_FUNCTION, unrename};
use super::runtime::Runtime;
use crate::yaml::{Diagnostic, Origin};

/// A deeper stack, as from endless recursion, is cut short.
const MAX_FRAMES: usize = 12;

/// Names that people bring from other languages.
const FOREIGN_NAMES: [(&str, &str); 6] =
    [("true", "True"), ("false", "False"), ("null", "None"), ("nil", "None"), ("none", "None"), ("string", "str")];

pub fn raise(diagnostic: Diagnostic) -> starlark::Error {
    starlark::Error::new_native(diagnostic)
}

/// The error alone, with no position.
pub fn plain(error: starlark::Error) -> Diagnostic {
    if let starlark::ErrorKind::Native(cause) = error.kind()
        && let Some(diagnostic) = cause.downcast_ref::<Diagnostic>()
    {
        return diagnostic.clone();
    }
    let message = without_cut_value(unrename(&error.without_diagnostic().to_string()));
    match error.kind() {
        starlark::ErrorKind::StackOverflow(_) => {
            Diagnostic::error(format!("calls nest deeper than the limit of {} levels", super::runtime::MAX_CALL_DEPTH))
        }
        starlark::ErrorKind::Parser(_) if error.call_stack().is_empty() => syntax(&message),
        _ => match message.strip_prefix("Variable `").and_then(|rest| rest.split_once("` not found")) {
            Some((name, suggestion)) => undefined(name, suggestion),
            None => Diagnostic::error(message),
        },
    }
}

/// The interpreter quotes a long value by its two ends, and the ends of a secret would not be masked.
fn without_cut_value(message: String) -> String {
    match message.split_once(" (repr: ") {
        Some((before, rest)) if rest.contains("<<...>>") => {
            format!("{before}{}", rest.rsplit_once(')').map_or("", |(_, after)| after))
        }
        _ => message,
    }
}

/// The parser lists what it expected, in terms of the generated code.
fn syntax(message: &str) -> Diagnostic {
    let message = message.trim_start_matches("Parse error: ");
    let cause = message.split_once(" here, expected").or_else(|| message.split_once(", expected"));
    Diagnostic::error(format!("syntax error: {}", cause.map_or(message, |(cause, _)| cause)))
}

fn undefined(name: &str, suggestion: &str) -> Diagnostic {
    let error = Diagnostic::error(format!("`{name}` is not defined"));
    match (FOREIGN_NAMES.iter().find(|(foreign, _)| *foreign == name), suggestion.strip_prefix(", ")) {
        (Some((_, own)), _) => error.help(format!("did you mean `{own}`?")),
        _ if super::modules::names().any(|module| module == name) => {
            error.help(format!(r#"load it first: load("@ytt:{name}", "{name}")"#))
        }
        (_, Some(suggestion)) if !suggestion.contains("__ytt") => error.help(suggestion),
        _ => error,
    }
}

/// The error with the user's line and the calls that led there.
pub fn traced(error: starlark::Error, runtime: &Runtime<'_>) -> Diagnostic {
    let place = error.span().map(|span| locate(span, runtime));
    let frames = error.call_stack().frames.iter().rev();
    let calls: Vec<_> = frames.filter_map(|frame| Some((frame.name.clone(), frame.location.clone()?))).collect();
    let mut diagnostic = plain(error).at(&place.unwrap_or_default());
    for (name, location) in calls.iter().take(MAX_FRAMES) {
        let label = match name.as_str() {
            "__ytt_load" | FILE_FUNCTION => "loaded here".to_owned(),
            generated if generated.starts_with("__ytt") => "used here".to_owned(),
            name => format!("`{}` is called here", unrename(name)),
        };
        diagnostic = diagnostic.related(&locate(location, runtime), label);
    }
    diagnostic
}

pub fn locate(span: &FileSpan, runtime: &Runtime<'_>) -> Origin {
    let template = span.filename().parse().ok().and_then(|number| runtime.template(number));
    template.map(|template| template.origin(span.span.begin().get() as usize)).unwrap_or_default()
}
