//! `trel janitor`: the child process that removes its parent's temporary files after a kill. It is not for people.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::sandbox::temp;
use crate::yaml::{Diagnostic, Result};

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let removed = temp::remove_when_abandoned(&args.folder);
    removed.map(|()| ExitCode::SUCCESS).map_err(|error| Diagnostic::error(format!("cannot watch the folder: {error}")))
}
