//! Checks a signature that `ssh-keygen -Y sign` made for git.

use ssh_key::certificate::CertType;
use ssh_key::{Certificate, HashAlg, PublicKey, SshSig};

use super::allowed_signers::{Signer, matches};
use super::verdict::{NEVER, date};

const NAMESPACE: &str = "git";

/// When the verdict ends, or what is wrong, as the rest of a sentence about the signed thing.
pub fn verify(signers: &[Signer], message: &[u8], armored: &[u8], now: u64) -> Result<u64, String> {
    let signature = SshSig::from_pem(armored).map_err(|_| "has an SSH signature that cannot be read")?;
    let certificate = signature.public_key().certificate();
    let key = certificate.map_or(signature.public_key(), Certificate::public_key);
    let signed = format!("is signed by the SSH key {}", key.fingerprint(HashAlg::Sha256));

    // The crate checks with a plain key only.
    let plain = SshSig::new(key.clone(), signature.namespace(), signature.hash_alg(), signature.signature().clone());
    if plain.and_then(|plain| PublicKey::from(key.clone()).verify(NAMESPACE, message, &plain)).is_err() {
        return Err("does not match its SSH signature".to_owned());
    }

    let trusted = certificate.map_or(key, Certificate::signature_key);
    if signers.iter().any(|signer| signer.is_revoked && (signer.key == *key || signer.key == *trusted)) {
        return Err(format!("{signed}, which is revoked"));
    }
    let mut cause = match certificate {
        Some(_) => "whose certificate is from no cert-authority in the Secret".to_owned(),
        None => "which is not in the Secret".to_owned(),
    };
    for signer in signers.iter().filter(|it| it.key == *trusted && it.is_authority == certificate.is_some()) {
        match allows(signer, certificate, now) {
            Ok(end) => return Ok(end),
            Err(why) => cause = why,
        }
    }
    Err(format!("{signed}, {cause}"))
}

/// git judges by the commit's own date, which whoever holds a retired key can set.
fn allows(signer: &Signer, certificate: Option<&Certificate>, now: u64) -> Result<u64, String> {
    if !matches(&signer.namespaces, NAMESPACE) {
        return Err(format!("whose namespaces do not include `{NAMESPACE}`"));
    }
    let start = signer.valid_after.max(certificate.map_or(0, Certificate::valid_after));
    let end = signer.valid_before.min(certificate.map_or(NEVER, Certificate::valid_before));
    if now < start {
        return Err(format!("which is not valid before {}", date(start)));
    }
    if now >= end {
        return Err(format!("which expired at {}", date(end)));
    }
    let Some(certificate) = certificate else { return Ok(end) };
    let authority = signer.key.fingerprint(HashAlg::Sha256);
    if certificate.cert_type() != CertType::User || certificate.validate_at(now, [&authority]).is_err() {
        return Err("whose certificate is not a valid one for a user".to_owned());
    }
    if !certificate.valid_principals().iter().any(|principal| matches(&signer.principals, principal)) {
        return Err("whose certificate has no principal that the Secret allows".to_owned());
    }
    Ok(end)
}
