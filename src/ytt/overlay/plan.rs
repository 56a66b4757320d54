//! Reads what a node's overlay annotations ask for.

use starlark::values::Value;

use super::Count;
use crate::yaml::{Diagnostic, Node, Result};
use crate::ytt::annotations::Annotation;
use crate::ytt::runtime::{Eval, Runtime};
use crate::ytt::values::{Args, is_callable, type_name};

pub const MATCH: &str = "overlay/match";

pub struct Plan<'v> {
    pub operation: Operation<'v>,
    pub has_match: bool,
    /// A function, or the name of a key.
    pub by: Option<Value<'v>>,
    pub count: Count<'v>,
    pub child_defaults: Count<'v>,
}

#[derive(Clone, Copy)]
pub enum Operation<'v> {
    Merge,
    Remove,
    Append,
    Replace { via: Option<Value<'v>>, or_add: bool },
    Insert { via: Option<Value<'v>>, before: bool, after: bool },
    Assert { via: Option<Value<'v>> },
}

impl<'v> Plan<'v> {
    pub fn of(eval: &Eval<'v, '_, '_>, node: &Node, defaults: &Count<'v>) -> Result<Self> {
        let mut plan = Self {
            operation: Operation::Merge,
            has_match: false,
            by: None,
            count: *defaults,
            child_defaults: *defaults,
        };
        let mut has_operation = false;
        for annotation in Runtime::of(eval).annotations.of(node).iter() {
            if let Some(operation) = plan.read(annotation).map_err(|error| annotation.blame(error))? {
                if std::mem::replace(&mut has_operation, true) {
                    return Err(annotation.error("a node can have only one overlay operation"));
                }
                plan.operation = operation;
            }
        }
        Ok(plan)
    }

    fn read(&mut self, Annotation { name, args, .. }: &Annotation<'v>) -> Result<Option<Operation<'v>>> {
        match name.as_str() {
            MATCH => {
                args.allow_keywords(&["by", "expects", "missing_ok", "when"])?;
                self.has_match = true;
                self.by = args.get("by");
                self.count = Count::read(args)?.unwrap_or(self.count);
            }
            "overlay/match-child-defaults" => {
                args.allow_keywords(&["expects", "missing_ok", "when"])?;
                self.child_defaults = Count::read(args)?.unwrap_or(self.child_defaults);
            }
            "overlay/merge" => return Ok(Some(Operation::Merge)),
            "overlay/remove" => return Ok(Some(Operation::Remove)),
            "overlay/append" => return Ok(Some(Operation::Append)),
            "overlay/assert" => return Ok(Some(Operation::Assert { via: via(args, &["via"])? })),
            "overlay/replace" => {
                return Ok(Some(Operation::Replace {
                    via: via(args, &["via", "or_add"])?,
                    or_add: args.flag("or_add")?,
                }));
            }
            "overlay/insert" if args.named.is_empty() => {
                return Err(Diagnostic::error("needs before=True or after=True"));
            }
            "overlay/insert" => {
                let via = via(args, &["before", "after", "via"])?;
                return Ok(Some(Operation::Insert { via, before: args.flag("before")?, after: args.flag("after")? }));
            }
            _ => {}
        }
        Ok(None)
    }
}

fn via<'v>(args: &Args<'v>, keywords: &[&str]) -> Result<Option<Value<'v>>> {
    args.allow_keywords(keywords)?;
    match args.get("via") {
        Some(via) if !is_callable(via) => {
            Err(Diagnostic::error(format!("via=: expected a function, found {}", type_name(via))))
        }
        via => Ok(via),
    }
}
