//! Runs `@schema/validation` and `@assert/validate` on the final data values.

use starlark::values::Value;
use starlark::values::tuple::TupleRef;

use super::check::{children, subject};
use super::{Check, Type};
use crate::yaml::{Diagnostic, Node, Origin, Path, Result};
use crate::ytt::annotations::Annotation;
use crate::ytt::runtime::{self, Eval, Runtime};
use crate::ytt::values::{Maps, Record, RecordKind, expect, from_value, is_callable, repr, type_name};

pub struct Rules<'v> {
    origin: Origin,
    when: Option<Value<'v>>,
    not_null: bool,
    /// What a valid value is, and a function or an assertion that tells.
    custom: Vec<(&'v str, Value<'v>)>,
    named: Vec<Check>,
}

impl<'v> Rules<'v> {
    pub fn read(Annotation { args, origin, .. }: &Annotation<'v>) -> Result<Self> {
        args.allow_keywords(&[&Check::NAMES[..], &["when"]].concat())?;
        if args.positional.is_empty() && args.named.is_empty() {
            return Err(Diagnostic::error("needs a rule, such as min_len=1 or (description, function)"));
        }
        let when = args.get("when");
        if let Some(when) = when.filter(|when| !is_callable(*when)) {
            return Err(Diagnostic::error(format!("when=: expected a function, found {}", type_name(when))));
        }
        let named = Check::NAMES[1..].iter().filter_map(|name| {
            Some(Check::new(name, args.get(name)?).map_err(|error| error.context(format_args!("{name}="))))
        });
        Ok(Self {
            origin: origin.clone(),
            when,
            not_null: args.flag("not_null")?,
            custom: args.positional.iter().map(|rule| custom_rule(*rule)).collect::<Result<_>>()?,
            named: named.collect::<Result<_>>()?,
        })
    }

    /// The named rules, unless `when=` makes them conditional.
    pub fn unconditional(&self) -> &[Check] {
        if self.when.is_some() { &[] } else { &self.named }
    }
}

fn custom_rule(rule: Value<'_>) -> Result<(&str, Value<'_>)> {
    let Some([description, test]) = TupleRef::from_value(rule).map(TupleRef::content) else {
        return Err(Diagnostic::error(format!("expected a (description, function) pair, found {}", repr(rule))));
    };
    let description = expect(*description).map_err(|error| error.context("a rule's description"))?;
    if !is_callable(*test) && !test.dir_attr().iter().any(|name| name == "check") {
        return Err(Diagnostic::error(format!("a rule needs a function or an assertion, found {}", type_name(*test))));
    }
    Ok((description, *test))
}

/// Reports every rule that is broken.
pub fn validate<'v>(eval: &mut Eval<'v, '_, '_>, schema: Option<&Type<'v>>, root: &Node) -> Result<()> {
    let mut validator = Validator { root, path: Path::default(), violations: Vec::new() };
    validator.visit(eval, schema, root, &Node::default())?;
    Diagnostic::all(validator.violations)
}

struct Validator<'n> {
    root: &'n Node,
    path: Path,
    violations: Vec<Diagnostic>,
}

impl Validator<'_> {
    fn visit<'v>(
        &mut self,
        eval: &mut Eval<'v, '_, '_>,
        own: Option<&Type<'v>>,
        node: &Node,
        parent: &Node,
    ) -> Result<()> {
        let asserted = super::read(&Runtime::of(eval).annotations.of(node), "assert/validate", Rules::read)?;
        for rules in own.and_then(|own| own.rules.as_ref()).into_iter().chain(&asserted) {
            if (rules.not_null || !node.is_null()) && self.applies(eval, rules, node, parent)? {
                self.run(eval, rules, node);
            }
        }
        for (segment, own, child) in children(own, node) {
            self.path.0.push(segment);
            self.visit(eval, own, child, node)?;
            self.path.0.pop();
        }
        Ok(())
    }

    fn applies<'v>(&self, eval: &mut Eval<'v, '_, '_>, rules: &Rules<'v>, node: &Node, parent: &Node) -> Result<bool> {
        let Some(when) = rules.when else { return Ok(true) };
        let heap = eval.heap();
        let [value, parent, root] = [node, parent, self.root].map(|node| from_value(node, Maps::Fragment, heap));
        let arguments = [value, Record::alloc(heap, RecordKind::Struct, [("parent", parent), ("root", root)])];
        let outcome = match when.parameters_spec().map_or(1, |parameters| parameters.len()) {
            count @ (1 | 2) => runtime::call(eval, when, &arguments[..count]).and_then(expect),
            count => Err(Diagnostic::error(format!("the function must take 1 or 2 arguments, found {count}"))),
        };
        outcome.map_err(|error| error.context(format_args!("when= of {}", subject(&self.path))).at(&rules.origin))
    }

    fn run<'v>(&mut self, eval: &mut Eval<'v, '_, '_>, rules: &Rules<'v>, node: &Node) {
        let heap = eval.heap();
        let mut report = |valid: &str, found: Option<String>| {
            let found = found.map(|found| format!(" ({found})")).unwrap_or_default();
            let message = format!("{} must be {valid}{found}", subject(&self.path));
            self.violations.push(Diagnostic::error(message).at(&node.origin).related(&rules.origin, "the rule"));
        };
        if node.is_null() {
            return report(&Check::NotNull.describe(heap), None);
        }
        for (description, test) in &rules.custom {
            let function = test.get_attr("check", heap).ok().flatten().unwrap_or(*test);
            match runtime::call(eval, function, &[from_value(node, Maps::Fragment, heap)]) {
                Ok(result) if result.unpack_bool() == Some(true) => {}
                Ok(_) => report(description, None),
                Err(error) => {
                    let cause = error.message().trim_start_matches("assert.fail: ").trim_start_matches("fail: ");
                    report(description, Some(cause.to_owned()));
                }
            }
        }
        for check in &rules.named {
            if let Some(found) = check.failure(node, heap) {
                report(&check.describe(heap), Some(found));
            }
        }
    }
}
