//! Puts the values that are kept in the place of the fresh ones, wherever and however a text holds them.

use std::collections::HashMap;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::{Captures, Regex};

use super::pem;
use super::spans::decode_text;

/// A shorter text can be part of another by chance, so it is replaced only where it stands alone.
const MIN_DISTINCT_BYTES: usize = 8;

static ENCODED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("[A-Za-z0-9+/]{6,}={0,2}").ok());

/// By the fresh text.
pub type Replacements = HashMap<String, String>;

pub struct Substitution<'a> {
    replacements: &'a Replacements,
    finder: Option<AhoCorasick>,
}

impl<'a> Substitution<'a> {
    pub fn new(replacements: &'a Replacements) -> Self {
        let texts = replacements.keys().filter(|text| !text.is_empty() && pem::blocks(text).next().is_none());
        Self { replacements, finder: AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(texts).ok() }
    }

    pub fn apply(&self, text: &str) -> String {
        if let Some(kept) = self.replacements.get(text) {
            return kept.clone();
        }
        let mut result = String::new();
        let mut done = 0;
        for block in pem::blocks(text) {
            result += &self.outside_blocks(&text[done..block.range.start]);
            match self.replacements.get(&block.plain()).and_then(|kept| pem::blocks(kept).next()) {
                Some(kept) => result += &kept.laid_out_like(&block),
                None => result += &text[block.range.clone()],
            }
            done = block.range.end;
        }
        result + &self.outside_blocks(&text[done..])
    }

    fn outside_blocks(&self, text: &str) -> String {
        let (Some(encoded), Some(finder)) = (&*ENCODED, &self.finder) else { return text.to_owned() };
        let text = encoded.replace_all(text, |found: &Captures<'_>| {
            match decode_text(&found[0]).filter(|_| !self.replacements.contains_key(&found[0])) {
                Some(decoded) => BASE64_STANDARD.encode(self.apply(&decoded)),
                None => found[0].to_owned(),
            }
        });
        let is_word = |character: Option<char>| character.is_some_and(char::is_alphanumeric);
        let mut result = String::new();
        finder.replace_all_with(&text, &mut result, |at, fresh, result| {
            let stands_alone =
                !is_word(text[..at.start()].chars().next_back()) && !is_word(text[at.end()..].chars().next());
            let kept = self.replacements.get(fresh).filter(|_| fresh.len() >= MIN_DISTINCT_BYTES || stands_alone);
            result.push_str(kept.map_or(fresh, String::as_str));
            true
        });
        result
    }
}
