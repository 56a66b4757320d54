//! `trel suspend` and `trel resume`.

use std::process::ExitCode;

use super::request::report;
use super::target;
use crate::view::request::Request;
use crate::yaml::Result;

/// Stop a release's applying, pruning and drift repair, or pause a set's rollout
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel suspend shop -n shop
  trel suspend set/baseline")]
pub struct Suspend {
    #[command(flatten)]
    pub target: target::Args,
}

/// Let a suspended release or set go on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel resume shop -n shop && trel status shop -n shop --watch
  trel resume set/baseline")]
pub struct Resume {
    #[command(flatten)]
    pub target: target::Args,
}

pub fn run(args: &target::Args, suspend: bool) -> Result<ExitCode> {
    let (on, target) = args.find()?;
    if target.is_suspended() == suspend {
        return report(format_args!("the {} is {} suspended", target.title(), if suspend { "already" } else { "not" }));
    }
    let request = if suspend { Request::Suspend } else { Request::Resume };
    on.wait(request.send(&on.client, &target))?;
    report(format_args!("{} the {}", if suspend { "suspended" } else { "resumed" }, target.title()))
}
