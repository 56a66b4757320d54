//! `--strict`, for the commands that a pipeline runs.

use std::process::ExitCode;

use super::output;
use crate::yaml::{Diagnostic, Result};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Fail if there is a warning. The result is still printed
    #[arg(long)]
    strict: bool,
}

impl Args {
    pub fn judge(&self, code: ExitCode) -> Result<ExitCode> {
        match output::warnings_shown() {
            count @ 1.. if self.strict => {
                Err(Diagnostic::error(format!("--strict allows no warning, and the number of them is {count}")))
            }
            _ => Ok(code),
        }
    }
}
