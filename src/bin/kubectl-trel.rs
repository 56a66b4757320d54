//! The name under which kubectl finds a plugin. It hands over to the `trel` beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let trel = std::env::current_exe().unwrap_or_default().with_file_name("trel");
    let error = Command::new(&trel).arg0("kubectl-trel").args(std::env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {error}", trel.display());
    ExitCode::FAILURE
}
