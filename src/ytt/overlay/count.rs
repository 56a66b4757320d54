//! How many nodes an overlay must match: `expects`, `missing_ok` and `when`.

use starlark::values::Value;

use crate::yaml::{Diagnostic, Node, Result};
use crate::ytt::runtime::{self, Eval};
use crate::ytt::values::{Args, expect, is_callable, repr, sequence};

const MAX_MATCHES_SHOWN: usize = 5;

#[derive(Clone, Copy)]
pub enum Count<'v> {
    One,
    AtMostOne,
    /// Any other number is an error.
    Expects(Value<'v>),
    /// Any other number skips the overlay.
    When(Value<'v>),
}

impl<'v> Count<'v> {
    pub fn read(args: &Args<'v>) -> Result<Option<Self>> {
        match (args.get("expects"), args.option("missing_ok")?, args.get("when")) {
            (None, None, None) => Ok(None),
            (Some(rule), None, None) => Ok(Some(Self::Expects(rule))),
            (None, Some(missing_ok), None) => Ok(Some(if missing_ok { Self::AtMostOne } else { Self::One })),
            (None, None, Some(rule)) => Ok(Some(Self::When(rule))),
            _ => Err(Diagnostic::error("give only one of expects=, missing_ok= and when=")),
        }
    }

    /// Whether to go on with these matches of the overlay node `right`.
    pub fn allows<'n>(
        &self,
        eval: &mut Eval<'v, '_, '_>,
        matches: impl Iterator<Item = &'n Node> + Clone,
        right: &Node,
    ) -> Result<bool> {
        let found = matches.clone().count();
        let mut holds = |rule| holds(eval, rule, found).map_err(|error| error.at(&right.origin));
        let expected = match *self {
            Self::When(rule) => return holds(rule),
            Self::One if found != 1 => "1".to_owned(),
            Self::AtMostOne if found > 1 => "at most 1".to_owned(),
            Self::Expects(rule) if !holds(rule)? => repr(rule),
            _ => return Ok(true),
        };
        let error =
            Diagnostic::error(format!("the overlay matched {found} nodes, expected {expected}")).at(&right.origin);
        let error = matches.take(MAX_MATCHES_SHOWN).fold(error, |error, node| error.related(&node.origin, "matched"));
        Err(error.help(match found {
            0 => "check what it matches by. If it may match nothing, add missing_ok=True",
            _ => r#"narrow what it matches by, or allow several with expects="1+""#,
        }))
    }
}

fn holds<'v>(eval: &mut Eval<'v, '_, '_>, rule: Value<'v>, found: usize) -> Result<bool> {
    if is_callable(rule) {
        let found = eval.heap().alloc(found);
        return expect(runtime::call(eval, rule, &[found])?);
    }
    let rules = sequence(rule).unwrap_or_else(|| vec![rule].into());
    rules.iter().try_fold(false, |any, rule| {
        let least = rule.unpack_str().and_then(|text| text.strip_suffix('+')?.parse::<usize>().ok());
        match (least, rule.unpack_i32()) {
            (Some(least), _) => Ok(any || found >= least),
            (_, Some(exact)) => Ok(any || usize::try_from(exact) == Ok(found)),
            _ => Err(Diagnostic::error(format!("{} is not a number of matches", repr(*rule)))
                .help(r#"write a number, a minimum such as "1+", a list of those, or a function"#)),
        }
    })
}
