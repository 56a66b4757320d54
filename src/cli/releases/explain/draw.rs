//! An explanation, for a person or for a program.

use serde_json::{Value, json};

use crate::cli::releases::style::{BUSY, Branch, FAINT, GOOD, PLACE, PLAIN, STRONG, paint};
use crate::cluster::shortened;
use crate::engine::{Edit, Explanation, Field};
use crate::yaml::{Path, Segment};

/// Comments stand in one column, unless a line is longer than this.
const WIDEST: usize = 60;
const LONGEST_VALUE: usize = 200;

pub fn data(Explanation { object, fields }: &Explanation) -> Value {
    let parsed = |text: &Option<String>| text.as_ref().and_then(|text| text.parse::<Value>().ok());
    let step = |Edit { step, place, line, before, after, values }: &Edit| {
        let values = values.iter().map(|used| {
            let value = parsed(&Some(used.value.clone()));
            json!({"path": used.path, "value": value, "place": used.place, "certain": used.is_certain})
        });
        let (before, after, values) = (parsed(before), parsed(after), values.collect::<Vec<_>>());
        json!({"step": step, "place": place, "line": line, "before": before, "after": after, "values": values})
    };
    let field = |Field { path, value, steps }: &Field| json!({"path": path, "value": parsed(value), "steps": steps.iter().map(step).collect::<Vec<_>>()});
    json!({"object": object, "fields": fields.iter().map(field).collect::<Vec<_>>()})
}

fn brief(value: Option<&String>) -> String {
    value.map_or_else(|| "(removed)".to_owned(), |value| shortened(value, LONGEST_VALUE))
}

/// Each field with the steps that set it, oldest first.
pub fn histories(Explanation { object, fields }: &Explanation) -> String {
    let history = |Field { path, value, steps }: &Field| {
        let title = format!("{} = {}", paint(STRONG, path), paint(GOOD, brief(value.as_ref())));
        Branch(title, steps.iter().map(step).collect()).draw()
    };
    format!("{}\n{}", paint(STRONG, object), fields.iter().map(history).collect::<String>())
}

fn step(Edit { step, place, line, before, after, values }: &Edit) -> Branch {
    let before = before.as_ref().map(|before| format!("{} → ", brief(Some(before)))).unwrap_or_default();
    let place = place.as_ref().map(|place| format!("  {}", paint(PLACE, place))).unwrap_or_default();
    let title = format!("{}{place}  {}", paint(PLAIN, step), paint(BUSY, before + &brief(after.as_ref())));
    let values = values.iter().map(|used| {
        let verb = if used.is_certain { "reads" } else { "probably from" };
        let read = paint(PLAIN, format!("{verb} values.{} = {}", used.path, brief(Some(&used.value))));
        format!("{read}, set at {}", paint(PLACE, &used.place))
    });
    Branch(title, line.iter().map(|line| paint(FAINT, line)).chain(values).map(Branch::leaf).collect())
}

/// The object as YAML, with the last step that set each field as a comment.
pub fn annotated(Explanation { fields, .. }: &Explanation) -> String {
    let (mut lines, mut previous) = (Vec::new(), Vec::new());
    for field in fields {
        let path = field.path.parse::<Path>().unwrap_or_default().0;
        let shared = path.iter().zip(&previous).take_while(|(one, other)| one == other).count();
        let mut line = String::new();
        for (depth, segment) in path.iter().enumerate().skip(shared) {
            if line.is_empty() {
                line = "  ".repeat(depth);
            }
            match segment {
                Segment::Key(key) if depth + 1 < path.len() => {
                    lines.push((std::mem::take(&mut line) + &self::key(key), None))
                }
                Segment::Key(key) => line += &(self::key(key) + " "),
                _ => line += "- ",
            }
        }
        lines.push((
            line + field.value.as_deref().unwrap_or("null"),
            field.steps.last().map(|last| origin(last, field)),
        ));
        previous = path;
    }
    let width = lines.iter().map(|(line, _)| line.chars().count()).filter(|width| *width <= WIDEST).max().unwrap_or(0);
    let line = |(line, comment): (String, Option<String>)| match comment {
        Some(comment) => {
            format!("{}  {}\n", paint(PLAIN, format!("{line:width$}")), paint(PLACE, format!("# {comment}")))
        }
        None => paint(PLAIN, line) + "\n",
    };
    lines.into_iter().map(line).collect()
}

fn key(key: &str) -> String {
    let written = crate::cli::output::to_yaml(&json!(key));
    format!("{}:", if written.trim_end() == key { key.to_owned() } else { json!(key).to_string() })
}

fn origin(last: &Edit, field: &Field) -> String {
    let is_original = field.steps.len() == 1 && last.step.starts_with("source");
    let mut parts: Vec<_> = last.place.iter().cloned().collect();
    parts.extend((parts.is_empty() || !is_original).then(|| last.step.clone()));
    parts.extend(last.before.as_ref().map(|before| format!("was {}", shortened(before, WIDEST))));
    parts.extend(
        last.values.iter().map(|used| format!("values.{}{}", used.path, if used.is_certain { "" } else { "?" })),
    );
    parts.join(", ")
}
