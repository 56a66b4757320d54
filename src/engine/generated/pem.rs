//! Certificates and keys in a text, where they may be indented, or have their line breaks escaped.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;

const LINE_LENGTH: usize = 64;

static BLOCK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"-----BEGIN ([A-Z0-9 ]+)-----((?:[ \t\r\n]|\\n)*)([A-Za-z0-9+/= \t\r\n\\]+)-----END [A-Z0-9 ]+-----")
        .ok()
});

pub struct Block<'a> {
    pub range: Range<usize>,
    pub label: &'a str,
    line_break: &'a str,
    body: &'a str,
}

pub fn blocks(text: &str) -> impl Iterator<Item = Block<'_>> {
    BLOCK.iter().flat_map(|block| block.captures_iter(text)).map(|found| {
        let (_, [label, line_break, body]) = found.extract();
        Block { range: found.get_match().range(), label, line_break, body }
    })
}

impl Block<'_> {
    pub fn is_certificate(&self) -> bool {
        self.label == "CERTIFICATE"
    }

    pub fn der(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(self.digits()).unwrap_or_default()
    }

    /// It is the same however the block is laid out.
    pub fn plain(&self) -> String {
        self.with_line_break("\n")
    }

    pub fn laid_out_like(&self, other: &Block<'_>) -> String {
        self.with_line_break(other.line_break)
    }

    fn digits(&self) -> String {
        self.body.replace("\\n", "").split_whitespace().collect()
    }

    fn with_line_break(&self, line_break: &str) -> String {
        let digits = self.digits();
        let mut lines = vec![format!("-----BEGIN {}-----", self.label)];
        lines.extend(digits.as_bytes().chunks(LINE_LENGTH).map(|line| String::from_utf8_lossy(line).into_owned()));
        lines.push(format!("-----END {}-----", self.label));
        lines.join(line_break)
    }
}
