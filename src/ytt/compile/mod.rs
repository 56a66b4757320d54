//! Turns a template into one Starlark function that the `starlark` crate can run.
//!
//! First the code in a file's comments is gathered into a [`Script`], between calls that emit the YAML or text
//! around it. Then that script, in ytt's dialect, is translated into the crate's. Both steps keep a map back to
//! the user's file, so no message ever shows generated code.

mod blocks;
mod expression;
mod lexer;
mod slips;
mod text;
mod yaml;

use std::sync::{Arc, OnceLock};

use smol_str::SmolStr;

use crate::yaml::{Node, Origin, Result, SourceFile, Value};
use blocks::Blocks;
pub use expression::{FILE_FUNCTION, rename, unrename};
pub use yaml::{YamlFile, YamlOptions};

/// Marks a generated statement that emits YAML or text. A function that holds one returns what it emitted.
const EMITS_YAML: char = '\u{1}';
const EMITS_TEXT: char = '\u{2}';

/// A compiled file.
pub struct Template {
    pub source: Arc<SourceFile>,
    /// A `def` that takes the file's scope, and returns what it emitted and its global names.
    pub code: String,
    /// What each emitting call does. Its arguments go to the last step.
    pub runs: Vec<Vec<Step>>,
    /// The containers that the steps refer to. The first is the file's list of documents.
    pub containers: Vec<Container>,
    code_to_script: SourceMap,
    script_to_source: SourceMap,
    line_starts: OnceLock<Vec<usize>>,
}

pub struct Container {
    pub parent: Option<usize>,
    pub shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Documents,
    Map,
    Seq,
}

/// Where a document, a list item or a map entry goes.
pub struct Slot {
    pub parent: usize,
    pub key: Option<Value>,
    pub origin: Origin,
}

pub enum Step {
    /// A subtree with no code in it.
    Fixed(Slot, Value),
    /// The start of a container whose children follow.
    Open(Slot, usize),
    /// A value that the call's argument gives.
    Computed(Slot),
    /// The text emitted so far, as a value.
    FromText(Slot),
    /// The text emitted so far is the key of the next entry.
    KeyFromText,
    /// An annotation for the next node, with the call's arguments.
    Annotate(SmolStr, Origin),
    Text(String),
    ComputedText,
}

impl Template {
    pub fn starlark(source: Arc<SourceFile>) -> Result<Self> {
        let mut script = Script::new(&source);
        script.code(&source.text, 0);
        script.finish(Blocks::EndOrIndented, true)
    }

    /// One expression, as the function `name` of these parameters.
    pub fn expression(source: Arc<SourceFile>, name: &str, parameters: &str) -> Result<Self> {
        let mut script = Script::new(&source);
        script.text = format!("{name} = lambda {parameters}: (\n");
        script.code(&source.text, 0);
        script.text.push_str(")\n");
        script.finish(Blocks::End, true)
    }

    pub fn text(source: Arc<SourceFile>, exports: bool) -> Result<Self> {
        let mut script = Script::new(&source);
        text::compile(&mut script, &source.text, |offset, _| offset)?;
        script.finish(Blocks::End, exports)
    }

    /// The place in the user's file that this offset of [`Self::code`] came from.
    pub fn origin(&self, offset: usize) -> Origin {
        let offset = self.script_to_source.original(self.code_to_script.original(offset));
        let starts = self.line_starts.get_or_init(|| {
            std::iter::once(0).chain(self.source.text.match_indices('\n').map(|(newline, _)| newline + 1)).collect()
        });
        Origin::new(&self.source, starts.partition_point(|&start| start <= offset) as u32, offset as u32)
    }
}

/// Spans of generated text, each with the offset that it came from.
#[derive(Default)]
struct SourceMap(Vec<Span>);

struct Span {
    start: u32,
    original: u32,
    /// How much was copied as it was. Offsets beyond that map to its end.
    copied: u32,
}

impl SourceMap {
    fn add(&mut self, start: usize, original: usize, copied: usize) {
        self.0.push(Span { start: start as u32, original: original as u32, copied: copied as u32 });
    }

    fn original(&self, offset: usize) -> usize {
        let after = self.0.partition_point(|span| span.start as usize <= offset);
        self.0[..after].last().map_or(0, |span| (span.original + span.copied.min(offset as u32 - span.start)) as usize)
    }
}

/// A file's code in ytt's dialect, with the calls that emit what is around it.
struct Script {
    source: Arc<SourceFile>,
    text: String,
    map: SourceMap,
    runs: Vec<Vec<Step>>,
    containers: Vec<Container>,
    /// Steps that wait for the next call, so that everything between two pieces of code costs one.
    pending: Vec<Step>,
    /// The marker and the offset of the first of them.
    pending_start: Option<(char, usize)>,
}

impl Script {
    fn new(source: &Arc<SourceFile>) -> Self {
        Self {
            source: source.clone(),
            text: String::new(),
            map: SourceMap::default(),
            runs: Vec::new(),
            containers: vec![Container { parent: None, shape: Shape::Documents }],
            pending: Vec::new(),
            pending_start: None,
        }
    }

    /// Adds lines of the user's code.
    fn code(&mut self, code: &str, offset: usize) {
        self.flush();
        self.copy(code, offset);
    }

    fn copy(&mut self, code: &str, offset: usize) {
        self.map.add(self.text.len(), offset, code.len());
        self.text.push_str(code);
        self.text.push('\n');
    }

    fn begin(&mut self, marker: char, offset: usize) {
        self.pending_start.get_or_insert((marker, offset));
    }

    fn step(&mut self, step: Step, offset: usize) {
        self.begin(if matches!(step, Step::Text(_) | Step::ComputedText) { EMITS_TEXT } else { EMITS_YAML }, offset);
        self.pending.push(step);
    }

    /// Adds a step that takes the user's `code`: an annotation's arguments, or else one expression.
    fn step_with(&mut self, step: Step, code: &str, offset: usize) {
        let (open, close) = if matches!(step, Step::Annotate(..)) { (",", ")\n") } else { (",(", "))\n") };
        self.step(step, offset);
        self.start_call(Some(offset + code.len() - code.trim_start().len()));
        self.text.push_str(open);
        self.copy(code, offset);
        self.text.push_str(close);
    }

    fn flush(&mut self) {
        if self.pending_start.is_some() {
            self.start_call(None);
            self.text.push_str(")\n");
        }
    }

    fn start_call(&mut self, offset: Option<usize>) {
        let Some((marker, first_offset)) = self.pending_start.take() else { return };
        self.map.add(self.text.len(), offset.unwrap_or(first_offset), 0);
        self.text.push_str(&format!("{marker}{}({}", expression::EMIT, self.runs.len()));
        self.runs.push(std::mem::take(&mut self.pending));
    }

    fn origin(&self, offset: usize) -> Origin {
        Origin::at_offset(&self.source, self.map.original(offset))
    }

    fn finish(mut self, blocks: Blocks, exports: bool) -> Result<Template> {
        self.flush();
        let output = blocks::translate(&self.text, blocks, exports)
            .map_err(|error| error.diagnostic.at(&self.origin(error.offset)))?;
        Ok(Template {
            source: self.source,
            code: output.code,
            runs: self.runs,
            containers: self.containers,
            code_to_script: output.map,
            script_to_source: self.map,
            line_starts: OnceLock::new(),
        })
    }
}

/// An error at an offset of a script.
struct SyntaxError {
    diagnostic: crate::yaml::Diagnostic,
    offset: usize,
}

impl SyntaxError {
    fn new(message: impl Into<String>, offset: usize) -> Self {
        Self { diagnostic: crate::yaml::Diagnostic::error(message), offset }
    }

    fn help(self, help: &str) -> Self {
        Self { diagnostic: self.diagnostic.help(help), ..self }
    }
}

impl Slot {
    pub fn node(&self, value: Value) -> Node {
        Node::new(value, &self.origin)
    }
}
