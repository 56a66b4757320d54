//! Draws a release with its objects, a set with its waves, and a list of both.

use std::time::Duration;

use clap::builder::styling::Style;

use crate::api::Plan;
use crate::api::set::WaveState;
use crate::cli::releases::style::{self, BAD, BUSY, Branch, FAINT, GOOD, PLAIN, STRONG, age, counted, paint};
use crate::view::status::{
    MemberRow, NamespaceRows, ObjectHealth, ObjectStatus, Readiness, ReleaseOverview, Row, SetOverview, SourceVersions,
    Summary, WaveRow,
};
use crate::wording::shortened;

const MAX_MESSAGE: usize = 100;

pub fn list(summaries: &[Summary], with_namespaces: bool) -> String {
    let first_column = usize::from(!with_namespaces);
    let row = |summary: &Summary| {
        let prefix = if summary.is_set() { "set/" } else { "" };
        let cells = [
            (PLAIN, summary.namespace.clone()),
            (PLAIN, format!("{prefix}{}", summary.name)),
            (style_of(summary.readiness), summary.state.clone()),
            (PLAIN, summary.revision.map(|number| number.to_string()).unwrap_or_default()),
            (PLAIN, summary.created.as_ref().map(age).unwrap_or_default()),
            (PLAIN, shortened(&summary.message, MAX_MESSAGE)),
        ];
        cells[first_column..].to_vec()
    };
    let header = ["NAMESPACE", "NAME", "STATE", "REVISION", "AGE", "MESSAGE"];
    style::table(&header[first_column..], summaries.iter().map(row).collect())
}

pub fn release(overview: &ReleaseOverview) -> String {
    let mut root = trunk(&overview.release, &overview.sources);
    for NamespaceRows { namespace, rows } in &overview.tree {
        let lines = rows.iter().map(row);
        match namespace {
            Some(namespace) => root.1.push(Branch(format!("namespace {}", paint(PLAIN, namespace)), lines.collect())),
            None => root.1.extend(lines),
        }
    }
    root.draw()
}

pub fn set(overview: &SetOverview) -> String {
    let mut root = trunk(&overview.set, &overview.sources);
    root.1.extend(overview.waves.iter().map(wave));
    if !overview.failures.is_empty() {
        let failures = overview.failures.iter().map(|failure| {
            Branch::leaf(paint(PLAIN, format!("{}  {}  {}", failure.place(), failure.reason, failure.message)))
        });
        root.1.push(Branch(paint(BAD, "failures"), failures.collect()));
    }
    root.draw()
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
    let cause =
        plan.cause.iter().map(|cause| Branch::leaf(format!("{} {}", paint(FAINT, "cause"), paint(PLAIN, cause))));
    Branch(format!("plan {}  {}", paint(STRONG, &plan.id), paint(PLAIN, &plan.summary)), cause.chain(lines).collect())
}

fn style_of(readiness: Readiness) -> Style {
    match readiness {
        Readiness::Ready => GOOD,
        Readiness::Drifted | Readiness::Reconciling => BUSY,
        Readiness::Stalled => BAD,
    }
}

fn mark(style: Style) -> String {
    let sign = match style {
        GOOD => "✓",
        BAD => "✗",
        _ => "●",
    };
    paint(style, sign)
}

/// The top of a tree, down to the sources and a plan that waits.
fn trunk(summary: &Summary, sources: &[SourceVersions]) -> Branch {
    let style = style_of(summary.readiness);
    let message = if summary.is_observed { &summary.message } else { "the operator has not seen this spec yet" };
    let title = paint(STRONG, &summary.title);
    let line = format!("{} {title}  {}  {}", mark(style), paint(style, &summary.state), paint(PLAIN, message));
    Branch(line, sources.iter().map(source).chain(summary.plan.as_ref().map(plan)).collect())
}

fn source(SourceVersions { name, deployed, checked }: &SourceVersions) -> Branch {
    let deployed = deployed.as_deref().unwrap_or("not deployed");
    let mut line = format!("source {}  {}", paint(PLAIN, name), paint(FAINT, deployed));
    if let Some(checked) = checked {
        line += &paint(FAINT, format!("  (checked {checked})"));
    }
    Branch::leaf(line)
}

fn row(row: &Row) -> Branch {
    match row {
        Row::Object(status) => object(status),
        Row::Healthy { kind, count } => {
            let count = paint(FAINT, counted(*count, "healthy object"));
            Branch::leaf(format!("{} {}  {count}", mark(GOOD), paint(PLAIN, kind)))
        }
    }
}

fn object(ObjectStatus { id, health, message, drift }: &ObjectStatus) -> Branch {
    let style = match health {
        ObjectHealth::Healthy if drift.is_none() => GOOD,
        ObjectHealth::Failed | ObjectHealth::Missing => BAD,
        ObjectHealth::Unknown if drift.is_none() => FAINT,
        _ => BUSY,
    };
    let notes = message.iter().cloned().chain(drift.iter().map(|drift| format!("drifted: {drift}")));
    let notes: String = notes.map(|note| format!("  {}", paint(style, note))).collect();
    Branch::leaf(format!("{} {}{notes}", mark(style), paint(PLAIN, format!("{} {}", id.kind, id.name).trim_end())))
}

fn wave(WaveRow { number, status, noun, soak_seconds_left, members, omitted }: &WaveRow) -> Branch {
    let style = match status.state {
        WaveState::Passed => GOOD,
        WaveState::Halted => BAD,
        WaveState::Pending => FAINT,
        _ => BUSY,
    };
    let name = status.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let mut counts =
        format!("{}, {} updated, {} ready", counted(status.namespaces, noun), status.updated, status.ready);
    if status.failed > 0 {
        counts += &format!(", {} failed", status.failed);
    }
    if let Some(seconds) = soak_seconds_left {
        counts += &format!(", {} of soak left", humantime::format_duration(Duration::from_secs(*seconds)));
    }
    let mut lines: Vec<_> = members.iter().map(member).collect();
    if *omitted > 0 {
        lines.push(Branch::leaf(paint(FAINT, format!("and {omitted} more"))));
    }
    let state = paint(style, format!("{:?}", status.state));
    Branch(format!("{} wave {number}{}  {state}  {counts}", mark(style), paint(PLAIN, name)), lines)
}

fn member(MemberRow { namespace, readiness, state, message, is_updated }: &MemberRow) -> Branch {
    let style = style_of(*readiness);
    let note = match message {
        Some(message) => format!("  {}", paint(PLAIN, message)),
        None if *is_updated => String::new(),
        None => format!("  {}", paint(FAINT, "on an earlier revision")),
    };
    Branch::leaf(format!("{} {}  {}{note}", mark(style), paint(PLAIN, namespace), paint(style, state)))
}
