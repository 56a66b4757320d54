//! Keyed digests. Without the key, a digest of a password cannot be used to test guesses.

use std::collections::BTreeMap;
use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::Sha256;

const OFFLINE_KEY: &str = "trel offline";

/// The operator's secret key. It cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Key(Vec<u8>);

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest([u8; 32]);

/// What a stored digest is taken over, since that must come out the same in every later version.
///
/// Fields count by name, in any order, and one that has its default does not count. So a new field changes a digest
/// only where it is used. A part of a resource counts as its JSON, which leaves out defaults too.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Fields(BTreeMap<&'static str, Value>);

impl Fields {
    pub fn with<T: Default + PartialEq + Serialize>(mut self, name: &'static str, value: &T) -> Self {
        self.0.extend((*value != T::default()).then(|| (name, json!(value))));
        self
    }

    pub fn digest(&self, key: &Key) -> Digest {
        let mut json = json!(self);
        json.sort_all_objects();
        key.digest([json.to_string()])
    }
}

impl Key {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    /// The key of a render with no cluster. It is fixed, so that the result is the same everywhere.
    pub fn offline() -> Self {
        Self::new(OFFLINE_KEY)
    }

    /// A key for one purpose. Nothing that is digested with it says anything about a digest under another key.
    pub fn subkey(&self, purpose: &str) -> Self {
        // Three parts: the first release published digests of a tenant's text under the key itself, always of pairs.
        Self::new(self.digest(["trel", "subkey", purpose]).0)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_order_nor_defaults_count_but_every_written_value_does() {
        let digest = |fields: Fields| fields.digest(&Key::new("test"));
        let known = Fields::default().with("b", &json!({"y": 1, "x": 2})).with("a", &true);
        let later = Fields::default().with("a", &true).with("b", &json!({"x": 2, "y": 1}));
        let later = later.with("flag", &false).with("list", &Vec::<u8>::new()).with("option", &None::<bool>);
        assert_eq!(digest(later), Key::new("test").digest([r#"{"a":true,"b":{"x":2,"y":1}}"#]));
        assert_ne!(digest(known.clone().with("option", &Some(false))), digest(known.clone()));
        assert_ne!(digest(known.clone().with("b", &json!({"x": 2, "y": 1, "z": null}))), digest(known));
    }
}
