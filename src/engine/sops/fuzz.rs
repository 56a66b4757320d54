//! Decrypts any input. A fuzzer cannot guess ciphertext, so `<place|type|text>` is encrypted for it first.

use std::sync::LazyLock;

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::bytes::{Captures, Regex};

use super::cipher::PREFIX;
use super::data_key::{Unlocked, unlock};
use super::file::Sealed;
use crate::engine::{Keyring, Secrets};
use crate::files::Unwrapped;
use crate::yaml::Result;
use crate::yaml::fuzz::can_be_shown;

const KEY: [u8; 32] = [1; 32];
const NONCE: [u8; 32] = [2; 32];
const TAG_BYTES: usize = 16;

struct OpensAll;

impl Keyring for OpensAll {
    fn entropy(&self, _: &str, _: &str, _: &str, _: usize) -> Result<u64> {
        Ok(0)
    }

    fn data_key(&self, sealed: &str) -> Result<Option<Vec<u8>>> {
        super::data_key(sealed, "")?;
        Ok(Some(KEY.to_vec()))
    }
}

pub fn sops(bytes: &[u8]) {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)<([^|<>]*)\|([a-z]*)\|([^<>]*)>").unwrap());
    let bytes = PLAIN.replace_all(bytes, seal);
    let mut revealed = Secrets::default();
    let mut decrypt = || -> Result<()> {
        let Some(sealed) = Sealed::read("in", &bytes)? else { return Ok(()) };
        let others = |_: &_| Ok(Unwrapped::Shares(vec![KEY.to_vec()]));
        let Unlocked::Open(cipher) = unlock(&sealed.metadata, &OpensAll, others)? else { return Ok(()) };
        sealed.decrypt("in", None, &cipher, &mut revealed).map(drop)
    };
    if let Err(mut error) = decrypt() {
        revealed.scrub(std::slice::from_mut(&mut error));
        can_be_shown(&error);
    }
}

fn seal(parts: &Captures<'_>) -> String {
    let cipher = AesGcm::<Aes256, U32>::new(&KEY.into());
    let sealed = cipher.encrypt(&Nonce::from(NONCE), Payload { msg: &parts[3], aad: &parts[1] }).unwrap();
    let (data, tag) = sealed.split_at(sealed.len() - TAG_BYTES);
    let [data, nonce, tag] = [data, &NONCE, tag].map(|bytes| BASE64_STANDARD.encode(bytes));
    format!("{PREFIX}data:{data},iv:{nonce},tag:{tag},type:{}]", String::from_utf8_lossy(&parts[2]))
}
