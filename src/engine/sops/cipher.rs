//! The values that are encrypted with a SOPS file's data key.

use std::sync::LazyLock;

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::bytes::Regex;

pub const PREFIX: &str = "ENC[AES256_GCM,";

/// Whether a whole encrypted value is among the bytes, and not just a mention of one.
pub fn has_ciphertext(bytes: &[u8]) -> bool {
    const PATTERN: &str = r"(?-u)ENC\[AES256_GCM,data:[\w+/=]+,iv:[\w+/]{43}=,tag:[\w+/]{22}==,type:[a-z]+\]";
    static VALUE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PATTERN).ok());
    memchr::memmem::find(bytes, PREFIX.as_bytes()).is_some() && VALUE.as_ref().is_some_and(|it| it.is_match(bytes))
}

/// SOPS uses nonces of 32 bytes.
pub struct Cipher(AesGcm<Aes256, U32>);

impl Cipher {
    pub fn new(key: &[u8]) -> Option<Self> {
        KeyInit::new_from_slice(key).ok().map(Self)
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
