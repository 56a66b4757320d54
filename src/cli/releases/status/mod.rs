//! `trel status`: what the operator says of releases and sets, and how their objects are.

mod draw;
mod watch;

use std::process::ExitCode;
use std::time::Duration;

use serde_json::{Value, json};

pub use self::draw::plan;
pub use self::watch::follow;
use super::connection::{self, Connection};
use super::output::{self, Shape};
use crate::view::status::{self, Detail, Overview, Summary};
use crate::view::target::Target;
use crate::yaml::Result;

/// Show a release with the health and drift of its objects, or a set with its waves
///
/// Without a name it lists the releases and sets of the namespace.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel status -A
  trel status shop -n shop
  trel status set/baseline -n platform --watch")]
pub struct Args {
    /// A release or a set. Where both have the name, write release/NAME or set/NAME
    name: Option<String>,

    /// The namespace, instead of the kube context's
    #[arg(short, long, value_parser = crate::api::parse_namespace)]
    namespace: Option<String>,

    /// List those of all namespaces
    #[arg(short = 'A', long, conflicts_with_all = ["name", "namespace"])]
    all_namespaces: bool,

    /// Follow the rollout, and exit 0 once it is Ready, or 1 if it fails
    #[arg(short, long, requires = "name")]
    watch: bool,

    /// How long to follow it
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,

    /// Leave nothing out: every healthy object of a large release, and each release of a set
    #[arg(long)]
    all: bool,

    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Shape,

    #[command(flatten)]
    cluster: connection::Args,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let on = args.cluster.connect()?;
    let detail = if args.all { Detail::Full } else { Detail::Brief };
    let Some(name) = &args.name else { return list(&on, args, detail) };
    let mut target = on.wait(Target::find(&on.client, args.namespace.as_deref(), name))?;
    let outcome = if args.watch { follow(&on, &mut target, args.timeout, |target| target.is("Ready")) } else { Ok(()) };
    match on.wait(status::of(&on.client, &target, detail))? {
        Overview::Release(overview) => {
            let data = || json!({"release": published(&overview.release), "objects": overview.objects});
            args.output.print(data, || draw::release(&overview))?;
        }
        Overview::Set(overview) => {
            let releases = || overview.releases.iter().map(published).collect::<Value>();
            let data = || json!({"set": published(&overview.set), "releases": releases()});
            args.output.print(data, || draw::set(&overview))?;
        }
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

/// The fields that `-o json` promises. A view may grow others.
fn published(Summary { kind, namespace, name, status, .. }: &Summary) -> Value {
    json!({"kind": kind, "namespace": namespace, "name": name, "status": status})
}

fn list(on: &Connection, args: &Args, detail: Detail) -> Result<ExitCode> {
    let namespace = (!args.all_namespaces).then(|| on.namespace(args.namespace.as_deref()));
    let summaries = on.wait(status::list(&on.client, namespace.as_deref(), detail))?;
    if summaries.is_empty() && args.output == Shape::Text {
        output::remark(format_args!("No releases or sets in {}.", namespace.as_deref().unwrap_or("any namespace")));
        return Ok(ExitCode::SUCCESS);
    }
    args.output.print(|| summaries.iter().map(published).collect(), || draw::list(&summaries, args.all_namespaces))?;
    Ok(ExitCode::SUCCESS)
}
