//! Finds what a salted hash was made of, by trying what the render knows.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use bcrypt::{HashParts, Version};
use sha2::{Digest, Sha256};

use super::live::secret_values;
use crate::engine::object::Draft;
use crate::yaml::{Node, Value};

/// bcrypt reads no further.
const MAX_PASSWORD_BYTES: usize = 72;
const MAX_PASSWORDS: usize = 1000;
const MAX_SALTS: usize = 16;
/// Each takes a twentieth of a second.
const MAX_BCRYPT_TRIES: usize = 128;
const MAX_BCRYPT_TRIES_EACH: usize = 32;
const SEPARATORS: [&str; 3] = ["", ":", "$"];
const LIKELY_NAMES: [&str; 7] = ["pass", "pwd", "secret", "token", "auth", "cred", "user"];
/// Shorter hexadecimal text can be a date.
const MIN_DIGEST_DIGITS: usize = 16;

pub fn is_digest(text: &str) -> bool {
    text.len() >= MIN_DIGEST_DIGITS && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// What may have been hashed, the likeliest first.
pub fn passwords(objects: &[Draft], values: &[Node]) -> Vec<String> {
    let mut found = Vec::new();
    for node in values {
        collect(node, 0, &mut found);
    }
    let secrets = objects.iter().filter(|object| object.id.is_secret());
    found.extend(
        secrets.flat_map(|secret| secret_values(&secret.root)).map(|(key, value)| (1 + likeliness(&key), value)),
    );
    found.retain(|(_, text)| (1..=MAX_PASSWORD_BYTES).contains(&text.len()));
    found.sort_by_key(|(likeliness, _)| std::cmp::Reverse(*likeliness));
    let mut seen = HashSet::new();
    found.into_iter().map(|(_, text)| text).filter(|text| seen.insert(text.clone())).take(MAX_PASSWORDS).collect()
}

fn likeliness(name: &str) -> usize {
    let name = name.to_ascii_lowercase();
    LIKELY_NAMES.iter().position(|likely| name.contains(likely)).map_or(0, |index| LIKELY_NAMES.len() - index)
}

fn collect(node: &Node, rank: usize, found: &mut Vec<(usize, String)>) {
    match &node.value {
        Value::Null | Value::Bool(_) => {}
        Value::Seq(items) => items.iter().for_each(|item| collect(item, rank, found)),
        Value::Map(map) => {
            for (key, child) in map.iter() {
                collect(child, likeliness(&key.to_string()).max(rank.min(1)), found);
            }
        }
        scalar => found.push((rank, scalar.to_string())),
    }
}

/// The SHA-256 digests that a template is likely to make of a random text, alone or with a password.
pub struct Digests<'a>(HashMap<String, Vec<&'a str>>);

impl<'a> Digests<'a> {
    pub fn new(salts: &[&'a str], passwords: &'a [String]) -> Self {
        let mut recipes: Vec<_> = salts.iter().map(|salt| vec![*salt]).collect();
        for salt in salts.iter().take(MAX_SALTS) {
            for password in passwords {
                recipes.extend(SEPARATORS.iter().flat_map(|it| [vec![*salt, it, password], vec![password, it, salt]]));
            }
        }
        Self(
            recipes
                .into_iter()
                .map(|pieces| (sha256(&pieces.concat())[..MIN_DIGEST_DIGITS].to_owned(), pieces))
                .collect(),
        )
    }

    /// The same digest, made of what `kept` gives for each piece. It may have been cut short.
    pub fn remake(&self, digest: &str, kept: impl Fn(&str) -> String) -> Option<String> {
        let pieces = self.0.get(digest.get(..MIN_DIGEST_DIGITS)?)?;
        sha256(&pieces.iter().map(|piece| kept(piece)).collect::<String>()).get(..digest.len()).map(str::to_owned)
    }
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

#[derive(Default)]
pub struct Bcrypt {
    tries: Cell<usize>,
}

impl Bcrypt {
    pub fn password_of<'a>(&self, hash: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        for candidate in candidates.take(MAX_BCRYPT_TRIES_EACH.min(MAX_BCRYPT_TRIES - self.tries.get())) {
            self.tries.set(self.tries.get() + 1);
            if is_hash_of(hash, candidate) {
                return Some(candidate);
            }
        }
        None
    }
}

pub fn is_hash_of(hash: &str, password: &str) -> bool {
    bcrypt::verify(password, hash).unwrap_or(false)
}

/// With the salt and the cost of another hash.
pub fn hash_like(hash: &str, password: &str) -> Option<String> {
    let like: HashParts = hash.parse().ok()?;
    let made = bcrypt::hash_with_salt(password, like.get_cost(), like.get_salt_raw()).ok()?;
    Some(made.format_for_version(Version::TwoA))
}
