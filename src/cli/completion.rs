//! `trel completion`: a script for the shell.

use std::process::ExitCode;

use clap_complete::Shell;

use super::output;
use crate::yaml::Result;

/// Print the script that completes trel's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(trel completion bash)
  trel completion zsh > \"${fpath[1]}/_trel\"
  trel completion fish > ~/.config/fish/completions/trel.fish")]
pub struct Args {
    /// The shell to print it for
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "trel", &mut script);
    output::print_data(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}
