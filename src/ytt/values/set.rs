//! ytt's set, which cannot be changed. The crate's own cannot be read without a heap, so it could not become YAML.

use std::fmt;

use allocative::Allocative;
use starlark::collections::SmallSet;
use starlark::values::{
    Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Trace, Value, ValueError, ValueLike, starlark_value,
};

use super::{Args, Builtin, debug_as_display};
use crate::yaml::Result;
use crate::ytt::errors;
use crate::ytt::runtime::Eval;

#[derive(ProvidesStaticType, NoSerialize, Allocative, Trace)]
#[allocative(skip)]
pub struct Set<'v>(#[trace(unsafe_ignore)] pub(super) SmallSet<Value<'v>>);

impl<'v> Set<'v> {
    /// The set of all members of all arguments.
    pub fn of(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
        args.allow_keywords(&[])?;
        let collections = args.positional.iter().map(|members| members.iterate(eval.heap()));
        let collections = collections.collect::<starlark::Result<Vec<_>>>().map_err(errors::plain)?;
        Self::alloc(eval.heap(), collections.into_iter().flatten()).map_err(errors::plain)
    }

    fn alloc(heap: Heap<'v>, members: impl Iterator<Item = Value<'v>>) -> starlark::Result<Value<'v>> {
        let mut set = SmallSet::new();
        for member in members {
            set.insert_hashed(member.get_hashed()?);
        }
        Ok(heap.alloc_complex_no_freeze(Self(set)))
    }

    fn has(&self, member: Value<'v>) -> bool {
        member.get_hashed().is_ok_and(|member| self.0.contains_hashed(member.as_ref()))
    }

    /// The members of both sets that `keeps` wants, told whether each is in this one and in the other.
    fn combine(
        &self,
        operator: &str,
        other: Value<'v>,
        heap: Heap<'v>,
        keeps: fn(bool, bool) -> bool,
    ) -> starlark::Result<Value<'v>> {
        let Some(set) = other.downcast_ref::<Self>() else {
            return ValueError::unsupported_with(self, operator, other);
        };
        Self::alloc(
            heap,
            self.0.iter().chain(&set.0).copied().filter(|member| keeps(self.has(*member), set.has(*member))),
        )
    }
}

#[starlark_value(type = "set")]
impl<'v> StarlarkValue<'v> for Set<'v> {
    fn to_bool(&self) -> bool {
        !self.0.is_empty()
    }

    fn length(&self) -> starlark::Result<i32> {
        Ok(self.0.len() as i32)
    }

    fn equals(&self, other: Value<'v>) -> starlark::Result<bool> {
        let is_same = |other: &Self| self.0.len() == other.0.len() && self.0.iter().all(|member| other.has(*member));
        Ok(other.downcast_ref().is_some_and(is_same))
    }

    fn is_in(&self, member: Value<'v>) -> starlark::Result<bool> {
        Ok(self.has(member))
    }

    fn iterate_collect(&self, _: Heap<'v>) -> starlark::Result<Vec<Value<'v>>> {
        Ok(self.0.iter().copied().collect())
    }

    fn get_attr(&self, name: &str, heap: Heap<'v>) -> Option<Value<'v>> {
        (name == "union").then(|| {
            Builtin("union", |eval, args| Set::of(eval, args))
                .bound(heap, &[heap.alloc_complex_no_freeze(Self(self.0.clone()))])
        })
    }

    fn dir_attr(&self) -> Vec<String> {
        vec!["union".to_owned()]
    }

    fn bit_or(&self, other: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        self.combine("|", other, heap, |own, other| own || other)
    }

    fn bit_and(&self, other: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        self.combine("&", other, heap, |own, other| own && other)
    }

    fn bit_xor(&self, other: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        self.combine("^", other, heap, |own, other| own != other)
    }
}

impl fmt::Display for Set<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("set(...)")
    }
}

debug_as_display!(Set<'_>);
