//! The operator's key, and a subkey of it for each purpose whose digests are published.
//!
//! Whoever can steer what is digested, and see the result, learns the digest of that text for every purpose that
//! shares the key. So only checksums and generated values, which cannot change, are shown under the key itself.

use crate::apply::Digest;
use crate::engine::Key;

#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Render,
    Plan,
    HookRun,
    Blob,
    Snapshot,
    Pin,
}

#[derive(Clone)]
pub struct Keys(Key);

impl Keys {
    pub fn new(root: Key) -> Self {
        Self(root)
    }

    /// For checksums, generated values, and digests that never leave the stored state.
    pub fn root(&self) -> &Key {
        &self.0
    }

    pub fn of(&self, purpose: Purpose) -> Key {
        self.0.subkey(match purpose {
            Purpose::Render => "render",
            Purpose::Plan => "plan",
            Purpose::HookRun => "hook run",
            Purpose::Blob => "blob",
            Purpose::Snapshot => "snapshot",
            Purpose::Pin => "pin",
        })
    }

    /// Differs between installations, and stays for as long as the key does.
    pub fn hub_name(&self) -> String {
        Digest::of(&self.0.subkey("hub"), ["name"]).to_string().chars().take(10).collect()
    }

    /// The digest under the purpose's subkey, unless the first release has `issued` the one under the key itself.
    pub fn issue<'a>(
        &self,
        purpose: Purpose,
        parts: &[impl AsRef<[u8]>],
        issued: impl IntoIterator<Item = &'a str>,
    ) -> Digest {
        let first = Digest::of(&self.0, parts);
        if issued.into_iter().any(|known| self.is_same(known, first)) {
            first
        } else {
            Digest::of(&self.of(purpose), parts)
        }
    }

    /// Digests of the two are compared, so that the time it takes says nothing about the right one.
    pub fn is_same(&self, text: &str, digest: Digest) -> bool {
        self.0.digest([text]) == self.0.digest([digest.to_string()])
    }
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Seals and the digests of renders are stored, so these must never be regenerated.
    #[test]
    fn each_purpose_has_a_key_of_its_own_that_never_changes() {
        use Purpose::*;
        let keys = Keys::new(Key::new("test"));
        let digests = [Render, Plan, HookRun, Blob, Snapshot, Pin].map(|purpose| keys.issue(purpose, &["a"], []));
        assert_eq!(HashSet::<_>::from_iter(digests.into_iter().chain([Digest::of(keys.root(), ["a"])])).len(), 7);
        assert_eq!(Digest::of(keys.root(), digests).to_string(), "9f618fe6a2fc5cdc74d4f0e8");
    }

    #[test]
    fn what_the_first_release_issued_stays_as_it_is() {
        let keys = Keys::new(Key::new("test"));
        let first = Digest::of(keys.root(), ["a"]);
        assert_eq!(keys.issue(Purpose::Plan, &["a"], ["other", &*first.to_string()]), first);
        assert_ne!(keys.issue(Purpose::Plan, &["b"], [&*first.to_string()]), Digest::of(keys.root(), ["b"]));
    }
}
