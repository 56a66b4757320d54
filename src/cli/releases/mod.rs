//! The commands about releases and sets, and what they share. What they show comes from `view`.

mod approve;
mod audit;
mod cluster;
mod connection;
mod crds;
mod diff;
mod explain;
mod graph;
mod history;
mod import;
mod init;
mod load;
#[cfg(feature = "operator")]
mod operator;
mod progress;
mod rbac;
mod reconcile;
mod render;
mod request;
mod rollback;
mod schema;
mod status;
mod strict;
mod style;
mod suspend;
mod target;
mod test;
mod test_hooks;
mod tree;
mod ui;

use std::process::ExitCode;

use clap::Subcommand;

use super::{input, output};
use crate::yaml::Result;

#[derive(Subcommand)]
pub enum Command {
    Init(init::Args),
    Import(import::Args),
    Render(render::Args),
    Diff(diff::Args),
    Explain(explain::Args),
    Graph(graph::Args),
    Rbac(rbac::Args),
    Test(test::Args),
    Status(status::Args),
    Ui(Box<ui::Args>),
    History(history::Args),
    Rollback(rollback::Args),
    Approve(approve::Args),
    Reconcile(reconcile::Args),
    Suspend(suspend::Suspend),
    Resume(suspend::Resume),
    Cluster(cluster::Args),
    Audit(audit::Args),
    #[cfg(feature = "operator")]
    Operator(Box<operator::Args>),
    Crds(crds::Args),
    Schema(schema::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        if cfg!(target_os = "macos") {
            // Only a large tree needs more, and says so if it runs out.
            let _ = crate::sandbox::raise_open_files();
        }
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
            Self::Ui(args) => ui::run(&args),
            Self::History(args) => history::run(&args),
            Self::Rollback(args) => rollback::run(&args),
            Self::Approve(args) => approve::run(&args),
            Self::Reconcile(args) => reconcile::run(&args),
            Self::Suspend(args) => suspend::run(&args.target, true),
            Self::Resume(args) => suspend::run(&args.target, false),
            Self::Cluster(args) => cluster::run(&args),
            Self::Audit(args) => audit::run(&args),
            #[cfg(feature = "operator")]
            Self::Operator(args) => operator::run(*args),
            Self::Crds(args) => crds::run(&args),
            Self::Schema(args) => schema::run(&args),
        }
    }
}
