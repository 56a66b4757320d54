//! The command line: a file per command, and what they share about output and exit codes.

mod completion;
mod input;
mod janitor;
mod kustomize;
mod output;
#[cfg(feature = "cli")]
mod releases;
mod snipper;
mod switch;
mod worker;
mod ytt;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::sandbox::temp;
use crate::yaml::Result;

#[derive(Parser)]
#[command(name = "trel", version, about, max_term_width = 120)]
#[command(after_help = "Examples:
  trel init deploy/ -n shop > release.yaml
  trel render release.yaml
  trel status shop -n shop --watch")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[cfg(feature = "cli")]
    #[command(flatten)]
    Releases(Box<releases::Command>),
    Ytt(Box<ytt::Args>),
    #[command(subcommand)]
    Kustomize(kustomize::Args),
    Snipper(snipper::Args),
    Completion(completion::Args),
    #[command(hide = true)]
    Worker(worker::Args),
    #[command(hide = true)]
    Janitor(janitor::Args),
}

/// Runs the `trel` command with this process's arguments.
pub fn run() -> ExitCode {
    let mut arguments = std::env::args_os();
    let is_plugin = arguments.next().is_some_and(|program| program.as_encoded_bytes().ends_with(b"kubectl-trel"));
    // In `diff`, 1 means that there are differences. Elsewhere it is 1 as in the tools that trel stands in for.
    let failure = ExitCode::from(if arguments.next().is_some_and(|command| command == "diff") { 2 } else { 1 });
    let command = Cli::command().bin_name(if is_plugin { "kubectl trel" } else { "trel" });
    let cli = match command.try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { failure } else { ExitCode::SUCCESS };
        }
    };
    let outcome = cli.command.run();
    temp::remove_own();
    outcome.unwrap_or_else(|error| {
        output::report(&error);
        failure
    })
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            #[cfg(feature = "cli")]
            Self::Releases(command) => command.run(),
            Self::Ytt(args) => ytt::run(&args),
            Self::Kustomize(args) => kustomize::run(&args),
            Self::Snipper(args) => snipper::run(&args),
            Self::Completion(args) => completion::run(&args, Cli::command()),
            Self::Worker(args) => worker::run(&args),
            Self::Janitor(args) => janitor::run(&args),
        }
    }
}
