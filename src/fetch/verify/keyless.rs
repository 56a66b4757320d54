//! Checks a signature whose key is vouched for by a short-lived certificate, against a trusted root and identities.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::json;
use sigstore_verify::trust_root::TrustedRoot;
use sigstore_verify::types::{Artifact, Bundle, DerCertificate, MediaType};
use sigstore_verify::{VerificationPolicy, VerificationResult};

use crate::api::Identity;
use crate::fetch::oci::Annotations;
use crate::yaml::{Diagnostic, Result};

pub const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
const LOG_ENTRY: &str = "dev.sigstore.cosign/bundle";
const TIMESTAMP: &str = "dev.sigstore.cosign/rfc3161timestamp";
const MAX_PATTERN_BYTES: usize = 1 << 20;
/// Of log entries and timestamps in one signature, each of which takes time to check.
const MAX_WITNESSES: usize = 16;

pub struct Keyless<'a> {
    roots: &'a [TrustedRoot],
    /// Each an issuer and a subject.
    identities: Vec<(Regex, Regex)>,
}

impl<'a> Keyless<'a> {
    /// `None` if no identity is trusted.
    pub fn new(roots: &'a [TrustedRoot], identities: &[Identity]) -> Result<Option<Self>> {
        if identities.is_empty() {
            return Ok(None);
        }
        if roots.is_empty() {
            let error = Diagnostic::error("`verify` names `identities`, and the Secret has no trusted root");
            return Err(error.help("put sigstore's trusted_root.json into it"));
        }
        let mut compiled = Vec::new();
        for Identity { issuer, issuer_pattern, subject, subject_pattern } in identities {
            compiled.push((matcher("issuer", issuer, issuer_pattern)?, matcher("subject", subject, subject_pattern)?));
        }
        Ok(Some(Self { roots, identities: compiled }))
    }

    pub fn verify(&self, artifact: Artifact<'_>, bundle: &Bundle) -> Result<(), String> {
        let material = &bundle.verification_material;
        if material.tlog_entries.len() + material.timestamp_verification_data.rfc3161_timestamps.len() > MAX_WITNESSES {
            return Err(format!("a signature is past the limit of {MAX_WITNESSES} log entries and timestamps"));
        }
        let mut causes = Vec::new();
        for root in self.roots {
            match sigstore_verify::verify(artifact.clone(), bundle, &policy(root), root) {
                Ok(signer) => return self.check_identity(&signer),
                Err(error) => causes.push(error.to_string()),
            }
        }
        Err(format!("a keyless signature does not hold: {}", causes.join(", and ")))
    }

    fn check_identity(&self, signer: &VerificationResult) -> Result<(), String> {
        let (Some(issuer), Some(subject)) = (signer.issuer(), signer.identity()) else {
            return Err("a signature's certificate names no issuer or no subject".to_owned());
        };
        let subject = subject.as_str();
        if self.identities.iter().any(|wanted| wanted.0.is_match(issuer) && wanted.1.is_match(subject)) {
            return Ok(());
        }
        let (subject, issuer) = (subject.escape_debug(), issuer.escape_debug());
        Err(format!("a signature is by `{subject}` of the issuer `{issuer}`, who is not among the `identities`"))
    }
}

fn matcher(field: &str, exact: &Option<String>, pattern: &Option<String>) -> Result<Regex> {
    let pattern = match (exact, pattern) {
        (Some(exact), None) => regex::escape(exact),
        (None, Some(pattern)) => pattern.clone(),
        _ => return Err(Diagnostic::error(format!("an identity needs one of `{field}` and `{field}Pattern`"))),
    };
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build();
    // By itself first, since `a)|(b` would break out of the anchors.
    let whole = build(&pattern).and_then(|_| build(&format!("^(?:{pattern})$")));
    whole.map_err(|_| Diagnostic::error(format!("the {field}Pattern `{pattern}` is no valid regular expression")))
}

/// A private sigstore can run without either log, and then its root lists none. A signed time is always needed.
fn policy(root: &TrustedRoot) -> VerificationPolicy {
    let mut policy = VerificationPolicy::any_identity();
    if root.ctlogs.is_empty() {
        policy = policy.skip_sct();
    }
    if root.tlogs.is_empty() {
        policy = policy.skip_tlog_unsafe();
    }
    policy
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Promise {
    signed_entry_timestamp: String,
    payload: Entry,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    body: String,
    integrated_time: i64,
    log_index: u64,
    #[serde(rename = "logID")]
    log_id: String,
}

/// What cosign's older layout has in annotations, as the bundle that says the same.
pub fn bundle_of(signature: &str, annotations: &Annotations) -> Result<Bundle, String> {
    if !annotations.contains_key(LOG_ENTRY) && !annotations.contains_key(TIMESTAMP) {
        return Err("a keyless signature has neither a log entry nor a timestamp".to_owned());
    }
    convert(signature, annotations).ok_or_else(|| "a keyless signature cannot be read".to_owned())
}

fn convert(signature: &str, annotations: &Annotations) -> Option<Bundle> {
    let certificate = DerCertificate::from_pem(annotations.get(CERTIFICATE)?).ok()?;
    let chain = json!({"certificates": [{"rawBytes": BASE64_STANDARD.encode(certificate.as_bytes())}]});
    let mut material = json!({"x509CertificateChain": chain});
    let mut version = MediaType::Bundle0_2;
    if let Some(promise) = annotations.get(LOG_ENTRY) {
        let Promise { signed_entry_timestamp, payload } = serde_json::from_str(promise).ok()?;
        material["tlogEntries"] = json!([{
            "logIndex": payload.log_index.to_string(),
            "logId": {"keyId": BASE64_STANDARD.encode(hex::decode(payload.log_id).ok()?)},
            "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
            "integratedTime": payload.integrated_time.to_string(),
            "inclusionPromise": {"signedEntryTimestamp": signed_entry_timestamp},
            "canonicalizedBody": payload.body,
        }]);
        // The only version in which the log's promise will do without its proof.
        version = MediaType::Bundle0_1;
    }
    if let Some(timestamp) = annotations.get(TIMESTAMP) {
        let timestamp: Annotations = serde_json::from_str(timestamp).ok()?;
        let signed = timestamp.get("SignedRFC3161Timestamp")?;
        material["timestampVerificationData"] = json!({"rfc3161Timestamps": [{"signedTimestamp": signed}]});
    }
    let bundle =
        json!({"mediaType": version, "verificationMaterial": material, "messageSignature": {"signature": signature}});
    Bundle::from_json(&bundle.to_string()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_the_whole_subject_and_an_exact_one_is_no_pattern() {
        let pattern = |text: &str| matcher("subject", &None, &Some(text.to_owned()));
        let either = pattern("a|b.").unwrap();
        assert_eq!(["a", "bc", "ax", "xbc", "a\n"].map(|it| either.is_match(it)), [true, true, false, false, false]);
        assert!(pattern("a)|(b").is_err());
        assert!(!matcher("subject", &Some("a.b".to_owned()), &None).unwrap().is_match("axb"));
        assert!(matcher("subject", &None, &None).is_err());
    }
}
