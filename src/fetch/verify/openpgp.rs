//! Checks an OpenPGP signature. The crate does the cryptography, and leaves revocation, expiry and usage to this file.

use pgp::composed::{Deserializable, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{EcdsaPublicParams, ExpirationDuration, KeyDetails, PublicParams, Tag, Timestamp};

use super::verdict::{NEVER, date};
use crate::yaml::{Diagnostic, Result};

/// Copies of one key are merged, so that an old copy cannot hide a revocation.
#[derive(Default)]
pub struct KeyRing(Vec<SignedPublicKey>);

impl KeyRing {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_binary(&mut self, bytes: &[u8]) -> Result<()> {
        self.add(SignedPublicKey::from_bytes_many(bytes).and_then(Iterator::collect))
    }

    pub fn add_armored(&mut self, block: &str) -> Result<()> {
        self.add(SignedPublicKey::from_string_many(block).and_then(|(keys, _)| keys.collect()))
    }

    fn add(&mut self, keys: pgp::errors::Result<Vec<SignedPublicKey>>) -> Result<()> {
        let keys = keys.ok().filter(|keys| !keys.is_empty()).ok_or_else(|| {
            Diagnostic::error("it holds no OpenPGP public key that can be read").help("write it with `gpg --export`")
        })?;
        for key in keys {
            match self.0.iter_mut().find(|known| known.fingerprint() == key.fingerprint()) {
                Some(known) => {
                    known.details.revocation_signatures.extend(key.details.revocation_signatures);
                    known.details.direct_signatures.extend(key.details.direct_signatures);
                    known.details.users.extend(key.details.users);
                    known.public_subkeys.extend(key.public_subkeys);
                }
                None => self.0.push(key),
            }
        }
        Ok(())
    }

    /// When the verdict ends, or what is wrong, as the rest of a sentence about the signed thing.
    pub fn verify(&self, message: &[u8], signature: &Signature, now: u64) -> Result<u64, String> {
        if let Some(weak @ (HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160)) = signature.hash_alg()
        {
            return Err(format!("is signed with the weak hash {weak}"));
        }
        let expires = end(signature.created(), signature.signature_expiration_time());
        if now >= expires {
            return Err(format!("has a signature that expired at {}", date(expires)));
        }
        let signed = format!("is signed by the OpenPGP key {}", issuer(signature));
        let mut cause = format!("{signed}, which is not in the Secret");
        for key in &self.0 {
            let subkey = key.public_subkeys.iter().find(|subkey| is_issuer(signature, &subkey.key));
            let matched = match subkey {
                Some(subkey) => signature.verify(&subkey.key, message),
                None if is_issuer(signature, &key.primary_key) => signature.verify(&key.primary_key, message),
                None => continue,
            };
            if has_unsupported_curve(&key.primary_key) || subkey.is_some_and(|it| has_unsupported_curve(&it.key)) {
                cause = format!("{signed}, whose curve is not supported");
                continue;
            }
            if matched.is_err() {
                cause = "does not match its OpenPGP signature".to_owned();
                continue;
            }
            match valid_until(key, subkey) {
                Ok(end) if now < end => return Ok(end.min(expires)),
                Ok(end) => cause = format!("{signed}, which expired at {}", date(end)),
                Err(why) => cause = format!("{signed}, which {why}"),
            }
        }
        Err(cause)
    }
}

/// The crate knows secp256k1, and refuses some of the good signatures that gpg makes with it.
fn has_unsupported_curve(key: &impl KeyDetails) -> bool {
    use EcdsaPublicParams::{Secp256k1, Unsupported};

    matches!(key.public_params(), PublicParams::ECDSA(Secp256k1 { .. } | Unsupported { .. }))
}

fn issuer(signature: &Signature) -> String {
    let fingerprint = signature.issuer_fingerprint().first().map(|it| hex::encode_upper(it.as_bytes()));
    let id = || signature.issuer_key_id().first().map(hex::encode_upper);
    fingerprint.or_else(id).unwrap_or_else(|| "that it does not name".to_owned())
}

fn is_issuer(signature: &Signature, key: &impl KeyDetails) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

fn end(start: Option<Timestamp>, life: Option<ExpirationDuration>) -> u64 {
    let start = start.map_or(0, Timestamp::as_secs);
    life.and_then(ExpirationDuration::as_secs).map_or(NEVER, |life| u64::from(start) + u64::from(life))
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(Timestamp::as_secs))
}

/// Until when the key, or this subkey of it, may sign. A revocation counts whatever its reason and its date.
fn valid_until(key: &SignedPublicKey, subkey: Option<&SignedPublicSubKey>) -> Result<u64, &'static str> {
    let primary = &key.primary_key;
    if key.details.revocation_signatures.iter().any(|revocation| revocation.verify_key(primary).is_ok()) {
        return Err("is revoked");
    }
    let direct = newest(key.details.direct_signatures.iter().filter(|it| it.verify_key(primary).is_ok()));
    let own: Vec<_> = certification(key).into_iter().chain(direct).collect();
    if own.is_empty() {
        return Err("has no valid self-signature");
    }
    let ends = own.iter().map(|signature| end(Some(primary.created_at()), signature.key_expiration_time()));
    let primary_end = ends.min().unwrap_or(NEVER);
    match subkey {
        Some(subkey) => Ok(primary_end.min(subkey_valid_until(key, subkey)?)),
        None if own.iter().any(|it| it.key_flags().sign()) => Ok(primary_end),
        // Old keys say nothing about their use.
        None if own.iter().all(|it| it.key_flags() == Default::default()) => Ok(primary_end),
        None => Err("is not for signing"),
    }
}

/// The newest self-signature of a user ID.
fn certification(key: &SignedPublicKey) -> Option<&Signature> {
    let all = key.details.users.iter().flat_map(|user| user.signatures.iter().map(move |it| (&user.id, it)));
    let valid = all.filter(|(id, signature)| {
        signature.typ() != Some(SignatureType::CertRevocation)
            && signature.verify_certification(&key.primary_key, Tag::UserId, id).is_ok()
    });
    newest(valid.map(|(_, signature)| signature))
}

fn subkey_valid_until(key: &SignedPublicKey, subkey: &SignedPublicSubKey) -> Result<u64, &'static str> {
    let primary = &key.primary_key;
    let copies = key.public_subkeys.iter().filter(|copy| copy.key.fingerprint() == subkey.key.fingerprint());
    let signatures = copies.flat_map(|copy| &copy.signatures);
    let valid: Vec<_> = signatures.filter(|it| it.verify_subkey_binding(primary, &subkey.key).is_ok()).collect();
    if valid.iter().any(|signature| signature.typ() == Some(SignatureType::SubkeyRevocation)) {
        return Err("is revoked");
    }
    let binding = newest(valid.into_iter()).ok_or("is not bound to its primary key")?;
    // Without the subkey's consent, anyone could claim another's subkey and its signatures.
    let consent = binding.embedded_signature().filter(|it| it.verify_primary_key_binding(&subkey.key, primary).is_ok());
    if !binding.key_flags().sign() || consent.is_none() {
        return Err("is not for signing");
    }
    Ok(end(Some(subkey.key.created_at()), binding.key_expiration_time()))
}
