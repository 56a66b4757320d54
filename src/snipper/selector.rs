//! The grammar of a selector: segments between colons, and a final `+` to append.

use std::fmt;
use std::str::FromStr;

use crate::yaml::Node;
use crate::yaml::syntax::MAX_DEPTH;

pub struct Selector {
    pub segments: Vec<Segment>,
    pub appends: bool,
}

#[derive(Debug, PartialEq)]
pub enum Segment {
    Key(String),
    EveryKey,
    EveryItem,
    Index(usize),
    Where { key: String, value: String },
}

impl Segment {
    pub fn picks(&self, index: usize, item: &Node) -> bool {
        match self {
            Self::Index(wanted) => *wanted == index,
            Self::Where { key, value } => {
                item.get(key).is_some_and(|field| field.is_scalar() && field.to_string() == *value)
            }
            _ => true,
        }
    }
}

/// A character, and whether a backslash before it made it literal.
type Symbol = (char, bool);

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut symbols: Vec<Symbol> = Vec::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            symbols.push(if character == '\\' {
                (characters.next().ok_or("it ends in a backslash")?, true)
            } else {
                (character, false)
            });
        }
        let appends = symbols.pop_if(|last| *last == ('+', false)).is_some();
        // A colon in brackets is part of the value, as in [image=alpine:3].
        let mut in_brackets = false;
        let mut at_start = true;
        let is_separator = |symbol: &Symbol| {
            in_brackets = (in_brackets || (at_start && *symbol == ('[', false))) && *symbol != (']', false);
            at_start = !in_brackets && *symbol == (':', false);
            at_start
        };
        let segments = symbols.split(is_separator).map(segment).collect::<Result<Vec<_>, _>>()?;
        if segments.len() > MAX_DEPTH {
            return Err(format!("it has more than {MAX_DEPTH} segments"));
        }
        Ok(Self { segments, appends })
    }
}

fn segment(symbols: &[Symbol]) -> Result<Segment, String> {
    let text = |symbols: &[Symbol]| symbols.iter().map(|(character, _)| character).collect::<String>();
    match symbols {
        [] => Err("a segment is empty; write `\\:` for a colon in a key".to_owned()),
        [('*', false)] => Ok(Segment::EveryKey),
        [('[', false), (']', false)] => Ok(Segment::EveryItem),
        [('[', false), inside @ .., (']', false)] => match inside.iter().position(|symbol| *symbol == ('=', false)) {
            Some(equals @ 1..) => {
                Ok(Segment::Where { key: text(&inside[..equals]), value: text(&inside[equals + 1..]) })
            }
            _ => text(inside)
                .parse()
                .map(Segment::Index)
                .map_err(|_| format!("`{}` is neither an index from 0 nor key=value", text(symbols))),
        },
        [('[', false), ..] => Err(format!("`{}` must end in `]`", text(symbols))),
        [.., (']', false)] if symbols.contains(&('[', false)) => {
            Err(format!("`{}` needs a colon before its `[`", text(symbols)))
        }
        key => Ok(Segment::Key(text(key))),
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => f.write_str(key),
            Self::EveryKey => f.write_str("*"),
            Self::EveryItem => f.write_str("[]"),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Where { key, value } => write!(f, "[{key}={value}]"),
        }
    }
}
