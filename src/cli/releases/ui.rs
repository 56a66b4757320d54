//! `trel ui`: serves the web page until it is told to stop.

use std::io::{IsTerminal, stdout};
use std::path::Path;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use super::connection::{self, Connection};
use super::{load, output, tree};
use crate::fetch::Guard;
use crate::sandbox::{Size, temp};
use crate::ui::{Audience, Server};
use crate::view::draft::Work;
use crate::view::load::Options;
use crate::view::progress::OnProgress;
use crate::view::tree::Request;
use crate::yaml::{Diagnostic, Result};

/// The flags that say how to render local work.
const OF_WORK: [&str; 6] = ["namespace", "sources", "target", "with", "kube_version", "api_versions"];
/// The flags of `Guard`. On your own machine the page acts as you, with no such rules.
const OF_SHARED: [&str; 4] = ["allow_hosts", "allow_networks", "flux_hosts", "require_signatures"];

/// Serve a web page of the cluster's releases, or of a file or a folder while you edit it
///
/// It listens on loopback, acts as you, and prints its address with the token that it needs.
#[derive(clap::Args)]
#[command(
    mut_arg("path", |path| path.required(false).conflicts_with("tree").help("A release's file or a folder, to show in the place of the cluster")),
    group(clap::ArgGroup::new("work").args(["path", "tree"]).conflicts_with("shared")),
    group(clap::ArgGroup::new("of-work").args(OF_WORK).multiple(true).requires("work")),
    group(clap::ArgGroup::new("of-shared").args(OF_SHARED).multiple(true).requires("shared")),
    after_help = "Examples:
  trel ui
  trel ui release.yaml --source app=.
  trel ui --tree clusters/prod --keep-going
  trel ui --shared --address 0.0.0.0:8080"
)]
pub struct Args {
    /// Where to listen. Port 0 takes any that is free
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    address: String,

    /// Only print the address, and open no browser
    #[arg(long)]
    no_open: bool,

    /// Serve many users, each with the rights of their own bearer token and none of the kubeconfig's
    #[arg(long)]
    shared: bool,

    /// With --shared, the most that fetched sources and charts may take in the temporary folder
    #[arg(long, value_name = "SIZE", default_value = "3Gi", requires = "shared")]
    temp_limit: Size,

    #[command(flatten)]
    given: load::Given,

    #[command(flatten)]
    tree: tree::Args,

    #[command(flatten)]
    guard: Guard,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let cluster = &args.given.cluster;
    let options = Options { on_progress: OnProgress::default(), ..args.given.options.read()? };
    let work = work(args, &options)?;
    let runtime = connection::runtime()?;
    let mut on: Option<Connection> = None;
    let (audience, title) = match work {
        Some(work) => {
            on = cluster.connect()?;
            (
                Audience::Owner { client: on.as_ref().map(|on| on.client.clone()), work: Some(work.into()) },
                "Local work".to_owned(),
            )
        }
        None if args.shared => {
            temp::set_limit(args.temp_limit);
            temp::remove_leftovers();
            let config = runtime.block_on(cluster.args.config())?;
            (Audience::Users { config: config.into(), guard: args.guard.clone() }, cluster.args.context_name())
        }
        None => {
            let client = on.insert(cluster.args.connect()?).client.clone();
            (Audience::Owner { client: Some(client), work: None }, cluster.args.context_name())
        }
    };
    let result = runtime.block_on(serve(args, audience, title, &options));
    // A render or a fetch that is under way changes nothing.
    runtime.shutdown_background();
    drop(on);
    result.map(|()| ExitCode::SUCCESS)
}

fn work(args: &Args, options: &Options) -> Result<Option<Work>> {
    let work = match (args.tree.request(&args.given.options)?, &args.given.path) {
        (Some(request), _) => Work::Tree(Request { options: options.clone(), ..request }),
        (None, Some(path)) => Work::Path(path.clone(), options.clone()),
        (None, None) => return Ok(None),
    };
    if !Path::new(work.name()).exists() {
        return Err(Diagnostic::error(format!("there is no file or folder `{}` to watch", work.name())));
    }
    Ok(Some(work))
}

async fn serve(args: &Args, audience: Audience, title: String, options: &Options) -> Result<()> {
    let cannot_start = |error| Diagnostic::error(format!("cannot start: {error}"));
    let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
    let server = Server::bind(&args.address, audience, title, options).await?;
    output::print(format!("{}\n", server.url()))?;
    if !args.no_open
        && stdout().is_terminal()
        && let Some(url) = server.url_for_browser()
        && let Err(error) = open::that_detached(url)
    {
        output::remark(format_args!("Open that address yourself, since no browser could be started: {error}"));
    }
    tokio::select! {
        result = server.run() => result,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
