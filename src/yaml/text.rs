//! Helpers for text: finding lines, and carrying arbitrary bytes in a string.
//!
//! ytt's strings are bytes, and templates do pass binary files through them to `base64.encode`.
//! A byte that is not UTF-8 is held as one of the last 128 private-use characters.

use std::borrow::Cow;
use std::ops::Range;

const BYTE_BASE: u32 = 0x10_FF00;

/// The line that holds `offset`, without its line break.
pub fn line_around(text: &str, offset: usize) -> Range<usize> {
    let bytes = text.as_bytes();
    let (before, after) = bytes.split_at(offset.min(bytes.len()));
    let start = before.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
    let end = before.len() + after.iter().position(|&byte| matches!(byte, b'\n' | b'\r')).unwrap_or(after.len());
    start..end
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
