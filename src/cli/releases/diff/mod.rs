//! `trel diff`: what a change would do, to a cluster or to another render.

mod against;
mod draw;
mod hunks;
mod live;
mod mask;
mod report;
mod restarts;

use std::path::PathBuf;
use std::process::ExitCode;

use self::report::Group;
use super::load::{self, Loader};
use super::{connection, output};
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
    let on = args.against.is_none().then(|| args.cluster.connect()).transpose()?;
    let loader = Loader::open(&args.path, &args.options, on.as_ref())?;
    let mut reports = match &on {
        Some(on) => live::compare(&loader, on, args.options.target.as_deref())?,
        None => {
            let mut options = args.options.clone();
            options.sources.clone_from(&args.against_source);
            against::compare(&loader, args.against.as_deref().unwrap_or_default(), &options)?
        }
    };
    let warnings = load::distinct(reports.iter_mut().flat_map(|report| std::mem::take(&mut report.warnings)));
    warnings.iter().for_each(output::report);
    let groups = Group::all(reports, &loader.subject);
    output::print(match args.output {
        Layout::Text => draw::text(&groups),
        Layout::Markdown => draw::markdown(&groups),
        Layout::Json => format!("{:#}\n", draw::data(&groups)),
        Layout::Yaml => output::to_yaml(&draw::data(&groups)),
    })?;
    Ok(ExitCode::from(u8::from(groups.iter().any(|group| !group.changes.is_empty()))))
}
