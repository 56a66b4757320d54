//! `trel status`: what the operator says of releases and sets, and how their objects are.

mod objects;
mod tree;
mod watch;
mod waves;

use std::process::ExitCode;
use std::time::Duration;

use clap::builder::styling::Style;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
pub use watch::follow;

use super::connection::{self, Connection};
use super::output::{self, Shape};
use super::style::{self, BAD, BUSY, Branch, FAINT, GOOD, PLAIN, STRONG, paint};
use super::target::Target;
use crate::api::set::SET_LABEL;
use crate::api::{Plan, SourceStatus};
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
    let Some(name) = &args.name else { return list(&on, args) };
    let mut target = Target::find(&on, args.namespace.as_deref(), name)?;
    let verdict = if args.watch { follow(&on, &mut target, args.timeout, |target| target.is("Ready")) } else { Ok(()) };
    match &target {
        Target::Release(release) => {
            let objects = objects::read(&on, release)?;
            let data = || json!({"release": summary(&target), "objects": objects});
            args.output.print(data, || tree::draw(&target, release, &objects, args.all))?;
        }
        Target::Set(set) => {
            let members = waves::members(&on, set)?;
            let data = || json!({"set": summary(&target), "releases": members.iter().map(summary).collect::<Vec<_>>()});
            args.output.print(data, || waves::draw(&target, set, &members, args.all))?;
        }
    }
    verdict.map(|()| ExitCode::SUCCESS)
}

/// Without the spec, which can be large.
fn summary(target: &Target) -> serde_json::Value {
    let whole = json!(target);
    json!({"kind": whole["kind"], "namespace": target.namespace(), "name": target.name(), "status": whole["status"]})
}

fn list(on: &Connection, args: &Args) -> Result<ExitCode> {
    let namespace = (!args.all_namespaces).then(|| on.namespace(args.namespace.as_deref()));
    let mut targets = Target::list(on, namespace.as_deref())?;
    targets.retain(|target| args.all || !target.meta().labels.as_ref().is_some_and(|own| own.contains_key(SET_LABEL)));
    targets.sort_by(|one, other| one.namespace().cmp(other.namespace()));
    let row = |target: &Target| {
        let (style, state) = state(target);
        let prefix = if matches!(target, Target::Set(_)) { "set/" } else { "" };
        let message = target.condition("Ready").map_or("", |ready| &ready.message);
        let cells = [
            (PLAIN, target.namespace().to_owned()),
            (PLAIN, format!("{prefix}{}", target.name())),
            (style, state),
            (PLAIN, target.revision().map(|number| number.to_string()).unwrap_or_default()),
            (PLAIN, target.meta().creation_timestamp.as_ref().map(age).unwrap_or_default()),
            (PLAIN, crate::cluster::shortened(message, 100)),
        ];
        cells.into_iter().skip(usize::from(namespace.is_some())).collect()
    };
    if targets.is_empty() && args.output == Shape::Text {
        output::remark(format_args!(
            "No releases or sets in {}.",
            namespace.as_ref().map_or("any namespace", |name| name)
        ));
        return Ok(ExitCode::SUCCESS);
    }
    let header = &["NAMESPACE", "NAME", "STATE", "REVISION", "AGE", "MESSAGE"][usize::from(namespace.is_some())..];
    args.output
        .print(|| targets.iter().map(summary).collect(), || style::table(header, targets.iter().map(row).collect()))?;
    Ok(ExitCode::SUCCESS)
}

/// The largest unit of the time since then, such as `5m`.
pub fn age(time: &Time) -> String {
    let seconds = Timestamp::now().as_second() - time.0.as_second();
    let units = [(86_400, 'd'), (3_600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds.max(0) / size)
}

/// A word for how it is.
fn state(target: &Target) -> (Style, String) {
    match target.condition("Ready") {
        _ if !target.is_observed() => (BUSY, "Pending".to_owned()),
        _ if target.is("Ready") && target.is("Drifted") => (BUSY, "Drifted".to_owned()),
        _ if target.is("Ready") => (GOOD, "Ready".to_owned()),
        ready => {
            (if target.is("Stalled") { BAD } else { BUSY }, ready.map(|ready| ready.reason.clone()).unwrap_or_default())
        }
    }
}

fn mark(style: Style) -> String {
    paint(
        style,
        if style == GOOD {
            "✓"
        } else if style == BAD {
            "✗"
        } else {
            "●"
        },
    )
}

/// The top of a tree, down to the sources and a plan that waits.
fn trunk(target: &Target, sources: &[SourceStatus]) -> Branch {
    let (style, state) = state(target);
    let message = match target.condition("Ready") {
        Some(ready) if target.is_observed() => &ready.message,
        _ => "the operator has not seen this spec yet",
    };
    let line = format!(
        "{} {}  {}  {}",
        mark(style),
        paint(STRONG, target.title()),
        paint(style, state),
        paint(PLAIN, message)
    );
    let source = |SourceStatus { name, revision }: &SourceStatus| {
        Branch::leaf(format!("source {}  {}", paint(PLAIN, name), paint(FAINT, revision)))
    };
    Branch(line, sources.iter().map(source).chain(target.plan().map(plan)).collect())
}

pub fn plan(plan: &Plan) -> Branch {
    let lists = [
        (GOOD, "create", &plan.creates),
        (BUSY, "change", &plan.changes),
        (BAD, "delete", &plan.deletes),
        (BUSY, "restart", &plan.restarts),
    ];
    let lines = lists.into_iter().flat_map(|(style, verb, list)| {
        list.iter().map(move |item| Branch::leaf(format!("{} {}", paint(style, verb), paint(PLAIN, item))))
    });
    Branch(format!("plan {}  {}", paint(STRONG, &plan.id), paint(PLAIN, &plan.summary)), lines.collect())
}

pub fn report(text: impl std::fmt::Display) -> Result<ExitCode> {
    output::print(paint(PLAIN, text) + "\n").map(|()| ExitCode::SUCCESS)
}
