//! A diff, with what it deletes and restarts first.

use maud::{Markup, html};

use super::parts::{diagnostic, remark};
use super::tone::Tone;
use crate::view::diff::{Diff, Effect, ObjectDiff};
use crate::yaml::text::printable;

const MAX_OBJECTS: usize = 100;
const MAX_LINES: usize = 1000;
/// With more objects than this, each starts folded.
const MAX_UNFOLDED: usize = 12;

/// From the most to the least worth a look.
const EFFECTS: [(Effect, Tone, &str); 7] = [
    (Effect::Prune, Tone::Bad, "Delete"),
    (Effect::Replace, Tone::Bad, "Replace"),
    (Effect::Leave, Tone::Plain, "Leave behind"),
    (Effect::Change, Tone::Busy, "Change"),
    (Effect::Create, Tone::Good, "Create"),
    (Effect::Run, Tone::Plain, "Run"),
    (Effect::Unknown, Tone::Unknown, "Not compared"),
];

pub fn tag(tone: Tone, word: &str) -> Markup {
    html! { span class={ "tag " (tone.class()) } { (word) } }
}

pub fn draw(diff: &Diff) -> Markup {
    let all = || diff.groups.iter().flat_map(|group| &group.changes);
    let mut changes = Vec::new();
    for (effect, tone, word) in EFFECTS {
        changes.extend(all().filter(|change| change.effect == effect).map(|change| (tag(tone, word), change)));
    }
    let deletes = changes.iter().take_while(|(_, change)| change.effect == Effect::Prune).count();
    let is_open = changes.len() <= MAX_UNFOLDED;
    let shown = &changes[..changes.len().min(MAX_OBJECTS)];
    let (deletes, others) = shown.split_at(deletes.min(shown.len()));
    html! {
        div.diffs {
            @for warning in &diff.warnings { (diagnostic(warning)) }
            @for (tag, change) in deletes { (object(tag, change, is_open)) }
            @for restart in diff.groups.iter().flat_map(|group| &group.restarts) {
                div.diff { div.diff-head {
                    (tag(Tone::Warning, if restart.certain { "Restart" } else { "May restart" }))
                    strong { (restart.workload) }
                    span.faint { "because of " (restart.causes.join("; ")) }
                } }
            }
            @for (tag, change) in others { (object(tag, change, is_open)) }
        }
        @if changes.is_empty() { (remark("No object differs.")) }
        @if changes.len() > shown.len() {
            (remark(&format!("{} more objects differ. `trel diff` shows them all.", changes.len() - shown.len())))
        }
    }
}

fn object(tag: &Markup, ObjectDiff { object, note, diff, .. }: &ObjectDiff, is_open: bool) -> Markup {
    let head = html! { (tag) strong { (object) } @if let Some(note) = note { span.faint { (note) } } };
    let text = printable(diff);
    let class = |line: &str| match line.bytes().next() {
        Some(b'+') => "added",
        Some(b'-') => "removed",
        Some(b'@') => "hunk",
        _ => "same",
    };
    let more = text.lines().skip(MAX_LINES).count();
    html! {
        @if diff.is_empty() {
            div.diff { div.diff-head { (head) } }
        } @else {
            details.diff open[is_open] data-key=(object) {
                summary.diff-head { (head) }
                div.hunks tabindex="0" { div {
                    @for line in text.lines().take(MAX_LINES) { div class=(class(line)) { (line) } }
                    @if more > 0 { div.hunk { "and " (more) " more lines" } }
                } }
            }
        }
    }
}
