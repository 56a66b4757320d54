//! `trel history`: the revisions that are kept.

use std::process::ExitCode;

use serde_json::json;

use super::output::Shape;
use super::status::age;
use super::style::{self, BAD, BUSY, FAINT, GOOD, PLAIN};
use super::target::{self, Target};
use crate::api::{RevisionStatus, SourceStatus};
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
    match args.target.find()?.1 {
        Target::Release(release) => {
            let history: Vec<_> = release.status.unwrap_or_default().history.into_iter().rev().collect();
            let row = |RevisionStatus { revision, digest, occasion, outcome, created, sources }: &RevisionStatus| {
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
                ]
            };
            let header = ["REVISION", "AGE", "OCCASION", "OUTCOME", "DIGEST", "SOURCES"];
            args.output.print(|| json!(history), || style::table(&header, history.iter().map(row).collect()))?;
        }
        Target::Set(set) => {
            let status = set.status.unwrap_or_default();
            let good = status.good_revision.zip(status.good_digest).map(|(number, digest)| (number, digest, "Passed"));
            let latest = status.revision.zip(status.digest).filter(|(number, _)| status.good_revision != Some(*number));
            let outcome = if status.failures.is_empty() { "Pending" } else { "Failed" };
            let history: Vec<_> =
                good.into_iter().chain(latest.map(|(number, digest)| (number, digest, outcome))).collect();
            let data = |(revision, digest, outcome): &(i64, String, &str)| json!({"revision": revision, "digest": digest, "outcome": outcome});
            let row = |(revision, digest, outcome): &(i64, String, &str)| {
                vec![
                    (PLAIN, revision.to_string()),
                    (PLAIN, (*outcome).to_owned()),
                    (FAINT, digest.chars().take(8).collect()),
                ]
            };
            let table = || style::table(&["REVISION", "OUTCOME", "DIGEST"], history.iter().map(row).collect());
            args.output.print(|| history.iter().map(data).collect(), table)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
