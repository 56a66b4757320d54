//! Text that may be shown. Statuses, Events and the log take no other, so masking cannot be forgotten.

use std::fmt;
use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::Secrets;
use crate::wording::{abridged, shortened};

// It is made by a `Masker`, or from parts that cannot hold a secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Masked(String);

/// What cannot hold a secret: trel's own words, numbers, keyed digests, and what is masked already.
pub trait Harmless: fmt::Display {}

impl Harmless for &'static str {}
impl Harmless for u64 {}
impl Harmless for usize {}
impl Harmless for Masked {}

impl Masked {
    /// Masking these would only garble them, as when a secret is "1" and so is the revision.
    pub fn of(parts: &[&dyn Harmless]) -> Self {
        Self(parts.iter().map(ToString::to_string).collect())
    }

    /// Joins the first few, and counts the rest.
    pub fn abridged(items: impl IntoIterator<Item = Self>, max: usize, separator: &'static str) -> Self {
        Self(abridged(items, max, separator))
    }

    pub fn shortened(&self, max_bytes: usize) -> Self {
        Self(shortened(&self.0, max_bytes))
    }
}

impl From<&'static str> for Masked {
    fn from(text: &'static str) -> Self {
        Self(text.to_owned())
    }
}

impl Deref for Masked {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Masked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub struct Masker(Box<dyn Fn(&str) -> String + Send + Sync>);

impl Masker {
    pub fn new(secrets: &Secrets) -> Self {
        Self(Box::new(secrets.masker()))
    }

    pub fn mask(&self, text: &str) -> Masked {
        Masked(crate::yaml::text::printable(&(self.0)(text)))
    }
}
