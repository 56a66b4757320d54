//! `trel rollback`: asks the operator to return to a stored revision.

use std::process::ExitCode;

use super::request::{self, Wait, report};
use super::status::follow;
use super::target;
use crate::view::request::{Request, rollback_revision};
use crate::view::target::Target;
use crate::yaml::Result;

/// Return a release or a set to an earlier revision
///
/// The stored render is applied again as a new revision, and stays until the render changes. Meanwhile the release
/// reports RolledBack, since it is not what its spec says. A set can return to the last revision that passed all its
/// waves while a later one has not.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel rollback shop -n shop
  trel rollback shop 4 --wait=false")]
pub struct Args {
    #[command(flatten)]
    target: target::Args,

    /// A number from `trel history`. Defaults to the last healthy revision that differs from the current one
    revision: Option<i64>,

    #[command(flatten)]
    wait: Wait,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (on, mut target) = args.target.find()?;
    let to = rollback_revision(&target, args.revision)?;
    let from = target.revision().unwrap_or_default();
    on.wait(Request::Rollback { to, from }.send(&on.client, &target))?;
    if !args.wait.wait {
        return report(format_args!("asked the {} to return to revision {to}", target.title()));
    }
    let has_reason = |target: &Target, reason| target.condition("Ready").is_some_and(|ready| ready.reason == reason);
    let has_begun = |target: &Target| match target {
        Target::Release(_) => target.revision() > Some(from) || has_reason(target, "RollbackFailed"),
        Target::Set(_) => has_reason(target, "RolledBack"),
    };
    request::until(&on, &mut target, args.wait.timeout, has_begun)?;
    follow(&on, &mut target, args.wait.timeout, |target| target.is("Ready") || has_reason(target, "RolledBack"))?;
    report(format_args!("the {} is back at revision {to}", target.title()))
}
