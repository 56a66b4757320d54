//! What `by=` can be. The built-in matchers work on the tree itself, so matching costs no Starlark call.

use std::fmt;

use allocative::Allocative;
use smol_str::SmolStr;
use starlark::eval::{Arguments, Evaluator};
use starlark::values::{NoSerialize, ProvidesStaticType, StarlarkValue, Trace, Value, ValueLike, starlark_value};

use crate::yaml::{self, Diagnostic, Node, Result};
use crate::ytt::errors;
use crate::ytt::runtime::{self, Eval};
use crate::ytt::values::{Args, Maps, debug_as_display, expect, from_value, is_callable, to_node, to_value, type_name};

#[derive(ProvidesStaticType, NoSerialize, Allocative, Trace)]
#[allocative(skip)]
pub enum Matcher<'v> {
    All,
    Subset(#[trace(unsafe_ignore)] yaml::Value),
    Index(#[trace(unsafe_ignore)] i64),
    MapKey(#[trace(unsafe_ignore)] SmolStr),
    And(Vec<Value<'v>>),
    Or(Vec<Value<'v>>),
    Not(Value<'v>),
}

struct Candidate<'n> {
    /// A map entry's key, or else a position.
    key: &'n yaml::Value,
    left: &'n Node,
    right: &'n Node,
}

/// The positions of the nodes that `by` matches. A map's come with their keys.
pub fn select<'v, 'n>(
    eval: &mut Eval<'v, '_, '_>,
    by: Value<'v>,
    nodes: impl Iterator<Item = (Option<&'n yaml::Value>, &'n Node)>,
    right: &Node,
) -> Result<Vec<usize>> {
    let mut matched = Vec::new();
    for (index, (key, left)) in nodes.enumerate() {
        let position = yaml::Value::Int(index as i64);
        let candidate = Candidate { key: key.unwrap_or(&position), left, right };
        if matches(eval, by, &candidate)
            .map_err(|error| error.at(&right.origin).related(&left.origin, "while matching this"))?
        {
            matched.push(index);
        }
    }
    Ok(matched)
}

fn matches<'v>(eval: &mut Eval<'v, '_, '_>, by: Value<'v>, candidate: &Candidate<'_>) -> Result<bool> {
    if let Some(matcher) = by.downcast_ref::<Matcher>() {
        return matcher.matches(eval, candidate);
    }
    if let Some(key) = by.unpack_str() {
        return has_same(key, candidate);
    }
    if !is_callable(by) {
        return Err(Diagnostic::error(format!("by=: expected a function or a key's name, found {}", type_name(by))));
    }
    let arguments =
        [candidate.key, candidate.left, candidate.right].map(|value| from_value(value, Maps::Fragment, eval.heap()));
    expect(runtime::call(eval, by, &arguments)?).map_err(|error| error.context("the result of by="))
}

impl<'v> Matcher<'v> {
    fn matches(&self, eval: &mut Eval<'v, '_, '_>, candidate: &Candidate<'_>) -> Result<bool> {
        match self {
            Self::All => Ok(true),
            Self::Subset(wanted) => Ok(is_subset(wanted, candidate.left)),
            Self::Index(wanted) => Ok(candidate.key.as_int() == Some(*wanted)),
            Self::MapKey(key) => has_same(key, candidate),
            Self::And(all) => all.iter().try_fold(true, |so_far, by| Ok(so_far && matches(eval, *by, candidate)?)),
            Self::Or(any) => any.iter().try_fold(false, |so_far, by| Ok(so_far || matches(eval, *by, candidate)?)),
            Self::Not(by) => Ok(!matches(eval, *by, candidate)?),
        }
    }

    fn call(&self, args: &Arguments<'v, '_>, eval: &mut Eval<'v, '_, '_>) -> Result<Value<'v>> {
        let [key, left, right] = Args::new(args, eval.heap())?.exactly()?;
        let origin = yaml::Origin::default();
        let key = to_value(key, &origin)?;
        let left = to_node(left, &origin)?;
        let right = to_node(right, &origin)?;
        self.matches(eval, &Candidate { key: &key, left: &left, right: &right }).map(Value::new_bool)
    }
}

fn has_same(key: &str, candidate: &Candidate<'_>) -> Result<bool> {
    let [left, right] = [candidate.left, candidate.right].map(|node| {
        node.get(key).ok_or_else(|| {
            let found = if node.as_map().is_some() { "a map without it" } else { node.type_name() };
            Diagnostic::error(format!("matching by key `{key}` needs that key on both sides, found {found}"))
                .related(&node.origin, "it is missing here")
                .help("overlay.subset passes over nodes that lack a key")
        })
    });
    Ok(is_subset(right?, left?))
}

/// Whether `found` has all that `wanted` has. Arrays are compared position by position.
pub fn is_subset(wanted: &yaml::Value, found: &yaml::Value) -> bool {
    match (wanted, found) {
        (yaml::Value::Map(wanted), yaml::Value::Map(found)) => wanted
            .iter_hashed()
            .all(|(key, wanted)| found.get_hashed(key).is_some_and(|found| is_subset(wanted, found))),
        (yaml::Value::Seq(wanted), yaml::Value::Seq(found)) => {
            wanted.len() <= found.len()
                && wanted.iter().zip(found.iter()).all(|(wanted, found)| is_subset(wanted, found))
        }
        _ => wanted == found,
    }
}

#[starlark_value(type = "function")]
impl<'v> StarlarkValue<'v> for Matcher<'v> {
    fn invoke(
        &self,
        _: Value<'v>,
        args: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        self.call(args, eval).map_err(errors::raise)
    }
}

impl fmt::Display for Matcher<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<built-in function overlay.{}>", if matches!(self, Self::All) { "all" } else { "matcher" })
    }
}

debug_as_display!(Matcher<'_>);
