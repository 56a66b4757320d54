//! Finds what stands in a live text in the place of each random part. It is pure.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::spans::{
    MAX_CHANCE_BYTES, MAX_EDGE_BYTES, Span, decode_text, is_in_query, is_padded_base64, is_query_text, is_word, shared,
    spans,
};

const MAX_CONTEXT_BYTES: usize = 64;
const LONGEST_ESCAPE: usize = r"\u003c".len();

static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\\?u00[0-9a-f]{2}|%[0-9A-F]{2}|\\").ok());

pub fn locate<'a>(fresh: &str, again: &str, live: Option<&'a str>) -> Vec<(Span, Option<&'a str>)> {
    let mut spans = spans(fresh, again);
    take_in_edges(&mut spans, fresh, again, live.unwrap_or_default());
    let mut in_live = find_all(fresh, &spans, live);
    if let (Some(first), Some(last), Some(live)) = (spans.first(), spans.last(), live) {
        // Two escaped texts can agree by chance for longer than others, so the spans may be parts of one.
        let mut all = Span { fresh: first.fresh.start..last.fresh.end, again: first.again.start..last.again.end };
        let is_escaped = all.fresh.len() != all.again.len() || fresh[all.fresh.clone()].contains(['%', '\\', '\'']);
        if (is_escaped || in_live == [None])
            && let Some(found) = between_fixed_texts(&mut all, fresh, again, live)
        {
            (spans, in_live) = (vec![all], vec![Some(found)]);
        }
    }
    spans.into_iter().zip(in_live).collect()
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

/// Escaping gives a random text any length. If the text around the only one is unchanged, it is what lies between.
/// Its quotes can differ too, and so can a mark at its edge in which two renders agree by chance.
fn between_fixed_texts<'a>(span: &mut Span, fresh: &str, again: &str, live: &'a str) -> Option<&'a str> {
    let [own, other] = [&fresh[span.fresh.clone()], &again[span.again.clone()]].map(without_escapes);
    let runs: HashSet<_> = own.as_bytes().windows(MAX_CHANCE_BYTES + 1).collect();
    // There is fixed text within it, which may have changed.
    if other.as_bytes().windows(MAX_CHANCE_BYTES + 1).any(|run| runs.contains(run)) {
        return None;
    }
    let is_edge = |range: Range<usize>| {
        let edge = fresh.get(range).map(without_escapes);
        edge.is_some_and(|edge| edge.len() <= MAX_EDGE_BYTES && !edge.bytes().any(is_word))
    };
    let (from, to) = (span.fresh.start, span.fresh.end);
    let befores = (0..=LONGEST_ESCAPE.min(from).min(span.again.start)).filter(|bytes| is_edge(from - bytes..from));
    let afters = (0..=LONGEST_ESCAPE.min(again.len() - span.again.end)).filter(|bytes| is_edge(to..to + bytes));
    for (before, after) in befores.flat_map(|before| afters.clone().map(move |after| (before, after))) {
        let [start, end] = [fresh.get(..span.fresh.start - before)?, fresh.get(span.fresh.end + after..)?];
        let Some(found) = live.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) else { continue };
        // Otherwise the inputs have taken some text away beside it.
        let is_alike =
            if [&fresh[span.fresh.clone()], &again[span.again.clone()]].iter().all(|it| it.bytes().all(is_word)) {
                found.len() == span.fresh.len()
            } else {
                !found.contains('\n') && (span.fresh.len() / 3..=span.fresh.len() * 3).contains(&found.len())
            };
        if found.is_empty() || !is_alike {
            return None;
        }
        let widen = |range: &Range<usize>| range.start - before..range.end + after;
        *span = Span { fresh: widen(&span.fresh), again: widen(&span.again) };
        return Some(found);
    }
    None
}

fn without_escapes(text: &str) -> Cow<'_, str> {
    ESCAPE.as_ref().map_or(text.into(), |escape| escape.replace_all(text, ""))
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
    let is_escaped = is_query_text(&fresh[span.clone()]);
    let bytes = live.as_bytes();
    // Punctuation can be a random text's own last byte, so one byte does not show where that ends.
    let enough = if is_one_word || is_encoded || is_escaped { 1 } else { MAX_EDGE_BYTES };
    (0..live.len()).filter_map(move |start| {
        let left = shared(bytes[..start].iter().rev(), before.iter().rev().take(MAX_CONTEXT_BYTES));
        if left < enough.min(before.len()) || (before.is_empty() && start > 0 && is_word(bytes[start - 1])) {
            return None;
        }
        let run = || bytes[start..].iter().take_while(|byte| is_padded_base64(**byte)).count();
        let in_query = || bytes[start..].iter().take_while(|byte| is_in_query(**byte)).count();
        let end = start
            + if is_encoded {
                run()
            } else if is_escaped {
                in_query()
            } else {
                span.len()
            };
        let text = live.get(start..end).filter(|text| !text.is_empty())?;
        let right = shared(bytes[end..].iter(), after.iter().take(MAX_CONTEXT_BYTES));
        let ends_well = right >= enough.min(after.len()) && !bytes.get(end).is_some_and(|next| is_word(*next));
        let has_shape = !text.contains('\n') && (!is_one_word || is_encoded || text.bytes().all(is_word));
        (ends_well && has_shape).then_some((left + right, start..end))
    })
}
