//! Brings a private key into a form that ssh loads without asking.

use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::DecodePrivateKey;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use crate::yaml::{Diagnostic, Result};

/// ssh-keygen's default is 24 at most. A key can ask for billions, which are made in this process.
const MAX_KDF_ROUNDS: u32 = 256;

/// flux writes an ed25519 key as PKCS #8, which OpenSSH before 10 does not read.
pub fn loadable(pem: &str, passphrase: Option<&str>) -> Result<String> {
    let key = match (SigningKey::from_pkcs8_pem(pem), PrivateKey::from_openssh(pem)) {
        (Ok(key), _) => Ed25519Keypair::from_seed(&key.to_bytes()).into(),
        (_, Ok(key)) if key.is_encrypted() => decrypt(&key, passphrase)?,
        _ => return Ok(pem.to_owned()),
    };
    let written = key
        .to_openssh(LineEnding::LF)
        .map_err(|error| Diagnostic::error(format!("cannot use the SSH key: {error}")))?;
    Ok(written.trim_end().to_owned())
}

fn decrypt(key: &PrivateKey, passphrase: Option<&str>) -> Result<PrivateKey> {
    if matches!(key.kdf(), ssh_key::Kdf::Bcrypt { rounds, .. } if *rounds > MAX_KDF_ROUNDS) {
        return Err(Diagnostic::error(format!(
            "the SSH key's passphrase is past the limit of {MAX_KDF_ROUNDS} rounds"
        )));
    }
    let opened = passphrase.and_then(|passphrase| key.decrypt(passphrase).ok());
    opened.ok_or_else(|| Diagnostic::error("the SSH key has a passphrase, and the Secret's `password` is not it"))
}
