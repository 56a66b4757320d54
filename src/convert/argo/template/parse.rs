//! Reads a Go template.

use serde_json::Value;

use crate::yaml::{Diagnostic, Result};

/// Of blocks and parentheses together.
const MAX_NESTING: usize = 48;

pub enum Part {
    Text(String),
    Print(Pipeline),
    Block { kind: Block, subject: Pipeline, body: Vec<Part>, otherwise: Vec<Part> },
    Break,
    Continue,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Block {
    If,
    With,
    Range,
}

#[derive(Default)]
pub struct Pipeline {
    /// The variables before `:=` or `=`.
    pub variables: Vec<String>,
    pub declares: bool,
    /// None is empty.
    pub commands: Vec<Vec<Term>>,
}

pub enum Term {
    Constant(Value),
    Function(String),
    /// A variable, or with "" the dot, and the fields that follow it.
    Variable(String, Vec<String>),
    Group(Pipeline, Vec<String>),
}

/// What ended a list of parts.
#[derive(PartialEq)]
enum Stop {
    EndOfText,
    End,
    /// The rest of its action is yet to be read.
    Else,
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

pub fn parse(text: &str) -> Result<Vec<Part>> {
    match (Parser { rest: text, depth: 0 }).parts()? {
        (parts, Stop::EndOfText) => Ok(parts),
        _ => Err(Diagnostic::error("an `end` or `else` has no `if`, `with` or `range`")),
    }
}

fn is_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn unexpected(rest: &str) -> Diagnostic {
    match rest.lines().next() {
        None => Diagnostic::error("a `{{` is not closed"),
        Some(line) => Diagnostic::error(format!("the template is not valid at `{line:.30}`")),
    }
}

impl<'a> Parser<'a> {
    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|letter| !test(letter)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn skip_space(&mut self) {
        self.take_while(|letter| letter.is_ascii_whitespace());
    }

    fn keyword(&mut self, word: &str) -> bool {
        self.skip_space();
        self.rest.strip_prefix(word).is_some_and(|rest| !rest.starts_with(is_name)) && self.eat(word)
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(Diagnostic::error(format!("the template is more than {MAX_NESTING} levels deep")));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn close(&mut self) -> Result<()> {
        self.skip_space();
        if self.eat("-}}") {
            self.skip_space();
        } else if !self.eat("}}") {
            return Err(unexpected(self.rest));
        }
        Ok(())
    }

    fn parts(&mut self) -> Result<(Vec<Part>, Stop)> {
        let mut parts = Vec::new();
        while let Some((mut text, action)) = self.rest.split_once("{{") {
            self.rest = action;
            // Without the space, it is the sign of a number.
            if action.strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_whitespace)) {
                self.eat("-");
                text = text.trim_ascii_end();
            }
            parts.push(Part::Text(text.to_owned()));
            if self.keyword("else") {
                return Ok((parts, Stop::Else));
            }
            if self.keyword("end") {
                self.close()?;
                return Ok((parts, Stop::End));
            }
            parts.push(self.action()?);
        }
        parts.push(Part::Text(std::mem::take(&mut self.rest).to_owned()));
        Ok((parts, Stop::EndOfText))
    }

    fn action(&mut self) -> Result<Part> {
        if let Some(kind) = self.block_kind() {
            return self.nested(|parser| parser.block(kind));
        }
        let part = if self.eat("/*") {
            self.rest = self.rest.split_once("*/").ok_or_else(|| Diagnostic::error("a comment is not closed"))?.1;
            Part::Text(String::new())
        } else if self.keyword("break") {
            Part::Break
        } else if self.keyword("continue") {
            Part::Continue
        } else if let Some(word) = ["define", "template", "block"].into_iter().find(|word| self.keyword(word)) {
            return Err(Diagnostic::error(format!("`{word}` is not supported in templates")));
        } else {
            Part::Print(self.pipeline()?)
        };
        self.close()?;
        Ok(part)
    }

    fn block_kind(&mut self) -> Option<Block> {
        let kinds = [("if", Block::If), ("with", Block::With), ("range", Block::Range)];
        kinds.into_iter().find(|(word, _)| self.keyword(word)).map(|(_, kind)| kind)
    }

    fn block(&mut self, kind: Block) -> Result<Part> {
        let subject = self.pipeline()?;
        self.close()?;
        let (body, mut stop) = self.parts()?;
        let mut otherwise = Vec::new();
        if stop == Stop::Else {
            // `else if` shares its `end` with the block that it continues.
            if let Some(next) = self.block_kind() {
                otherwise.push(self.nested(|parser| parser.block(next))?);
                stop = Stop::End;
            } else {
                self.close()?;
                (otherwise, stop) = self.parts()?;
            }
        }
        if stop != Stop::End {
            return Err(Diagnostic::error("an `if`, `with` or `range` has no `end`"));
        }
        Ok(Part::Block { kind, subject, body, otherwise })
    }

    fn pipeline(&mut self) -> Result<Pipeline> {
        let mut pipeline = self.assignment();
        loop {
            let mut command = Vec::new();
            self.skip_space();
            while !["|", ")", "}}", "-}}"].iter().any(|end| self.rest.starts_with(end)) {
                command.push(self.term()?);
                self.skip_space();
            }
            if command.is_empty() {
                return Err(unexpected(self.rest));
            }
            pipeline.commands.push(command);
            if !self.eat("|") {
                return Ok(pipeline);
            }
        }
    }

    /// Reads `$a :=`, `$a, $b :=` or `$a =`, if that is what comes.
    fn assignment(&mut self) -> Pipeline {
        let start = self.rest;
        let mut variables = Vec::new();
        self.skip_space();
        while variables.len() < 2 && self.eat("$") {
            variables.push(format!("${}", self.take_while(is_name)));
            self.skip_space();
            let declares = self.eat(":=");
            if declares || self.eat("=") {
                return Pipeline { variables, declares, commands: Vec::new() };
            }
            if !self.eat(",") {
                break;
            }
            self.skip_space();
        }
        self.rest = start;
        Pipeline::default()
    }

    fn term(&mut self) -> Result<Term> {
        if self.eat("(") {
            let inner = self.nested(Self::pipeline)?;
            return if self.eat(")") { Ok(Term::Group(inner, self.fields())) } else { Err(unexpected(self.rest)) };
        }
        if self.eat("$") {
            return Ok(Term::Variable(format!("${}", self.take_while(is_name)), self.fields()));
        }
        if self.rest.starts_with('.') {
            let fields = self.fields();
            if fields.is_empty() {
                self.eat(".");
            }
            return Ok(Term::Variable(String::new(), fields));
        }
        if self.rest.starts_with(char::is_alphabetic) {
            return Ok(match self.take_while(is_name) {
                "true" => Term::Constant(true.into()),
                "false" => Term::Constant(false.into()),
                "nil" => Term::Constant(Value::Null),
                name => Term::Function(name.to_owned()),
            });
        }
        let start = self.rest;
        self.constant().map(Term::Constant).ok_or_else(|| unexpected(start))
    }

    fn fields(&mut self) -> Vec<String> {
        let mut fields = Vec::new();
        while self.rest.strip_prefix('.').is_some_and(|rest| rest.starts_with(is_name)) {
            self.eat(".");
            fields.push(self.take_while(is_name).to_owned());
        }
        fields
    }

    fn constant(&mut self) -> Option<Value> {
        if self.eat("`") {
            let text = self.take_while(|letter| letter != '`');
            return self.eat("`").then(|| text.into());
        }
        if self.rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
            let text = strings.next()?.ok()?;
            self.rest = &self.rest[strings.byte_offset()..];
            return Some(text.into());
        }
        self.take_while(|letter| letter.is_ascii_digit() || "-.".contains(letter)).parse().ok().map(Value::Number)
    }
}
