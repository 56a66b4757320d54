//! A diff for a terminal, for a pull request, or for a program.

use clap::builder::styling::Style;
use serde_json::{Value, json};

use super::report::{Action, Change, Group, Restart};
use crate::cli::releases::style::{BAD, BUSY, FAINT, GOOD, PLACE, PLAIN, STRONG, counted, paint};
use crate::cluster::abridged;

const MOST_NAMESPACES: usize = 12;
/// A comment on GitHub holds 65,536 characters. Beyond this, only the objects are listed.
const MOST_MARKDOWN: usize = 50_000;

const ACTIONS: [(Action, &str, &str, Style); 7] = [
    (Action::Create, "+", "to create", GOOD),
    (Action::Change, "~", "to change", BUSY),
    (Action::Replace, "±", "to replace", BAD),
    (Action::Prune, "-", "to prune", BAD),
    (Action::Leave, "=", "to leave behind", FAINT),
    (Action::Run, ">", "to run", PLAIN),
    (Action::Unknown, "?", "not compared", BUSY),
];

pub fn data(groups: &[Group]) -> Value {
    json!({"summary": summary(groups), "groups": groups})
}

fn summary(groups: &[Group]) -> String {
    let total =
        |count: &dyn Fn(&Group) -> usize| groups.iter().map(|it| count(it) * it.namespaces.len().max(1)).sum::<usize>();
    let actions = ACTIONS.iter().map(|(action, _, verb, _)| {
        (total(&|it| it.changes.iter().filter(|one| one.action == *action).count()), *verb)
    });
    let restarts = total(&|it| it.restarts.iter().filter(|restart| restart.certain).count());
    let counts = actions.chain([(restarts, "to restart")]).filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, verb)| format!("{count} {verb}")).collect();
    if counts.is_empty() { "no changes".to_owned() } else { counts.join(", ") }
}

fn title(group: &Group) -> Option<String> {
    let (count, names) =
        (counted(group.namespaces.len(), "namespace"), abridged(&group.namespaces, MOST_NAMESPACES, ", "));
    let state = if group.changes.is_empty() { " with no changes" } else { "" };
    Some(format!("{}, {count}{state}: {names}", group.wave.as_ref()?))
}

fn heading(Change { object, action, note, .. }: &Change) -> (Style, String) {
    let (_, sign, _, style) = ACTIONS.iter().find(|(own, ..)| own == action).unwrap_or(&ACTIONS[1]);
    (*style, format!("{sign} {object}{}", note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default()))
}

fn restart(Restart { workload, certain, causes }: &Restart) -> String {
    format!("{workload} {}, because of {}", if *certain { "restarts" } else { "may restart" }, causes.join("; "))
}

pub fn text(groups: &[Group]) -> String {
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
    lines.into_iter().chain([paint(STRONG, summary(groups))]).map(|line| line + "\n").collect()
}

pub fn markdown(groups: &[Group]) -> String {
    // Inside these tags nothing is read as Markdown, a mention or a link.
    let code = |text: &str| {
        let escaped = |c: char| {
            if c.is_alphanumeric() || " /.,:;()+-=±?".contains(c) { c.to_string() } else { format!("&#{};", c as u32) }
        };
        format!("<code>{}</code>", text.chars().map(escaped).collect::<String>())
    };
    let mut text = format!("### trel diff: {}\n\n", summary(groups));
    for group in groups {
        text.extend(title(group).map(|title| format!("#### {}\n\n", code(&title))));
        text.extend(group.restarts.iter().map(|one| format!("- {}\n", code(&restart(one)))));
        text.extend((!group.restarts.is_empty()).then_some("\n"));
        for change @ Change { diff, .. } in &group.changes {
            let heading = code(&heading(change).1);
            let fence = "`".repeat(diff.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            let open = if change.action == Action::Create { "" } else { " open" };
            text += &match diff.len() {
                0 => format!("{heading}\n\n"),
                length if text.len() + length > MOST_MARKDOWN => format!("{heading} (too long to show)\n\n"),
                _ => format!(
                    "<details{open}><summary>{heading}</summary>\n\n{fence}diff\n{diff}{fence}\n\n</details>\n\n"
                ),
            };
        }
    }
    text.trim_end().to_owned() + "\n"
}
