//! Splits a generated value into its random parts, and finds each in the live value. It is pure.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;

use super::pem;

/// Two random texts agree in a few bytes by chance. A longer run that they share is not random.
const MAX_CHANCE_BYTES: usize = 3;
/// The same, for how far from its end a random text can seem to end.
const MAX_EDGE_BYTES: usize = 2;
const MAX_CONTEXT_BYTES: usize = 64;
/// A value with more random parts counts as one.
const MAX_SPANS: usize = 256;
const MIN_ENCODED_BYTES: usize = 8;

static BCRYPT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$2[abxy]\$[0-9]{2}\$[./A-Za-z0-9]{53}").ok());

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Certificate,
    Key,
    Bcrypt,
    Random,
}

/// It holds secrets, so it cannot be printed.
#[derive(Clone)]
pub struct Part {
    pub kind: Kind,
    pub fresh: String,
    pub again: String,
    pub live: Option<String>,
}

pub fn split(fresh: &str, again: &str, live: Option<&str>) -> Vec<Part> {
    let (fresh_rest, fresh_blocks) = cut_blocks(fresh);
    let (again_rest, again_blocks) = cut_blocks(again);
    let (live_rest, mut live_blocks) = cut_blocks(live.unwrap_or_default());
    let mut parts = Vec::new();
    for ((kind, fresh), (_, again)) in fresh_blocks.into_iter().zip(again_blocks) {
        let live = live_blocks.iter().position(|(own, _)| *own == kind).map(|index| live_blocks.remove(index).1);
        if fresh != again {
            parts.push(Part { kind, fresh, again, live });
        }
    }
    let mut spans = spans(&fresh_rest, &again_rest);
    take_in_edges(&mut spans, &fresh_rest, &again_rest, &live_rest);
    let in_live = find_all(&fresh_rest, &spans, live.map(|_| &*live_rest));
    for (span, live) in spans.iter().zip(in_live) {
        parts.extend(decoded(&fresh_rest[span.fresh.clone()], &again_rest[span.again.clone()], live));
    }
    parts
}

/// The text that this is the base64 of.
pub fn decode_text(encoded: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(encoded).ok().filter(|_| encoded.len() >= MIN_ENCODED_BYTES)?;
    String::from_utf8(bytes).ok().filter(|text| text.chars().all(|it| !it.is_control() || it.is_ascii_whitespace()))
}

/// base64 can hide a certificate, or a user's name beside a password.
fn decoded(fresh: &str, again: &str, live: Option<&str>) -> Vec<Part> {
    let whole = Part { kind: Kind::Random, fresh: fresh.into(), again: again.into(), live: live.map(Into::into) };
    let Some((fresh, again)) = decode_text(fresh).zip(decode_text(again)) else { return vec![whole] };
    let mut inner = split(&fresh, &again, live.and_then(decode_text).as_deref());
    if matches!(&inner[..], [only] if only.kind == Kind::Random && only.fresh == fresh) {
        inner.push(whole);
    }
    inner
}

/// The text without its certificates, keys and bcrypt hashes, and those.
fn cut_blocks(text: &str) -> (String, Vec<(Kind, String)>) {
    let of_pem = |block: pem::Block<'_>| {
        (block.range.clone(), if block.is_certificate() { Kind::Certificate } else { Kind::Key }, block.plain())
    };
    let hashes = BCRYPT.iter().flat_map(|hash| hash.find_iter(text));
    let hashes = hashes.map(|hash| (hash.range(), Kind::Bcrypt, hash.as_str().to_owned()));
    let mut found: Vec<_> = pem::blocks(text).map(of_pem).chain(hashes).collect();
    found.sort_by_key(|(range, ..)| range.start);
    let mut rest = String::new();
    let mut done = 0;
    for (range, ..) in &found {
        rest.extend([text.get(done..range.start).unwrap_or_default(), "<block>"]);
        done = range.end;
    }
    (rest + &text[done..], found.into_iter().map(|(_, kind, text)| (kind, text)).collect())
}

/// Where two texts differ.
struct Span {
    fresh: Range<usize>,
    again: Range<usize>,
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

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

fn is_base64(byte: u8) -> bool {
    is_word(byte) || matches!(byte, b'+' | b'/')
}

fn is_padded_base64(byte: u8) -> bool {
    is_base64(byte) || byte == b'='
}

fn spans(fresh: &str, again: &str) -> Vec<Span> {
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
            None => span.widened(fresh.as_bytes(), again.as_bytes(), is_word, is_word),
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

fn shared<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(own, other)| own == other).count()
}

/// Where two renders agree by chance in a random text's first or last bytes, the live value shows it as a third.
fn take_in_edges(spans: &mut Vec<Span>, fresh: &str, again: &str, live: &str) {
    if fresh.len() != again.len() || fresh.len() != live.len() {
        return;
    }
    let mut wider: Vec<_> = spans.iter().map(|span| span.fresh.clone()).collect();
    let mut next = 0;
    for at in (0..fresh.len()).filter(|at| fresh.as_bytes()[*at] != live.as_bytes()[*at]) {
        while spans.get(next).is_some_and(|span| span.fresh.end + MAX_EDGE_BYTES <= at) {
            next += 1;
        }
        if spans.get(next).is_none_or(|span| at + MAX_EDGE_BYTES < span.fresh.start) {
            return;
        }
        wider[next] = wider[next].start.min(at)..wider[next].end.max(at + 1);
    }
    let is_text = |range: &Range<usize>| [fresh, again].iter().all(|text| text.get(range.clone()).is_some());
    if wider.iter().all(is_text) && wider.is_sorted_by(|one, other| one.end <= other.start) {
        *spans = wider.into_iter().map(|range| Span { fresh: range.clone(), again: range }).collect();
    }
}

/// What stands in `live` in the place of each span.
fn find_all<'a>(fresh: &str, spans: &[Span], live: Option<&'a str>) -> Vec<Option<&'a str>> {
    let Some(live) = live else { return vec![None; spans.len()] };
    if matches!(spans, [only] if only.fresh.len() == fresh.len()) {
        return vec![Some(live)];
    }
    let without_spans = |text: &str| {
        let ends = [0].into_iter().chain(spans.iter().map(|span| span.fresh.end));
        let starts = spans.iter().map(|span| span.fresh.start).chain([text.len()]);
        ends.zip(starts).map(|(from, to)| text.get(from..to).map(str::to_owned)).collect::<Vec<_>>()
    };
    if fresh.len() == live.len() && without_spans(fresh) == without_spans(live) {
        return spans.iter().map(|span| live.get(span.fresh.clone())).collect();
    }
    let mut places = Vec::new();
    for (index, span) in spans.iter().enumerate() {
        let start = index.checked_sub(1).map_or(0, |before| spans[before].fresh.end);
        let end = spans.get(index + 1).map_or(fresh.len(), |after| after.fresh.start);
        places.extend(places_of(fresh, span.fresh.clone(), start..end, live).map(|(score, at)| (score, index, at)));
    }
    places.sort_by_key(|(score, index, at)| (std::cmp::Reverse(*score), *index, at.start));
    let mut found = vec![None; spans.len()];
    let mut taken: Vec<Range<usize>> = Vec::new();
    for (_, index, at) in places {
        let is_free = || taken.iter().all(|other| other.end <= at.start || at.end <= other.start);
        // What the new text has too is not random.
        if found[index].is_none() && is_free() && (at.len() <= MAX_CHANCE_BYTES || !fresh.contains(&live[at.clone()])) {
            found[index] = Some(&live[at.clone()]);
            taken.push(at);
        }
    }
    found
}

/// The places in `live` that look like the span's, each with how many of the bytes around it agree.
fn places_of(
    fresh: &str,
    span: Range<usize>,
    context: Range<usize>,
    live: &str,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    let before = &fresh.as_bytes()[context.start..span.start];
    let after = &fresh.as_bytes()[span.end..context.end];
    let is_encoded = decode_text(&fresh[span.clone()]).is_some();
    let is_one_word = fresh[span.clone()].bytes().all(is_word);
    let bytes = live.as_bytes();
    // Punctuation can be a random text's own last byte, so one byte does not show where that ends.
    let enough = if is_one_word || is_encoded { 1 } else { MAX_EDGE_BYTES };
    (0..live.len()).filter_map(move |start| {
        let left = shared(bytes[..start].iter().rev(), before.iter().rev().take(MAX_CONTEXT_BYTES));
        if left < enough.min(before.len()) || (before.is_empty() && start > 0 && is_word(bytes[start - 1])) {
            return None;
        }
        let run = || bytes[start..].iter().take_while(|byte| is_padded_base64(**byte)).count();
        let end = start + if is_encoded { run() } else { span.len() };
        let text = live.get(start..end).filter(|text| !text.is_empty())?;
        let right = shared(bytes[end..].iter(), after.iter().take(MAX_CONTEXT_BYTES));
        let ends_well = right >= enough.min(after.len()) && !bytes.get(end).is_some_and(|next| is_word(*next));
        let has_shape = !text.contains('\n') && (!is_one_word || is_encoded || text.bytes().all(is_word));
        (ends_well && has_shape).then_some((left + right, start..end))
    })
}
