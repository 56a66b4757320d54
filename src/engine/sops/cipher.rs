//! A SOPS file's data key, which age guards, and the values that are encrypted with it.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::engine::keyring::Keyring;
use crate::yaml::{Diagnostic, Node, Result};

pub const PREFIX: &str = "ENC[AES256_GCM,";

/// SOPS uses nonces of 32 bytes.
pub struct Cipher(AesGcm<Aes256, U32>);

impl Cipher {
    /// `metadata` is the file's `sops` field.
    pub fn unlock(metadata: &Node, keys: &dyn Keyring) -> Result<Self> {
        let group = match metadata.get("key_groups").map(|groups| groups.items()).unwrap_or_default() {
            [] => metadata,
            [only] => only,
            _ => return Err(Diagnostic::error("its key is split among several key groups, which trel cannot join")),
        };
        let entries = group.get("age").map(|entries| entries.items()).unwrap_or_default();
        if entries.is_empty() {
            return Err(Diagnostic::error("it has no age recipient").help("add one, and run `sops updatekeys`"));
        }
        for sealed in entries.iter().filter_map(|entry| entry.str_at(&["enc"])) {
            if let Some(cipher) = keys.data_key(sealed)?.and_then(|key| KeyInit::new_from_slice(&key).ok()) {
                return Ok(Self(cipher));
            }
        }
        let recipients: Vec<_> = entries.iter().filter_map(|entry| entry.str_at(&["recipient"])).collect();
        Err(Diagnostic::error(format!("no age key opens it; it is encrypted for {}", recipients.join(", "))))
    }

    /// The plain bytes and their type. `None` unless the value was encrypted with this key and for this place.
    pub fn open<'a>(&self, value: &'a str, place: &str) -> Option<(Vec<u8>, &'a str)> {
        let mut fields = value.strip_prefix(PREFIX)?.strip_suffix(']')?.split(',');
        let mut field = |name| fields.next()?.strip_prefix(name);
        let [data, nonce, tag] = ["data:", "iv:", "tag:"].map(|name| BASE64_STANDARD.decode(field(name)?).ok());
        let sealed = [data?, tag?].concat();
        let nonce = Nonce::<U32>::try_from(&nonce?[..]).ok()?;
        let plain = self.0.decrypt(&nonce, Payload { msg: &sealed, aad: place.as_bytes() }).ok()?;
        Some((plain, field("type:")?))
    }
}
