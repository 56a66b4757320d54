//! Remembers where references pointed, so that releases on one repository share one check.

use std::convert::Infallible;
use std::hash::RandomState;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use quick_cache::{Lifecycle, UnitWeighter};
use serde::{Deserialize, Serialize};

use crate::engine::Fields;
use crate::sync::locked;
use crate::yaml::Result;

const MAX_LOOKUPS: usize = 4096;

/// One version of a remote source. It holds no credentials, and is stored as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// A commit, or `sha256:` and the digest of a manifest or a download.
    pub digest: String,
    /// The branch, tag or version that led to it.
    pub label: Option<String>,
    /// Where it is, if the spec does not say.
    pub url: Option<String>,
    /// The download itself or a signed tag, in base64, where the server cannot be relied on to keep it.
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

/// What a server said about a reference.
#[derive(Clone)]
pub struct Lookup {
    pub pin: Pin,
    /// The header with which a web server can be asked whether this still holds.
    pub condition: Option<(&'static str, String)>,
}

impl From<Pin> for Lookup {
    fn from(pin: Pin) -> Self {
        Self { pin, condition: None }
    }
}

#[derive(Default)]
struct Slot {
    /// With the time at which the server was asked.
    answer: Option<(Instant, Result<Pin>)>,
    last_found: Option<Lookup>,
}

/// Keeps a slot while anyone holds it, so that those who come later wait for the same answer.
#[derive(Clone)]
struct PinInUse;

impl Lifecycle<String, Arc<Mutex<Slot>>> for PinInUse {
    type RequestState = ();

    fn is_pinned(&self, _: &String, slot: &Arc<Mutex<Slot>>) -> bool {
        Arc::strong_count(slot) > 1
    }
}

pub struct Lookups(quick_cache::sync::Cache<String, Arc<Mutex<Slot>>, UnitWeighter, RandomState, PinInUse>);

impl Default for Lookups {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::with(
            MAX_LOOKUPS,
            MAX_LOOKUPS as u64,
            UnitWeighter,
            RandomState::new(),
            PinInUse,
        ))
    }
}

impl Lookups {
    /// An answer that was asked for at or after `since`, and when that was. `ask` gets what it found the last time.
    ///
    /// `key` must name the question and everything that grants access to its answer.
    pub fn get(
        &self,
        key: String,
        since: Instant,
        ask: impl FnOnce(Option<&Lookup>) -> Result<Lookup>,
    ) -> (Instant, Result<Pin>) {
        let Ok(slot) = self.0.get_or_insert_with(&key, || Ok::<_, Infallible>(Arc::default()));
        let mut slot = locked(&slot);
        if let Some(answer) = slot.answer.as_ref().filter(|(asked, _)| *asked >= since) {
            return answer.clone();
        }
        let asked = Instant::now();
        let result = ask(slot.last_found.as_ref()).map(|found| slot.last_found.insert(found).pin.clone());
        slot.answer.insert((asked, result)).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_shared_however_many_other_questions_come_while_it_is_awaited() {
        let lookups = Lookups::default();
        let start = Instant::now();
        let answer = |digest: &str| Ok(Pin::new(None, digest).into());
        let ask_others = |round: &str| {
            for number in 0..2 * MAX_LOOKUPS {
                lookups.get(format!("{round} {number}"), start, |_| answer("other")).1.unwrap();
            }
        };
        ask_others("before");
        let (_, first) = lookups.get("slow".into(), start, |_| {
            ask_others("during");
            answer("first")
        });
        let (_, second) = lookups.get("slow".into(), start, |_| answer("second"));
        assert_eq!(first.unwrap(), second.unwrap());
        assert!(lookups.0.len() <= MAX_LOOKUPS);
    }
}
