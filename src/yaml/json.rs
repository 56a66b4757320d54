//! Tree to JSON text and from JSON values.
//!
//! Numbers are spelled as Go spells them, which serde_json cannot be asked to do: `1.0` is `1`.

use std::fmt::Write;

use super::{Diagnostic, Flavor, Map, Node, Origin, Result, Value, resolve, text};

/// How to write JSON. The default is compact, with keys in their own order.
#[derive(Clone, Copy, Default)]
pub struct Json {
    /// Spaces per level; 0 writes one line.
    pub indent: usize,
    pub sort_keys: bool,
    /// Escapes `<`, `>` and `&`.
    pub escape_html: bool,
}

impl Json {
    /// What Go's `json.Marshal` writes.
    pub const GO: Self = Self { indent: 0, sort_keys: true, escape_html: true };

    /// Keys that are numbers or booleans become strings. Fails on an infinite number or NaN.
    pub fn write(self, value: &Value) -> Result<String> {
        let mut out = String::new();
        self.value(&mut out, value, 0)?;
        Ok(out)
    }

    fn value(self, out: &mut String, value: &Value, depth: usize) -> Result<()> {
        match value {
            Value::Str(text) => self.string(out, text),
            Value::Float(number) if !number.is_finite() => {
                return Err(Diagnostic::error(format!("the number {value} cannot be written as JSON")));
            }
            Value::Float(number) if *number == 0.0 || (1e-6..1e21).contains(&number.abs()) => {
                let _ = write!(out, "{number}");
            }
            Value::Float(number) if number.abs() < 1.0 => drop(write!(out, "{number:e}")),
            Value::Float(number) => out.push_str(&format!("{number:e}").replace('e', "e+")),
            Value::Seq(items) => self.members(out, ['[', ']'], items.iter().map(|item| (None, item)), depth)?,
            Value::Map(map) => {
                let entries = map.iter().map(|(key, node)| (Some(key), node));
                if self.sort_keys {
                    let mut entries: Vec<_> = entries.collect();
                    entries.sort_by_cached_key(|(key, _)| key.map(|key| smol_str::format_smolstr!("{key}")));
                    self.members(out, ['{', '}'], entries.into_iter(), depth)?;
                } else {
                    self.members(out, ['{', '}'], entries, depth)?;
                }
            }
            other => drop(write!(out, "{other}")),
        }
        Ok(())
    }

    fn members<'a>(
        self,
        out: &mut String,
        [open, close]: [char; 2],
        members: impl Iterator<Item = (Option<&'a Value>, &'a Node)>,
        depth: usize,
    ) -> Result<()> {
        out.push(open);
        let mut any = false;
        for (key, node) in members {
            if std::mem::replace(&mut any, true) {
                out.push(',');
            }
            self.new_line(out, depth + 1);
            if let Some(key) = key {
                match key.as_str() {
                    Some(text) => self.string(out, text),
                    None => self.string(out, &key.to_string()),
                }
                out.push_str(if self.indent > 0 { ": " } else { ":" });
            }
            self.value(out, node, depth + 1).map_err(|error| error.at(&node.origin))?;
        }
        if any {
            self.new_line(out, depth);
        }
        out.push(close);
        Ok(())
    }

    fn new_line(self, out: &mut String, depth: usize) {
        if self.indent > 0 {
            out.push('\n');
            out.extend(std::iter::repeat_n(' ', self.indent * depth));
        }
    }

    fn string(self, out: &mut String, text: &str) {
        out.push('"');
        for character in text.chars() {
            match character {
                '"' | '\\' => out.extend(['\\', character]),
                '\n' => out.push_str("\\n"),
                '\r' => out.push_str("\\r"),
                '\t' => out.push_str("\\t"),
                '\x08' => out.push_str("\\b"),
                '\x0c' => out.push_str("\\f"),
                '<' | '>' | '&' if !self.escape_html => out.push(character),
                '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    let _ = write!(out, "\\u{:04x}", u32::from(character));
                }
                _ if text::held_byte(character).is_some() => out.push_str("\\ufffd"),
                _ => out.push(character),
            }
        }
        out.push('"');
    }
}

impl Node {
    /// Reads JSON that trel wrote itself, which is faster than reading it as YAML and keeps no lines.
    pub fn parse_json(text: &str, origin: &Origin) -> Result<Self> {
        let json = serde_json::from_str(text);
        let json = json.map_err(|error| Diagnostic::error(format!("invalid JSON: {error}")).at(origin))?;
        Ok(Self::from_json(&json, origin))
    }

    /// Gives every node of the result the same origin.
    pub fn from_json(json: &serde_json::Value, origin: &Origin) -> Self {
        use serde_json::Value as Source;
        let value = match json {
            Source::Null => Value::Null,
            Source::Bool(value) => (*value).into(),
            Source::Number(number) => resolve(&number.to_string(), Flavor::Kubectl),
            Source::String(text) => text.as_str().into(),
            Source::Array(items) => items.iter().map(|item| Self::from_json(item, origin)).collect::<Vec<_>>().into(),
            Source::Object(entries) => {
                let entries =
                    entries.iter().map(|(key, value)| (Value::from(key.as_str()), Self::from_json(value, origin)));
                entries.collect::<Map>().into()
            }
        };
        Self::new(value, origin)
    }
}
