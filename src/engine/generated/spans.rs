//! Where two renders of a text differ, as whole words. It is pure.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Two random texts agree in a few bytes by chance. A longer run that they share is not random.
pub const MAX_CHANCE_BYTES: usize = 3;
/// The same, for how far from its end a random text can seem to end.
pub const MAX_EDGE_BYTES: usize = 2;
/// A value with more random parts counts as one.
const MAX_SPANS: usize = 256;
const MIN_ENCODED_BYTES: usize = 8;

/// The text that this is the base64 of.
pub fn decode_text(encoded: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(encoded).ok().filter(|_| encoded.len() >= MIN_ENCODED_BYTES)?;
    String::from_utf8(bytes).ok().filter(|text| text.chars().all(|it| !it.is_control() || it.is_ascii_whitespace()))
}

/// Where two texts differ.
pub struct Span {
    pub fresh: Range<usize>,
    pub again: Range<usize>,
}

impl Span {
    /// Takes in the bytes around it, which both texts share, as far as they are of a class.
    fn widened(&self, fresh: &[u8], again: &[u8], left: fn(u8) -> bool, right: fn(u8) -> bool) -> Self {
        let before = fresh[..self.fresh.start].iter().rev().zip(again[..self.again.start].iter().rev());
        let before = before.take_while(|(own, other)| own == other && left(**own)).count();
        let after = fresh[self.fresh.end..].iter().zip(&again[self.again.end..]);
        let after = after.take_while(|(own, other)| own == other && right(**own)).count();
        let widen = |range: &Range<usize>| range.start - before..range.end + after;
        Self { fresh: widen(&self.fresh), again: widen(&self.again) }
    }
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

fn is_base64(byte: u8) -> bool {
    is_word(byte) || matches!(byte, b'+' | b'/')
}

pub fn is_in_query(byte: u8) -> bool {
    is_word(byte) || b"%+-._~".contains(&byte)
}

/// As `urlquery` writes it.
pub fn is_query_text(text: &str) -> bool {
    text.contains('%') && text.bytes().all(is_in_query)
}

pub fn is_padded_base64(byte: u8) -> bool {
    is_base64(byte) || byte == b'='
}

pub fn spans(fresh: &str, again: &str) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for span in differences(fresh.as_bytes(), again.as_bytes()) {
        match spans.last_mut() {
            Some(last)
                if span.fresh.start <= last.fresh.end + MAX_CHANCE_BYTES && !has_line_break(fresh, last, &span) =>
            {
                last.fresh.end = span.fresh.end;
                last.again.end = span.again.end;
            }
            _ => spans.push(span),
        }
    }
    let mut wide: Vec<Span> = Vec::new();
    for span in spans {
        let encoded = span.widened(fresh.as_bytes(), again.as_bytes(), is_base64, is_padded_base64);
        let span = match fresh.get(encoded.fresh.clone()).and_then(decode_text) {
            Some(_) => encoded,
            None => {
                let in_url = span.widened(fresh.as_bytes(), again.as_bytes(), is_in_query, is_in_query);
                let is_escaped = fresh.get(in_url.fresh.clone()).is_some_and(is_query_text)
                    && again.get(in_url.again.clone()).is_some_and(is_query_text);
                if is_escaped { in_url } else { span.widened(fresh.as_bytes(), again.as_bytes(), is_word, is_word) }
            }
        };
        match wide.last_mut() {
            Some(last) if span.fresh.start <= last.fresh.end => {
                last.fresh.end = span.fresh.end;
                last.again.end = span.again.end;
            }
            _ => wide.push(span),
        }
    }
    let fixed = fresh.len() - wide.iter().map(|span| span.fresh.len()).sum::<usize>();
    let is_text = |span: &Span| fresh.get(span.fresh.clone()).is_some() && again.get(span.again.clone()).is_some();
    let is_encoded = || decode_text(fresh).is_some();
    if !wide.is_empty()
        && (fixed <= MAX_EDGE_BYTES || wide.len() > MAX_SPANS || !wide.iter().all(is_text) || is_encoded())
    {
        return vec![Span { fresh: 0..fresh.len(), again: 0..again.len() }];
    }
    wide
}

fn has_line_break(text: &str, before: &Span, after: &Span) -> bool {
    text.as_bytes()[before.fresh.end..after.fresh.start].contains(&b'\n')
}

/// Byte by byte in lines of equal length, and otherwise from the first difference to the last.
fn differences(fresh: &[u8], again: &[u8]) -> Vec<Span> {
    fn lines(text: &[u8]) -> Vec<&[u8]> {
        text.split_inclusive(|byte| *byte == b'\n').collect()
    }
    let mut pairs = (lines(fresh), lines(again));
    if pairs.0.len() != pairs.1.len() {
        pairs = (vec![fresh], vec![again]);
    }
    let mut spans = Vec::new();
    let mut fresh_start = 0;
    let mut again_start = 0;
    for (fresh, again) in pairs.0.into_iter().zip(pairs.1) {
        let span = |from: usize, to_end: usize| Span {
            fresh: fresh_start + from..fresh_start + fresh.len() - to_end,
            again: again_start + from..again_start + again.len() - to_end,
        };
        if fresh.len() == again.len() {
            spans.extend(
                (0..fresh.len()).filter(|at| fresh[*at] != again[*at]).map(|at| span(at, fresh.len() - at - 1)),
            );
        } else {
            let from = shared(fresh.iter(), again.iter());
            spans.push(span(from, shared(fresh[from..].iter().rev(), again[from..].iter().rev())));
        }
        fresh_start += fresh.len();
        again_start += again.len();
    }
    spans
}

pub fn shared<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(own, other)| own == other).count()
}
