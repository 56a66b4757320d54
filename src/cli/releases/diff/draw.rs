//! Draws a diff for a terminal or for a pull request.

use clap::builder::styling::Style;

use crate::cli::releases::style::{BAD, BUSY, FAINT, GOOD, PLACE, PLAIN, STRONG, counted, paint};
use crate::view::diff::{Diff, Effect, Group, ObjectDiff, Restart};
use crate::wording::abridged;

const MAX_NAMESPACES: usize = 12;
/// A comment on GitHub holds 65,536 characters. Beyond this, only the objects are listed.
const MAX_MARKDOWN: usize = 50_000;

fn title(group: &Group) -> Option<String> {
    let count = counted(group.namespaces.len(), "namespace");
    let names = abridged(&group.namespaces, MAX_NAMESPACES, ", ");
    let state = if group.changes.is_empty() { " with no changes" } else { "" };
    Some(format!("{}, {count}{state}: {names}", group.wave.as_ref()?))
}

fn heading(ObjectDiff { object, effect, note, .. }: &ObjectDiff) -> (Style, String) {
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

fn restart(Restart { workload, certain, causes }: &Restart) -> String {
    format!("{workload} {}, because of {}", if *certain { "restarts" } else { "may restart" }, causes.join("; "))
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
        lines.extend(group.restarts.iter().map(|one| paint(BUSY, format!("↻ {}", restart(one)))));
        lines.extend((!group.restarts.is_empty()).then(String::new));
    }
    lines.into_iter().chain([paint(STRONG, summary)]).map(|line| line + "\n").collect()
}

pub fn markdown(Diff { summary, groups, .. }: &Diff) -> String {
    // Inside these tags nothing is read as Markdown, a mention or a link.
    let code = |text: &str| {
        let escaped = |c: char| {
            if c.is_alphanumeric() || " /.,:;()+-=±?".contains(c) { c.to_string() } else { format!("&#{};", c as u32) }
        };
        format!("<code>{}</code>", text.chars().map(escaped).collect::<String>())
    };
    let mut text = format!("### trel diff: {summary}\n\n");
    for group in groups {
        text.extend(title(group).map(|title| format!("#### {}\n\n", code(&title))));
        text.extend(group.restarts.iter().map(|one| format!("- {}\n", code(&restart(one)))));
        text.extend((!group.restarts.is_empty()).then_some("\n"));
        for change @ ObjectDiff { diff, .. } in &group.changes {
            let heading = code(&heading(change).1);
            let fence = "`".repeat(diff.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            let open = if change.effect == Effect::Create { "" } else { " open" };
            text += &match diff.len() {
                0 => format!("{heading}\n\n"),
                length if text.len() + length > MAX_MARKDOWN => format!("{heading} (too long to show)\n\n"),
                _ => format!(
                    "<details{open}><summary>{heading}</summary>\n\n{fence}diff\n{diff}{fence}\n\n</details>\n\n"
                ),
            };
        }
    }
    text.trim_end().to_owned() + "\n"
}
