//! `trel diff`: what a change would do, to a cluster or to another render.

mod draw;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::{connection, load, output};
use crate::view::diff::{self, Diff};
use crate::view::load::Options;
use crate::yaml::Result;

/// Show what applying a release or a set would change, prune and restart
///
/// The API server is asked in a dry run, with your own rights. Secrets are masked. It exits 0 if nothing differs, 1 if
/// something does, and 2 on an error.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel diff release.yaml
  trel diff release.yaml --source app=. -o markdown
  trel diff release.yaml --against <(git show main:release.yaml)
  trel diff overlays/prod --against ../main/overlays/prod")]
pub struct Args {
    /// A file that holds a TemplateRelease or a TemplateReleaseSet (- for standard input), or a folder to render as
    /// a single source
    #[arg(value_name = "FILE|DIR")]
    path: String,

    /// Compare with this release, folder or file of manifests, and read no cluster
    #[arg(long, value_name = "FILE|DIR")]
    against: Option<String>,

    /// As --source, for the release of --against
    #[arg(long, value_name = "NAME=DIR", value_parser = load::parse_source, requires = "against")]
    against_source: Vec<(String, PathBuf)>,

    /// markdown suits a comment on a pull request
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Layout,

    #[command(flatten)]
    options: load::Args,

    #[command(flatten)]
    cluster: connection::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Layout {
    Text,
    Markdown,
    Json,
    Yaml,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let diff = compare(args)?;
    diff.warnings.iter().for_each(output::report);
    let data = || json!({"summary": diff.summary, "groups": diff.groups});
    match args.output {
        Layout::Text => output::print_painted(draw::text(&diff)),
        Layout::Markdown => output::print(draw::markdown(&diff)),
        Layout::Json => output::print(format!("{:#}\n", data())),
        Layout::Yaml => output::print(output::to_yaml(&data())),
    }?;
    Ok(ExitCode::from(u8::from(diff.has_changes())))
}

fn compare(args: &Args) -> Result<Diff> {
    let Some(against) = &args.against else {
        let on = args.cluster.connect()?;
        return on.wait(diff::live(&on.client, &load::location(&args.path)?, &args.options.read()?));
    };
    let new = load::location(&args.path)?;
    let new_options = args.options.read()?;
    let old = load::location(against).map_err(|error| error.context("--against"))?;
    let old_options = Options { sources: args.against_source.clone(), ..new_options.clone() };
    connection::wait(None, async |_| diff::against(&new, &new_options, &old, &old_options).await)
}
