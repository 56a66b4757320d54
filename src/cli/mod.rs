//! The command line: a file per command, and what they share about output and exit codes.

#[cfg(feature = "operator")]
mod audit;
#[cfg(feature = "operator")]
mod crds;
mod input;
mod kustomize;
#[cfg(feature = "operator")]
mod offline;
#[cfg(feature = "operator")]
mod operator;
mod output;
#[cfg(feature = "operator")]
mod render;
mod snipper;
#[cfg(feature = "operator")]
mod test;
mod worker;
mod ytt;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "trel", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[cfg(feature = "operator")]
    Operator(operator::Args),
    #[cfg(feature = "operator")]
    Crds(crds::Args),
    #[cfg(feature = "operator")]
    Render(render::Args),
    #[cfg(feature = "operator")]
    Audit(audit::Args),
    #[cfg(feature = "operator")]
    Test(test::Args),
    Ytt(Box<ytt::Args>),
    #[command(subcommand)]
    Kustomize(kustomize::Args),
    Snipper(snipper::Args),
    #[command(hide = true)]
    Worker(worker::Args),
}

/// Runs the `trel` command with this process's arguments.
pub fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            // Like the tools it stands in for, trel exits 1 on a usage error, where clap would exit 2.
            let _ = usage.print();
            return if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let result: Result<ExitCode, crate::yaml::Diagnostic> = match cli.command {
        #[cfg(feature = "operator")]
        Command::Operator(args) => operator::run(args),
        #[cfg(feature = "operator")]
        Command::Crds(args) => crds::run(&args),
        #[cfg(feature = "operator")]
        Command::Audit(args) => audit::run(&args),
        #[cfg(feature = "operator")]
        Command::Render(args) => render::run(&args),
        #[cfg(feature = "operator")]
        Command::Test(args) => test::run(&args),
        Command::Ytt(args) => ytt::run(&args),
        Command::Kustomize(args) => kustomize::run(&args),
        Command::Snipper(args) => snipper::run(&args),
        Command::Worker(args) => worker::run(&args),
    };
    result.unwrap_or_else(|error| {
        output::report(&error);
        ExitCode::FAILURE
    })
}
