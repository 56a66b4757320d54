//! `trel approve`: lets one held change through.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use super::output;
use super::status::{self, report};
use super::target::{self, Target, Wait};
use crate::api::annotation;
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
    target.refuse_if_suspended()?;
    let plan = target.plan().cloned();
    let plan =
        plan.ok_or_else(|| Diagnostic::error(format!("the {} is not waiting for an approval", target.title())))?;
    output::print(status::plan(&plan).draw())?;
    match &args.plan {
        Some(id) if *id != plan.id => {
            return Err(Diagnostic::error(format!("the plan that waits is {}, not {id}", plan.id)));
        }
        None if !args.yes && !is_confirmed()? => return Err(Diagnostic::error("nothing was approved")),
        _ => target.annotate(&on, annotation::APPROVE, &plan.id)?,
    }
    if args.wait.wait {
        let revision = target.revision();
        target.until(&on, args.wait.timeout, |now: &Target| now.plan().is_none_or(|waiting| waiting.id != plan.id))?;
        // A set's next plan is that of its next wave.
        let has_stayed = matches!(target, Target::Release(_)) && target.revision() == revision;
        if let Some(other) = target.plan().filter(|_| has_stayed) {
            let message = format!("plan {} was out of date, and plan {} has taken its place", plan.id, other.id);
            return Err(Diagnostic::error(message).help("run `trel approve` again to review it"));
        }
    }
    report(format_args!("approved plan {} of the {}", plan.id, target.title()))
}

fn is_confirmed() -> Result<bool> {
    if !stdin().is_terminal() {
        return Err(Diagnostic::error("there is no terminal to ask on").help("give the plan's id, or --yes"));
    }
    eprint!("Approve it? [y/N] ");
    let answer = stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
