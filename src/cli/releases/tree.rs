//! The flags of the commands that take a whole tree, and how those commands end.

use std::process::ExitCode;

use super::{load, output};
use crate::view::tree::{Partial, Request};
use crate::yaml::{Diagnostic, Result};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Tree")]
pub struct Args {
    /// Take this folder of a git checkout and all that it leads to: releases, and the resources of Flux, Argo CD and
    /// kapp-controller
    #[arg(long, value_name = "DIR")]
    pub tree: Option<String>,

    /// Report what cannot be fetched or rendered, do the rest, and then fail
    #[arg(long, requires = "tree")]
    keep_going: bool,

    /// Leave out the objects of charts, which then are not fetched
    #[arg(long, requires = "tree")]
    skip_charts: bool,
}

impl Args {
    /// `None` without `--tree`.
    pub fn request(&self, options: &load::Args) -> Result<Option<Request>> {
        let Some(folder) = self.tree.clone() else { return Ok(None) };
        if options.target.is_some() {
            return Err(Diagnostic::error("--for takes one set, and not a tree"));
        }
        let options = options.read()?;
        Ok(Some(Request { folder, options, keeps_going: self.keep_going, skips_charts: self.skip_charts }))
    }
}

/// Shows the warnings, then the result, and then fails if that is not whole.
pub fn finish<T>(partial: Partial<T>, show: impl FnOnce(T) -> Result<ExitCode>) -> Result<ExitCode> {
    partial.warnings.iter().for_each(output::report);
    let code = show(partial.value)?;
    Diagnostic::all(partial.failures).map(|()| code)
}
