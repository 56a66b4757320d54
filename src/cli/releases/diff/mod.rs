//! `trel diff`: what a change would do, to a cluster or to another render.

mod draw;
mod markdown;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::{connection, load, output, strict, tree};
use crate::view::diff::{self, Diff};
use crate::view::load::Options;
use crate::yaml::{Diagnostic, Result};

/// Show what applying a release or a set would change, prune and restart
///
/// The API server is asked in a dry run, with your own rights. Secrets are masked. It exits 0 if nothing differs, 1 if
/// something does, and 2 on an error.
#[derive(clap::Args)]
#[command(
    mut_arg("path", load::path_or_tree),
    after_help = "Examples:
  trel diff release.yaml
  trel diff release.yaml --source app=. -o markdown
  trel diff release.yaml --against <(git show main:release.yaml)
  trel diff overlays/prod --against ../main/overlays/prod
  trel diff --tree clusters/prod --base main -o markdown"
)]
pub struct Args {
    /// A file that holds a TemplateRelease or a TemplateReleaseSet (- for standard input), or a folder to render as
    /// a single source
    #[arg(value_name = "FILE|DIR")]
    path: Option<String>,

    /// Compare with this release, folder or file of manifests, and read no cluster
    #[arg(long, value_name = "FILE|DIR", conflicts_with = "tree")]
    against: Option<String>,

    /// As --source, for the release of --against
    #[arg(long, value_name = "NAME=DIR", value_parser = load::parse_source, requires = "against")]
    against_source: Vec<(String, PathBuf)>,

    /// markdown suits a comment on a pull request
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Layout,

    #[command(flatten)]
    strict: strict::Args,

    #[command(flatten)]
    options: load::Args,

    #[command(flatten)]
    cluster: connection::Args,

    #[command(flatten)]
    tree: tree::Args,

    /// Compare the working tree with this branch, tag or commit, and read no cluster
    #[arg(long, value_name = "REF", requires = "tree", help_heading = "Tree")]
    base: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Layout {
    Text,
    Markdown,
    Json,
    Yaml,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.strict.judge(show(args)?)
}

fn show(args: &Args) -> Result<ExitCode> {
    let Some(request) = args.tree.request(&args.options)? else {
        let diff = compare(args)?;
        diff.warnings.iter().for_each(output::report);
        return print(args.output, &diff, &[]);
    };
    let partial = match &args.base {
        Some(base) => connection::wait(None, async |_| diff::tree::against_commit(&request, base).await)?,
        None => {
            let on = args.cluster.connect()?;
            on.wait(diff::tree::against_cluster(&on.client, &request))?
        }
    };
    let problems = [&partial.failures[..], &partial.warnings].concat();
    tree::finish(partial, |diff| print(args.output, &diff, &problems))
}

/// The reader of a comment does not see standard error, so that has the `problems` too.
fn print(layout: Layout, diff: &Diff, problems: &[Diagnostic]) -> Result<ExitCode> {
    let data = || json!({"summary": diff.summary, "groups": diff.groups});
    match layout {
        Layout::Text => output::print_painted(draw::text(diff)),
        Layout::Markdown => output::print(markdown::comment(diff, problems)),
        Layout::Json => output::print(format!("{:#}\n", data())),
        Layout::Yaml => output::print(output::to_yaml(&data())),
    }?;
    Ok(ExitCode::from(u8::from(diff.has_changes())))
}

fn compare(args: &Args) -> Result<Diff> {
    let path = args.path.as_deref().unwrap_or_default();
    let Some(against) = &args.against else {
        let on = args.cluster.connect()?;
        return on.wait(diff::live(&on.client, &load::location(path)?, &args.options.read()?));
    };
    let new = load::location(path)?;
    let new_options = args.options.read()?;
    let old = load::location(against).map_err(|error| error.context("--against"))?;
    let old_options = Options { sources: args.against_source.clone(), ..new_options.clone() };
    connection::wait(None, async |_| diff::against(&new, &new_options, &old, &old_options).await)
}
