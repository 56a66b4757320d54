//! Decides what each generated field gets. It is pure.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexMap;

use super::fields::Field;
use super::hashes::{self, Bcrypt, Digests};
use super::parts::{self, Kind, Part};
use super::renewal::REGENERATE;
use super::substitute::{Replacements, Substitution};
use super::{certificate, escapes};
use crate::yaml::Diagnostic;

/// Of SHA-1, SHA-256 and SHA-512, in digits.
const DIGEST_LENGTHS: [usize; 3] = [40, 64, 128];
const AES_BLOCK_BYTES: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Policy {
    /// Also what no Secret holds.
    pub keeps_all: bool,
    /// The inputs are taken to be those that the live values were made from.
    pub is_takeover: bool,
    pub encrypts: bool,
}

pub struct Decision {
    /// One for each field.
    pub values: Vec<String>,
    pub warnings: Vec<Diagnostic>,
}

/// One generated text, wherever it stands.
struct Generated<'a> {
    part: Part,
    /// Where its live value was found, or else where it stands. A Secret's key comes before any other.
    field: &'a Field,
    is_in_secret: bool,
    is_renewed: bool,
}

struct Decider<'a> {
    all: &'a [Generated<'a>],
    passwords: &'a [String],
    policy: Policy,
    replacements: Replacements,
    warnings: Vec<Diagnostic>,
}

pub fn decide(fields: &[Field], passwords: &[String], policy: Policy) -> Decision {
    let fields = &escapes::settle(fields);
    let all = collect(fields);
    let mut decider = Decider { all: &all, passwords, policy, replacements: Replacements::new(), warnings: Vec::new() };
    decider.random_texts();
    decider.certificates();
    decider.digests();
    decider.bcrypt_hashes();
    let Decider { replacements, mut warnings, .. } = decider;

    let substitution = Substitution::new(&replacements);
    let is_kept_whole = |field: &Field| {
        let is_plain = |one: &Generated<'_>| one.part.kind == Kind::Random && one.part.fresh == field.fresh;
        let kept = replacements.get(&field.fresh);
        all.iter().any(|one| is_plain(one) && kept.is_some() && one.part.live.as_ref() == kept)
    };
    let mut values = Vec::new();
    for field in fields {
        let value = substitution.apply(&field.fresh);
        let is_but_layout = |live: &str| {
            field.fresh.contains("-----BEGIN")
                && value.split_whitespace().collect::<String>() == live.split_whitespace().collect::<String>()
        };
        let own =
            field.live.as_ref().filter(|live| (field.key.is_some() && is_kept_whole(field)) || is_but_layout(live));
        values.push(own.cloned().unwrap_or(value));
    }
    for one in all.iter().filter(|one| one.is_in_secret && !one.is_renewed && one.part.kind == Kind::Random) {
        if one.field.live.is_some() && one.part.live.is_none() && substitution.apply(&one.part.fresh) == one.part.fresh
        {
            let name = &one.field.name;
            warnings.push(Diagnostic::warning(format!(
                "{name} has a generated part that is new, or has moved too far to be found; it gets a new value"
            )));
        }
    }
    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.to_string()));
    Decision { values, warnings }
}

fn collect(fields: &[Field]) -> Vec<Generated<'_>> {
    let mut by_text = IndexMap::<String, Generated<'_>>::new();
    for field in fields {
        for part in parts::split(&field.fresh, &field.again, field.live.as_deref()) {
            let is_in_secret = field.key.is_some();
            let rank =
                |part: &Part, field: &Field| (part.live.is_some(), field.key.is_some(), part.fresh == field.fresh);
            let new = Generated { part, field, is_in_secret, is_renewed: field.is_renewed };
            let Some(known) = by_text.get_mut(&new.part.fresh) else {
                by_text.insert(new.part.fresh.clone(), new);
                continue;
            };
            known.is_in_secret |= is_in_secret;
            known.is_renewed |= field.is_renewed;
            if rank(&new.part, field) > rank(&known.part, known.field) {
                known.part = new.part;
                known.field = field;
            }
        }
    }
    by_text.into_values().collect()
}

impl<'a> Decider<'a> {
    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &'a Generated<'a>> + use<'a> {
        self.all.iter().filter(move |one| one.part.kind == kind)
    }

    /// Its live value, if it is one to keep.
    fn live(&self, one: &'a Generated<'_>) -> Option<&'a String> {
        one.part.live.as_ref().filter(|_| (one.is_in_secret || self.policy.keeps_all) && !one.is_renewed)
    }

    fn keep(&mut self, one: &'a Generated<'_>) {
        if let Some(live) = self.live(one) {
            self.replacements.insert(one.part.fresh.clone(), live.clone());
        }
    }

    fn kept(&self, text: &str) -> String {
        Substitution::new(&self.replacements).apply(text)
    }

    fn doubt(&mut self, one: &'a Generated<'_>, what: &str) {
        if one.is_in_secret && self.live(one).is_some() {
            let message =
                format!("{} keeps its live value, but it may be {what} something that has changed", one.field.name);
            let help = format!("for a new value, change the Secret's annotation {REGENERATE}");
            self.warnings.push(Diagnostic::warning(message).help(help));
        }
    }

    fn random_texts(&mut self) {
        for one in self.of_kind(Kind::Random).filter(|one| !is_digest(&one.part)) {
            self.keep(one);
            let is_in_blocks =
                |bytes: Vec<u8>| bytes.len() > AES_BLOCK_BYTES && bytes.len().is_multiple_of(AES_BLOCK_BYTES);
            if self.policy.encrypts && BASE64_STANDARD.decode(&one.part.fresh).is_ok_and(is_in_blocks) {
                self.doubt(one, "the encryption of");
            }
        }
    }

    fn certificates(&mut self) {
        let members: Vec<_> = self.of_kind(Kind::Certificate).chain(self.of_kind(Kind::Key)).collect();
        let groups = certificate::groups(&members.iter().map(|one| &one.part).collect::<Vec<_>>());
        for group in groups.iter().collect::<HashSet<_>>() {
            let of_group = || members.iter().zip(&groups).filter(|(_, own)| *own == group).map(|(one, _)| *one);
            let is_unchanged = |Generated { part, is_renewed, .. }: &Generated<'_>| match part.kind {
                Kind::Certificate => !is_renewed && certificate::is_from_same_inputs(part),
                _ => !is_renewed && part.live.is_some(),
            };
            if (self.policy.keeps_all || of_group().any(|one| one.is_in_secret)) && of_group().all(is_unchanged) {
                let kept = of_group().filter_map(|one| Some((one.part.fresh.clone(), one.part.live.clone()?)));
                self.replacements.extend(kept);
            }
        }
    }

    fn salts(&self) -> Vec<&'a str> {
        self.of_kind(Kind::Random).map(|one| one.part.fresh.as_str()).collect()
    }

    fn digests(&mut self) {
        let digests: Vec<_> = self.of_kind(Kind::Random).filter(|one| is_digest(&one.part)).collect();
        if digests.is_empty() {
            return;
        }
        let recipes = Digests::new(&self.salts(), self.passwords);
        let (made, unexplained): (Vec<_>, Vec<_>) =
            digests.into_iter().partition(|one| recipes.remake(&one.part.fresh, str::to_owned).is_some());
        for one in unexplained {
            self.keep(one);
            if DIGEST_LENGTHS.contains(&one.part.fresh.len()) {
                self.doubt(one, "a salted hash of");
            }
        }
        for one in made {
            let remade = recipes.remake(&one.part.fresh, |piece| self.kept(piece));
            self.replacements.extend(remade.map(|remade| (one.part.fresh.clone(), remade)));
        }
    }

    fn bcrypt_hashes(&mut self) {
        let bcrypt = Bcrypt::default();
        let salts = self.salts();
        for one in self.of_kind(Kind::Bcrypt) {
            let hash = &one.part.fresh;
            let random = salts.iter().copied().filter(|text| !hashes::is_digest(text));
            let Some(password) = bcrypt.password_of(hash, random.chain(self.passwords.iter().map(String::as_str)))
            else {
                if self.policy.is_takeover {
                    self.keep(one);
                    self.doubt(one, "a salted hash of");
                } else if one.is_in_secret && self.live(one).is_some() {
                    let name = &one.field.name;
                    let message = format!("{name} gets a new value: it is a salted hash, and trel cannot tell of what");
                    self.warnings.push(Diagnostic::warning(message));
                }
                continue;
            };
            let kept = self.kept(password);
            match one.part.live.as_ref().filter(|live| !one.is_renewed && hashes::is_hash_of(live, &kept)) {
                Some(live) => self.replacements.extend([(hash.clone(), live.clone())]),
                None if kept == password => {}
                None => self.replacements.extend(hashes::hash_like(hash, &kept).map(|made| (hash.clone(), made))),
            }
        }
    }
}

fn is_digest(part: &Part) -> bool {
    hashes::is_digest(&part.fresh) && hashes::is_digest(&part.again)
}
