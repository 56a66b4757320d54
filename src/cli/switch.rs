//! The tools that trel stands in for are written in Go, where every switch can be given a value.

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction};

/// Lets a switch be written `--name=true` or `--name=false` too.
pub fn with_value(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let arg = arg.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_parser(BoolishValueParser::new());
    let arg = arg.default_value("false").default_missing_value("true");
    arg.value_name("BOOL").hide_default_value(true).hide_possible_values(true)
}
