//! Checks that one of the signatures that cosign put beside an artifact is for its digest, and from a trusted signer.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use sigstore_verify::crypto::{KeyAlgorithm, SigningScheme, verify_signature};
use sigstore_verify::types::{
    Bundle, DerPublicKey, HashAlgorithm, Sha256Hash, SignatureBytes, SignatureContent, Statement,
};

use super::keyless::{self, Keyless};
use super::signers::Signers;
use super::verdict::{Failure, invalid};
use crate::api::Identity;
use crate::fetch::Fetcher;
use crate::fetch::oci::{Annotations, SIGN_PREDICATE, Signature};
use crate::fetch::remote::Remote;
use crate::wording::abridged;

const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const PAYLOAD_TYPE: &str = "cosign container image signature";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
const OTHER_DIGEST: &str = "a signature is for another digest";
const UNKNOWN_KEY: &str = "a signature is by no key in the Secret";
const UNREADABLE: &str = "a signature cannot be read";
const MAX_CAUSES: usize = 4;

pub fn verify(
    fetcher: &Fetcher,
    remote: &Remote,
    url: &str,
    digest: &str,
    identities: &[Identity],
    signers: &Signers,
) -> Result<(), Failure> {
    let keyless = Keyless::new(&signers.roots, identities).map_err(Failure::Invalid)?;
    if keyless.is_none() && signers.cosign.is_empty() {
        return Err(invalid(match signers.roots.is_empty() {
            true => "the Secret has no cosign key",
            false => "the Secret has a trusted root, and `verify` names no `identities`",
        }));
    }
    let check = Check { digest, keys: &signers.cosign, keyless };
    let mut causes = Vec::new();
    let mut is_good = |signature: Signature| {
        let result = match &signature {
            Signature::Payload(payload, annotations) => check.payload(payload, annotations),
            Signature::Bundle(json) => check.bundle(json),
        };
        result.map_err(|cause| causes.push(cause)).is_ok()
    };
    let found = remote.registry(fetcher, url).and_then(|mut registry| registry.has_signature(digest, &mut is_good));
    if found.map_err(|error| Failure::Unavailable(error.context(format_args!("the signatures of {digest}"))))? {
        return Ok(());
    }
    causes.sort();
    causes.dedup();
    Err(invalid(if causes.is_empty() { "it is not signed".to_owned() } else { abridged(causes, MAX_CAUSES, "; ") }))
}

struct Check<'a> {
    digest: &'a str,
    keys: &'a [DerPublicKey],
    keyless: Option<Keyless<'a>>,
}

#[derive(Deserialize)]
struct Payload {
    critical: Critical,
}

#[derive(Deserialize)]
struct Critical {
    image: Image,
    r#type: String,
}

#[derive(Deserialize)]
struct Image {
    #[serde(rename = "docker-manifest-digest", alias = "Docker-manifest-digest")]
    digest: String,
}

impl Check<'_> {
    fn payload(&self, payload: &[u8], annotations: &Annotations) -> Result<(), String> {
        let Payload { critical } = serde_json::from_slice(payload).map_err(|_| UNREADABLE)?;
        if critical.r#type != PAYLOAD_TYPE || critical.image.digest != self.digest {
            return Err(OTHER_DIGEST.to_owned());
        }
        let encoded = annotations.get(SIGNATURE).ok_or(UNREADABLE)?;
        let signature = SignatureBytes::new(BASE64_STANDARD.decode(encoded).map_err(|_| UNREADABLE)?);
        if self.has_key(payload, &signature) {
            return Ok(());
        }
        if !annotations.contains_key(keyless::CERTIFICATE) {
            return Err(UNKNOWN_KEY.to_owned());
        }
        self.keyless()?.verify(payload.into(), &keyless::bundle_of(encoded, annotations)?)
    }

    fn bundle(&self, json: &[u8]) -> Result<(), String> {
        let bundle: Bundle = serde_json::from_slice(json).map_err(|_| UNREADABLE)?;
        let SignatureContent::DsseEnvelope(envelope) = &bundle.content else { return Err(UNREADABLE.to_owned()) };
        let statement: Statement = serde_json::from_slice(envelope.payload.as_bytes()).map_err(|_| UNREADABLE)?;
        // An attestation can say anything about an artifact, such as that it failed a scan.
        if envelope.payload_type != STATEMENT_TYPE || statement.predicate_type != SIGN_PREDICATE {
            return Err("an attestation is no signature".to_owned());
        }
        let digest = Sha256Hash::from_hex(self.digest.trim_start_matches("sha256:")).map_err(|_| OTHER_DIGEST)?;
        if !statement.matches_sha256(&digest) {
            return Err(OTHER_DIGEST.to_owned());
        }
        if self.has_key(&envelope.pae(), &envelope.signature.sig) {
            return Ok(());
        }
        if bundle.signing_certificate().is_none() {
            return Err(UNKNOWN_KEY.to_owned());
        }
        self.keyless()?.verify(digest.into(), &bundle)
    }

    fn keyless(&self) -> Result<&Keyless<'_>, &'static str> {
        self.keyless.as_ref().ok_or("a signature is keyless, and `verify` names no `identities`")
    }

    /// A key is trusted by itself, so a log entry or a timestamp beside its signature adds nothing.
    fn has_key(&self, message: &[u8], signature: &SignatureBytes) -> bool {
        let signed = |key| schemes(key).into_iter().any(|it| verify_signature(key, message, signature, it).is_ok());
        self.keys.iter().any(signed)
    }
}

/// A signature does not name its hash. cosign has used SHA-256 with every curve, and the curve's own since.
fn schemes(key: &DerPublicKey) -> Vec<SigningScheme> {
    let Ok(algorithm) = KeyAlgorithm::from_spki(key) else { return Vec::new() };
    if algorithm == KeyAlgorithm::Rsa {
        return vec![SigningScheme::RsaPkcs1Sha256, SigningScheme::RsaPkcs1Sha512, SigningScheme::RsaPssSha256];
    }
    let mut schemes = vec![algorithm.default_signing_scheme()];
    schemes.extend(algorithm.resolve_signing_scheme(HashAlgorithm::Sha2256));
    if algorithm == KeyAlgorithm::Ed25519 {
        schemes.push(SigningScheme::Ed25519Ph);
    }
    schemes.dedup();
    schemes
}
