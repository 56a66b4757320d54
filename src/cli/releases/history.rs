//! `trel history`: the revisions that are kept.

use std::process::ExitCode;

use clap::builder::styling::Style;
use serde_json::json;

use super::output::Shape;
use super::style::{self, BAD, BUSY, FAINT, GOOD, PLAIN, age};
use super::target;
use crate::api::{RevisionStatus, SourceStatus};
use crate::view::history::{self, History, SetRevision};
use crate::yaml::Result;

/// List the revisions of a release or a set that are kept, oldest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel history shop -n shop
  trel history shop -o json")]
pub struct Args {
    #[command(flatten)]
    target: target::Args,

    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Shape,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (_, target) = args.target.find()?;
    let history = history::of(&target);
    args.output.print(|| json!(history), || table(&history))?;
    Ok(ExitCode::SUCCESS)
}

fn table(history: &History) -> String {
    match history {
        History::Release(revisions) => {
            let header = ["REVISION", "AGE", "OCCASION", "OUTCOME", "DIGEST", "SOURCES", "CAUSE"];
            style::table(&header, revisions.iter().map(release_row).collect())
        }
        History::Set(revisions) => {
            style::table(&["REVISION", "OUTCOME", "DIGEST", "CAUSE"], revisions.iter().map(set_row).collect())
        }
    }
}

fn release_row(
    RevisionStatus { revision, digest, occasion, outcome, created, sources, cause }: &RevisionStatus,
) -> Vec<(Style, String)> {
    let style = match outcome.as_str() {
        "Healthy" => GOOD,
        "Failed" => BAD,
        _ => BUSY,
    };
    let sources = sources.iter().map(|SourceStatus { name, revision }| format!("{name} {revision}"));
    vec![
        (PLAIN, revision.to_string()),
        (PLAIN, age(created)),
        (PLAIN, occasion.clone()),
        (style, outcome.clone()),
        (FAINT, digest.chars().take(8).collect()),
        (PLAIN, sources.collect::<Vec<_>>().join(", ")),
        (PLAIN, cause.as_deref().unwrap_or_default().to_owned()),
    ]
}

fn set_row(SetRevision { revision, digest, outcome, cause }: &SetRevision) -> Vec<(Style, String)> {
    vec![
        (PLAIN, revision.to_string()),
        (PLAIN, (*outcome).to_owned()),
        (FAINT, digest.chars().take(8).collect()),
        (PLAIN, cause.as_deref().unwrap_or_default().to_owned()),
    ]
}
