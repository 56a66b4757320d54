//! `trel worker`: the child process that renders for the operator and for `trel render`. It is not for people.

use std::process::ExitCode;

use crate::sandbox::{self, Size};
use crate::yaml::Result;

#[derive(clap::Args)]
pub struct Args {
    memory_limit: Size,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    sandbox::serve(args.memory_limit).map(|()| ExitCode::SUCCESS)
}
