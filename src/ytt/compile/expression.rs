//! Writes expressions for the `starlark` crate, routing through trel's own functions where ytt's dialect differs.

use std::borrow::Cow;
use std::fmt::Write;

use super::SourceMap;
use super::lexer::{Kind, Token, closer};
use crate::ytt::methods;

pub const FILE_FUNCTION: &str = "__ytt_file";
pub const EMIT: &str = "__ytt_emit";

/// Ordinary names in ytt that the crate reserves, and the suffix that gets them past it.
const RESERVED: [&str; 3] = ["assert", "async", "await"];
const RENAMED: &str = "__ytt_name";

/// The crate's names are ASCII. Any other is written in hexadecimal, between these.
const ENCODED: (&str, &str) = ("ytt__hex_", "__ytt_hex");

const KEYWORDS: [&str; 13] =
    ["and", "or", "not", "in", "if", "else", "for", "lambda", "return", "break", "continue", "pass", "def"];

/// Gives renamed identifiers in a message or a keyword argument their own names back.
pub fn unrename(text: &str) -> String {
    let mut parts = text.split(ENCODED.0);
    let mut restored = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let decoded = part.split_once(ENCODED.1).and_then(|(name, rest)| Some((hex::decode(name).ok()?, rest)));
        match decoded {
            Some((name, rest)) => restored.extend([&String::from_utf8_lossy(&name), rest]),
            None => restored.extend([ENCODED.0, part]),
        }
    }
    restored.replace(RENAMED, "")
}

/// The name that the crate knows a variable or a parameter by.
pub fn rename(name: &str) -> Cow<'_, str> {
    match name {
        _ if !name.is_ascii() => [ENCODED.0, &hex::encode(name), ENCODED.1].concat().into(),
        _ if RESERVED.contains(&name) => [name, RENAMED].concat().into(),
        _ => name.into(),
    }
}

fn is_renamed(name: &str) -> bool {
    RESERVED.contains(&name) || !name.is_ascii()
}

#[derive(Default)]
pub struct Output {
    pub code: String,
    pub map: SourceMap,
}

/// What follows the start of an operand and binds tighter than any operator.
enum Postfix<'t, 'a> {
    Attribute(&'t Token<'a>, &'a str),
    Call(&'t Token<'a>, &'t [Token<'a>]),
    Index(&'t Token<'a>, &'t [Token<'a>]),
}

impl Postfix<'_, '_> {
    /// The function that the operand so far must be passed to.
    fn wrapper(&self) -> Option<&'static str> {
        match self {
            Self::Attribute(_, name) if methods::is_replaced(name) || is_renamed(name) => Some("__ytt_attr("),
            Self::Index(_, [Token { kind: Kind::Text(_), .. }]) | Self::Attribute(..) | Self::Call(..) => None,
            Self::Index(..) => Some("__ytt_bytes("),
        }
    }
}

impl Output {
    /// Writes generated text that errors attribute to `offset`.
    pub fn write_at(&mut self, text: &str, offset: usize) {
        self.map.add(self.code.len(), offset, 0);
        self.code.push_str(text);
    }

    pub fn name(&mut self, name: &str, offset: usize) {
        self.write_at(&rename(name), offset);
    }

    /// A call that gives the keys of a function's `**` parameter their own names, and returns `None`.
    pub fn restore_keywords(&mut self, parameter: &str, offset: usize) {
        self.write_at("__ytt_keywords(", offset);
        self.name(parameter, offset);
        self.code.push(')');
    }

    pub fn string(&mut self, value: &str, offset: usize) {
        self.write_at("\"", offset);
        for character in value.chars() {
            match character {
                '"' | '\\' => self.code.extend(['\\', character]),
                '\0'..' ' => drop(write!(self.code, "\\x{:02x}", u32::from(character))),
                _ => self.code.push(character),
            }
        }
        self.code.push('"');
    }

    pub fn expression(&mut self, mut tokens: &[Token]) {
        while let [first, rest @ ..] = tokens {
            // Only a lambda's parameters end like this.
            if let [Token { kind: Kind::Word(name), offset }, colon, body @ ..] = rest
                && first.is("**")
                && colon.is(":")
            {
                self.write_at(&format!("**{}:None if ", rename(name)), *offset);
                self.restore_keywords(name, *offset);
                self.code.push_str(" else ");
                tokens = body;
                continue;
            }
            let mut postfixes = Vec::new();
            tokens = rest;
            let is_operand = match first.kind {
                Kind::Word(word) => !KEYWORDS.contains(&word),
                Kind::Symbol(_) => false,
                _ => true,
            };
            while is_operand && let Some((postfix, rest)) = postfix(tokens) {
                postfixes.push(postfix);
                tokens = rest;
            }
            for wrapper in postfixes.iter().rev().filter_map(Postfix::wrapper) {
                self.write_at(wrapper, first.offset);
            }
            self.token(first);
            postfixes.iter().for_each(|postfix| self.postfix(postfix));
            self.code.push(' ');
        }
    }

    fn token(&mut self, token: &Token) {
        match &token.kind {
            Kind::Word(name) => self.name(name, token.offset),
            Kind::Number(text) | Kind::Symbol(text) => self.write_at(text, token.offset),
            Kind::Text(value) => self.string(value, token.offset),
            Kind::Group(open, inside) => {
                self.write_at(open.encode_utf8(&mut [0; 4]), token.offset);
                self.expression(inside);
                self.code.push(closer(*open));
            }
        }
    }

    fn postfix(&mut self, postfix: &Postfix) {
        let is_wrapped = postfix.wrapper().is_some();
        match postfix {
            Postfix::Attribute(_, name) if is_wrapped => drop(write!(self.code, ",\"{name}\")")),
            Postfix::Attribute(token, name) => {
                self.code.push('.');
                self.write_at(name, token.offset);
            }
            Postfix::Call(token, arguments) => {
                self.write_at("(", token.offset);
                self.arguments(arguments);
                self.code.push(')');
            }
            Postfix::Index(token, inside) => {
                self.write_at(if is_wrapped { ")[" } else { "[" }, token.offset);
                // To the crate `x[a, b]` has two indexes, where in ytt it has a tuple.
                let is_tuple = split(inside, ",").len() > 1 && split(inside, ":").len() == 1;
                self.code.push_str(if is_tuple { "(" } else { "" });
                self.expression(inside);
                self.code.push_str(if is_tuple { ")]" } else { "]" });
            }
        }
    }

    /// The crate wants named arguments before `*args`, and a dict after `**`.
    fn arguments(&mut self, tokens: &[Token]) {
        let mut arguments = split(tokens, ",");
        arguments.pop_if(|last| last.is_empty());
        let star = arguments.iter().position(|argument| argument.first().is_some_and(|first| first.is("*")));
        if let Some(star) = star {
            let named = arguments[star + 1..].iter().take_while(|argument| argument.get(1).is_some_and(|t| t.is("=")));
            let last_named = star + named.count();
            arguments[star..=last_named].rotate_left(1);
        }
        for argument in arguments {
            match argument {
                [stars, mapping @ ..] if stars.is("**") => {
                    self.write_at("**__ytt_kwargs(", stars.offset);
                    self.expression(mapping);
                    self.code.push(')');
                }
                _ => self.expression(argument),
            }
            self.code.push(',');
        }
    }
}

fn postfix<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<(Postfix<'t, 'a>, &'t [Token<'a>])> {
    match tokens {
        [dot, name @ Token { kind: Kind::Word(word), .. }, rest @ ..] if dot.is(".") => {
            Some((Postfix::Attribute(name, word), rest))
        }
        [group @ Token { kind: Kind::Group('(', inside), .. }, rest @ ..] => Some((Postfix::Call(group, inside), rest)),
        [group @ Token { kind: Kind::Group('[', inside), .. }, rest @ ..] => {
            Some((Postfix::Index(group, inside), rest))
        }
        _ => None,
    }
}

/// Splits at a symbol, but not where it belongs to a lambda's parameters.
pub fn split<'t, 'a>(tokens: &'t [Token<'a>], separator: &str) -> Vec<&'t [Token<'a>]> {
    let mut open_lambdas = 0usize;
    let is_separator = |token: &Token| {
        let was_outside = open_lambdas == 0;
        if token.is("lambda") {
            open_lambdas += 1;
        } else if token.is(":") {
            open_lambdas = open_lambdas.saturating_sub(1);
        }
        was_outside && token.is(separator)
    };
    tokens.split(is_separator).collect()
}
