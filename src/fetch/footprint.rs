//! What a render asked of its files, and what it was told. Only that is its input: a commit is where it came from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use smol_str::SmolStr;

use crate::engine::{Digest, Key};
use crate::files::{Entry, Files};
use crate::yaml::{Diagnostic, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Verb {
    Locate,
    Read,
    Walk,
    WalkChart,
    List,
}

/// The operator keeps a render's questions, in memory and in its state.
const MAX_PATH_BYTES: usize = 4 << 20;

/// Those about the release's own sources come first in order. It is stored as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Question {
    /// The address and reference of a remote base, whose folder is named after its commit. `path` is then within it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) base: Option<Box<(String, String)>>,
    pub(super) path: SmolStr,
    pub(super) verb: Verb,
}

/// A digest of an answer. Every failure is the same answer, since its words differ between versions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Answer([u8; 32]);

impl Answer {
    fn of<T: Serialize>(answer: Option<T>) -> Self {
        let json = serde_json::to_vec(&answer).unwrap_or_default();
        Self(Sha256::digest(json).into())
    }

    /// A path never leaves its source, so the name of the source's folder is left out.
    pub fn located(answer: &Result<Option<Entry>>) -> Self {
        let inner = |entry: &Entry| (entry.path.split_once('/').map(|(_, rest)| rest.to_owned()), entry.is_folder);
        Self::of(answer.as_ref().ok().map(|found| [found.as_ref().map(inner)]))
    }

    pub fn read(answer: &Result<Vec<u8>>) -> Self {
        Self::of(answer.as_ref().ok().map(|bytes| hex::encode(Sha256::digest(bytes))))
    }

    pub fn walked(answer: &Result<Vec<String>>) -> Self {
        Self::of(answer.as_ref().ok())
    }

    pub fn ask(files: &dyn Files, verb: Verb, path: &str) -> Self {
        match verb {
            Verb::Locate => Self::located(&files.locate(path)),
            Verb::Read => Self::read(&files.read(path)),
            Verb::Walk => Self::walked(&files.walk(path)),
            Verb::WalkChart => Self::walked(&files.walk_chart(path)),
            Verb::List => Self::walked(&files.list(path)),
        }
    }
}

/// Files by content, folder listings, and files that were sought and are absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint(pub(super) BTreeMap<Question, Answer>);

impl Footprint {
    pub fn questions(&self) -> impl Iterator<Item = &Question> {
        self.0.keys()
    }

    /// The files of the release's own sources that were read.
    pub fn files_read(&self) -> impl Iterator<Item = &str> {
        self.questions().filter(|it| it.verb == Verb::Read && it.base.is_none()).map(|it| &*it.path)
    }

    /// Refuses one that is too large to keep, and cuts it down to the limit.
    pub fn enforce_limit(&mut self) -> Result<()> {
        let mut bytes = 0;
        self.0.retain(|question, _| {
            bytes += question.path.len() + question.base.as_ref().map_or(0, |base| base.0.len() + base.1.len());
            bytes <= MAX_PATH_BYTES
        });
        if bytes > MAX_PATH_BYTES {
            let limit = MAX_PATH_BYTES >> 20;
            return Err(Diagnostic::error(format!("the paths that the render read are past the limit of {limit} MiB")));
        }
        Ok(())
    }

    /// What was asked of each source, and of each remote base by its address.
    #[cfg(feature = "cli")]
    pub(super) fn split(&self) -> BTreeMap<(Option<&str>, &str), Self> {
        let mut parts = BTreeMap::<_, Self>::new();
        for (question, answer) in &self.0 {
            let whose = match &question.base {
                Some(base) => (Some(&*base.0), ""),
                None => (None, question.path.split('/').next().unwrap_or_default()),
            };
            parts.entry(whose).or_default().0.insert(question.clone(), *answer);
        }
        parts
    }

    /// It is stored, and must come out the same in every later version.
    pub fn digest(&self, key: &Key) -> Digest {
        let parts = self.0.iter().flat_map(|(Question { base, path, verb }, answer)| {
            let (url, reference) = base.as_deref().map_or(("", ""), |(url, reference)| (url, reference));
            let verb = match verb {
                Verb::Locate => "locate",
                Verb::Read => "read",
                Verb::Walk => "walk",
                Verb::WalkChart => "walk chart",
                Verb::List => "list",
            };
            [url.as_bytes(), reference.as_bytes(), path.as_bytes(), verb.as_bytes(), &answer.0]
        });
        key.digest(parts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_past_the_limit_are_refused_and_not_kept() {
        let question =
            |number: usize| Question { base: None, path: format!("{number:01024}").into(), verb: Verb::Read };
        let of = |count| Footprint((0..count).map(|number| (question(number), Answer([0; 32]))).collect());
        let (mut fitting, mut larger) = (of(4096), of(5000));
        assert!(fitting.enforce_limit().is_ok() && larger.enforce_limit().is_err());
        assert_eq!(fitting, larger);
    }
}
