//! Text to syntax: documents as they were written, with duplicate keys, lines and comments.
//!
//! This is the only module that knows the parser crate. Most code wants [`super::read`] instead.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use base64::Engine;
use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Span, StrInput, StructureStyle, Tag};

use super::reader::{build, build_map, build_seq};
use super::scalar::ambiguity;
use super::{Diagnostic, Flavor, Node, Origin, Result, SourceFile, Value, resolve, text};

/// How deep containers may nest, counting what aliases bring in.
pub const MAX_DEPTH: usize = 200;
/// How many nodes the aliases of one file may stand for.
pub const MAX_ALIASED_NODES: usize = 1_000_000;
/// And how much text, with the indentation that it would be written with.
const MAX_ALIASED_BYTES: usize = 64 << 20;

/// A document, a list item or a map entry.
#[derive(Clone)]
pub struct Item {
    /// Set for a map entry.
    pub key: Option<Value>,
    /// The position of the `---`, the `-` or the key.
    pub origin: Origin,
    pub form: Form,
}

#[derive(Clone)]
pub enum Form {
    /// A scalar, or what an alias stands for.
    Value(Value),
    Seq(Vec<Item>),
    Map(Vec<Item>),
    /// The entries that a `<<` key brings in.
    Merge(Vec<(Value, Node)>),
}

pub struct Comment {
    /// The position of the `#`.
    pub origin: Origin,
    /// What follows the `#`.
    pub text: String,
}

pub struct Parsed {
    pub item: Item,
    /// Whether the document starts with `---`.
    pub explicit: bool,
}

impl Form {
    /// That of its last descendant.
    pub fn last_line(&self) -> Option<u32> {
        let (Self::Seq(children) | Self::Map(children)) = self else { return None };
        children.last().map(|last| last.form.last_line().unwrap_or(last.origin.line()))
    }
}

/// How large a part of a file is with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    /// Of its scalars.
    bytes: usize,
    /// Inside its scalars.
    line_breaks: usize,
}

impl Extent {
    fn add(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.bytes += other.bytes;
        self.line_breaks += other.line_breaks;
    }

    fn since(self, earlier: Self) -> Self {
        Self {
            nodes: self.nodes - earlier.nodes,
            bytes: self.bytes - earlier.bytes,
            line_breaks: self.line_breaks - earlier.line_breaks,
        }
    }

    /// About how long it is as text, with every line at this depth.
    fn written_bytes(self, depth: usize) -> usize {
        self.bytes + (self.nodes + self.line_breaks) * depth
    }
}

struct Anchored {
    value: Value,
    extent: Extent,
    depth: usize,
    lines: RangeInclusive<u32>,
}

/// Yields the documents of a file one at a time.
pub struct Documents<'a> {
    file: &'a Arc<SourceFile>,
    parser: Parser<'a, StrInput<'a>>,
    flavor: Flavor,
    anchors: HashMap<usize, Anchored>,
    /// All that was read so far.
    extent: Extent,
    /// The share of it that came from aliases.
    aliased_nodes: usize,
    aliased_bytes: usize,
    /// How many nodes were copied for anchors.
    anchored_nodes: usize,
    /// The greatest depth reached inside the node being read.
    deepest: usize,
    /// The children so far of each container that is still open.
    open: Vec<Item>,
    /// Without it a container becomes a value as soon as it ends, which halves the memory for a large document.
    pub(super) keeps_syntax: bool,
    /// Whether `<<` brings in entries, or is a key like any other.
    pub merges: bool,
    /// The comments so far, if asked for. They are not always in order.
    pub comments: Vec<Comment>,
    /// Each alias so far, with the lines of the node that it copies.
    pub aliases: Vec<(Origin, RangeInclusive<u32>)>,
}

impl<'a> Documents<'a> {
    pub fn new(file: &'a Arc<SourceFile>, flavor: Flavor, keep_comments: bool) -> Self {
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            bom_inside_document_as_content: true,
            emit_comments: keep_comments,
            max_buffered_comment_events: usize::MAX,
        };
        Self {
            file,
            parser: Parser::new_from_str_with_options(&file.text, options),
            flavor,
            anchors: HashMap::new(),
            aliases: Vec::new(),
            extent: Extent::default(),
            aliased_nodes: 0,
            aliased_bytes: 0,
            anchored_nodes: 0,
            deepest: 0,
            open: Vec::new(),
            keeps_syntax: true,
            merges: true,
            comments: Vec::new(),
        }
    }

    pub fn next_document(&mut self) -> Result<Option<Parsed>> {
        loop {
            match self.event()? {
                (Event::StreamEnd { .. }, _) => return Ok(None),
                (Event::DocumentStart { explicit, .. }, start) => {
                    let (event, span) = self.event()?;
                    let origin = self.origin(if explicit { start.start } else { span.start });
                    let form = self.form(event, span, 0)?;
                    return Ok(Some(Parsed { item: Item { key: None, origin, form }, explicit }));
                }
                _ => {}
            }
        }
    }

    fn event(&mut self) -> Result<(Event<'a>, Span)> {
        loop {
            match self.parser.next_event() {
                None => return Ok((Event::stream_end(), Span::default())),
                Some(Err(error)) => return Err(self.explain(&error)),
                Some(Ok((Event::Comment { value, .. }, span))) => {
                    self.comments.push(Comment { origin: self.origin(span.start), text: value.into_owned() });
                }
                Some(Ok(event)) => return Ok(event),
            }
        }
    }

    fn origin(&self, marker: Marker) -> Origin {
        Origin::new(self.file, marker.line() as u32, marker.byte_offset().unwrap_or_default() as u32)
    }

    fn form(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Form> {
        let anchor = event.anchor_id();
        let extent_before = self.extent;
        let anchored_before = self.anchored_nodes;
        let deepest_outside = std::mem::take(&mut self.deepest);
        let text = event.scalar().map_or("", |(text, _)| text);
        let line_breaks = memchr::memchr_iter(b'\n', text.as_bytes()).count();
        self.count(Extent { nodes: 1, bytes: text.len(), line_breaks }, depth, span)?;
        let form = match event {
            // The parser spells a value that is left out as `~`, which strict YAML would refuse.
            Event::Scalar { value, tag: None, .. } if value == "~" && self.is_left_out(span) => {
                Form::Value(Value::Null)
            }
            Event::Scalar { value, style, tag, .. } => {
                let value = self.scalar(&unindented(&value, style, span), style, tag.as_deref());
                Form::Value(value.map_err(|error| error.at(&self.origin(span.start)))?)
            }
            Event::SequenceStart { style, .. } => self.items(style, depth + 1)?,
            Event::MappingStart { .. } => self.entries(depth + 1)?,
            Event::Alias { anchor_id, .. } => Form::Value(self.alias(anchor_id, span, depth)?),
            _ => return Err(Diagnostic::error("invalid YAML: expected a value").at(&self.origin(span.start))),
        };
        if let Some(anchor) = anchor {
            let extent = self.extent.since(extent_before);
            // An anchor around others copies their nodes again.
            self.count_aliased(extent.nodes.min(self.anchored_nodes - anchored_before), 0, span)?;
            self.anchored_nodes += extent.nodes;
            let first = span.start.line() as u32;
            let lines = first..=form.last_line().unwrap_or(first);
            let anchored =
                Anchored { value: build(form.clone(), self.flavor)?, extent, depth: self.deepest - depth, lines };
            self.anchors.insert(anchor, anchored);
        }
        self.deepest = self.deepest.max(deepest_outside);
        Ok(form)
    }

    fn count(&mut self, extent: Extent, depth: usize, span: Span) -> Result<()> {
        self.extent.add(extent);
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH { Err(too_deep().at(&self.origin(span.start))) } else { Ok(()) }
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Value> {
        let Some(anchored) = self.anchors.get(&anchor) else {
            return Err(Diagnostic::error("an alias cannot be inside its own anchor").at(&self.origin(span.start)));
        };
        let value = anchored.value.clone();
        let extent = anchored.extent;
        let deepest = depth + anchored.depth;
        self.aliases.push((self.origin(span.start), anchored.lines.clone()));
        self.count(extent, deepest, span)?;
        self.count_aliased(extent.nodes, extent.written_bytes(deepest), span)?;
        Ok(value)
    }

    fn count_aliased(&mut self, nodes: usize, bytes: usize, span: Span) -> Result<()> {
        self.aliased_nodes += nodes;
        self.aliased_bytes += bytes;
        let limit = if self.aliased_nodes > MAX_ALIASED_NODES {
            format!("{MAX_ALIASED_NODES} nodes")
        } else if self.aliased_bytes > MAX_ALIASED_BYTES {
            format!("{} MiB", MAX_ALIASED_BYTES >> 20)
        } else {
            return Ok(());
        };
        let message = format!("the aliases in this file expand past the limit of {limit}");
        Err(Diagnostic::error(message).at(&self.origin(span.start)))
    }

    fn items(&mut self, style: StructureStyle, depth: usize) -> Result<Form> {
        let first = self.open.len();
        loop {
            let (event, span) = self.event()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                let items = self.open.drain(first..);
                return match self.keeps_syntax {
                    true => Ok(Form::Seq(items.collect())),
                    false => build_seq(items, self.flavor).map(Form::Value),
                };
            }
            let origin =
                if style == StructureStyle::Block { self.dash_before(span.start) } else { self.origin(span.start) };
            let form = self.form(event, span, depth)?;
            self.open.push(Item { key: None, origin, form });
        }
    }

    /// The parser reports where an item's value starts, which can be lines below its `-`.
    fn dash_before(&self, value: Marker) -> Origin {
        let mut line = value.line();
        let mut end = value.byte_offset().unwrap_or_default();
        loop {
            let before = self.file.text.get(..end).unwrap_or_default();
            let content = before.trim_end_matches([' ', '\t']);
            if content.ends_with('-') && line == value.line() {
                return Origin::new(self.file, line as u32, content.len() as u32 - 1);
            }
            let start = before.rfind('\n').map_or(0, |newline| newline + 1);
            let content = before[start..].trim_start();
            if start == 0 || !(content.is_empty() || content.starts_with('#')) {
                return Origin::new(self.file, line as u32, (end - content.len()) as u32);
            }
            line -= 1;
            end = start - 1;
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Form> {
        let first = self.open.len();
        loop {
            let (event, span) = self.event()?;
            if matches!(event, Event::MappingEnd { .. }) {
                let entries = self.open.drain(first..);
                return match self.keeps_syntax {
                    true => Ok(Form::Map(entries.collect())),
                    false => build_map(entries, self.flavor).map(Form::Value),
                };
            }
            let origin = self.origin(span.start);
            let is_merge = self.merges && matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = match self.form(event, span, depth)? {
                Form::Value(key) if key.is_scalar() => key,
                _ => return Err(with_brace_hint(Diagnostic::error("a map key must be a scalar"), &origin)),
            };
            let (event, span) = self.event()?;
            let mut form = self.form(event, span, depth)?;
            if is_merge {
                form = merged_entries(&build(form, self.flavor)?).map(Form::Merge).ok_or_else(|| {
                    Diagnostic::error("the value of `<<` must be a map or a list of maps").at(&origin)
                })?;
            }
            self.open.push(Item { key: Some(key), origin, form });
        }
    }

    fn is_left_out(&self, span: Span) -> bool {
        let rest = self.file.text.get(self.origin(span.start).offset()..).unwrap_or_default();
        self.flavor == Flavor::Strict && !rest.starts_with(['~', '"', '\'', '|', '>'])
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value> {
        let Some(tag) = tag else {
            if !matches!(style, ScalarStyle::Plain { .. }) {
                return Ok(text.into());
            }
            if self.flavor == Flavor::Strict
                && let Some(reason) = ambiguity(text)
            {
                return Err(
                    Diagnostic::error(format!("strict YAML: the unquoted `{text}` {reason}")).help("quote a string")
                );
            }
            return Ok(resolve(text, self.flavor));
        };
        let kind = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
        match (&*kind, resolve(text, Flavor::Kubectl)) {
            ("float", Value::Int(number)) => Ok(Value::Float(number as f64)),
            ("null", value @ Value::Null)
            | ("bool", value @ Value::Bool(_))
            | ("int", value @ (Value::Int(_) | Value::BigInt(_)))
            | ("float", value @ Value::Float(_)) => Ok(value),
            ("null" | "bool" | "int" | "float", _) => {
                Err(Diagnostic::error(format!("the value is not a valid !!{kind}")))
            }
            ("binary", _) => base64::prelude::BASE64_STANDARD
                .decode(text.split_whitespace().collect::<String>())
                .map(|bytes| text::from_bytes(&bytes).as_ref().into())
                .map_err(|_| Diagnostic::error("the !!binary value is not valid base64")),
            _ => Ok(text.into()),
        }
    }

    fn explain(&self, error: &ScanError) -> Diagnostic {
        let origin = self.origin(*error.marker());
        match error.kind() {
            ErrorKind::RecursionLimitExceeded => too_deep().at(&origin),
            ErrorKind::TabInBlockIndentation | ErrorKind::TabInIndentation | ErrorKind::TabNotAllowed => {
                Diagnostic::error("invalid YAML: a tab is used for indentation").at(&origin).help("indent with spaces")
            }
            // The parser's messages can quote a character or a name from the text.
            _ if self.file.secret => Diagnostic::error("invalid YAML").at(&origin),
            _ => with_brace_hint(Diagnostic::error(format!("invalid YAML: {}", error.info())), &origin),
        }
    }
}

fn too_deep() -> Diagnostic {
    Diagnostic::error(format!("the YAML nests deeper than the limit of {MAX_DEPTH} levels"))
}

fn with_brace_hint(error: Diagnostic, origin: &Origin) -> Diagnostic {
    match origin.quote() {
        Some((line, _)) if line.contains("{{") => error
            .at(origin)
            .help("`{{ }}` is Go template syntax, which works only in a Helm chart; quote it to keep it as text"),
        _ => error.at(origin),
    }
}

/// In a list of maps the earlier one wins.
fn merged_entries(value: &Value) -> Option<Vec<(Value, Node)>> {
    let mut merged = super::Map::new();
    let maps = match value {
        Value::Seq(items) => items.iter().map(|item| item.as_map()).collect::<Option<Vec<_>>>()?,
        other => vec![other.as_map()?],
    };
    for (key, node) in maps.into_iter().flatten() {
        merged.entry(key.clone()).or_insert_with(|| node.clone());
    }
    Some(merged.into_iter().collect())
}

/// To Go's YAML, U+2028 and U+2029 end a line, so it indents what follows them. To the parser they are text.
fn unindented(text: &str, style: ScalarStyle, span: Span) -> Cow<'_, str> {
    const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];
    if text.is_ascii() || !text.contains(SEPARATORS) {
        return text.into();
    }
    let indent = match style {
        // Go escapes them there.
        ScalarStyle::DoubleQuoted { .. } => 0,
        ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. } => span.start.col(),
        _ => usize::MAX,
    };
    let mut lines = text.split_inclusive(SEPARATORS);
    let first = lines.next();
    let others = lines.map(|line| &line[line.bytes().take(indent).take_while(|byte| *byte == b' ').count()..]);
    first.into_iter().chain(others).collect()
}
