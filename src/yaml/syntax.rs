//! Text to syntax: documents as they were written, with duplicate keys, lines and comments.
//!
//! This is the only module that knows the parser crate. Most code wants [`super::read`] instead.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Span, StrInput, StructureStyle, Tag};

use super::reader::build;
use super::scalar::ambiguity;
use super::{Diagnostic, Flavor, Node, Origin, Result, SourceFile, Value, resolve, text};

/// How deep containers may nest, counting what aliases bring in.
pub const MAX_DEPTH: usize = 200;
/// How many nodes the aliases of one file may stand for.
pub const MAX_ALIASED_NODES: usize = 1_000_000;

/// A document, a list item or a map entry.
pub struct Item {
    /// Set for a map entry.
    pub key: Option<Value>,
    /// The position of the `---`, the `-` or the key.
    pub origin: Origin,
    pub form: Form,
}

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

struct Anchored {
    value: Value,
    nodes: usize,
    depth: usize,
}

/// Yields the documents of a file one at a time.
pub struct Documents<'a> {
    file: &'a Arc<SourceFile>,
    parser: Parser<'a, StrInput<'a>>,
    flavor: Flavor,
    anchors: HashMap<usize, Anchored>,
    /// Nodes so far, with aliases expanded, and the share of them that came from aliases.
    nodes: usize,
    aliased_nodes: usize,
    /// The greatest depth reached inside the node being read.
    deepest: usize,
    /// The comments so far, if asked for. They are not always in order.
    pub comments: Vec<Comment>,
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
            nodes: 0,
            aliased_nodes: 0,
            deepest: 0,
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
        let (anchor, nodes_before) = (event.anchor_id(), self.nodes);
        let deepest_outside = std::mem::take(&mut self.deepest);
        self.count(1, depth, span)?;
        let form = match event {
            // The parser spells a value that is left out as `~`, which strict YAML would refuse.
            Event::Scalar { value, tag: None, .. } if value == "~" && self.is_left_out(span) => {
                Form::Value(Value::Null)
            }
            Event::Scalar { value, style, tag, .. } => Form::Value(
                self.scalar(&value, style, tag.as_deref()).map_err(|error| error.at(&self.origin(span.start)))?,
            ),
            Event::SequenceStart { style, .. } => Form::Seq(self.items(style, depth + 1)?),
            Event::MappingStart { .. } => Form::Map(self.entries(depth + 1)?),
            Event::Alias { anchor_id, .. } => Form::Value(self.alias(anchor_id, span, depth)?),
            _ => return Err(Diagnostic::error("invalid YAML: expected a value").at(&self.origin(span.start))),
        };
        if let Some(anchor) = anchor {
            let value = build(&form, self.flavor)?;
            let anchored = Anchored { value, nodes: self.nodes - nodes_before, depth: self.deepest - depth };
            self.anchors.insert(anchor, anchored);
        }
        self.deepest = self.deepest.max(deepest_outside);
        Ok(form)
    }

    fn count(&mut self, nodes: usize, depth: usize, span: Span) -> Result<()> {
        self.nodes += nodes;
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH { Err(too_deep().at(&self.origin(span.start))) } else { Ok(()) }
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Value> {
        let Some(anchored) = self.anchors.get(&anchor) else {
            return Err(Diagnostic::error("an alias cannot be inside its own anchor").at(&self.origin(span.start)));
        };
        let value = anchored.value.clone();
        self.aliased_nodes += anchored.nodes;
        self.count(anchored.nodes, depth + anchored.depth, span)?;
        if self.aliased_nodes > MAX_ALIASED_NODES {
            let message = format!("the aliases in this file expand past the limit of {MAX_ALIASED_NODES} nodes");
            return Err(Diagnostic::error(message).at(&self.origin(span.start)));
        }
        Ok(value)
    }

    fn items(&mut self, style: StructureStyle, depth: usize) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        loop {
            let (event, span) = self.event()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(items);
            }
            let origin =
                if style == StructureStyle::Block { self.dash_before(span.start) } else { self.origin(span.start) };
            items.push(Item { key: None, origin, form: self.form(event, span, depth)? });
        }
    }

    /// The parser reports where an item's value starts, which can be lines below its `-`.
    fn dash_before(&self, value: Marker) -> Origin {
        let (mut line, mut end) = (value.line(), value.byte_offset().unwrap_or_default());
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
            (line, end) = (line - 1, start - 1);
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Item>> {
        let mut entries = Vec::new();
        loop {
            let (event, span) = self.event()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(entries);
            }
            let origin = self.origin(span.start);
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = match self.form(event, span, depth)? {
                Form::Value(key) if key.is_scalar() => key,
                _ => return Err(with_brace_hint(Diagnostic::error("a map key must be a scalar"), &origin)),
            };
            let (event, span) = self.event()?;
            let mut form = self.form(event, span, depth)?;
            if is_merge {
                form = merged_entries(&build(&form, self.flavor)?).map(Form::Merge).ok_or_else(|| {
                    Diagnostic::error("the value of `<<` must be a map or a list of maps").at(&origin)
                })?;
            }
            entries.push(Item { key: Some(key), origin, form });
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
