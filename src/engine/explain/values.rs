//! Which data values went into a field.
//!
//! That is known for a value that the field's own expression read. One that came through a variable, a function or a
//! chart can only be recognised by its content, and is marked as such.

use serde::{Deserialize, Serialize};

use super::position::Position;
use crate::yaml::trace::{Read, Step, Trace};
use crate::yaml::{Node, Origin, Path, Segment};

const MAX_GUESSES: usize = 3;
/// Shorter text is part of too much else.
const MIN_DISTINCT_BYTES: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub struct Use {
    pub path: String,
    /// As JSON.
    pub value: String,
    /// Where it was set.
    pub place: String,
    pub is_certain: bool,
}

/// `origin` is the line of the step that set `field`.
pub fn used(
    trace: &Trace,
    step: &Step,
    origin: &Origin,
    field: &Node,
    position: &Position,
    show: &dyn Fn(&Node) -> String,
) -> Vec<Use> {
    let window = trace.window(origin);
    let reads = |range| trace.reads.get(range).unwrap_or_default();
    let mut certain = window.clone().map(|window| in_expression(reads(window), origin, field)).unwrap_or_default();
    certain.dedup_by(|one, other| one.0 == other.0);

    let text = field.to_string();
    let is_substituted = window.clone().is_some_and(|window| reads(window).iter().any(|read| read.is_variable));
    let is_explained = is_substituted || certain.iter().any(|(_, value)| *value == field);
    let is_opaque = window.is_none() && step.action.is_empty();
    let candidates = match &window {
        Some(window) if !is_explained => reads(step.reads.start.min(window.end)..window.end),
        None if is_opaque => reads(step.reads.clone()),
        _ => &[],
    };
    let is_likely = |(path, value): &(Path, &Node)| {
        let own = value.to_string();
        let is_distinct = own.len() >= MIN_DISTINCT_BYTES && value.as_bool().is_none() && !value.is_blank();
        let is_namesake = || {
            let keys =
                last_key(path).zip(position.key()).map(|(one, other)| (one.to_lowercase(), other.to_lowercase()));
            keys.is_some_and(|(one, other)| one.contains(other.trim_end_matches('s')) || other.contains(&one))
        };
        if own == text {
            is_distinct || is_namesake() || (!is_opaque && certain.is_empty())
        } else {
            is_distinct && text.contains(&own)
        }
    };
    let mut likely: Vec<(Path, &Node)> = Vec::new();
    // A map is read on the way to one of its fields, unless the renderer is given it whole.
    let whole = candidates.iter().rev().filter(|read| read.value.as_map().is_none() || read.path.0.is_empty());
    for candidate in whole.flat_map(leaves).filter(is_likely) {
        let is_covered = |(_, known): &(Path, &Node)| known.to_string().contains(&candidate.1.to_string());
        if likely.len() < MAX_GUESSES && !certain.iter().chain(&likely).any(is_covered) {
            likely.push(candidate);
        }
    }
    let all = certain.iter().map(|found| (found, true)).chain(likely.iter().rev().map(|found| (found, false)));
    all.map(|((path, value), is_certain)| Use {
        path: path.to_string(),
        value: show(value),
        place: value.origin.to_string(),
        is_certain,
    })
    .collect()
}

/// The reads that the line's own code made, and not a statement above it.
fn in_expression<'a>(reads: &'a [Read], origin: &Origin, field: &Node) -> Vec<(Path, &'a Node)> {
    if reads.iter().any(|read| read.is_variable) {
        return reads.iter().map(|read| (read.path.clone(), &read.value)).collect();
    }
    let code = origin.quote().and_then(|(line, _)| line.split_once('@')).map_or("", |(_, code)| code);
    let is_named = |key: &str| {
        code.contains(&format!(".{key}")) || code.contains(&format!("{key}\"]")) || code.contains(&format!("{key}']"))
    };
    let is_passed =
        |read: &Read| reads.iter().any(|other| other.path != read.path && other.path.0.starts_with(&read.path.0));
    let own = reads.iter().filter(|read| last_key(&read.path).is_some_and(is_named) && !is_passed(read));
    own.flat_map(|read| {
        // Of a container, the part that the field is.
        let mut parts = leaves(read);
        parts.retain(|(_, part)| *part == field);
        match parts.iter().position(|(_, part)| part.origin.is_same(&field.origin)) {
            Some(exact) => vec![parts.swap_remove(exact)],
            None if parts.len() == 1 => parts,
            None => vec![(read.path.clone(), &read.value)],
        }
    })
    .collect()
}

fn last_key(path: &Path) -> Option<&str> {
    path.0.iter().rev().find_map(|segment| if let Segment::Key(key) = segment { Some(key.as_str()) } else { None })
}

fn leaves(read: &Read) -> Vec<(Path, &Node)> {
    let leaf = |position: Position| {
        let path = Path([read.path.0.clone(), position.path(&read.value).0].concat());
        Some((path, position.chain(&read.value).pop()?))
    };
    Position::leaves(&read.value, &Path::default()).into_iter().filter_map(leaf).collect()
}
