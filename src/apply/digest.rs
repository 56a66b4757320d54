//! Keyed digests in the short form that is stored for every object and shown to users.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::Harmless;
use crate::engine::Key;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 12]);

impl Digest {
    pub fn of(key: &Key, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut digest = Self::default();
        digest.0.copy_from_slice(&key.digest(parts).as_ref()[..size_of::<Self>()]);
        digest
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Harmless for Digest {}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut digest = Self::default();
        hex::decode_to_slice(text, &mut digest.0).map(|()| digest)
    }
}
