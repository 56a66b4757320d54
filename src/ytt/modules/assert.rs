//! `@ytt:assert`: failing on purpose, catching failures, and the rules that validations use.

use starlark::values::list::AllocList;
use starlark::values::{Value, ValueLike};

use crate::yaml::{self, Diagnostic, Origin, Result};
use crate::ytt::runtime::{self, Eval};
use crate::ytt::schema::Check;
use crate::ytt::values::{Args, Builtin, Fragment, Record, RecordKind, expect, is_callable, to_value, type_name};

pub const FUNCTIONS: [Builtin; 10] = [
    Builtin("assert.fail", |_, args| Err(Diagnostic::error(args.one::<&str>()?).context("fail"))),
    Builtin("assert.equals", equals),
    Builtin("assert.try_to", try_to),
    Builtin("assert.min", |eval, args| assertion(eval, "min", args.exactly::<1>()?[0])),
    Builtin("assert.max", |eval, args| assertion(eval, "max", args.exactly::<1>()?[0])),
    Builtin("assert.min_len", |eval, args| assertion(eval, "min_len", args.exactly::<1>()?[0])),
    Builtin("assert.max_len", |eval, args| assertion(eval, "max_len", args.exactly::<1>()?[0])),
    Builtin("assert.not_null", |eval, args| match args.positional[..] {
        [] => assertion(eval, "not_null", Value::new_none()),
        [value] => check(eval, "not_null", Value::new_none(), value),
        _ => Err(args.miscounted("at most 1")),
    }),
    Builtin("assert.one_not_null", |eval, args| match args.positional[..] {
        [] => assertion(eval, "one_not_null", Value::new_bool(true)),
        _ => assertion(eval, "one_not_null", args.exactly::<1>()?[0]),
    }),
    Builtin("assert.one_of", |eval, args| match args.positional[..] {
        [] => Err(args.miscounted("at least 1")),
        [allowed] => assertion(eval, "one_of", allowed),
        _ => assertion(eval, "one_of", eval.heap().alloc(AllocList(args.positional))),
    }),
];

fn assertion<'v>(eval: &Eval<'v, '_, '_>, rule: &str, argument: Value<'v>) -> Result<Value<'v>> {
    Check::new(rule, argument)?;
    // In ytt only this rule's failures are named for the method, and the others read as a call of `fail`.
    let name = if rule == "one_not_null" { "check" } else { "__check" };
    let method = Builtin(name, |eval, args| {
        let [rule, argument, value] = args.exactly()?;
        check(eval, expect(rule)?, argument, value)
    });
    let heap = eval.heap();
    Ok(Record::alloc(
        heap,
        RecordKind::Object("@ytt:assert.assertion"),
        [("check", method.bound(heap, &[heap.alloc(rule), argument]))],
    ))
}

fn check<'v>(eval: &Eval<'v, '_, '_>, rule: &str, argument: Value<'v>, value: Value<'v>) -> Result<Value<'v>> {
    match Check::new(rule, argument)?.failure(&data(value)?, eval.heap()) {
        None => Ok(Value::new_bool(true)),
        Some(failure) if rule == "one_not_null" => Err(Diagnostic::error(failure)),
        Some(failure) => Err(Diagnostic::error(failure).context("fail")),
    }
}

/// Documents count as a list of them.
fn data(value: Value<'_>) -> Result<yaml::Value> {
    match value.downcast_ref() {
        Some(Fragment::Documents(documents)) => Ok(yaml::Value::Seq(documents.clone())),
        _ => to_value(value, &Origin::default()),
    }
}

/// Two values are equal if they are written as the same YAML.
fn equals<'v>(_: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [expected, found] = args.exactly()?;
    let expected = data(expected)?;
    let found = data(found)?;
    if yaml::write_documents([&expected]) != yaml::write_documents([&found]) {
        return Err(Diagnostic::error(format!("not equal: expected {expected:?}, found {found:?}")));
    }
    Ok(Value::new_none())
}

fn try_to<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [function] = args.exactly()?;
    if !is_callable(function) {
        return Err(Diagnostic::error(format!("expected a function, found {}", type_name(function))));
    }
    Ok(match runtime::call(eval, function, &[]) {
        Ok(result) => eval.heap().alloc((result, Value::new_none())),
        Err(error) => eval.heap().alloc((Value::new_none(), error.message())),
    })
}
