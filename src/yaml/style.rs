//! The least quoting with which a text reads back as the same string.

use super::Flavor;
use super::scalar::{resembles_time, resolve_non_string};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

impl Style {
    pub fn of(text: &str) -> Self {
        let found = match text.is_ascii() {
            true => features(text.as_bytes()),
            false => features(&text.chars().map(stand_in).collect::<Vec<_>>()),
        };
        if found & NEEDS_ESCAPES != 0 {
            return Self::Double;
        }
        if found & NEWLINE != 0 {
            return if text.ends_with(' ') { Self::Double } else { Self::Literal };
        }
        if found & SPACE_AFTER_BREAK != 0 || resolve_non_string(text, Flavor::Kubectl).is_some() || resembles_time(text)
        {
            return Self::Double;
        }
        let looks_like_syntax = match text.as_bytes() {
            [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
            [.., b' ' | b':'] | [] => true,
            [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
        };
        if found & NEEDS_QUOTES != 0 || looks_like_syntax { Self::Single } else { Self::Plain }
    }
}

pub fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{d7ff}' | '\u{e000}'..='\u{fffd}') && character != '\u{feff}'
}

const NEEDS_ESCAPES: u8 = 1;
const NEWLINE: u8 = 2;
const SPACE_AFTER_BREAK: u8 = 4;
const NEEDS_QUOTES: u8 = 8;

/// Stands for U+2028 and U+2029, the printable breaks outside ASCII.
const SEPARATOR: u8 = 0x80;

/// A byte that has the same effect on the style.
fn stand_in(character: char) -> u8 {
    match character {
        _ if !is_printable(character) => 0,
        _ if character.is_ascii() => character as u8,
        _ if is_break(character) => SEPARATOR,
        _ => b'x',
    }
}

/// It has no branches, so that the compiler can look at many bytes at once.
fn features(bytes: &[u8]) -> u8 {
    let of_pair = |previous: u8, byte: u8| {
        let is_break = (byte == b'\n') | (byte == SEPARATOR);
        let is_unprintable = !is_break & !(b' '..=b'~').contains(&byte);
        let is_indicator = ((previous == b':') & (byte == b' ')) | ((previous == b' ') & (byte == b'#'));
        (u8::from(is_unprintable | ((previous == b' ') & is_break)) * NEEDS_ESCAPES)
            | (u8::from(byte == b'\n') * NEWLINE)
            | (u8::from((previous == SEPARATOR) & (byte == b' ')) * SPACE_AFTER_BREAK)
            | (u8::from(is_indicator | is_break) * NEEDS_QUOTES)
    };
    let Some((first, others)) = bytes.split_first() else { return 0 };
    bytes.iter().zip(others).fold(of_pair(b'x', *first), |found, (previous, byte)| found | of_pair(*previous, *byte))
}
