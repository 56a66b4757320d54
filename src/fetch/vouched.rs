//! What a render may fetch when the operator requires signatures: only commits that verified files name.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::base::Wanted;
use crate::files;
use crate::sync::locked;
use crate::yaml::{Diagnostic, Result};

const HASH_LENGTHS: [usize; 2] = [40, 64];
/// More than any kustomization names, and a bound on the memory.
const MAX_HASHES: usize = 100_000;

pub struct Vouched {
    /// The files that came from the spec or the cluster, which nobody signed.
    unsigned: BTreeSet<String>,
    hashes: Mutex<BTreeSet<Vec<u8>>>,
}

impl Vouched {
    pub fn new(unsigned: BTreeSet<String>) -> Self {
        Self { unsigned, hashes: Mutex::default() }
    }

    /// Notes the commits that a file names, if it is verified.
    pub fn note(&self, path: &str, content: &[u8]) {
        if self.unsigned.contains(&files::join(".", path)) {
            return;
        }
        let mut hashes = locked(&self.hashes);
        let words = content.split(|byte| !byte.is_ascii_hexdigit());
        let room = MAX_HASHES.saturating_sub(hashes.len());
        hashes.extend(words.filter(|word| HASH_LENGTHS.contains(&word.len())).take(room).map(<[u8]>::to_vec));
    }

    pub fn check(&self, wanted: &Wanted) -> Result<()> {
        let error = |cause: String| Diagnostic::error(format!("the operator requires signatures, and {cause}"));
        let is_named = |commit: &str| locked(&self.hashes).contains(commit.as_bytes());
        match wanted {
            Wanted::Git { reference, .. } if wanted.is_fixed() && is_named(reference) => Ok(()),
            Wanted::Git { url, .. } => {
                let name = files::name(url.trim_end_matches('/')).rsplit(['@', ':']).next().unwrap_or_default();
                let error = error(format!("no verified file names the commit of the remote base `{name}`"));
                Err(error.help("give its full hash as `?ref=` in a signed file, or make it a source with `verify`"))
            }
            Wanted::Chart(chart) => Err(error(format!("the dependency `{}` cannot be verified", chart.name))
                .help("put it into the chart's charts/ folder before that is signed")),
        }
    }
}
