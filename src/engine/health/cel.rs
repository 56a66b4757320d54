//! A health rule in CEL, which means what an entry of Flux's `healthCheckExprs` means.

use std::collections::HashMap;
use std::sync::Arc;

use cel::{Context, Env, ExecutionError, ParseErrors, Program, Value, extensions};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::yaml::{Diagnostic, Result};

/// `in_progress` and `failed` are empty if they are not set.
#[derive(Serialize, Deserialize)]
pub struct CelRule {
    /// `Kind.group`, which names the rule in messages.
    pub kind: String,
    pub current: String,
    pub in_progress: String,
    pub failed: String,
}

struct Expression {
    field: &'static str,
    /// What the object is if the expression is true.
    verdict: &'static str,
    program: Program,
}

impl CelRule {
    pub fn check_syntax(&self) -> Result<()> {
        self.parse(&environment()?).map(drop)
    }

    pub(super) fn judge(&self, object: &str) -> Result<(String, String)> {
        let environment = Arc::new(environment()?);
        // All are parsed first, so that a mistake in one does not hide until the object gets that far.
        let expressions = self.parse(&environment)?;
        let object: Json = object.parse().map_err(|_| Diagnostic::error("the object cannot be read as JSON"))?;
        if is_unobserved(&object) {
            return Ok(("Progressing".to_owned(), "its controller has not seen the change yet".to_owned()));
        }
        let mut context = Context::with_env(environment);
        for (name, value) in object.as_object().into_iter().flatten() {
            context.add_variable_from_value(name.as_str(), to_cel(value));
        }
        for Expression { field, verdict, program } in expressions {
            match program.execute(&context) {
                Ok(Value::Bool(true)) => {
                    return Ok((verdict.to_owned(), format!("cel.{field} of its health rule is true")));
                }
                Ok(Value::Bool(false)) => {}
                Ok(_) => return Err(self.error(field, "gives neither true nor false")),
                Err(error) => return Err(self.error(field, &format!("cannot be evaluated: {}", describe(&error)))),
            }
        }
        Ok(("Progressing".to_owned(), "cel.current of its health rule is false".to_owned()))
    }

    /// In the order in which they are evaluated.
    fn parse(&self, environment: &Env) -> Result<Vec<Expression>> {
        let sources = [
            ("inProgress", "Progressing", &self.in_progress),
            ("failed", "Failed", &self.failed),
            ("current", "Healthy", &self.current),
        ];
        let mut expressions = Vec::new();
        for (field, verdict, source) in sources {
            if source.is_empty() && field != "current" {
                continue;
            }
            let program = environment.compile(source).map_err(|errors| self.error(field, &first_problem(&errors)))?;
            expressions.push(Expression { field, verdict, program });
        }
        Ok(expressions)
    }

    fn error(&self, field: &str, problem: &str) -> Diagnostic {
        Diagnostic::error(format!("cel.{field} of the rule for {} {problem}", self.kind))
    }
}

/// The standard library with optional values, and the extensions that Flux turns on.
fn environment() -> Result<Env> {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::sets, extensions::encoders] {
        extension(&mut environment).map_err(|error| Diagnostic::error(format!("cannot set up CEL: {error}")))?;
    }
    Ok(environment)
}

/// Flux waits on any difference, and skips the check unless both are integers.
fn is_unobserved(object: &Json) -> bool {
    let generations = object["status"]["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(observed, current)| observed != current)
}

/// Not by serde, which would make a whole number a `uint`, where Kubernetes has an `int`.
fn to_cel(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => Value::Int(whole),
            None => Value::Float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Json::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// The later ones mostly follow from the first.
fn first_problem(errors: &ParseErrors) -> String {
    let Some(error) = errors.errors.first() else { return "does not parse".to_owned() };
    // The parser reports this one as a dump of its own structure.
    if error.msg.contains("Recursion limit") {
        return "does not parse: it nests too deeply".to_owned();
    }
    // The list of all tokens that could come next helps nobody.
    let problem = error.msg.split(" expecting {").next().unwrap_or_default();
    match error.pos {
        (line @ 1.., column) => format!("does not parse at {line}:{column}: {problem}"),
        _ => format!("does not parse: {problem}"),
    }
}

/// Most of the interpreter's messages dump their operands, which may be the whole object.
fn describe(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("there is no field `{key}`"),
        ExecutionError::UndeclaredReference(name) => format!("there is no field or function `{name}`"),
        ExecutionError::FunctionError { function, message } => format!("{function}: {message}"),
        ExecutionError::NoSuchOverload(_)
        | ExecutionError::UnexpectedType { .. }
        | ExecutionError::InvalidArgumentCount { .. } => error.to_string(),
        ExecutionError::IndexOutOfBounds(_) => "an index is out of bounds".to_owned(),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "it divides by zero".to_owned(),
        ExecutionError::Overflow(operator, ..) => format!("`{operator}` overflows"),
        ExecutionError::DuplicateKey(_) => "a map has the same key twice".to_owned(),
        ExecutionError::ValuesNotComparable(..) => "it compares values that have no order".to_owned(),
        ExecutionError::UnsupportedBinaryOperator(operator, ..) => format!("`{operator}` does not take these types"),
        _ => "a value has the wrong type for what is done with it".to_owned(),
    }
}

#[cfg(test)]
mod tests;
