//! Draws a diff as a comment on a pull request.

use super::draw::{heading, image, restart, title};
use crate::view::diff::{Diff, Effect, Group, ObjectDiff};
use crate::wording::shortened;
use crate::yaml::Diagnostic;

/// A comment on GitHub holds 65,536 characters.
const MAX_BYTES: usize = 64_000;
/// Beyond this, objects are only named.
const MAX_BYTES_WITH_DIFFS: usize = 50_000;
/// No one list at the top may crowd out the others.
const MAX_LIST_BYTES: usize = 6_000;
const MAX_LINE_BYTES: usize = 400;

/// Inside these tags nothing is read as Markdown, a mention or a link.
fn code(text: &str) -> String {
    let escaped = |c: char| {
        if c.is_alphanumeric() || " /.,:;()+-=±?→".contains(c) { c.to_string() } else { format!("&#{};", c as u32) }
    };
    format!("<code>{}</code>", shortened(text, MAX_LINE_BYTES).chars().map(escaped).collect::<String>())
}

pub fn comment(Diff { summary, groups, .. }: &Diff, problems: &[Diagnostic]) -> String {
    let mut text = format!("### trel diff: {summary}\n\n");
    let is_tree = groups.iter().any(|group| group.release.is_some());
    let (warnings, failures): (Vec<_>, Vec<_>) = problems.iter().partition(|problem| problem.is_warning());
    text += &list("Not rendered, so this diff is not whole", failures.iter().map(ToString::to_string));
    if is_tree {
        let deletions = groups
            .iter()
            .flat_map(|group| &group.changes)
            .filter(|it| matches!(it.effect, Effect::Prune | Effect::Replace));
        text += &list("Deleted", deletions.map(|change| heading(change).1));
        text += &list("Missing rights", groups.iter().flat_map(|group| &group.forbidden).cloned());
        text += &list("Restarts", groups.iter().flat_map(|group| &group.restarts).map(restart));
        text += &list("Images", groups.iter().flat_map(|group| &group.images).map(image));
    }
    text += &list("Warnings", warnings.iter().map(ToString::to_string));
    let mut unnamed = 0;
    for group in groups {
        unnamed += add_group(&mut text, group, is_tree);
    }
    if unnamed > 0 {
        text += &format!("And {unnamed} more, for which a comment has no room.\n");
    }
    text.trim_end().to_owned() + "\n"
}

fn list(title: &str, lines: impl Iterator<Item = String>) -> String {
    let mut text = String::new();
    let mut more = 0;
    for line in lines {
        let item = format!("- {}\n", code(&line));
        if more == 0 && text.len() + item.len() <= MAX_LIST_BYTES {
            text += &item;
        } else {
            more += 1;
        }
    }
    if more > 0 {
        text += &format!("- and {more} more\n");
    }
    if text.is_empty() { text } else { format!("**{title}**\n\n{text}\n") }
}

/// Returns how many of its objects found no room.
fn add_group(text: &mut String, group: &Group, is_tree: bool) -> usize {
    let mut head = title(group).map(|title| format!("#### {}\n\n", code(&title))).unwrap_or_default();
    if !is_tree && !group.restarts.is_empty() {
        let restarts = group.restarts.iter().map(|one| format!("- {}\n", code(&restart(one))));
        for line in restarts {
            if head.len() < MAX_LIST_BYTES {
                head += &line;
            }
        }
        head += "\n";
    }
    if text.len() + head.len() > MAX_BYTES || (is_tree && group.changes.is_empty()) {
        return group.changes.len();
    }
    *text += &head;
    for (done, change @ ObjectDiff { diff, .. }) in group.changes.iter().enumerate() {
        let heading = code(&heading(change).1);
        let fence = "`".repeat(diff.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
        let open = if change.effect == Effect::Create || is_tree { "" } else { " open" };
        let part = match diff.len() {
            0 => format!("{heading}\n\n"),
            length if text.len() + length + 2 * fence.len() > MAX_BYTES_WITH_DIFFS => {
                format!("{heading} (too long to show)\n\n")
            }
            _ => format!("<details{open}><summary>{heading}</summary>\n\n{fence}diff\n{diff}{fence}\n\n</details>\n\n"),
        };
        if text.len() + part.len() > MAX_BYTES {
            return group.changes.len() - done;
        }
        *text += &part;
    }
    0
}
