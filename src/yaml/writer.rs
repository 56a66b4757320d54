//! Tree to YAML, in the bytes that ytt and kustomize print.
//!
//! libyaml's Rust ports differ from them: they leave emoji unescaped and add `...` after a `|+` block.

use std::borrow::Cow;
use std::fmt::Write;

use base64::Engine;

use super::style::{Style, is_break, is_printable};
use super::{Value, format_float, text};

const INDENT: usize = 2;
/// A longer key is written in the `? key` form.
const LONGEST_SIMPLE_KEY: usize = 128;
const BINARY_LINE: usize = 70;

/// Documents separated by `---`, with no folding of long lines.
pub fn write_documents<'a>(documents: impl IntoIterator<Item = &'a Value>) -> String {
    let mut writer = Writer::default();
    documents.into_iter().for_each(|document| writer.document(document));
    writer.finish()
}

#[derive(Default)]
pub struct Writer {
    out: String,
    /// The column after which text is folded at its next space.
    width: Option<usize>,
}

impl Writer {
    /// Folds long text as kustomize and kubectl do.
    pub fn folding() -> Self {
        Self { out: String::new(), width: Some(80) }
    }

    pub fn document(&mut self, value: &Value) {
        if !self.out.is_empty() {
            self.out.push_str("---\n");
        }
        if value.is_scalar() {
            self.scalar(value, INDENT, false)
        } else {
            self.block(value, 0)
        }
        self.new_line(0);
    }

    /// The bytes written so far.
    pub fn len(&self) -> usize {
        self.out.len()
    }

    pub fn finish(self) -> String {
        self.out
    }

    /// Writes a value whose first line is already begun and whose further lines start at `indent`.
    fn block(&mut self, value: &Value, indent: usize) {
        match value {
            Value::Seq(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.out.push_str("- ");
                    self.block(item, indent + INDENT);
                }
            }
            Value::Map(map) if !map.is_empty() => {
                for (index, (key, node)) in map.iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.entry(key, node, indent);
                }
            }
            _ => self.scalar(value, indent, false),
        }
    }

    fn entry(&mut self, key: &Value, value: &Value, indent: usize) {
        let is_simple = match key {
            Value::Str(text) => text.len() <= LONGEST_SIMPLE_KEY && !has_break(text),
            other => other.is_scalar(),
        };
        if !is_simple {
            self.out.push_str("? ");
            self.block(key, indent + INDENT);
            self.new_line(indent);
            self.out.push_str(": ");
            return self.block(value, indent + INDENT);
        }
        self.scalar(key, indent, true);
        self.out.push(':');
        if value.is_scalar() || value.is_blank() {
            self.out.push(' ');
            self.scalar(value, indent + INDENT, false);
        } else {
            let indent = if value.as_seq().is_some() { indent } else { indent + INDENT };
            self.new_line(indent);
            self.block(value, indent);
        }
    }

    fn new_line(&mut self, indent: usize) {
        // A literal block has already ended its last line.
        if !self.out.ends_with(is_break) {
            self.out.push('\n');
        }
        self.pad(indent);
    }

    fn pad(&mut self, indent: usize) {
        const SPACES: &str = "                                ";
        for _ in 0..indent / SPACES.len() {
            self.out.push_str(SPACES);
        }
        self.out.push_str(&SPACES[..indent % SPACES.len()]);
    }

    fn scalar(&mut self, value: &Value, indent: usize, is_key: bool) {
        match value {
            Value::Str(text) => self.string(text, indent, is_key),
            Value::Seq(_) => self.out.push_str("[]"),
            Value::Map(_) => self.out.push_str("{}"),
            Value::Float(number) => self.out.push_str(match format_float(*number, None).as_str() {
                "+Inf" => ".inf",
                "-Inf" => "-.inf",
                "NaN" => ".nan",
                finite => finite,
            }),
            other => drop(write!(self.out, "{other}")),
        }
    }

    fn string(&mut self, text: &str, indent: usize, is_key: bool) {
        if let Cow::Owned(bytes) = text::to_bytes(text) {
            return self.binary(&bytes, indent);
        }
        let width = self.width.filter(|_| !is_key);
        match Style::of(text) {
            Style::Plain if width.is_none() || !text.contains(' ') => self.out.push_str(text),
            Style::Literal => self.literal(text, indent),
            style => self.flowing(text, style, indent, width),
        }
    }

    fn binary(&mut self, bytes: &[u8], indent: usize) {
        self.out.push_str("!!binary ");
        let encoded = base64::prelude::BASE64_STANDARD.encode(bytes);
        if encoded.len() < BINARY_LINE {
            return self.out.push_str(&encoded);
        }
        let lines = encoded.as_bytes().chunks(BINARY_LINE).map(|line| String::from_utf8_lossy(line) + "\n");
        self.literal(&lines.collect::<String>(), indent);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.out.push('|');
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.out.push('2');
        }
        match text.strip_suffix(is_break) {
            None => self.out.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.out.push('+'),
            Some(_) => {}
        }
        self.out.push('\n');
        let write_line = |line: &str| {
            if !line.starts_with(is_break) {
                self.pad(indent);
            }
            self.out.push_str(line);
        };
        match text.is_ascii() {
            true => text.split_inclusive('\n').for_each(write_line),
            false => text.split_inclusive(is_break).for_each(write_line),
        }
    }

    /// Plain or quoted text, folded at the first space past `width`.
    fn flowing(&mut self, text: &str, style: Style, indent: usize, width: Option<usize>) {
        let quote = match style {
            Style::Single => "'",
            Style::Double => "\"",
            _ => "",
        };
        self.out.push_str(quote);
        let mut column = width.map_or(0, |_| self.out.rsplit('\n').next().unwrap_or_default().chars().count());
        let escape_all = text.starts_with('\u{feff}');
        let mut previous = None;
        let mut rest = text;
        loop {
            // Up to the width nothing folds, so there spaces need no attention either.
            let room = width.map_or(usize::MAX, |width| width.saturating_sub(column));
            let is_verbatim = |(at, byte): &(usize, u8)| match byte {
                b' ' => *at < room,
                b'"' | b'\'' | b'\\' => false,
                _ => byte.is_ascii_graphic(),
            };
            let length = if escape_all { 0 } else { rest.bytes().enumerate().take_while(is_verbatim).count() };
            let (verbatim, after) = rest.split_at(length);
            self.out.push_str(verbatim);
            column += length;
            previous = verbatim.chars().next_back().or(previous);

            let mut characters = after.chars();
            let Some(character) = characters.next() else { break };
            rest = characters.as_str();
            let next = characters.next();
            let at_gap = character == ' ' && previous.is_some_and(|c| c != ' ') && next.is_some();
            let may_fold = at_gap && !escape_all && (style == Style::Double || next != Some(' '));
            let start = self.out.len();
            if may_fold && width.is_some_and(|width| column > width) {
                self.new_line(indent);
                column = indent;
                if next == Some(' ') {
                    self.out.push('\\');
                    column += 1;
                }
            } else {
                match (style, character) {
                    (Style::Double, _) if escape_all || needs_escape(character) => self.escape(character),
                    (Style::Single, '\'') => self.out.push_str("''"),
                    _ => self.out.push(character),
                }
                column += self.out[start..].chars().count();
                if style == Style::Single && is_break(character) && next.is_some_and(|c| !is_break(c)) {
                    self.pad(indent);
                    column = indent;
                }
            }
            previous = Some(character);
        }
        self.out.push_str(quote);
    }

    fn escape(&mut self, character: char) {
        const NAMED: &str = "\x000\x07a\x08b\tt\nn\x0bv\x0cf\rr\x1be\"\"\\\\\u{85}N\u{a0}_\u{2028}L\u{2029}P";
        let name = NAMED.chars().step_by(2).zip(NAMED.chars().skip(1).step_by(2)).find(|(raw, _)| *raw == character);
        let _ = match (name, u32::from(character)) {
            (Some((_, name)), _) => write!(self.out, "\\{name}"),
            (None, code @ ..=0xFF) => write!(self.out, "\\x{code:02X}"),
            (None, code @ ..=0xFFFF) => write!(self.out, "\\u{code:04X}"),
            (None, code) => write!(self.out, "\\U{code:08X}"),
        };
    }
}

fn needs_escape(character: char) -> bool {
    !is_printable(character) || is_break(character) || matches!(character, '"' | '\\')
}

fn has_break(text: &str) -> bool {
    !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.contains(is_break)
}
