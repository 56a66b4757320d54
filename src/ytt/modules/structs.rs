//! `@ytt:struct` and `@ytt:module`.

use starlark::values::Value;

use crate::yaml::{Diagnostic, Result};
use crate::ytt::annotations;
use crate::ytt::runtime::{self, Eval};
use crate::ytt::values::{
    Args, Builtin, Maps, Record, RecordKind, bind, expect, from_value, is_callable, to_node, type_name,
};

pub const FUNCTIONS: [Builtin; 5] = [
    Builtin("struct.make", |eval, args| {
        let [] = positional(&args)?;
        Ok(Record::alloc(eval.heap(), RecordKind::Struct, args.named))
    }),
    Builtin("struct.make_and_bind", |eval, args| {
        let heap = eval.heap();
        if args.positional.is_empty() {
            return Err(args.miscounted("at least 1"));
        }
        let method = |value| if is_callable(value) { bind(heap, value, &args.positional) } else { value };
        Ok(Record::alloc(heap, RecordKind::Struct, args.named.iter().map(|(name, value)| (*name, method(*value)))))
    }),
    Builtin("struct.bind", |eval, args| match &args.positional[..] {
        [function, _, ..] if is_callable(*function) => Ok(bind(eval.heap(), *function, &args.positional[1..])),
        [other, _, ..] => Err(Diagnostic::error(format!("expected a function, found {}", type_name(*other)))),
        _ => Err(args.miscounted("at least 2")),
    }),
    Builtin("struct.encode", |eval, args| convert(eval, &args, Maps::Struct)),
    Builtin("struct.decode", |eval, args| convert(eval, &args, Maps::Dict)),
];

pub fn make_module<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [name] = positional(&args)?;
    Ok(Record::alloc(eval.heap(), RecordKind::Module(expect::<&str>(name)?.into()), args.named))
}

fn positional<'v, const N: usize>(args: &Args<'v>) -> Result<[Value<'v>; N]> {
    args.positional[..].try_into().map_err(|_| args.miscounted(N))
}

fn convert<'v>(eval: &Eval<'v, '_, '_>, args: &Args<'v>, maps: Maps) -> Result<Value<'v>> {
    let mut node = to_node(args.exactly::<1>()?[0], &runtime::call_site(eval))?;
    annotations::strip(&mut node);
    Ok(from_value(&node, maps, eval.heap()))
}
