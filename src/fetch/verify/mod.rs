//! Checks that a source's pinned version is signed by someone whom its `verify` trusts. It asks no server but the
//! source's own.

mod allowed_signers;
mod cosign;
mod git;
mod keyless;
mod openpgp;
mod provenance;
mod signers;
mod ssh;
mod verdict;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};

use self::signers::Signers;
pub use self::verdict::Failure;
use self::verdict::{NEVER, invalid};
use super::Fetcher;
use super::lookups::Pin;
use super::objects::Data;
use super::remote::{Kind, Remote};
use crate::api::{Source, Verify};
use crate::yaml::Diagnostic;

/// How long a good signature is remembered if its key does not expire.
const LONGEST_MEMORY: Duration = Duration::from_secs(365 * 24 * 3600);

/// A source's `verify`, and the content of its Secret.
pub struct Trust {
    pub verify: Verify,
    /// The Secret's name in messages.
    pub secret: String,
    /// `None` if the Secret does not exist.
    pub data: Option<Data>,
}

impl Trust {
    /// Returns the pin with what it must carry to be verified again later. It blocks, unless the verdict is known.
    pub fn verify(&self, fetcher: &Fetcher, remote: &Remote, pin: &Pin) -> Result<Pin, Failure> {
        let key = self.cache_key(remote, pin);
        if let Some(content) = fetcher.verified().get(&key) {
            return Ok(Pin { content, ..pin.clone() });
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let (verified, expires) = self.check(fetcher, remote, pin, now).map_err(|failure| match failure {
            Failure::Unavailable(error) => Failure::Unavailable(remote.credentials.hide(error)),
            Failure::Invalid(error) => Failure::Invalid(error.context(format_args!("cannot trust {}", pin.revision()))),
        })?;
        let life = Duration::from_secs(expires.saturating_sub(now)).min(LONGEST_MEMORY);
        fetcher.verified().keep(key, verified.content.clone(), life);
        Ok(verified)
    }

    /// With the time at which the verdict ends.
    fn check(&self, fetcher: &Fetcher, remote: &Remote, pin: &Pin, now: u64) -> Result<(Pin, u64), Failure> {
        let Some(data) = &self.data else {
            let mut error = Diagnostic::error(format!("{} does not exist", self.secret));
            if fetcher.is_personal() {
                error =
                    error.help("add it to the release's file, read it with --live, or give the files with --source");
            }
            return Err(Failure::Invalid(error));
        };
        let signers = Signers::read(data).map_err(|error| Failure::Invalid(error.context(&self.secret)))?;
        let url = pin.url.as_ref().unwrap_or(&remote.url);
        match &remote.kind {
            Kind::Git { reference, .. } => git::verify(fetcher, remote, reference, pin, &self.verify, &signers, now),
            Kind::Oci { .. } | Kind::Chart { .. } if url.starts_with("oci://") => {
                cosign::verify(fetcher, remote, url, &pin.digest, &self.verify.identities, &signers)?;
                Ok((pin.clone(), NEVER))
            }
            Kind::Chart { .. } => {
                Ok((pin.clone(), provenance::verify(fetcher, remote, url, &pin.digest, &signers.openpgp, now)?))
            }
            _ => Err(invalid("only git, oci and chart sources can be verified")),
        }
    }

    /// Names all that a verdict depends on, so that it serves only those who would have reached it themselves.
    fn cache_key(&self, remote: &Remote, pin: &Pin) -> String {
        let data = self.data.iter().flatten().map(|(key, bytes)| (key, hex::encode(Sha256::digest(bytes))));
        let place = (format!("{:?}", remote.kind), &remote.url, remote.credentials.fingerprint());
        let all = serde_json::json!([self.verify, data.collect::<Vec<_>>(), place, pin]);
        hex::encode(Sha256::digest(all.to_string()))
    }
}

/// Why an operator that requires signatures refuses this source, if it does.
pub fn refusal(source: &Source) -> Option<Diagnostic> {
    let error = |cause: &str| Diagnostic::error(format!("the operator requires signatures, and {cause}"));
    if source.http.is_some() || source.flux.is_some() {
        let kind = if source.http.is_some() { "an http" } else { "a flux" };
        let error = error(&format!("{kind} source cannot be verified"));
        return Some(error.help("use a git, oci or chart source with `verify`"));
    }
    let is_remote = source.git.is_some() || source.oci.is_some() || source.chart.is_some();
    (is_remote && source.verify.is_none()).then(|| error("it has no `verify`"))
}
