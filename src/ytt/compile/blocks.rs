//! Writes a script's statements as the body of one function, with its blocks indented.
//!
//! As a function, a file is compiled once and run for each library instance, and `load` is an ordinary call.

use std::collections::BTreeSet;

use super::expression::{EMIT, FILE_FUNCTION, Output, split};
use super::lexer::{Kind, Lexer, Line, MAX_NESTING, Token};
use super::{EMITS_TEXT, SyntaxError};
use crate::ytt::builtins;

/// How a script may say where a block ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Blocks {
    /// ytt's way: `end` does, and indentation means nothing.
    End,
    /// As ytt does if the script has an `end`, and otherwise by indentation, as standard Starlark does.
    EndOrIndented,
}

struct Block<'a> {
    keyword: &'a str,
    offset: usize,
    column: usize,
    /// In a `def`, whether it has started to emit.
    emits: bool,
}

struct Translator<'a> {
    out: Output,
    open: Vec<Block<'a>>,
    /// The names that the top level assigns.
    globals: BTreeSet<&'a str>,
}

type Result<T> = std::result::Result<T, SyntaxError>;

pub(super) fn translate(script: &str, blocks: Blocks, exports: bool) -> Result<Output> {
    let mut lexer = Lexer::new(script);
    let lines = std::iter::from_fn(|| lexer.line().transpose()).collect::<Result<Vec<_>>>()?;
    let mut translator = Translator { out: Output::default(), open: Vec::new(), globals: BTreeSet::new() };
    let is_indented = blocks == Blocks::EndOrIndented && !lines.iter().any(Line::is_end);
    translator.header(&lines);
    for (index, line) in lines.iter().enumerate() {
        if is_indented {
            translator.dedent(line);
        }
        translator.line(line, &lines[index + 1..])?;
    }
    if let Some(block) = translator.open.last().filter(|_| !is_indented) {
        let error = SyntaxError::new(format!("this `{}` is never closed", block.keyword), block.offset);
        return Err(error.help("close each if, for, while and def with `end`"));
    }
    translator.footer(exports);
    Ok(translator.out)
}

impl<'a> Translator<'a> {
    fn header(&mut self, lines: &[Line]) {
        // In ytt `list = list(x)` works at the top level, where in a function it would read an unset local.
        let shadowed = lines.iter().filter_map(|line| match &line.tokens[..] {
            [Token { kind: Kind::Word(name), .. }, equals, ..] if equals.is("=") && builtins::exists(name) => {
                Some(*name)
            }
            _ => None,
        });
        let defaults: String = shadowed.collect::<BTreeSet<_>>().iter().map(|name| format!(",{name}={name}")).collect();
        self.out.code.push_str(&format!("def {FILE_FUNCTION}(__ytt_scope,{EMIT}{defaults}):\n"));
    }

    /// Each global is handed out in a closure, since a condition may have left it unset.
    fn footer(&mut self, exports: bool) {
        self.out.code.push_str(" return {");
        for name in self.globals.iter().filter(|name| exports && !name.starts_with('_')) {
            self.out.code.push_str(&format!("\"{name}\":lambda:"));
            self.out.name(name, 0);
            self.out.code.push(',');
        }
        self.out.code.push_str(&format!("}}\n{FILE_FUNCTION}\n"));
    }

    fn indent(&mut self, extra: usize) {
        self.out.code.extend(std::iter::repeat_n(' ', 1 + self.open.len() + extra));
    }

    fn statement(&mut self, text: &str) {
        self.indent(0);
        self.out.code.push_str(text);
        self.out.code.push('\n');
    }

    fn function(&self) -> Option<&Block<'a>> {
        self.open.iter().rfind(|block| block.keyword == "def")
    }

    fn dedent(&mut self, line: &Line) {
        let continues = usize::from(line.tokens[0].is("elif") || line.tokens[0].is("else"));
        while self.open.last().is_some_and(|block| block.column >= line.column + continues) {
            self.open.pop();
        }
    }

    fn line(&mut self, line: &Line<'a>, following: &[Line]) -> Result<()> {
        let first = &line.tokens[0];
        match first.kind {
            _ if line.is_end() => {
                if self.open.last().is_some_and(|block| block.emits) {
                    self.statement(&format!("return {EMIT}()"));
                }
                self.open
                    .pop()
                    .map(drop)
                    .ok_or_else(|| SyntaxError::new("this `end` has no block to close", first.offset))
            }
            Kind::Word(keyword @ ("elif" | "else")) => match self.open.pop() {
                Some(Block { keyword: "if" | "elif", .. }) => self.block(keyword, line, following),
                _ => Err(SyntaxError::new(format!("this `{keyword}` has no open `if`"), first.offset)),
            },
            Kind::Word(keyword @ ("if" | "for" | "while" | "def")) => self.block(keyword, line, following),
            _ => self.simple_statements(&line.tokens),
        }
    }

    fn block(&mut self, keyword: &'a str, line: &Line<'a>, following: &[Line]) -> Result<()> {
        let offset = line.tokens[0].offset;
        let header = split(&line.tokens, ":")[0];
        let Some(body) = line.tokens.get(header.len() + 1..) else {
            return Err(SyntaxError::new(format!("this `{keyword}` needs a `:` at the end of its line"), offset));
        };
        if self.open.len() == MAX_NESTING {
            return Err(SyntaxError::new(format!("blocks nest deeper than the limit of {MAX_NESTING} levels"), offset));
        }
        self.indent(0);
        match (keyword, &header[1..]) {
            ("while", condition) => {
                self.out.write_at("for __ytt_turn in __ytt_turns:\n", offset);
                self.indent(1);
                self.out.write_at("if not(", offset);
                self.out.expression(condition);
                self.out.code.push_str("):break\n");
            }
            ("def", [name @ Token { kind: Kind::Word(word), .. }, parameters]) => {
                self.bind(std::slice::from_ref(name));
                self.out.write_at("def ", offset);
                self.out.name(word, name.offset);
                self.out.expression(std::slice::from_ref(parameters));
                self.out.code.push_str(":\n");
            }
            (_, rest) => {
                if keyword == "for" {
                    self.bind(split(rest, "in")[0]);
                }
                self.out.write_at(keyword, offset);
                self.out.code.push(' ');
                self.out.expression(rest);
                self.out.code.push_str(":\n");
            }
        }
        let marker = if keyword == "def" && body.is_empty() { first_marker(following) } else { None };
        self.open.push(Block { keyword, offset, column: line.column, emits: marker.is_some() });
        match marker {
            Some(marker) => {
                let is_text = if marker == EMITS_TEXT { "True" } else { "False" };
                self.statement(&format!("{EMIT}=__ytt_builder(__ytt_scope,{is_text})"));
            }
            None => self.statement("pass"),
        }
        if let Some(parameter) = keywords_parameter(header).filter(|_| keyword == "def") {
            self.indent(0);
            self.out.restore_keywords(parameter, offset);
            self.out.code.push('\n');
        }
        if !body.is_empty() {
            self.simple_statements(body)?;
            self.open.pop();
        }
        Ok(())
    }

    fn simple_statements(&mut self, tokens: &[Token<'a>]) -> Result<()> {
        for statement in tokens.split(|token| token.is(";")).filter(|statement| !statement.is_empty()) {
            self.indent(0);
            match (statement, statement.iter().position(|token| token.is("%="))) {
                ([load, Token { kind: Kind::Group('(', arguments), .. }], _) if load.is("load") => {
                    self.load(arguments, load.offset)?;
                }
                ([word], _) if word.is("return") && self.function().is_some_and(|function| function.emits) => {
                    self.out.write_at(&format!("return {EMIT}()"), word.offset);
                }
                ([word, ..], _) if word.is("return") && self.function().is_none() => {
                    return Err(SyntaxError::new("`return` is outside a function", word.offset));
                }
                ([module, dot, function, _], _) if module.is("template") && dot.is(".") && function.is("replace") => {
                    self.out.write_at(&format!("{EMIT}("), module.offset);
                    self.out.expression(statement);
                    self.out.code.push(')');
                }
                (_, Some(operator)) => {
                    let target = &statement[..operator];
                    for (tokens, after) in [(target, "="), (target, "%("), (&statement[operator + 1..], ")")] {
                        self.out.expression(tokens);
                        self.out.code.push_str(after);
                    }
                }
                _ => {
                    if let [target, _, ..] = split(statement, "=")[..] {
                        self.bind(target);
                    }
                    self.out.expression(statement);
                }
            }
            self.out.code.push('\n');
        }
        Ok(())
    }

    fn load(&mut self, arguments: &[Token], offset: usize) -> Result<()> {
        let usage = || SyntaxError::new("invalid load", offset).help(r#"write load("file", "name", alias="name")"#);
        let mut arguments = split(arguments, ",");
        arguments.pop_if(|last| last.is_empty());
        let [[Token { kind: Kind::Text(module), .. }], names @ ..] = &arguments[..] else { return Err(usage()) };
        for name in names {
            let (local, exported) = match name {
                [Token { kind: Kind::Text(name), .. }] => (name.as_str(), name),
                [Token { kind: Kind::Word(alias), .. }, equals, Token { kind: Kind::Text(name), .. }]
                    if equals.is("=") =>
                {
                    (*alias, name)
                }
                _ => return Err(usage()),
            };
            if local.is_empty() || !local.chars().all(|character| character == '_' || character.is_alphanumeric()) {
                return Err(usage());
            }
            self.out.name(local, offset);
            self.out.write_at("=__ytt_load(__ytt_scope,", offset);
            for (text, after) in [(module, ","), (exported, ");")] {
                self.out.string(text, offset);
                self.out.code.push_str(after);
            }
        }
        if names.is_empty() { Err(usage()) } else { Ok(()) }
    }

    /// Notes the names in an assignment's target, if they are global.
    fn bind(&mut self, target: &[Token<'a>]) {
        if self.function().is_some() {
            return;
        }
        for part in split(target, ",") {
            match part {
                [Token { kind: Kind::Word(name), .. }] => drop(self.globals.insert(name)),
                [Token { kind: Kind::Group(_, inside), .. }] => self.bind(inside),
                _ => {}
            }
        }
    }
}

/// What the function whose body starts with these lines emits first, leaving out the functions inside it.
fn first_marker(lines: &[Line]) -> Option<char> {
    let mut open: Vec<bool> = Vec::new();
    for line in lines {
        let first = &line.tokens[0];
        let opens = line.tokens.last().is_some_and(|last| last.is(":"));
        if line.marker.is_some() && !open.contains(&true) {
            return line.marker;
        } else if line.is_end() || ((first.is("else") || first.is("elif")) && !opens) {
            open.pop()?;
        } else if opens && ["if", "for", "while", "def"].iter().any(|keyword| first.is(keyword)) {
            if open.len() == MAX_NESTING {
                return None;
            }
            open.push(first.is("def"));
        }
    }
    None
}

/// The name after `**` in a function's header.
fn keywords_parameter<'a>(header: &[Token<'a>]) -> Option<&'a str> {
    let Kind::Group('(', parameters) = &header.last()?.kind else { return None };
    split(parameters, ",").into_iter().find_map(|parameter| match parameter {
        [stars, Token { kind: Kind::Word(name), .. }] if stars.is("**") => Some(*name),
        _ => None,
    })
}
