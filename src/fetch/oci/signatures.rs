//! Finds what cosign has put beside an artifact: under the tag `sha256-….sig`, or as its referrers.

use std::collections::BTreeMap;
use std::io::BufReader;

use http::{Method, StatusCode};
use serde::Deserialize;

use super::{LARGEST_MANIFEST, Repository, is_digest, next_page, unreadable};
use crate::fetch::web::Download;
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

/// What a statement says if it is a signature, and no attestation.
pub const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const PREDICATE: &str = "dev.sigstore.bundle.predicateType";
const PAYLOAD: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// How the type of a referrer that holds signatures can start. Some clients and registries list that of its config.
const REFERRER_TYPES: [&str; 3] = [BUNDLE, "application/vnd.dev.cosign.artifact.sig", "application/vnd.oci.empty"];
const LARGEST_SIGNATURE: Size = Size::mebibytes(1);
/// Of signatures in each of the places, and of pages of referrers.
const MAX_SIGNATURES: usize = 100;

pub type Annotations = BTreeMap<String, String>;

pub enum Signature {
    /// What was signed, with the signature among its annotations.
    Payload(Vec<u8>, Annotations),
    Bundle(Vec<u8>),
}

/// A manifest or an index.
#[derive(Default, Deserialize)]
struct Listing {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
    annotations: Option<Annotations>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    #[serde(default)]
    size: u64,
    artifact_type: Option<String>,
    annotations: Option<Annotations>,
}

impl Descriptor {
    fn may_be_signature(&self) -> bool {
        let kind = self.artifact_type.as_deref().unwrap_or_default();
        let fits = kind.is_empty() || REFERRER_TYPES.iter().any(|start| kind.starts_with(start));
        fits && !is_attestation(self.annotations.as_ref())
    }
}

fn is_attestation(annotations: Option<&Annotations>) -> bool {
    annotations.and_then(|all| all.get(PREDICATE)).is_some_and(|predicate| predicate != SIGN_PREDICATE)
}

impl Repository<'_> {
    /// Offers each signature until one is good. A place that cannot be read counts only if no other has a good one.
    pub fn has_signature(&mut self, digest: &str, is_good: &mut dyn FnMut(Signature) -> bool) -> Result<bool> {
        if !is_digest(digest) {
            return Err(Diagnostic::error(format!("`{digest}` is not a SHA-256 digest")));
        }
        let tag = digest.replace(':', "-");
        let mut failure = None;
        for place in [format!("manifests/{tag}.sig"), format!("referrers/{digest}"), format!("manifests/{tag}")] {
            let mut search = Search { repository: self, is_good, seen: 0, failure: None };
            match search.at(&place) {
                Ok(true) => return Ok(true),
                Ok(false) => failure = failure.or(search.failure),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(false), Err)
    }
}

struct Search<'a, 'r> {
    repository: &'a mut Repository<'r>,
    is_good: &'a mut dyn FnMut(Signature) -> bool,
    seen: usize,
    /// Of a download. One broken signature must not hide the next.
    failure: Option<Diagnostic>,
}

impl Search<'_, '_> {
    fn at(&mut self, place: &str) -> Result<bool> {
        let mut next = Some(self.repository.root.join(place)?);
        for _ in 0..MAX_SIGNATURES {
            let Some(address) = next else { return Ok(false) };
            let reply = self.repository.send(Method::GET, &address)?;
            // Registries without the referrers API refuse it in many ways.
            let is_refused = reply.status().is_client_error() && reply.status() != StatusCode::TOO_MANY_REQUESTS;
            if reply.status() == StatusCode::NOT_FOUND || (is_refused && place.starts_with("referrers/")) {
                return Ok(false);
            }
            next = next_page(&reply)?;
            let listing = parse(reply.download(LARGEST_MANIFEST)?)?;
            if self.among_layers(listing.layers)? || self.among_referrers(listing.manifests)? {
                return Ok(true);
            }
        }
        Err(too_many())
    }

    fn among_referrers(&mut self, referrers: Option<Vec<Descriptor>>) -> Result<bool> {
        for referrer in referrers.into_iter().flatten().filter(Descriptor::may_be_signature) {
            let seen = self.seen;
            let found = self.download("manifests", &referrer.digest, LARGEST_MANIFEST);
            let manifest: Listing = found.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
            if !is_attestation(manifest.annotations.as_ref()) && self.among_layers(manifest.layers)? {
                return Ok(true);
            }
            // A referrer without a signature has cost a request too.
            if self.seen == seen {
                self.count()?;
            }
        }
        Ok(false)
    }

    fn among_layers(&mut self, layers: Option<Vec<Descriptor>>) -> Result<bool> {
        for layer in layers.into_iter().flatten().filter(|layer| layer.size <= LARGEST_SIGNATURE.0) {
            let is_bundle = layer.media_type.starts_with(BUNDLE);
            if !is_bundle && layer.media_type != PAYLOAD {
                continue;
            }
            self.count()?;
            let Some(bytes) = self.download("blobs", &layer.digest, LARGEST_SIGNATURE) else { continue };
            let signature = match is_bundle {
                true => Signature::Bundle(bytes),
                false => Signature::Payload(bytes, layer.annotations.unwrap_or_default()),
            };
            if (self.is_good)(signature) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn count(&mut self) -> Result<()> {
        self.seen += 1;
        if self.seen > MAX_SIGNATURES { Err(too_many()) } else { Ok(()) }
    }

    /// The content need not be checked against the digest: a signature is judged by itself.
    fn download(&mut self, collection: &str, digest: &str, limit: Size) -> Option<Vec<u8>> {
        let address =
            self.repository.root.join(&format!("{collection}/{digest}")).ok().filter(|_| is_digest(digest))?;
        let bytes = match self.repository.send(Method::GET, &address) {
            // A deleted signature can stay in the list.
            Ok(reply) if reply.status() == StatusCode::NOT_FOUND => return None,
            reply => reply.and_then(|reply| reply.bytes(limit)),
        };
        bytes.map_err(|error| self.failure = Some(error)).ok()
    }
}

fn parse(download: Download) -> Result<Listing> {
    serde_json::from_reader(BufReader::new(download.file)).map_err(|_| unreadable("list of signatures"))
}

fn too_many() -> Diagnostic {
    Diagnostic::error(format!("they are past the limit of {MAX_SIGNATURES}"))
}
