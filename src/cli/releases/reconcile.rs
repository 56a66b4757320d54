//! `trel reconcile`: has the operator look at everything again, now.

use std::process::ExitCode;

use k8s_openapi::jiff::Timestamp;

use super::request::{self, Wait, report};
use super::status::follow;
use super::target;
use crate::view::request::Request;
use crate::yaml::Result;

/// Fetch, render and compare a release or a set now, and give a failed revision another try
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel reconcile shop -n shop
  trel reconcile set/baseline --wait=false")]
pub struct Args {
    #[command(flatten)]
    target: target::Args,

    #[command(flatten)]
    wait: Wait,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (on, mut target) = args.target.find()?;
    let token = Timestamp::now().to_string();
    on.wait(Request::Reconcile(token.clone()).send(&on.client, &target))?;
    if !args.wait.wait {
        return report(format_args!("asked for a reconcile of the {}", target.title()));
    }
    request::until(&on, &mut target, args.wait.timeout, |target| target.handled_reconcile() == Some(&token))?;
    follow(&on, &mut target, args.wait.timeout, |target| target.is("Ready"))?;
    report(format_args!("the {} is Ready at revision {}", target.title(), target.revision().unwrap_or_default()))
}
