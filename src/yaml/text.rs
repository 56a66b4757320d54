//! Helpers for text: finding lines, showing it safely, and carrying arbitrary bytes in a string.
//!
//! ytt's strings are bytes, and templates do pass binary files through them to `base64.encode`.
//! A byte that is not UTF-8 is held as one of the last 128 private-use characters.

use std::borrow::Cow;
use std::ops::Range;

const BYTE_BASE: u32 = 0x10_FF00;

/// The line that holds `offset`, without its line break. `None` if that is more than `reach` bytes away on either
/// side: a file can be one line, and each of many warnings would search all of it.
pub fn line_around(text: &str, offset: usize, reach: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let offset = offset.min(bytes.len());
    let first = offset.saturating_sub(reach);
    let last = bytes.len().min(offset + reach);
    let start = memchr::memrchr(b'\n', &bytes[first..offset]).map(|newline| first + newline + 1);
    let end = memchr::memchr2(b'\n', b'\r', &bytes[offset..last]).map(|newline| offset + newline);
    Some(start.or((first == 0).then_some(0))?..end.or((last == bytes.len()).then_some(last))?)
}

/// Text that [`to_bytes`] turns back into exactly these bytes.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(BYTE_BASE + u32::from(byte))));
    }
    Cow::Owned(text)
}

/// The byte that this character stands for, if it stands for one.
pub fn held_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(BYTE_BASE)?).ok().filter(|byte| !byte.is_ascii())
}

pub fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() || !text.chars().any(|character| held_byte(character).is_some()) {
        return Cow::Borrowed(text.as_bytes());
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match held_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Cow::Owned(bytes)
}

/// The text with every control character escaped, apart from tabs and line ends, so that it cannot steer a terminal.
///
/// The escapes are those of JSON, so JSON keeps its meaning.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\r' if characters.peek() == Some(&'\n') => {}
            '\n' | '\t' => shown.push(character),
            _ if character.is_control() => shown += &format!("\\u{:04x}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
}
