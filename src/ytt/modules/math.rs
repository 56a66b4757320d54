//! `@ytt:math`. The `libm` crate gives the same bits on every processor.

use starlark::values::Value;

use crate::yaml::{Diagnostic, Result};
use crate::ytt::runtime::Eval;
use crate::ytt::values::{Args, Builtin, number};

macro_rules! of_floats {
    ($name:literal, $function:expr, $($parameter:ident),+) => {
        Builtin(concat!("math.", $name), |eval, args| {
            let [$($parameter),+] = args.exactly()?;
            Ok(eval.heap().alloc($function($(number($parameter)?),+)))
        })
    };
}

pub const FUNCTIONS: [Builtin; 28] = [
    Builtin("math.ceil", |eval, args| to_integer(eval, &args, f64::ceil)),
    Builtin("math.floor", |eval, args| to_integer(eval, &args, f64::floor)),
    Builtin("math.log", log),
    of_floats!("round", f64::round, x),
    of_floats!("fabs", f64::abs, x),
    of_floats!("sqrt", f64::sqrt, x),
    of_floats!("exp", libm::exp, x),
    of_floats!("gamma", libm::tgamma, x),
    of_floats!("degrees", |x: f64| 360.0 * x / std::f64::consts::TAU, x),
    of_floats!("radians", |x: f64| std::f64::consts::TAU * x / 360.0, x),
    of_floats!("sin", libm::sin, x),
    of_floats!("cos", libm::cos, x),
    of_floats!("tan", libm::tan, x),
    of_floats!("asin", libm::asin, x),
    of_floats!("acos", libm::acos, x),
    of_floats!("atan", libm::atan, x),
    of_floats!("sinh", libm::sinh, x),
    of_floats!("cosh", libm::cosh, x),
    of_floats!("tanh", libm::tanh, x),
    of_floats!("asinh", libm::asinh, x),
    of_floats!("acosh", libm::acosh, x),
    of_floats!("atanh", libm::atanh, x),
    of_floats!("atan2", libm::atan2, y, x),
    of_floats!("copysign", f64::copysign, x, y),
    of_floats!("hypot", libm::hypot, x, y),
    of_floats!("mod", libm::fmod, x, y),
    of_floats!("pow", libm::pow, x, y),
    of_floats!("remainder", libm::remainder, x, y),
];

fn to_integer<'v>(eval: &Eval<'v, '_, '_>, args: &Args<'v>, round: fn(f64) -> f64) -> Result<Value<'v>> {
    let [value] = args.exactly()?;
    if value.get_type() == "int" {
        return Ok(value);
    }
    match round(number(value)?) {
        whole if whole.abs() < i64::MAX as f64 => Ok(eval.heap().alloc(whole as i64)),
        _ => Err(Diagnostic::error("the number does not fit in 64 bits")),
    }
}

fn log<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let (value, divisor) = match args.positional[..] {
        [value] => (value, 1.0),
        [value, base] => (value, libm::log(number(base)?)),
        _ => return Err(args.miscounted("1 or 2")),
    };
    if divisor == 0.0 {
        return Err(Diagnostic::error("the base cannot be 1"));
    }
    Ok(eval.heap().alloc(libm::log(number(value)?) / divisor))
}
