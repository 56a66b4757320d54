//! `@ytt:overlay`: matchers, and applying overlays from code.

use std::sync::Arc;

use starlark::values::{Value, ValueLike};

use crate::yaml::{Diagnostic, Document, Node, Origin, Result};
use crate::ytt::lineage;
use crate::ytt::overlay::{self, Matcher};
use crate::ytt::runtime::{self, Eval, Runtime};
use crate::ytt::values::{Args, Builtin, Fragment, Maps, from_value, to_node, to_value};

pub const FUNCTIONS: [Builtin; 7] = [
    Builtin("overlay.apply", apply),
    Builtin("overlay.subset", |eval, args| {
        matcher(eval, Matcher::Subset(to_value(args.exactly::<1>()?[0], &Origin::default())?))
    }),
    Builtin("overlay.index", |eval, args| matcher(eval, Matcher::Index(args.one()?))),
    Builtin("overlay.map_key", |eval, args| matcher(eval, Matcher::MapKey(args.one::<&str>()?.into()))),
    Builtin("overlay.and_op", |eval, args| matcher(eval, Matcher::And(at_least_one(args)?))),
    Builtin("overlay.or_op", |eval, args| matcher(eval, Matcher::Or(at_least_one(args)?))),
    Builtin("overlay.not_op", |eval, args| matcher(eval, Matcher::Not(args.exactly::<1>()?[0]))),
];

fn matcher<'v>(eval: &Eval<'v, '_, '_>, matcher: Matcher<'v>) -> Result<Value<'v>> {
    Ok(eval.heap().alloc_complex_no_freeze(matcher))
}

fn at_least_one(args: Args<'_>) -> Result<Vec<Value<'_>>> {
    args.allow_keywords(&[])?;
    if args.positional.is_empty() { Err(args.miscounted("at least 1")) } else { Ok(args.positional) }
}

fn apply<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let arguments = at_least_one(args)?;
    let left = arguments[0];
    let overlays = &arguments[1..];
    // As in ytt, the annotations stay if there is nothing to apply.
    let annotations = Some(&Runtime::of(eval).annotations).filter(|_| !overlays.is_empty());
    let forget_overlays = |node: &mut Node| annotations.into_iter().for_each(|table| table.forget_overlays(node));
    let mixed = || Diagnostic::error("documents can only be overlaid with documents");
    if let Some(Fragment::Documents(documents)) = left.downcast_ref() {
        let before: Vec<_> = documents.iter().cloned().map(Document::new).collect();
        let mut documents = before.clone();
        for right in overlays {
            match right.downcast_ref() {
                Some(Fragment::Documents(right)) => overlay::apply_to_documents(eval, &mut documents, right)?,
                Some(Fragment::Value(nothing)) if nothing.is_null() => {}
                _ if right.is_none() => {}
                _ => return Err(mixed()),
            }
        }
        documents.iter_mut().for_each(|document| forget_overlays(&mut document.root));
        let documents = lineage::record(eval, before, documents);
        return Ok(eval.heap().alloc_simple(Fragment::Documents(Arc::new(documents))));
    }
    let origin = runtime::call_site(eval);
    let mut node = to_node(left, &origin)?;
    for right in overlays {
        if let Some(Fragment::Documents(_)) = right.downcast_ref() {
            return Err(mixed());
        }
        overlay::apply_to_value(eval, &mut node, &to_node(*right, &origin)?)?;
    }
    forget_overlays(&mut node);
    Ok(from_value(&node, Maps::Fragment, eval.heap()))
}
