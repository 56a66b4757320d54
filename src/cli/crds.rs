//! `trel crds`: prints the CustomResourceDefinitions that this version of trel needs.

use std::process::ExitCode;

use super::output;
use crate::api;
use crate::yaml::{Diagnostic, Result};

pub fn run() -> Result<ExitCode> {
    output::print(api::definitions().map_err(|error| Diagnostic::error(error.to_string()))?)?;
    Ok(ExitCode::SUCCESS)
}
