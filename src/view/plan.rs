//! The changes of a plan, taken apart into objects and fields. The status has each as one line of text.

use serde::Serialize;
use serde::de::IgnoredAny;

use crate::api::Plan;

pub const ABSENT: &str = "(none)";
const MASKED: &str = "(masked)";

#[derive(Debug, PartialEq, Serialize)]
pub struct ObjectChange<'a> {
    pub object: &'a str,
    pub fields: Vec<FieldChange<'a>>,
    /// What else the line says, such as `adopted` or `and 3 more`.
    pub remark: &'a str,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct FieldChange<'a> {
    pub path: &'a str,
    pub before: &'a str,
    pub after: &'a str,
}

pub fn changes(plan: &Plan) -> Vec<ObjectChange<'_>> {
    plan.changes.iter().map(|line| object_change(line)).collect()
}

/// The operator shows values only if no secret went into the old render or the new.
pub(super) fn shows_values(plan: &Plan) -> bool {
    let mut values = changes(plan).into_iter().flat_map(|change| change.fields).flat_map(|it| [it.before, it.after]);
    values.any(|value| ![ABSENT, MASKED].contains(&value))
}

fn object_change(line: &str) -> ObjectChange<'_> {
    let (object, mut rest) = line.split_once(": ").unwrap_or((line, ""));
    let mut fields = Vec::new();
    while let Some((field, after)) = field_change(rest) {
        fields.push(field);
        rest = after;
    }
    ObjectChange { object, fields, remark: rest }
}

fn field_change(text: &str) -> Option<(FieldChange<'_>, &str)> {
    let (path, rest) = text.split_once(": ")?;
    let (before, rest) = value(rest, " -> ")?;
    let (after, rest) = value(rest, ", ")?;
    Some((FieldChange { path, before, after }, rest))
}

/// A value is a word in brackets, JSON, or JSON that was cut short. Returns it, and what follows its separator.
fn value<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let word = text.starts_with('(').then(|| text.find(')')).flatten().map(|end| end + 1);
    let mut json = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let whole = json.next().and_then(Result::ok).map(|_| json.byte_offset());
    let cut = text.match_indices('…').map(|(start, mark)| start + mark.len());
    word.into_iter().chain(whole).chain(cut).find_map(|end| {
        let (value, rest) = text.split_at_checked(end)?;
        Some((value, if rest.is_empty() { rest } else { rest.strip_prefix(separator)? }))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_line_is_taken_apart_whatever_its_values_hold() {
        for (line, fields, remark) in [
            (
                r#"K a/b: x: 1 -> 2, y[name=a].z: (none) -> {"a":", b: 1 -> 2"}"#,
                "x|1|2 y[name=a].z|(none)|{\"a\":\", b: 1 -> 2\"}",
                "",
            ),
            (r#"K a/b: x: "lo… -> "ng…, y: true -> false, and 3 more"#, "x|\"lo…|\"ng… y|true|false", "and 3 more"),
            ("K a/b: data.key: (masked) -> (masked)", "data.key|(masked)|(masked)", ""),
            ("K a/b: adopted", "", "adopted"),
            ("K a/b: x: nonsense", "", "x: nonsense"),
            ("K a/b", "", ""),
        ] {
            let change = object_change(line);
            let found: Vec<_> = change.fields.iter().map(|it| [it.path, it.before, it.after].join("|")).collect();
            assert_eq!((change.object, &*found.join(" "), change.remark), ("K a/b", fields, remark));
        }
    }

    #[test]
    fn only_a_value_that_is_shown_proves_that_no_secret_went_in() {
        for (line, expected) in
            [("K a: x: (none) -> (masked)", false), ("K a: adopted", false), ("K a: x: (none) -> 1", true)]
        {
            let plan = serde_json::from_value(json!({"id": "a", "summary": "", "changes": [line]})).unwrap();
            assert_eq!(shows_values(&plan), expected, "{line}");
        }
    }
}
