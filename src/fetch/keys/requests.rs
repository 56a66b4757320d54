//! The keys that one render has asked for, and the answers.
//!
//! The operator's workers are shared, so none of them waits for a key: a render leaves its requests here, they are
//! answered without a worker, and it runs again.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::client::Client;
use super::secret::Keys;
use super::{aws, azure, gcp, openpgp, vault};
use crate::fetch::Fetcher;
use crate::files::{KeyRequest, MasterKey, Unwrapped, WrappedKey};
use crate::sync::locked;
use crate::yaml::{Diagnostic, Result};

/// How long a revoked credential can still open a file that it has opened.
const KEY_LIFE: Duration = Duration::from_secs(15 * 60);
const MAX_REQUESTS: usize = 1000;
/// Of all the requests of a render together.
const MAX_BYTES: usize = 16 << 20;
/// A render finds all its files at once, unless it cannot go on without one's content.
const MAX_ROUNDS: usize = 32;
/// A data key, and a share of one.
const KEY_SIZES: [usize; 2] = [32, 33];

#[derive(Default)]
pub struct Requests {
    keys: Keys,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` while it is pending.
    answers: HashMap<KeyRequest, Option<Answer>>,
    bytes: usize,
    rounds: usize,
    has_service_failed: bool,
}

#[derive(Clone)]
struct Answer {
    unwrapped: Unwrapped,
    /// Whether it is a refusal that a service had a part in.
    blames_service: bool,
}

impl Requests {
    pub fn new(keys: Keys) -> Self {
        Self { keys, state: Mutex::default() }
    }

    /// Only the command line waits here for a server.
    pub fn ask(&self, fetcher: &Fetcher, request: &KeyRequest) -> Result<Unwrapped> {
        let mut state = locked(&self.state);
        if !state.answers.contains_key(request) {
            state.admit(request)?;
            let mut answer = self.answer_at_once(fetcher, request);
            if answer.is_none() && fetcher.is_personal() {
                answer = Some(self.answer(&Client::new(fetcher, &self.keys)?, request));
            }
            state.answers.insert(request.clone(), answer);
        }
        let Some(Some(answer)) = state.answers.get(request).cloned() else { return Ok(Unwrapped::Pending) };
        state.has_service_failed |= answer.blames_service;
        Ok(match answer.unwrapped {
            Unwrapped::Refused(_) if self.keys.is_optional && !answer.blames_service => Unwrapped::Unasked,
            other => other,
        })
    }

    pub fn has_pending(&self) -> bool {
        locked(&self.state).answers.values().any(Option::is_none)
    }

    pub fn has_service_failed(&self) -> bool {
        locked(&self.state).has_service_failed
    }

    /// It waits for servers.
    pub fn answer_pending(&self, fetcher: &Fetcher) -> Result<()> {
        if !self.has_pending() {
            return Ok(());
        }
        let mut state = locked(&self.state);
        state.rounds += 1;
        if state.rounds > MAX_ROUNDS {
            let limit = format!("the render has stopped for the keys of SOPS files more than {MAX_ROUNDS} times");
            return Err(Diagnostic::error(limit));
        }
        let client = Client::new(fetcher, &self.keys).map_err(|error| error.context("spec.decryption"))?;
        for (request, answer) in state.answers.iter_mut().filter(|(_, answer)| answer.is_none()) {
            *answer = Some(self.answer(&client, request));
        }
        Ok(())
    }

    /// From the cache, or because there is nothing to try.
    fn answer_at_once(&self, fetcher: &Fetcher, request: &KeyRequest) -> Option<Answer> {
        let cached = request.groups.iter().filter_map(|group| self.cached(fetcher, group));
        let shares: Vec<_> = cached.take(request.needed).collect();
        let unwrapped = if shares.len() == request.needed {
            Unwrapped::Shares(shares)
        } else {
            let keys = request.groups.iter().flat_map(|group| without_age(group));
            Unwrapped::Refused(keys.map(|key| self.keys.lack(&key.master)).collect::<Option<_>>()?)
        };
        Some(Answer { unwrapped, blames_service: false })
    }

    fn answer(&self, client: &Client<'_>, request: &KeyRequest) -> Answer {
        let mut shares = Vec::new();
        let mut reasons = Vec::new();
        let mut blames_service = false;
        for group in &request.groups {
            let mut share = self.cached(client.fetcher, group);
            for key in without_age(group) {
                if share.is_some() {
                    break;
                }
                if let Some(lack) = self.keys.lack(&key.master) {
                    reasons.push(lack);
                    continue;
                }
                match unwrap(client, key) {
                    Ok(plain) => {
                        client.fetcher.data_keys().keep(self.cache_key(key), plain.clone(), KEY_LIFE);
                        share = Some(plain);
                    }
                    Err(error) => {
                        blames_service |= !matches!(key.master, MasterKey::Pgp { .. }) || client.check_time().is_err();
                        reasons.push(format!("{}: {}", key.master, error.message()));
                    }
                }
            }
            shares.extend(share);
            if shares.len() == request.needed {
                return Answer { unwrapped: Unwrapped::Shares(shares), blames_service: false };
            }
        }
        Answer { unwrapped: Unwrapped::Refused(reasons), blames_service }
    }

    fn cached(&self, fetcher: &Fetcher, group: &[WrappedKey]) -> Option<Vec<u8>> {
        without_age(group).find_map(|key| fetcher.data_keys().get(&self.cache_key(key)))
    }

    /// A key is shared only among those who have the very credentials that got it.
    fn cache_key(&self, key: &WrappedKey) -> String {
        let digest = Sha256::digest(postcard::to_stdvec(key).unwrap_or_default());
        format!("{} {}", self.keys.fingerprint(), hex::encode(digest))
    }
}

impl State {
    fn admit(&mut self, request: &KeyRequest) -> Result<()> {
        self.bytes += postcard::to_stdvec(request).map_or(0, |bytes| bytes.len());
        if self.answers.len() >= MAX_REQUESTS || self.bytes > MAX_BYTES {
            let limit = format!("{MAX_REQUESTS} files and {} MiB of keys", MAX_BYTES >> 20);
            return Err(Diagnostic::error(format!("the files that age does not open are past the limit of {limit}")));
        }
        Ok(())
    }
}

fn without_age(group: &[WrappedKey]) -> impl Iterator<Item = &WrappedKey> {
    group.iter().filter(|key| !matches!(key.master, MasterKey::Age { .. }))
}

fn unwrap(client: &Client<'_>, WrappedKey { master, sealed }: &WrappedKey) -> Result<Vec<u8>> {
    client.check_time()?;
    let plain = match master {
        MasterKey::Pgp { .. } => openpgp::unwrap(client.keys, sealed)?,
        MasterKey::Vault { address, engine, name } => vault::unwrap(client, address, engine, name, sealed)?,
        MasterKey::Aws { arn, role, context } => aws::unwrap(client, arn, role, context, sealed)?,
        MasterKey::Gcp { resource } => gcp::unwrap(client, resource, sealed)?,
        MasterKey::Azure { vault, name, version } => azure::unwrap(client, vault, name, version, sealed)?,
        MasterKey::Age { .. } | MasterKey::Huawei { .. } => return Err(Diagnostic::error("it is not supported")),
    };
    if KEY_SIZES.contains(&plain.len()) { Ok(plain) } else { Err(Diagnostic::error("what it holds is no data key")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fetch::Guard;

    fn request(number: usize) -> KeyRequest {
        let master = MasterKey::Pgp { fingerprint: "A".into() };
        KeyRequest { groups: vec![vec![WrappedKey { master, sealed: number.to_string() }]], needed: 1 }
    }

    fn with_key(content: &str) -> Requests {
        Requests::new(Keys::new([("a.asc".to_owned(), content.into())].into()))
    }

    #[test]
    fn a_cached_key_is_only_for_the_credentials_that_got_it() {
        let fetcher = Fetcher::guarded(Guard::default());
        fetcher.data_keys().keep(with_key("mine").cache_key(&request(0).groups[0][0]), vec![1; 32], KEY_LIFE);
        assert!(matches!(with_key("mine").ask(&fetcher, &request(0)), Ok(Unwrapped::Shares(_))));
        assert!(matches!(with_key("mine").ask(&fetcher, &request(1)), Ok(Unwrapped::Pending)));
        assert!(matches!(with_key("yours").ask(&fetcher, &request(0)), Ok(Unwrapped::Pending)));
    }

    #[test]
    fn a_render_cannot_ask_without_end() {
        let (fetcher, requests) = (Fetcher::guarded(Guard::default()), with_key(""));
        for number in 0..=MAX_ROUNDS {
            requests.ask(&fetcher, &request(number)).unwrap();
            assert_eq!(requests.answer_pending(&fetcher).is_ok(), number < MAX_ROUNDS);
        }
        for number in 0..=MAX_REQUESTS {
            assert_eq!(requests.ask(&fetcher, &request(number)).is_ok(), number < MAX_REQUESTS);
        }
    }
}
