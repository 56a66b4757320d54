//! Keyed digests. Without the key, a digest of a password cannot be used to test guesses.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

const OFFLINE_KEY: &str = "trel offline";

/// The operator's secret key. It cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Key(Vec<u8>);

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest([u8; 32]);

impl Key {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    /// The key of a render with no cluster. It is fixed, so that the result is the same everywhere.
    pub fn offline() -> Self {
        Self::new(OFFLINE_KEY)
    }

    pub fn is_offline(&self) -> bool {
        self.0 == OFFLINE_KEY.as_bytes()
    }

    /// HMAC-SHA-256 of the parts, each after its length as eight big-endian bytes so that none can run into the next.
    pub fn digest(&self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
        let mut mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        for part in parts {
            mac.update(&(part.as_ref().len() as u64).to_be_bytes());
            mac.update(part.as_ref());
        }
        Digest(mac.finalize().into_bytes().into())
    }
}

impl Digest {
    /// Its first eight bytes.
    pub fn number(&self) -> u64 {
        self.0.first_chunk().copied().map_or(0, u64::from_be_bytes)
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// 64 hexadecimal digits.
impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
