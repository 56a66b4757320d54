//! The one path grammar: `a.b`, `a[]`, `a[0]`, `a[name=web]` and `a["dotted.key"]`.

use std::fmt;
use std::str::FromStr;

use super::{Diagnostic, Node, Result, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Key(String),
    /// Every item of a list.
    Each,
    Index(usize),
    /// The items of a list whose field `key` has this text.
    Where {
        key: String,
        value: String,
    },
}

impl Segment {
    /// Whether this segment picks that item of a list.
    pub fn picks(&self, index: usize, item: &Node) -> bool {
        match self {
            Self::Key(_) => false,
            Self::Each => true,
            Self::Index(wanted) => *wanted == index,
            Self::Where { key, value } => item.get(key).is_some_and(|field| match field.as_str() {
                Some(text) => text == value,
                None => field.is_scalar() && field.to_string() == *value,
            }),
        }
    }
}

impl Path {
    /// Every node that the path leads to.
    pub fn select<'a>(&self, root: &'a Node) -> Vec<&'a Node> {
        let mut found = Vec::new();
        select(&self.0, root, &mut found);
        found
    }

    /// Visits every node that the path leads to. It creates none.
    pub fn for_each_mut(&self, root: &mut Node, visit: &mut dyn FnMut(&mut Node)) {
        visit_mut(&self.0, root, visit);
    }

    /// The keys, if the path is nothing but keys.
    pub fn keys(&self) -> Option<Vec<&str>> {
        self.0.iter().map(|segment| if let Segment::Key(key) = segment { Some(key.as_str()) } else { None }).collect()
    }
}

fn select<'a>(path: &[Segment], node: &'a Node, found: &mut Vec<&'a Node>) {
    match path {
        [] => found.push(node),
        [Segment::Key(key), rest @ ..] => node.get(key).into_iter().for_each(|child| select(rest, child, found)),
        [segment, rest @ ..] => {
            let picked = node.items().iter().enumerate().filter(|(index, item)| segment.picks(*index, item));
            picked.for_each(|(_, item)| select(rest, item, found));
        }
    }
}

fn visit_mut(path: &[Segment], node: &mut Node, visit: &mut dyn FnMut(&mut Node)) {
    match path {
        [] => visit(node),
        [Segment::Key(key), rest @ ..] => node.get_mut(key).into_iter().for_each(|child| visit_mut(rest, child, visit)),
        [segment, rest @ ..] => {
            let items = node.as_seq_mut().into_iter().flatten().enumerate();
            items
                .filter(|(index, item)| segment.picks(*index, item))
                .for_each(|(_, item)| visit_mut(rest, item, visit));
        }
    }
}

impl FromStr for Path {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).map_err(|cause| {
            Diagnostic::error(format!("invalid path `{text}`: {cause}"))
                .help(r#"write a.b, a[], a[0], a[name=web] or a["dotted.key"]"#)
        })
    }
}

fn parse(text: &str) -> Result<Path, &'static str> {
    let mut segments = Vec::new();
    let mut rest = text;
    while !rest.is_empty() || segments.is_empty() {
        if segments.len() == super::syntax::MAX_DEPTH {
            return Err("it has too many parts");
        }
        if let Some(inside) = rest.strip_prefix('[') {
            let (segment, after) = bracketed(inside)?;
            segments.push(segment);
            rest = after;
            continue;
        }
        if !segments.is_empty() {
            rest = rest.strip_prefix('.').ok_or("expected `.` or `[` between its parts")?;
        }
        let (key, after) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
        if key.is_empty() {
            return Err("a key is empty");
        }
        segments.push(Segment::Key(key.to_owned()));
        rest = after;
    }
    Ok(Path(segments))
}

/// Reads what follows a `[`, and returns the text after the `]`.
fn bracketed(text: &str) -> Result<(Segment, &str), &'static str> {
    const UNCLOSED: &str = "a `[` is not closed";
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let key = strings.next().and_then(Result::ok).ok_or("a quoted key is not a valid JSON string")?;
        return Ok((Segment::Key(key), text[strings.byte_offset()..].strip_prefix(']').ok_or(UNCLOSED)?));
    }
    let (inside, after) = text.split_once(']').ok_or(UNCLOSED)?;
    let segment = match inside.split_once('=') {
        _ if inside.is_empty() => Segment::Each,
        Some((key, value)) if !key.is_empty() => Segment::Where { key: key.to_owned(), value: value.to_owned() },
        _ => Segment::Index(
            inside.parse().map_err(|_| "brackets must hold nothing, an index, key=value or a quoted key")?,
        ),
    };
    Ok((segment, after))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) if key.is_empty() || key.contains(['.', '[', ']']) => {
                    write!(f, "[{}]", serde_json::Value::from(key.as_str()))?;
                }
                Segment::Key(key) => write!(f, "{}{key}", if position == 0 { "" } else { "." })?,
                Segment::Each => f.write_str("[]")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Where { key, value } => write!(f, "[{key}={value}]")?,
            }
        }
        Ok(())
    }
}

impl From<&Value> for Segment {
    fn from(key: &Value) -> Self {
        Self::Key(key.to_string())
    }
}
