//! OpenPGP: the private keys in the Secret, or the gpg of the person at the command line.

use std::io::Read;
use std::process::Command;

use pgp::composed::{DecryptionOptions, Deserializable, Message, SignedSecretKey, TheRing};
use pgp::types::{EcdhPublicParams, KeyDetails, Password, PublicParams};

use super::secret::Keys;
use crate::fetch::{MAX_SOURCE_SIZE, TIME_LIMIT};
use crate::sandbox::{Profile, Size, Tool};
use crate::yaml::{Diagnostic, Result};

/// A key of 8,192 bits makes a message of under 2 KiB. Each recipient in a longer one would cost a decryption.
const LONGEST_MESSAGE: usize = 4 << 10;
/// More than any data key, so that a compressed message is not unpacked without end.
const LONGEST_CONTENT: u64 = 64;
/// With subkeys.
const MAX_KEYS: usize = 100;
const BLOCK: &str = "-----BEGIN PGP PRIVATE KEY BLOCK-----";

pub fn unwrap(keys: &Keys, sealed: &str) -> Result<Vec<u8>> {
    if sealed.len() > LONGEST_MESSAGE {
        return Err(Diagnostic::error(format!("its message is past the limit of {} KiB", LONGEST_MESSAGE >> 10)));
    }
    if keys.has_gpg {
        return ask_gpg(sealed);
    }
    let mut private = Vec::new();
    let mut remarks = String::new();
    for (name, bytes) in keys.openpgp() {
        let found = read_keys(bytes);
        let count = found.len();
        let before = private.len();
        if found.iter().flat_map(|key| &key.secret_subkeys).any(|subkey| is_unsupported(subkey.key.public_params())) {
            remarks += &format!(", and the curve of a key in {name} is not supported");
        }
        private.extend(found.into_iter().filter_map(without_passphrase));
        if count == 0 {
            remarks += &format!(", and {name} holds no private key");
        } else if private.len() - before < count {
            remarks += &format!(", and a key in {name} has a passphrase");
        }
    }
    if private.iter().map(|key| 1 + key.secret_subkeys.len()).sum::<usize>() > MAX_KEYS {
        return Err(Diagnostic::error(format!("the OpenPGP keys are past the limit of {MAX_KEYS}")));
    }
    decrypt(sealed, &private).ok_or_else(|| Diagnostic::error(format!("no key in the Secret opens it{remarks}")))
}

fn is_unsupported(key: &PublicParams) -> bool {
    use EcdhPublicParams::{Curve25519Legacy, P256, P384, P521};

    let PublicParams::ECDH(curve) = key else { return false };
    !matches!(curve, Curve25519Legacy { .. } | P256 { .. } | P384 { .. } | P521 { .. })
}

/// As `gpg --import` takes them: binary, or any number of armored blocks.
fn read_keys(bytes: &[u8]) -> Vec<SignedSecretKey> {
    let text = String::from_utf8_lossy(bytes);
    let mut keys = Vec::new();
    for (start, _) in text.match_indices(BLOCK).take(MAX_KEYS + 1) {
        let block = SignedSecretKey::from_string_many(&text[start..]);
        keys.extend(block.into_iter().flat_map(|(found, _)| found.map_while(Result::ok)));
    }
    if !text.contains(BLOCK) {
        keys.extend(SignedSecretKey::from_bytes_many(bytes).into_iter().flatten().map_while(Result::ok));
    }
    keys
}

/// Even trying an empty passphrase costs whatever time and memory the key's maker chose.
fn without_passphrase(mut key: SignedSecretKey) -> Option<SignedSecretKey> {
    use pgp::types::{S2kParams, SecretParams, StringToKey};

    key.secret_subkeys.retain(|subkey| !subkey.key.secret_params().is_encrypted());
    // `gpg --export-secret-subkeys` leaves a stub in the place of the primary key.
    let is_usable = match key.primary_key.secret_params() {
        SecretParams::Plain(_) => true,
        SecretParams::Encrypted(locked) => matches!(
            locked.string_to_key_params(),
            S2kParams::Cfb { s2k: StringToKey::Private { .. }, .. }
                | S2kParams::MalleableCfb { s2k: StringToKey::Private { .. }, .. }
        ),
    };
    is_usable.then_some(key)
}

fn decrypt(sealed: &str, keys: &[SignedSecretKey]) -> Option<Vec<u8>> {
    let none = Password::empty();
    let ring = TheRing {
        secret_keys: keys.iter().collect(),
        key_passwords: vec![&none],
        // gpg writes this form since 2.3, for keys that it has made.
        decrypt_options: DecryptionOptions::new().enable_gnupg_aead(),
        ..TheRing::default()
    };
    let (message, _) = Message::from_string(sealed).ok()?.0.decrypt_the_ring(ring, true).ok()?;
    let mut plain = Vec::new();
    message.decompress().ok()?.take(LONGEST_CONTENT).read_to_end(&mut plain).ok()?;
    Some(plain)
}

fn ask_gpg(sealed: &str) -> Result<Vec<u8>> {
    let mut command = Command::new(std::env::var_os("SOPS_GPG_EXEC").unwrap_or_else(|| "gpg".into()));
    command.args(["--quiet", "--decrypt"]);
    let output = Size::mebibytes(1);
    let tool = Tool { time: TIME_LIMIT, memory: MAX_SOURCE_SIZE, output, profile: Profile::Personal, workspace: None };
    tool.output(command, sealed.as_bytes())
}
