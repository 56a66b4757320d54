//! Runs a Go template.

use std::borrow::Cow;

use serde_json::Value;

use super::data::{Budget, check_size, is_true, print, sorted};
use super::functions;
use super::parse::{Block, Part, Pipeline, Term};
use crate::yaml::{Diagnostic, Result};

/// They are searched one by one.
const MAX_VARIABLES: usize = 256;

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Evaluator<'a> {
    budget: &'a Budget,
    is_strict: bool,
    root: &'a Value,
    /// The innermost is last.
    variables: Vec<(String, Value)>,
    output: String,
}

/// `is_strict` is `missingkey=error`.
pub fn evaluate(parts: &[Part], root: &Value, is_strict: bool, budget: &Budget) -> Result<String> {
    let mut evaluator = Evaluator { budget, is_strict, root, variables: Vec::new(), output: String::new() };
    match evaluator.run(parts, root)? {
        Flow::Next => Ok(evaluator.output),
        _ => Err(Diagnostic::error("a `break` or `continue` is outside a `range`")),
    }
}

fn undefined(name: &str) -> Diagnostic {
    Diagnostic::error(format!("the variable {name} is not defined"))
}

impl Evaluator<'_> {
    fn run(&mut self, parts: &[Part], dot: &Value) -> Result<Flow> {
        for part in parts {
            match part {
                Part::Text(text) => self.write(text)?,
                Part::Print(pipeline) => match self.assign(pipeline, dot)? {
                    _ if !pipeline.variables.is_empty() => {}
                    Value::Null => self.write("<no value>")?,
                    value => self.write(&print(&value))?,
                },
                Part::Block { kind, subject, body, otherwise } => {
                    let outer = self.variables.len();
                    let flow = self.block(*kind, subject, body, otherwise, dot)?;
                    self.variables.truncate(outer);
                    if flow != Flow::Next {
                        return Ok(flow);
                    }
                }
                Part::Break => return Ok(Flow::Break),
                Part::Continue => return Ok(Flow::Continue),
            }
        }
        Ok(Flow::Next)
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.budget.spend(text.len())?;
        self.output.push_str(text);
        check_size(self.output.len())
    }

    fn block(&mut self, kind: Block, subject: &Pipeline, body: &[Part], other: &[Part], dot: &Value) -> Result<Flow> {
        let value = if kind == Block::Range { self.pipeline(subject, dot)? } else { self.assign(subject, dot)? };
        match kind {
            _ if !is_true(&value) => self.run(other, dot),
            Block::If => self.run(body, dot),
            Block::With => self.run(body, &value),
            Block::Range => self.range(subject, &value, body).map(|()| Flow::Next),
        }
    }

    fn range(&mut self, subject: &Pipeline, value: &Value, body: &[Part]) -> Result<()> {
        let entries: Vec<(Value, &Value)> = match value {
            Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.into(), item)).collect(),
            Value::Object(_) => sorted(value).into_iter().map(|(key, item)| (key.as_str().into(), item)).collect(),
            _ => return Err(Diagnostic::error("`range` needs a list or a map")),
        };
        let outer = self.variables.len();
        for (key, item) in entries {
            for (name, value) in subject.variables.iter().rev().zip([item.clone(), key]) {
                self.set(name, value, subject.declares)?;
            }
            let flow = self.run(body, item)?;
            self.variables.truncate(outer);
            if flow == Flow::Break {
                break;
            }
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: Value, declares: bool) -> Result<()> {
        self.budget.spend(name.len() * self.variables.len())?;
        if !declares {
            self.variables.iter_mut().rfind(|(known, _)| known == name).ok_or_else(|| undefined(name))?.1 = value;
        } else if self.variables.len() < MAX_VARIABLES {
            self.variables.push((name.to_owned(), value));
        } else {
            return Err(Diagnostic::error(format!("the template has more than {MAX_VARIABLES} variables")));
        }
        Ok(())
    }

    fn assign(&mut self, pipeline: &Pipeline, dot: &Value) -> Result<Value> {
        let value = self.pipeline(pipeline, dot)?;
        for name in &pipeline.variables {
            self.set(name, value.clone(), pipeline.declares)?;
        }
        Ok(value)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Value) -> Result<Value> {
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(match (&command[..], piped) {
                ([Term::Function(name), arguments @ ..], piped) => self.call(name, arguments, piped, dot)?,
                ([only], None) => self.term(only, dot)?,
                _ => return Err(Diagnostic::error("only a function can have arguments")),
            });
        }
        Ok(piped.unwrap_or_default())
    }

    fn call(&mut self, name: &str, terms: &[Term], piped: Option<Value>, dot: &Value) -> Result<Value> {
        let mut arguments = Vec::new();
        for term in terms {
            let value = self.term(term, dot)?;
            // These stop at the argument that decides, so a later one may read a key that is missing.
            if matches!(name, "and" | "or") && is_true(&value) == (name == "or") {
                return Ok(value);
            }
            arguments.push(value);
        }
        arguments.extend(piped);
        let value = functions::call(name, &arguments, self.budget)?;
        self.budget.admit(&value)?;
        Ok(value)
    }

    fn term(&mut self, term: &Term, dot: &Value) -> Result<Value> {
        let (start, fields) = match term {
            Term::Function(name) => return self.call(name, &[], None, dot),
            Term::Constant(value) => (Cow::Borrowed(value), &[][..]),
            Term::Group(pipeline, fields) => (Cow::Owned(self.assign(pipeline, dot)?), &fields[..]),
            Term::Variable(name, fields) => (Cow::Borrowed(self.variable(name, dot)?), &fields[..]),
        };
        let mut value = &*start;
        for field in fields {
            self.budget.spend(field.len())?;
            value = match value.get(field) {
                Some(found) => found,
                None if !value.is_object() && !value.is_null() => {
                    return Err(Diagnostic::error(format!("`.{field}` is read from a value that is not a map")));
                }
                None if self.is_strict => {
                    let known = sorted(value).into_iter().map(|(key, _)| key);
                    return Err(Diagnostic::error(format!("there is no parameter `{field}`")).suggest(field, known));
                }
                None => &Value::Null,
            };
        }
        self.budget.admit(value)?;
        Ok(value.clone())
    }

    fn variable<'a>(&'a self, name: &str, dot: &'a Value) -> Result<&'a Value> {
        self.budget.spend(name.len() * self.variables.len())?;
        match (name, self.variables.iter().rfind(|(known, _)| known == name)) {
            (_, Some((_, value))) => Ok(value),
            ("", None) => Ok(dot),
            ("$", None) => Ok(self.root),
            _ => Err(undefined(name)),
        }
    }
}
