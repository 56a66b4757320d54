//! Functions written in Rust, and the checking of their arguments.

use std::fmt;

use allocative::Allocative;
use starlark::collections::StarlarkHasher;
use starlark::eval::{Arguments, Evaluator};
use starlark::values::{
    Heap, NoSerialize, ProvidesStaticType, StarlarkValue, Trace, UnpackValue, Value, starlark_value,
};

use super::{debug_as_display, type_name};
use crate::yaml::{Diagnostic, Result};
use crate::ytt::compile::unrename;
use crate::ytt::errors;
use crate::ytt::runtime::{Eval, Runtime};

pub type Native = for<'v> fn(&mut Eval<'v, '_, '_>, Args<'v>) -> Result<Value<'v>>;

#[derive(Clone, Default)]
pub struct Args<'v> {
    pub positional: Vec<Value<'v>>,
    pub named: Vec<(&'v str, Value<'v>)>,
    /// How many positional arguments were bound beforehand, and so are not the caller's to count.
    bound: usize,
}

impl<'v> Args<'v> {
    pub fn new(args: &Arguments<'v, '_>, heap: Heap<'v>) -> Result<Self> {
        let positional = args.positions(heap).map_err(errors::plain)?.collect();
        let named = args.names_map().map_err(errors::plain)?.into_iter().map(|(name, value)| {
            let name = if name.contains("__ytt") { heap.alloc_str(&unrename(&name)) } else { name };
            (name.as_str(), value)
        });
        Ok(Self { positional, named: named.collect(), bound: 0 })
    }

    pub fn of(positional: Vec<Value<'v>>) -> Self {
        Self { positional, ..Self::default() }
    }

    /// The argument of each parameter, whether it was given by position or by name.
    pub fn by_parameter(&self, parameters: &[&str]) -> Result<Vec<Option<Value<'v>>>> {
        self.allow_keywords(parameters)?;
        if self.positional.len() > parameters.len() {
            return Err(self.miscounted(format_args!("at most {}", parameters.len())));
        }
        let argument = |(index, name): (usize, &&str)| match (self.positional.get(index), self.get(name)) {
            (Some(_), Some(_)) => Err(Diagnostic::error(format!("`{name}` is given twice"))),
            (by_position, by_name) => Ok(by_position.copied().or(by_name)),
        };
        parameters.iter().enumerate().map(argument).collect()
    }

    pub fn get(&self, name: &str) -> Option<Value<'v>> {
        self.named.iter().find(|(own, _)| *own == name).map(|(_, value)| *value)
    }

    /// A keyword argument of a given type.
    pub fn option<T: Expected<'v>>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).map(|value| expect(value).map_err(|error| error.context(format_args!("{name}=")))).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.option(name)?.unwrap_or_default())
    }

    pub fn allow_keywords(&self, allowed: &[&str]) -> Result<()> {
        match self.named.iter().find(|(name, _)| !allowed.contains(name)) {
            None => Ok(()),
            Some((name, _)) if allowed.is_empty() => {
                Err(Diagnostic::error(format!("unexpected keyword argument `{name}`")))
            }
            Some((name, _)) => Err(Diagnostic::error(format!("unknown keyword argument `{name}`"))
                .help(format!("it takes {}", allowed.join(", ")))
                .suggest(name, allowed)),
        }
    }

    /// Exactly `N` positional arguments, and no keywords but these.
    pub fn with_keywords<const N: usize>(&self, allowed: &[&str]) -> Result<[Value<'v>; N]> {
        self.allow_keywords(allowed)?;
        self.positional[..].try_into().map_err(|_| self.miscounted(N.saturating_sub(self.bound)))
    }

    pub fn exactly<const N: usize>(&self) -> Result<[Value<'v>; N]> {
        self.with_keywords(&[])
    }

    /// The only argument.
    pub fn one<T: Expected<'v>>(&self) -> Result<T> {
        expect(self.exactly::<1>()?[0])
    }

    pub fn miscounted(&self, wanted: impl fmt::Display) -> Diagnostic {
        Diagnostic::error(format!("got {} arguments, want {wanted}", self.positional.len() - self.bound))
    }
}

/// A type that an argument can be required to have.
pub trait Expected<'v>: UnpackValue<'v> {
    const NAME: &'static str;
}

impl<'v> Expected<'v> for &'v str {
    const NAME: &'static str = "string";
}

impl Expected<'_> for bool {
    const NAME: &'static str = "bool";
}

impl Expected<'_> for i64 {
    const NAME: &'static str = "int";
}

impl Expected<'_> for usize {
    const NAME: &'static str = "a non-negative int";
}

pub fn expect<'v, T: Expected<'v>>(value: Value<'v>) -> Result<T> {
    let unpacked = T::unpack_value(value).ok().flatten();
    unpacked.ok_or_else(|| Diagnostic::error(format!("expected {}, found {}", T::NAME, type_name(value))))
}

pub fn is_callable(value: Value<'_>) -> bool {
    value.get_type() == "function"
}

/// Its name starts its error messages, unless it is generated code's.
#[derive(Clone, Copy, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
pub struct Builtin(pub &'static str, pub Native);

impl Builtin {
    fn call<'v>(self, eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
        (self.1)(eval, args)
            .map_err(|error| if error.is_placed() || self.0.starts_with("__") { error } else { error.context(self.0) })
    }

    /// This function with its first arguments given.
    pub fn bound<'v>(self, heap: Heap<'v>, arguments: &[Value<'v>]) -> Value<'v> {
        heap.alloc_complex_no_freeze(Bound { callee: Callee::Builtin(self), arguments: arguments.to_vec() })
    }
}

#[starlark_value(type = "function")]
impl<'v> StarlarkValue<'v> for Builtin {
    fn invoke(
        &self,
        _: Value<'v>,
        args: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        Args::new(args, eval.heap()).and_then(|args| self.call(eval, args)).map_err(errors::raise)
    }

    fn name_for_call_stack(&self, _: Value<'v>) -> String {
        self.0.to_owned()
    }

    fn write_hash(&self, _: &mut StarlarkHasher) -> starlark::Result<()> {
        Ok(())
    }
}

#[derive(ProvidesStaticType, NoSerialize, Allocative, Trace)]
#[allocative(skip)]
struct Bound<'v> {
    #[trace(unsafe_ignore)]
    callee: Callee<'v>,
    arguments: Vec<Value<'v>>,
}

enum Callee<'v> {
    Builtin(Builtin),
    Value(Value<'v>),
}

/// Any function with its first arguments given.
pub fn bind<'v>(heap: Heap<'v>, function: Value<'v>, arguments: &[Value<'v>]) -> Value<'v> {
    heap.alloc_complex_no_freeze(Bound { callee: Callee::Value(function), arguments: arguments.to_vec() })
}

#[starlark_value(type = "function")]
impl<'v> StarlarkValue<'v> for Bound<'v> {
    fn invoke(
        &self,
        _: Value<'v>,
        args: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let mut args = Args::new(args, eval.heap()).map_err(errors::raise)?;
        args.positional.splice(..0, self.arguments.iter().copied());
        args.bound = self.arguments.len();
        match self.callee {
            Callee::Builtin(builtin) => builtin.call(eval, args),
            Callee::Value(function) => eval
                .eval_function(function, &args.positional, &args.named)
                .map_err(|error| errors::traced(error, Runtime::of(eval))),
        }
        .map_err(errors::raise)
    }

    fn name_for_call_stack(&self, _: Value<'v>) -> String {
        match self.callee {
            Callee::Builtin(builtin) => builtin.0.to_owned(),
            Callee::Value(_) => "struct.bind".to_owned(),
        }
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<built-in function {}>", self.0.trim_start_matches("__ytt_"))
    }
}

impl fmt::Display for Bound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.callee {
            Callee::Builtin(builtin) => builtin.fmt(f),
            Callee::Value(_) => f.write_str("<built-in function struct.bind_result>"),
        }
    }
}

debug_as_display!(Builtin, Bound<'_>);
