//! Compiles YAML with `#@` comments in it.
//!
//! A comment on a line of its own belongs to the next node. One after a node belongs to the last node of that line.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Blocks, Container, EMITS_YAML, Script, Shape, Slot, Step, Template, slips, text};
use crate::yaml::syntax::{Comment, Documents, Form, Item, Parsed};
use crate::yaml::{self, Diagnostic, Flavor, Map, Node, Origin, Result, SourceFile, Value};

const TEXT_TEMPLATED: &str = "yaml/text-templated-strings";
/// Keywords that `/end` can follow, to close their block after the next node.
const BLOCK_KEYWORDS: [&str; 6] = ["if", "elif", "else", "for", "while", "def"];

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct YamlOptions {
    pub ignore_unknown_comments: bool,
    pub implicit_map_key_overrides: bool,
    /// Refuses unquoted text that could be misread.
    pub strict: bool,
}

impl YamlOptions {
    pub fn flavor(self) -> Flavor {
        if self.strict { Flavor::Strict } else { Flavor::Kubectl }
    }
}

pub enum YamlFile {
    /// No comment starts with `#@`, so there is nothing to run.
    Plain(Vec<Node>),
    Template {
        template: Template,
        has_values: bool,
        has_schema: bool,
        warnings: Vec<Diagnostic>,
    },
}

impl YamlFile {
    pub fn compile(source: Arc<SourceFile>, options: YamlOptions, exports: bool) -> Result<Self> {
        if !source.text.contains("#@") {
            return yaml::read_with(&source, options.flavor()).map(Self::Plain);
        }
        let mut parser = Documents::new(&source, options.flavor(), true);
        let documents = std::iter::from_fn(|| parser.next_document().transpose()).collect::<Result<Vec<_>>>()?;
        let mut comments = std::mem::take(&mut parser.comments);
        if !comments.iter().any(|comment| comment.text.starts_with('@')) {
            let nodes = documents.into_iter().map(|document| document.item.into_node(options.flavor()));
            return nodes.collect::<Result<_>>().map(Self::Plain);
        }
        if let Some(unknown) = comments.iter().find(|comment| !comment.text.starts_with(['@', '!']))
            && !options.ignore_unknown_comments
        {
            return Err(Diagnostic::error("a plain `#` comment is not allowed in a template")
                .at(&unknown.origin)
                .help("write `#!` for a comment, or `#@` for code"));
        }
        comments.retain(|comment| comment.text.starts_with('@'));
        comments.sort_by_key(|comment| comment.origin.offset());
        let warnings = slips::find(&comments, &parser.aliases);
        let mut compiler =
            Compiler { script: Script::new(&source), comments: comments.into(), has_values: false, has_schema: false };
        compiler.documents(&documents)?;
        let Compiler { script, has_values, has_schema, .. } = compiler;
        Ok(Self::Template { template: script.finish(Blocks::End, exports)?, has_values, has_schema, warnings })
    }
}

/// A `#@` comment, split after its name. Code has an empty name.
struct Directive<'a> {
    name: &'a str,
    code: &'a str,
    offset: usize,
}

impl<'a> Directive<'a> {
    fn of(comment: &'a Comment) -> Self {
        let body = &comment.text[1..];
        let (name, code) = body.split_at(body.find(char::is_whitespace).unwrap_or(body.len()));
        Self { name, code, offset: comment.origin.offset() + "#@".len() + name.len() }
    }
}

struct Compiler {
    script: Script,
    comments: VecDeque<Comment>,
    has_values: bool,
    has_schema: bool,
}

/// What the comments of one node say about it.
#[derive(Default)]
struct Directions {
    value: Option<Comment>,
    annotations: Vec<Comment>,
    /// Where a block that closes after the node was opened.
    closes: Option<usize>,
}

impl Compiler {
    fn documents(&mut self, documents: &[Parsed]) -> Result<()> {
        for (index, document) in documents.iter().enumerate() {
            let next_line = documents.get(index + 1).map_or(u32::MAX, |next| next.item.origin.line());
            // Without a `---` there is nothing to annotate, and the comments above belong to the first key.
            let directions =
                if document.explicit { self.directions(&document.item, next_line)? } else { Directions::default() };
            self.item(&document.item, 0, directions, next_line, false)?;
        }
        for comment in std::mem::take(&mut self.comments) {
            let directive = Directive::of(&comment);
            if matches!(directive.name, "" | "template/code") && self.code(&directive) {
                return Err(Diagnostic::error("no YAML follows this `/end`").at(&comment.origin));
            }
        }
        Ok(())
    }

    /// Writes the code above `item`, and takes its other comments. The node after its subtree is on `next_line`.
    fn directions(&mut self, item: &Item, next_line: u32) -> Result<Directions> {
        let line = item.origin.line();
        let following = children(item).first().map_or(next_line, |child| child.origin.line());
        let mut directions = Directions::default();
        while let Some(comment) = self
            .comments
            .pop_front_if(|comment| comment.origin.line() < line || (comment.origin.line() == line && following > line))
        {
            let directive = Directive::of(&comment);
            match directive.name {
                "comment" => {}
                "template/value" => directions.value = Some(comment),
                "" if comment.origin.line() == line => directions.value = Some(comment),
                "" | "template/code" if directions.closes.is_some() => {
                    return Err(Diagnostic::error("after a `/end` form the next thing must be YAML, not more code")
                        .at(&comment.origin));
                }
                "" | "template/code" => directions.closes = self.code(&directive).then_some(directive.offset),
                _ => directions.annotations.push(comment),
            }
        }
        Ok(directions)
    }

    /// Returns whether the line is a `/end` form.
    fn code(&mut self, directive: &Directive) -> bool {
        let is_short = directive.code.split_once("/end").is_some_and(|(keyword, rest)| {
            BLOCK_KEYWORDS.contains(&keyword.trim_start()) && !rest.starts_with(char::is_alphanumeric)
        });
        let code = directive.code.strip_prefix(' ').unwrap_or(directive.code);
        let offset = directive.offset + directive.code.len() - code.len();
        self.script.code(&if is_short { code.replacen("/end", "    ", 1) } else { code.to_owned() }, offset);
        is_short
    }

    fn item(
        &mut self,
        item: &Item,
        parent: usize,
        directions: Directions,
        next_line: u32,
        templated: bool,
    ) -> Result<()> {
        let offset = item.origin.offset();
        let templated = templated | self.annotations(&directions.annotations, parent)?;
        let slot = Slot { parent, key: item.key.clone(), origin: item.origin.clone() };
        if let Some(key) = item.key.as_ref().and_then(Value::as_str).filter(|key| templated && text::has_code(key)) {
            self.text(key, &item.origin)?;
            self.script.step(Step::KeyFromText, offset);
        }
        match (&item.form, directions.value) {
            (Form::Value(Value::Null), Some(comment)) => {
                let directive = Directive::of(&comment);
                if directive.code.trim().is_empty() {
                    return Err(Diagnostic::error("this `#@` needs an expression").at(&comment.origin));
                }
                self.script.step_with(Step::Computed(slot), directive.code, directive.offset);
            }
            (_, Some(comment)) => {
                return Err(Diagnostic::error("this node has both a YAML value and a `#@` value")
                    .at(&comment.origin)
                    .help("remove one of them; code that is not a value goes on a line of its own"));
            }
            (Form::Value(Value::Str(value)), _) if templated && text::has_code(value) => {
                self.text(value, &item.origin)?;
                self.script.step(Step::FromText(slot), offset);
            }
            (Form::Value(value), _) => self.script.step(Step::Fixed(slot, value.clone()), offset),
            (Form::Merge(entries), _) => {
                for (key, node) in entries {
                    let slot = Slot { parent, key: Some(key.clone()), origin: item.origin.clone() };
                    self.script.step(Step::Fixed(slot, node.value.clone()), offset);
                }
            }
            (Form::Seq(children) | Form::Map(children), _) => {
                self.container(item, children, slot, next_line, templated)?
            }
        }
        if let Some(opened) = directions.closes {
            self.script.code("end", opened);
        }
        Ok(())
    }

    fn container(&mut self, item: &Item, children: &[Item], slot: Slot, next_line: u32, templated: bool) -> Result<()> {
        let offset = item.origin.offset();
        let has_code = self.comments.front().is_some_and(|comment| comment.origin.line() <= last_line(item));
        if !has_code && let Some(value) = fixed(item, templated) {
            self.script.step(Step::Fixed(slot, value), offset);
            return Ok(());
        }
        let shape = if matches!(item.form, Form::Seq(_)) { Shape::Seq } else { Shape::Map };
        let id = self.script.containers.len();
        self.script.containers.push(Container { parent: Some(slot.parent), shape });
        self.script.step(Step::Open(slot, id), offset);
        for (index, child) in children.iter().enumerate() {
            let next_line = children.get(index + 1).map_or(next_line, |next| next.origin.line());
            let directions = self.directions(child, next_line)?;
            self.item(child, id, directions, next_line, templated)?;
        }
        Ok(())
    }

    /// Returns whether one of them makes strings templates.
    fn annotations(&mut self, comments: &[Comment], parent: usize) -> Result<bool> {
        let mut templated = false;
        for comment in comments {
            let Directive { name, code, offset } = Directive::of(comment);
            match name {
                TEXT_TEMPLATED => templated = true,
                "data/values" | "data/values-schema" if parent != 0 => {
                    return Err(Diagnostic::error(format!("@{name} can only annotate a document"))
                        .at(&comment.origin)
                        .help("put a `---` line below it"));
                }
                _ => {
                    self.has_values |= name == "data/values";
                    self.has_schema |= name == "data/values-schema";
                    let step = Step::Annotate(name.into(), comment.origin.clone());
                    if code.trim().is_empty() {
                        self.script.step(step, offset)
                    } else {
                        self.script.step_with(step, code, offset)
                    }
                }
            }
        }
        Ok(templated)
    }

    /// A string's offsets differ from the file's by its quoting and indentation, so its pieces are searched for.
    fn text(&mut self, value: &str, origin: &Origin) -> Result<()> {
        let source = self.script.source.clone();
        let mut found = origin.offset();
        self.script.begin(EMITS_YAML, found);
        text::compile(&mut self.script, value, |_, piece| {
            let end = source.text.ceil_char_boundary(found + 2 * value.len() + 1024);
            found += source.text.get(found..end).and_then(|near| near.find(piece)).unwrap_or_default();
            found
        })
    }
}

fn children(item: &Item) -> &[Item] {
    match &item.form {
        Form::Seq(children) | Form::Map(children) => children,
        _ => &[],
    }
}

fn last_line(item: &Item) -> u32 {
    item.form.last_line().unwrap_or(item.origin.line())
}

/// The value of a subtree with no comments, unless it has text to template or a repeated key to judge.
fn fixed(item: &Item, templated: bool) -> Option<Value> {
    let is_fixed = |value: &Value| !(templated && value.as_str().is_some_and(text::has_code));
    let node = |child: &Item| Some(Node::new(fixed(child, templated)?, &child.origin));
    match &item.form {
        Form::Value(value) => is_fixed(value).then(|| value.clone()),
        Form::Merge(_) => None,
        Form::Seq(children) => children.iter().map(node).collect::<Option<Vec<_>>>().map(Value::from),
        Form::Map(children) => {
            let mut map = Map::with_capacity(children.len());
            for child in children {
                if map.insert(child.key.clone().filter(is_fixed)?, node(child)?).is_some() {
                    return None;
                }
            }
            Some(map.into())
        }
    }
}
