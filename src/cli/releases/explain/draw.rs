//! Draws an explanation.

use crate::cli::releases::style::{BUSY, Branch, FAINT, GOOD, PLACE, PLAIN, STRONG, paint};
use crate::view::explain::{FieldEdit, FieldHistory, Line, Provenance};
use crate::wording::shortened;

/// Comments stand in one column, unless a line is longer than this.
const MAX_WIDTH: usize = 60;
const MAX_VALUE: usize = 200;

fn brief(value: Option<&str>) -> String {
    value.map_or_else(|| "(removed)".to_owned(), |value| shortened(value, MAX_VALUE))
}

/// Each field with the steps that set it, oldest first.
pub fn histories(Provenance { object, fields }: &Provenance) -> String {
    let history = |FieldHistory { path, value, steps }: &FieldHistory| {
        let title = format!("{} = {}", paint(STRONG, path), paint(GOOD, brief(value.as_deref())));
        Branch(title, steps.iter().map(step).collect()).draw()
    };
    format!("{}\n{}", paint(STRONG, object), fields.iter().map(history).collect::<String>())
}

fn step(FieldEdit { step, place, line, before, after, values }: &FieldEdit) -> Branch {
    let before = before.as_ref().map(|before| format!("{} → ", brief(Some(before)))).unwrap_or_default();
    let place = place.as_ref().map(|place| format!("  {}", paint(PLACE, place))).unwrap_or_default();
    let title = format!("{}{place}  {}", paint(PLAIN, step), paint(BUSY, before + &brief(after.as_deref())));
    let values = values.iter().map(|used| {
        let verb = if used.certain { "reads" } else { "probably from" };
        let read = paint(PLAIN, format!("{verb} values.{} = {}", used.path, brief(Some(&used.value))));
        format!("{read}, set at {}", paint(PLACE, &used.place))
    });
    Branch(title, line.iter().map(|line| paint(FAINT, line)).chain(values).map(Branch::leaf).collect())
}

/// The object as YAML, with the last step that set each field as a comment.
pub fn annotated(provenance: &Provenance) -> String {
    let mut lines = Vec::new();
    for Line { lead, key, field } in provenance.lines() {
        let key = key.map(|key| key + ":");
        let value = field.map(|field| field.value.as_deref().unwrap_or("null").to_owned());
        let text = key.into_iter().chain(value).collect::<Vec<_>>().join(" ");
        lines.push((lead + &text, field.and_then(|field| Some(origin(field.steps.last()?, field)))));
    }
    let width =
        lines.iter().map(|(line, _)| line.chars().count()).filter(|width| *width <= MAX_WIDTH).max().unwrap_or(0);
    let line = |(line, comment): (String, Option<String>)| match comment {
        Some(comment) => {
            format!("{}  {}\n", paint(PLAIN, format!("{line:width$}")), paint(PLACE, format!("# {comment}")))
        }
        None => paint(PLAIN, line) + "\n",
    };
    lines.into_iter().map(line).collect()
}

fn origin(last: &FieldEdit, field: &FieldHistory) -> String {
    let is_original = field.steps.len() == 1 && last.step.starts_with("source");
    let mut parts: Vec<_> = last.place.iter().cloned().collect();
    parts.extend((parts.is_empty() || !is_original).then(|| last.step.clone()));
    parts.extend(last.before.as_ref().map(|before| format!("was {}", shortened(before, MAX_WIDTH))));
    parts.extend(last.values.iter().map(|used| format!("values.{}{}", used.path, if used.certain { "" } else { "?" })));
    parts.join(", ")
}
