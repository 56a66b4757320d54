//! `trel crds`: prints the CustomResourceDefinitions that this version of trel needs.

use std::process::ExitCode;

use super::output;
use crate::api;
use crate::yaml::{Diagnostic, Result};

/// Print the CustomResourceDefinitions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel crds | kubectl apply --server-side -f -")]
pub struct Args {
    /// Print only this one
    #[arg(value_parser = ["templatereleases", "templatereleasesets"])]
    resource: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let all = api::definitions().map_err(|error| Diagnostic::error(error.to_string()))?;
    let wanted = all.into_iter().filter(|(plural, _)| args.resource.as_ref().is_none_or(|only| only == plural));
    output::print(wanted.map(|(_, text)| text).collect::<Vec<_>>().join("---\n"))?;
    Ok(ExitCode::SUCCESS)
}
