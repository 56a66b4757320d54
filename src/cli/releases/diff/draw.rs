//! Draws a diff for a terminal.

use clap::builder::styling::Style;

use crate::cli::releases::style::{BAD, BUSY, FAINT, GOOD, PLACE, PLAIN, STRONG, counted, paint};
use crate::view::diff::{Diff, Effect, Group, ImageChange, ObjectDiff, Restart};
use crate::wording::abridged;

const MAX_NAMESPACES: usize = 12;

pub fn title(group: &Group) -> Option<String> {
    if let Some(release) = &group.release {
        return Some(group.namespaces.iter().fold(release.to_string(), |title, it| format!("{title}, for {it}")));
    }
    let (members, noun) =
        if group.clusters.is_empty() { (&group.namespaces, "namespace") } else { (&group.clusters, "cluster") };
    let count = counted(members.len(), noun);
    let names = abridged(members, MAX_NAMESPACES, ", ");
    let state = if group.changes.is_empty() { " with no changes" } else { "" };
    Some(format!("{}, {count}{state}: {names}", group.wave.as_ref()?))
}

pub fn heading(ObjectDiff { object, effect, note, .. }: &ObjectDiff) -> (Style, String) {
    let (style, sign) = match effect {
        Effect::Create => (GOOD, "+"),
        Effect::Change => (BUSY, "~"),
        Effect::Replace => (BAD, "±"),
        Effect::Prune => (BAD, "-"),
        Effect::Leave => (FAINT, "="),
        Effect::Run => (PLAIN, ">"),
        Effect::Unknown => (BUSY, "?"),
    };
    (style, format!("{sign} {object}{}", note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default()))
}

pub fn restart(Restart { workload, certain, causes }: &Restart) -> String {
    format!("{workload} {}, because of {}", if *certain { "restarts" } else { "may restart" }, causes.join("; "))
}

pub fn image(ImageChange { object, container, before, after }: &ImageChange) -> String {
    let [before, after] = [before, after].map(|image| image.as_deref().unwrap_or("none"));
    format!("{object}, container {container}: {before} → {after}")
}

pub fn text(Diff { summary, groups, .. }: &Diff) -> String {
    let mut lines = Vec::new();
    for group in groups {
        lines.extend(title(group).into_iter().flat_map(|title| [paint(STRONG.underline(), title), String::new()]));
        for change in &group.changes {
            let (style, heading) = heading(change);
            lines.push(paint(style.bold(), heading));
            let styles = [('+', GOOD), ('-', BAD), ('@', PLACE)];
            let style =
                |line: &str| styles.iter().find(|(sign, _)| line.starts_with(*sign)).map_or(PLAIN, |(_, style)| *style);
            lines.extend(
                change.diff.lines().map(|line| format!("  {}", paint(style(line), line))).chain([String::new()]),
            );
        }
        let diffs_end = lines.len();
        lines.extend(group.images.iter().map(|one| paint(PLACE, format!("▣ {}", image(one)))));
        lines.extend(group.restarts.iter().map(|one| paint(BUSY, format!("↻ {}", restart(one)))));
        lines.extend(group.forbidden.iter().map(|one| paint(BAD, format!("✗ {one}"))));
        if lines.len() > diffs_end {
            lines.push(String::new());
        }
    }
    lines.into_iter().chain([paint(STRONG, summary)]).map(|line| line + "\n").collect()
}
