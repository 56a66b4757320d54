//! `trel approve`: lets one held change through.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;
use std::time::Duration;

use super::connection::Connection;
use super::request::{self, Wait, report};
use super::{output, status, target};
use crate::view::request::{Request, waiting_plan};
use crate::view::target::Target;
use crate::yaml::{Diagnostic, Result};

/// Show the plan that a release or a set is waiting with, and approve it
///
/// It returns once the operator has begun. `trel status --watch` follows the rest.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel approve shop -n shop
  trel approve shop 5d1c0e7a9b3f4c21
  trel approve set/baseline --yes")]
pub struct Args {
    #[command(flatten)]
    target: target::Args,

    /// The id of a plan that you have reviewed. Nothing is approved if another has taken its place
    plan: Option<String>,

    /// Approve whichever plan is waiting, without asking
    #[arg(short, long, conflicts_with = "plan")]
    yes: bool,

    #[command(flatten)]
    wait: Wait,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (on, mut target) = args.target.find()?;
    let plan = waiting_plan(&target)?.clone();
    output::print_painted(status::plan(&plan).draw())?;
    if args.plan.is_none() && !args.yes {
        confirm()?;
    }
    let id = args.plan.as_ref().unwrap_or(&plan.id);
    on.wait(Request::Approve(id.clone()).send(&on.client, &target))?;
    if args.wait.wait {
        until_taken(&mut target, &on, &plan.id, args.wait.timeout)?;
    }
    report(format_args!("approved plan {} of the {}", plan.id, target.title()))
}

/// A plan also leaves the status when it turns out to be out of date, or when its change meets an obstacle.
fn until_taken(target: &mut Target, on: &Connection, id: &str, timeout: Duration) -> Result<()> {
    let reason = |target: &Target| target.condition("Ready").map(|ready| ready.reason.clone()).unwrap_or_default();
    let place = |target: &Target| (target.revision(), target.wave().map(str::to_owned), reason(target));
    let before = place(target);
    let revision = target.revision();
    let makes_revision = matches!(target, Target::Release(_)) && reason(target) == "AwaitingApproval";
    let has_not_begun = |now: &Target| makes_revision && now.revision() == revision;
    request::until(on, target, timeout, |now| {
        let is_on_its_way = has_not_begun(now) && ["Queued", "Progressing"].contains(&&*reason(now));
        now.plan().is_none_or(|waiting| waiting.id != id) && !is_on_its_way
    })?;
    match target.plan() {
        Some(other) if place(target) == before => {
            let message = format!("plan {id} was out of date, and plan {} has taken its place", other.id);
            Err(Diagnostic::error(message).help("run `trel approve` again to review it"))
        }
        _ if has_not_begun(target) => {
            Err(request::failure(target, format!("plan {id} is approved, but has not begun")))
        }
        _ => Ok(()),
    }
}

fn confirm() -> Result<()> {
    if !stdin().is_terminal() {
        return Err(Diagnostic::error("there is no terminal to ask on").help("give the plan's id, or --yes"));
    }
    eprint!("Approve it? [y/N] ");
    let answer = stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    if is_yes { Ok(()) } else { Err(Diagnostic::error("nothing was approved")) }
}
