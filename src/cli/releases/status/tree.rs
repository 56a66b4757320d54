//! Draws a release with its objects.

use super::objects::{Object, Verdict};
use super::{mark, trunk};
use crate::api::TemplateRelease;
use crate::cli::releases::style::{BAD, BUSY, Branch, FAINT, GOOD, PLAIN, counted, paint};
use crate::cli::releases::target::Target;

/// With more objects than this, the healthy ones of a kind share a line.
const MOST_DRAWN: usize = 60;

pub fn draw(target: &Target, release: &TemplateRelease, objects: &[Object], is_whole: bool) -> String {
    let mut root = trunk(target, release.status.as_ref().map_or(&[], |status| &status.sources));
    let folds = !is_whole && objects.len() > MOST_DRAWN;
    let namespaces: Vec<_> = objects.chunk_by(|one, other| one.id.namespace == other.id.namespace).collect();
    for group in &namespaces {
        let lines = group.chunk_by(|one, other| one.id.kind == other.id.kind).flat_map(|kind| of_kind(kind, folds));
        match group.first().map(|first| first.id.namespace.as_str()) {
            Some(namespace) if !namespace.is_empty() && (namespaces.len() > 1 || namespace != target.namespace()) => {
                root.1.push(Branch(format!("namespace {}", paint(PLAIN, namespace)), lines.collect()));
            }
            _ => root.1.extend(lines),
        }
    }
    root.draw()
}

fn of_kind(objects: &[Object], folds: bool) -> Vec<Branch> {
    let (folded, shown): (Vec<_>, Vec<_>) =
        objects.iter().partition(|object| folds && object.health == Verdict::Healthy && object.drift.is_none());
    let summary = match folded[..] {
        [] => None,
        [only] => Some(line(only)),
        [first, ..] => {
            let count = paint(FAINT, counted(folded.len(), "healthy object"));
            Some(Branch::leaf(format!("{} {}  {count}", mark(GOOD), paint(PLAIN, &first.id.kind))))
        }
    };
    shown.into_iter().map(line).chain(summary).collect()
}

fn line(Object { id, health, message, drift }: &Object) -> Branch {
    let style = match health {
        Verdict::Healthy if drift.is_none() => GOOD,
        Verdict::Failed | Verdict::Missing => BAD,
        Verdict::Unknown if drift.is_none() => FAINT,
        _ => BUSY,
    };
    let notes = message.iter().cloned().chain(drift.iter().map(|drift| format!("drifted: {drift}")));
    let notes: String = notes.map(|note| format!("  {}", paint(style, note))).collect();
    Branch::leaf(format!("{} {}{notes}", mark(style), paint(PLAIN, format!("{} {}", id.kind, id.name).trim_end())))
}
