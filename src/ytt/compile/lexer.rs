//! Splits a script into logical lines of tokens, with brackets as nested groups.

use super::{EMITS_TEXT, EMITS_YAML, SyntaxError};
use crate::yaml::text;

/// How deep brackets and blocks may nest.
pub const MAX_NESTING: usize = 100;

const OPERATORS: [&str; 18] =
    ["//=", "<<=", ">>=", "**", "//", "<<", ">>", "==", "!=", "<=", ">=", "+=", "-=", "*=", "/=", "%=", "&=", "|="];

pub struct Token<'a> {
    pub kind: Kind<'a>,
    pub offset: usize,
}

pub enum Kind<'a> {
    /// An identifier or a keyword.
    Word(&'a str),
    Number(&'a str),
    /// A string literal's value.
    Text(String),
    Symbol(&'a str),
    Group(char, Vec<Token<'a>>),
}

impl Token<'_> {
    /// Whether this is that keyword, name or operator.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word(own) | Kind::Symbol(own) if own == text)
    }
}

pub struct Line<'a> {
    pub tokens: Vec<Token<'a>>,
    pub column: usize,
    /// Set on a generated statement.
    pub marker: Option<char>,
}

impl Line<'_> {
    pub fn is_end(&self) -> bool {
        matches!(&self.tokens[..], [only] if only.is("end"))
    }
}

pub struct Lexer<'a> {
    text: &'a str,
    position: usize,
}

type Result<T> = std::result::Result<T, SyntaxError>;

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.rest()[..length];
        self.position += length;
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest().find(|character| !wanted(character)).unwrap_or(self.rest().len()))
    }

    /// The next line that has tokens.
    pub fn line(&mut self) -> Result<Option<Line<'a>>> {
        while !self.rest().is_empty() {
            let marker = self.rest().chars().next().filter(|first| matches!(*first, EMITS_YAML | EMITS_TEXT));
            self.position += marker.map_or(0, char::len_utf8);
            let column = self.take_while(|character| matches!(character, ' ' | '\t')).len();
            let tokens = self.tokens(None, 0)?;
            if !tokens.is_empty() {
                return Ok(Some(Line { tokens, column, marker }));
            }
        }
        Ok(None)
    }

    /// Reads to the end of the line or, inside a bracket, to its closing one.
    fn tokens(&mut self, inside: Option<(char, usize)>, depth: usize) -> Result<Vec<Token<'a>>> {
        let mut tokens = Vec::new();
        loop {
            self.take_while(|character| matches!(character, ' ' | '\t' | '\r'));
            let offset = self.position;
            let next = self.rest().chars().next();
            let kind = match (next, inside) {
                (None | Some(EMITS_YAML | EMITS_TEXT), Some((open, at))) => return Err(unclosed(open, at)),
                (None, None) => return Ok(tokens),
                (Some('\n'), _) => {
                    self.take(1);
                    if inside.is_none() {
                        return Ok(tokens);
                    }
                    continue;
                }
                (Some('#'), _) => {
                    self.take_while(|character| character != '\n');
                    continue;
                }
                (Some('\\'), _) if self.rest()[1..].trim_start_matches('\r').starts_with('\n') => {
                    self.take_while(|character| character != '\n');
                    self.take(1);
                    continue;
                }
                (Some(close @ (')' | ']' | '}')), _) => {
                    self.take(1);
                    return match inside {
                        Some((open, _)) if closer(open) == close => Ok(tokens),
                        // The user's own `)` may have been taken for one that trel wrote, so name the last bracket.
                        Some((open, at)) if open != '(' => Err(unclosed(open, at)),
                        _ => Err(SyntaxError::new("a closing bracket has no opening one", offset)),
                    };
                }
                (Some(open @ ('(' | '[' | '{')), _) => {
                    if depth == MAX_NESTING {
                        let message = format!("brackets nest deeper than the limit of {MAX_NESTING} levels");
                        return Err(SyntaxError::new(message, offset));
                    }
                    self.take(1);
                    Kind::Group(open, self.tokens(Some((open, offset)), depth + 1)?)
                }
                (Some(first), _) => self.atom(first)?,
            };
            tokens.push(Token { kind, offset });
        }
    }

    fn atom(&mut self, first: char) -> Result<Kind<'a>> {
        let rest = self.rest();
        let second = rest[first.len_utf8()..].chars().next();
        Ok(match (first, second) {
            ('"' | '\'', _) => self.string(false)?,
            ('r', Some('"' | '\'')) => {
                self.take(1);
                self.string(true)?
            }
            ('0'..='9', _) | ('.', Some('0'..='9')) => self.number()?,
            _ if first == '_' || first.is_alphabetic() => {
                Kind::Word(self.take_while(|character| character == '_' || character.is_alphanumeric()))
            }
            _ if rest.starts_with("^=") => Kind::Symbol(self.take(2)),
            _ if "+-*/%&|^~<>=!.,:;".contains(first) => {
                let operator = OPERATORS.iter().find(|operator| rest.starts_with(**operator));
                Kind::Symbol(self.take(operator.map_or(1, |operator| operator.len())))
            }
            _ => return Err(SyntaxError::new(format!("unexpected character {first:?}"), self.position)),
        })
    }

    fn number(&mut self) -> Result<Kind<'a>> {
        let start = self.position;
        if matches!(self.rest().as_bytes(), [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..]) {
            self.take(2);
            self.take_while(|character| character.is_ascii_hexdigit());
        } else {
            self.take_while(|character| character.is_ascii_digit() || character == '.');
            if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = self.rest().as_bytes()
            {
                self.take(2);
                self.take_while(|character| character.is_ascii_digit());
            }
        }
        let number = &self.text[start..self.position];
        match number.trim_start_matches('0') {
            "" => Ok(Kind::Number("0")),
            digits if digits.len() < number.len() && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                Err(SyntaxError::new("an integer cannot start with 0", start)
                    .help(&format!("write 0o{digits} for octal")))
            }
            _ => Ok(Kind::Number(number)),
        }
    }

    fn string(&mut self, raw: bool) -> Result<Kind<'a>> {
        let start = self.position;
        let quote =
            ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| self.rest().starts_with(quote)).unwrap_or("'");
        self.take(quote.len());
        let mut value = Vec::new();
        loop {
            let plain = self.take_while(|character| !matches!(character, '"' | '\'' | '\\' | '\n' | '\r'));
            value.extend_from_slice(plain.as_bytes());
            if self.rest().starts_with(quote) {
                self.take(quote.len());
                return Ok(Kind::Text(text::from_bytes(&value).into_owned()));
            }
            match self.rest().as_bytes() {
                [] | [b'\\'] => break,
                [b'\n', ..] if quote.len() == 1 => break,
                [b'\r', b'\n', ..] => self.position += 1,
                [b'\\', b'\\' | b'"' | b'\'' | b'\n', ..] if raw => value.extend_from_slice(self.take(2).as_bytes()),
                [b'\\', ..] if !raw => self.escape(&mut value)?,
                _ => value.extend_from_slice(self.take(1).as_bytes()),
            }
        }
        Err(SyntaxError::new("this string is not closed", start))
    }

    /// An escape that ytt does not know, such as `\d`, keeps its backslash.
    fn escape(&mut self, value: &mut Vec<u8>) -> Result<()> {
        let start = self.position;
        self.take(1);
        let rest = self.rest();
        let (byte, length) = match rest.as_bytes() {
            [b'\n', ..] => (None, 1),
            [b'\r', b'\n', ..] => (None, 2),
            [b'x', ..] => {
                let byte = rest.get(1..3).and_then(|digits| u8::from_str_radix(digits, 16).ok());
                (Some(byte.ok_or_else(|| SyntaxError::new("`\\x` needs two hexadecimal digits", start))?), 3)
            }
            [b'0'..=b'7', ..] => {
                let length = rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
                let byte = u8::from_str_radix(&rest[..length], 8);
                (Some(byte.map_err(|_| SyntaxError::new("an octal escape must be below \\400", start))?), length)
            }
            bytes => match b"abfnrtv\\'\"".iter().position(|name| bytes.first() == Some(name)) {
                Some(index) => (Some(b"\x07\x08\x0c\n\r\t\x0b\\'\""[index]), 1),
                None => (Some(b'\\'), 0),
            },
        };
        value.extend(byte);
        self.take(length);
        Ok(())
    }
}

pub fn closer(open: char) -> char {
    match open {
        '(' => ')',
        '[' => ']',
        _ => '}',
    }
}

fn unclosed(open: char, offset: usize) -> SyntaxError {
    SyntaxError::new(format!("a `{open}` is not closed"), offset)
}
