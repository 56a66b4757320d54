//! An explained object as the lines of its YAML, each of which knows its field.

use serde_json::{Value, json};

use super::provenance::{FieldHistory, Provenance};
use crate::yaml::{self, Node, Origin, Path, Segment};

pub struct Line<'a> {
    /// Its indentation, with the dashes of the list items that it starts.
    pub lead: String,
    /// Quoted if need be, and without its colon.
    pub key: Option<String>,
    /// `None` for a line that only opens a map or a list.
    pub field: Option<&'a FieldHistory>,
}

impl Provenance {
    pub fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        let mut previous = Vec::new();
        for field in &self.fields {
            let path = field.path.parse::<Path>().unwrap_or_default().0;
            let shared = path.iter().zip(&previous).take_while(|(one, other)| one == other).count();
            let mut lead = String::new();
            let mut key = None;
            for (depth, segment) in path.iter().enumerate().skip(shared) {
                if lead.is_empty() {
                    lead = "  ".repeat(depth);
                }
                match segment {
                    Segment::Key(name) if depth + 1 < path.len() => {
                        lines.push(Line { lead: std::mem::take(&mut lead), key: Some(quoted(name)), field: None });
                    }
                    Segment::Key(name) => key = Some(quoted(name)),
                    _ => lead += "- ",
                }
            }
            lines.push(Line { lead, key, field: Some(field) });
            previous = path;
        }
        lines
    }
}

impl FieldHistory {
    /// Text of several lines is a block, whose lines are indented by two.
    pub fn yaml(&self) -> String {
        to_yaml(&self.value.as_deref().and_then(|json| json.parse().ok()).unwrap_or_default())
    }
}

fn to_yaml(value: &Value) -> String {
    yaml::write_documents([&*Node::from_json(value, &Origin::default())]).trim_end().to_owned()
}

fn quoted(key: &str) -> String {
    if to_yaml(&json!(key)) == key { key.to_owned() } else { json!(key).to_string() }
}
