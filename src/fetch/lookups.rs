//! Remembers where references pointed, so that releases on one repository share one check.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::engine::Fields;
use crate::sync::locked;
use crate::yaml::Result;

const MOST_LOOKUPS: usize = 4096;

/// One version of a remote source. It holds no credentials, and is stored as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// A commit, or `sha256:` and the digest of a manifest or a download.
    pub digest: String,
    /// The branch, tag or version that led to it.
    pub label: Option<String>,
    /// Where it is, if the spec does not say.
    pub url: Option<String>,
    /// The download itself, in base64, where the server cannot be relied on to keep it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Arc<str>>,
}

impl Pin {
    pub(super) fn new(label: Option<&str>, digest: &str) -> Self {
        Self { digest: digest.to_owned(), label: label.map(str::to_owned), url: None, content: None }
    }

    pub fn fields(&self) -> Fields {
        let Self { digest, label, url, content: _ } = self;
        Fields::default().with("digest", digest).with("label", label).with("url", url)
    }

    /// The reverse of [`Self::revision`].
    pub fn of_revision(revision: &str) -> Self {
        revision
            .rsplit_once('@')
            .map_or_else(|| Self::new(None, revision), |(label, digest)| Self::new(Some(label), digest))
    }

    /// As the status shows it.
    pub fn revision(&self) -> String {
        self.label.as_ref().map_or_else(|| self.digest.clone(), |label| format!("{label}@{}", self.digest))
    }
}

#[derive(Clone)]
pub struct Found {
    pub pin: Pin,
    /// The header with which a web server can be asked whether this still holds.
    pub condition: Option<(&'static str, String)>,
}

impl From<Pin> for Found {
    fn from(pin: Pin) -> Self {
        Self { pin, condition: None }
    }
}

#[derive(Default)]
struct Slot {
    /// With the time at which the server was asked.
    answer: Option<(Instant, Result<Pin>)>,
    last_found: Option<Found>,
}

/// The slot that was used last comes last.
#[derive(Default)]
pub struct Lookups(Mutex<IndexMap<String, Arc<Mutex<Slot>>>>);

impl Lookups {
    /// An answer that was asked for at or after `since`, and when that was. `ask` gets what it found the last time.
    ///
    /// `key` must name the question and everything that grants access to its answer.
    pub fn get(
        &self,
        key: String,
        since: Instant,
        ask: impl FnOnce(Option<&Found>) -> Result<Found>,
    ) -> (Instant, Result<Pin>) {
        let slot = {
            let mut slots = locked(&self.0);
            let slot = slots.shift_remove(&key).unwrap_or_default();
            if slots.len() == MOST_LOOKUPS {
                slots.shift_remove_index(0);
            }
            slots.insert(key, slot.clone());
            slot
        };
        let mut slot = locked(&slot);
        if let Some(answer) = slot.answer.as_ref().filter(|(asked, _)| *asked >= since) {
            return answer.clone();
        }
        let asked = Instant::now();
        let result = ask(slot.last_found.as_ref()).map(|found| slot.last_found.insert(found).pin.clone());
        slot.answer.insert((asked, result)).clone()
    }
}
