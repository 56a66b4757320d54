//! Splits a generated value into its random parts, and finds each in the live value. It is pure.

use std::sync::LazyLock;

use regex::Regex;

use super::locate::locate;
use super::pem;
use super::spans::decode_text;

static BCRYPT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$2[abxy]\$[0-9]{2}\$[./A-Za-z0-9]{53}").ok());
/// RFC 3339, and how Go prints a time.
static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?-u)\d{4}-\d\d-\d\d[T _]\d\d[:-]\d\d[:-]\d\d(\.\d+)?( [+-]\d{4} \w+( m=\+[\d.]+)?)?").ok()
});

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
    for (span, live) in locate(&fresh_rest, &again_rest, live.map(|_| &*live_rest)) {
        parts.extend(decoded(&fresh_rest[span.fresh.clone()], &again_rest[span.again.clone()], live));
    }
    parts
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

/// The text without its certificates, keys, bcrypt hashes and times, and those.
fn cut_blocks(text: &str) -> (String, Vec<(Kind, String)>) {
    let of_pem = |block: pem::Block<'_>| {
        (block.range.clone(), if block.is_certificate() { Kind::Certificate } else { Kind::Key }, block.plain())
    };
    let hashes = BCRYPT.iter().flat_map(|hash| hash.find_iter(text));
    let hashes = hashes.map(|hash| (hash.range(), Kind::Bcrypt, hash.as_str().to_owned()));
    // Two renders differ only in a time's last digits.
    let times = TIME.iter().flat_map(|time| time.find_iter(text));
    let times = times.map(|time| (time.range(), Kind::Random, time.as_str().to_owned()));
    let mut found: Vec<_> = pem::blocks(text).map(of_pem).chain(hashes).chain(times).collect();
    found.sort_by_key(|(range, ..)| range.start);
    let mut rest = String::new();
    let mut done = 0;
    for (range, ..) in &found {
        rest.extend([text.get(done..range.start).unwrap_or_default(), "<block>"]);
        done = range.end;
    }
    (rest + &text[done..], found.into_iter().map(|(_, kind, text)| (kind, text)).collect())
}
