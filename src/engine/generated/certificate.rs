//! What a certificate was made from, which others and which key belong with it, and when it expires.

use std::collections::BTreeMap;

use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use super::parts::{Kind, Part};
use super::pem::{self, Block};
use crate::engine::history::Expiry;

const DAY: u64 = 86_400;
/// The warning begins this long before the end, or with the last third of a shorter life.
const NOTICE: u64 = 30 * DAY;
/// A run of the public key that the private key holds too: it lies before RSA's exponent.
const KEY_SAMPLE: (usize, usize) = (24, 8);
/// Its private keys do not hold the public ones.
const ED25519: &str = "1.3.101.112";
const ALTERNATIVE_NAMES: &str = "2.5.29.17";
const KEY_IDENTIFIER: &str = "2.5.29.14";
const ISSUER_KEY_IDENTIFIER: &str = "2.5.29.35";

pub fn expiry(block: &Block<'_>, place: String) -> Option<Expiry> {
    let (from, at) = validity(&Certificate::from_der(&block.der()).ok()?);
    Some(Expiry { place, at, warn_from: at - NOTICE.min(at.saturating_sub(from) / 3) })
}

/// Whether the live certificate agrees with the fresh one in all that is not random.
pub fn is_from_same_inputs(part: &Part) -> bool {
    let Some(live) = &part.live else { return false };
    let [Some(fresh), Some(again), Some(live)] = [&part.fresh, &part.again, live].map(|text| parse(text).map(facts))
    else {
        return false;
    };
    fresh.iter().all(|(name, fact)| again.get(name) != Some(fact) || live.get(name) == Some(fact))
        && fresh.contains_key(ALTERNATIVE_NAMES) == live.contains_key(ALTERNATIVE_NAMES)
}

/// For each part, the number of its group. A certificate, its key and its issuer work only together.
pub fn groups(parts: &[&Part]) -> Vec<usize> {
    let certificates: Vec<_> = parts.iter().map(|part| parse(&part.fresh)).collect();
    let blocks: Vec<_> = parts.iter().map(|part| pem::blocks(&part.fresh).next()).collect();
    let keys: Vec<_> = blocks.iter().flatten().map(|block| (block.label, block.der())).collect();
    let mut groups: Vec<_> = (0..parts.len()).collect();
    for (index, certificate) in certificates.iter().enumerate() {
        let Some(certificate) = certificate else { continue };
        for (other, (label, der)) in keys.iter().enumerate() {
            let belongs = match &certificates[other] {
                Some(issuer) => is_issued_by(certificate, issuer),
                None => parts[other].kind == Kind::Key && is_key_of(certificate, label, der),
            };
            if belongs {
                let (from, to) = (groups[other], groups[index]);
                for group in groups.iter_mut().filter(|group| **group == from) {
                    *group = to;
                }
            }
        }
    }
    groups
}

fn parse(text: &str) -> Option<Certificate> {
    Certificate::from_der(&pem::blocks(text).next().filter(Block::is_certificate)?.der()).ok()
}

fn validity(certificate: &Certificate) -> (u64, u64) {
    let validity = certificate.tbs_certificate().validity();
    (validity.not_before.to_unix_duration().as_secs(), validity.not_after.to_unix_duration().as_secs())
}

/// Only what a chart can choose, so that another version of helm changes none.
fn facts(certificate: Certificate) -> BTreeMap<&'static str, Vec<u8>> {
    let content = certificate.tbs_certificate();
    let (from, to) = validity(&certificate);
    let days = (to.saturating_sub(from) + DAY / 2) / DAY;
    let mut facts = BTreeMap::from([
        ("subject", content.subject().to_der().unwrap_or_default()),
        ("issuer", content.issuer().to_der().unwrap_or_default()),
        ("days", days.to_be_bytes().into()),
        ("algorithm", content.subject_public_key_info().algorithm.to_der().unwrap_or_default()),
        ("key", public_key(&certificate).into()),
    ]);
    for name in [ALTERNATIVE_NAMES, ISSUER_KEY_IDENTIFIER] {
        facts.extend(extension(&certificate, name).map(|value| (name, value.into())));
    }
    facts
}

fn extension<'a>(certificate: &'a Certificate, name: &str) -> Option<&'a [u8]> {
    let found = certificate.tbs_certificate().extensions()?.iter().find(|one| one.extn_id.to_string() == name);
    found.map(|one| one.extn_value.as_bytes())
}

fn public_key(certificate: &Certificate) -> &[u8] {
    certificate.tbs_certificate().subject_public_key_info().subject_public_key.raw_bytes()
}

fn is_issued_by(certificate: &Certificate, issuer: &Certificate) -> bool {
    // Each is wrapped in a header of its own, and ends with the digest of the issuer's key.
    let identifiers = extension(certificate, ISSUER_KEY_IDENTIFIER).zip(extension(issuer, KEY_IDENTIFIER));
    certificate.tbs_certificate().issuer() == issuer.tbs_certificate().subject()
        && identifiers.is_none_or(|(named, own)| named.ends_with(own.get(2..).unwrap_or_default()))
}

fn is_key_of(certificate: &Certificate, label: &str, key: &[u8]) -> bool {
    if certificate.tbs_certificate().subject_public_key_info().algorithm.oid.to_string() == ED25519 {
        return label == "PRIVATE KEY";
    }
    let public = public_key(certificate);
    let sample = public.len().checked_sub(KEY_SAMPLE.0).map(|start| &public[start..public.len() - KEY_SAMPLE.1]);
    sample.is_some_and(|sample| memchr::memmem::find(key, sample).is_some())
}
