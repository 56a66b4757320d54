//! The command line: a file per command, and what they share about output and exit codes.

mod completion;
mod input;
mod kustomize;
mod output;
mod snipper;
mod switch;
mod worker;
mod ytt;

#[cfg(feature = "operator")]
mod approve;
#[cfg(feature = "operator")]
mod audit;
#[cfg(feature = "operator")]
mod connection;
#[cfg(feature = "operator")]
mod crds;
#[cfg(feature = "operator")]
mod diff;
#[cfg(feature = "operator")]
mod explain;
#[cfg(feature = "operator")]
mod graph;
#[cfg(feature = "operator")]
mod history;
#[cfg(feature = "operator")]
mod import;
#[cfg(feature = "operator")]
mod init;
#[cfg(feature = "operator")]
mod load;
#[cfg(feature = "operator")]
mod operator;
#[cfg(feature = "operator")]
mod rbac;
#[cfg(feature = "operator")]
mod reconcile;
#[cfg(feature = "operator")]
mod render;
#[cfg(feature = "operator")]
mod rollback;
#[cfg(feature = "operator")]
mod schema;
#[cfg(feature = "operator")]
mod status;
#[cfg(feature = "operator")]
mod style;
#[cfg(feature = "operator")]
mod suspend;
#[cfg(feature = "operator")]
mod target;
#[cfg(feature = "operator")]
mod test;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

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
    #[cfg(feature = "operator")]
    #[command(flatten)]
    Releases(Box<Releases>),
    Ytt(Box<ytt::Args>),
    #[command(subcommand)]
    Kustomize(kustomize::Args),
    Snipper(snipper::Args),
    Completion(completion::Args),
    #[command(hide = true)]
    Worker(worker::Args),
}

#[cfg(feature = "operator")]
#[derive(Subcommand)]
enum Releases {
    Init(init::Args),
    Import(import::Args),
    Render(render::Args),
    Diff(diff::Args),
    Explain(explain::Args),
    Graph(graph::Args),
    Rbac(rbac::Args),
    Test(test::Args),
    Status(status::Args),
    History(history::Args),
    Rollback(rollback::Args),
    Approve(approve::Args),
    Reconcile(reconcile::Args),
    Suspend(suspend::Suspend),
    Resume(suspend::Resume),
    Audit(audit::Args),
    Operator(Box<operator::Args>),
    Crds(crds::Args),
    Schema(schema::Args),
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
    cli.command.run().unwrap_or_else(|error| {
        output::report(&error);
        failure
    })
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            #[cfg(feature = "operator")]
            Self::Releases(command) => command.run(),
            Self::Ytt(args) => ytt::run(&args),
            Self::Kustomize(args) => kustomize::run(&args),
            Self::Snipper(args) => snipper::run(&args),
            Self::Completion(args) => completion::run(&args, Cli::command()),
            Self::Worker(args) => worker::run(&args),
        }
    }
}

#[cfg(feature = "operator")]
impl Releases {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Import(args) => import::run(&args),
            Self::Render(args) => render::run(&args),
            Self::Init(args) => init::run(&args),
            Self::Diff(args) => diff::run(&args),
            Self::Explain(args) => explain::run(&args),
            Self::Graph(args) => graph::run(&args),
            Self::Rbac(args) => rbac::run(&args),
            Self::Test(args) => test::run(&args),
            Self::Status(args) => status::run(&args),
            Self::History(args) => history::run(&args),
            Self::Rollback(args) => rollback::run(&args),
            Self::Approve(args) => approve::run(&args),
            Self::Reconcile(args) => reconcile::run(&args),
            Self::Suspend(args) => suspend::run(&args.target, true),
            Self::Resume(args) => suspend::run(&args.target, false),
            Self::Audit(args) => audit::run(&args),
            Self::Operator(args) => operator::run(*args),
            Self::Crds(args) => crds::run(&args),
            Self::Schema(args) => schema::run(&args),
        }
    }
}
