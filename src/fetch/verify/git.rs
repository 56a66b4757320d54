//! Checks the signature of a commit, of the tag that leads to it, or of both.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pgp::composed::{Deserializable, DetachedSignature};

use super::signers::Signers;
use super::ssh;
use super::verdict::{Failure, invalid};
use crate::api::{Signed, Verify};
use crate::fetch::Fetcher;
use crate::fetch::git::{Git, LARGEST_OBJECT, Reference, SHA1_DIGITS};
use crate::fetch::lookups::Pin;
use crate::fetch::remote::Remote;

const SSH: &[u8] = b"-----BEGIN SSH SIGNATURE-----";
const OPENPGP: &[u8] = b"-----BEGIN PGP SIGNATURE-----";
const X509: &[u8] = b"-----BEGIN SIGNED MESSAGE-----";

/// Returns when the verdict ends, and the pin with the tag that it rests on, which the server need not keep.
pub fn verify(
    fetcher: &Fetcher,
    remote: &Remote,
    reference: &Reference,
    pin: &Pin,
    verify: &Verify,
    signers: &Signers,
    now: u64,
) -> Result<(Pin, u64), Failure> {
    if signers.ssh.is_empty() && signers.openpgp.is_empty() {
        return Err(invalid("the Secret has no SSH or OpenPGP key"));
    }
    let tag = pin.label.as_deref().filter(|_| matches!(reference, Reference::Tag(_) | Reference::Semver(_)));
    let git = Git { fetcher, url: &remote.url, credentials: &remote.credentials };
    let check = Check { git, pin, signers, now };
    match (verify.require, tag) {
        (None, None) | (Some(Signed::Commit), _) => Ok((pin.clone(), check.commit()?)),
        (Some(_), None) => Err(invalid("`verify.require` asks for a signed tag, and the source follows no tag")),
        (Some(Signed::Tag), Some(tag)) => check.tag(tag),
        (Some(Signed::TagAndCommit), Some(tag)) => {
            let commit_end = check.commit()?;
            check.tag(tag).map(|(pin, end)| (pin, end.min(commit_end)))
        }
        (None, Some(tag)) => match check.commit() {
            Err(Failure::Invalid(first)) => check.tag(tag).map_err(|failure| match failure {
                Failure::Invalid(second) => invalid(format!("{}, and {}", second.message(), first.message())),
                unavailable => unavailable,
            }),
            other => other.map(|end| (pin.clone(), end)),
        },
    }
}

struct Check<'a> {
    git: Git<'a>,
    pin: &'a Pin,
    signers: &'a Signers,
    now: u64,
}

impl Check<'_> {
    fn commit(&self) -> Result<u64, Failure> {
        let snapshot = self.git.snapshot(&self.pin.digest).map_err(Failure::Unavailable)?;
        let object = snapshot.commit.as_ref();
        let object =
            object.ok_or_else(|| invalid(format!("it is no commit, or past the limit of {LARGEST_OBJECT}")))?;
        let header = if self.pin.digest.len() == SHA1_DIGITS { "gpgsig " } else { "gpgsig-sha256 " };
        let (message, signature) = split_header(object, header);
        self.signature(&message, &signature).map_err(|cause| invalid(format!("the commit {cause}")))
    }

    fn tag(&self, name: &str) -> Result<(Pin, u64), Failure> {
        let kept = self.pin.content.as_ref().and_then(|content| BASE64_STANDARD.decode(&**content).ok());
        match kept.map(|object| self.tag_object(name, &object)) {
            Some(Ok(end)) => Ok((self.pin.clone(), end)),
            // It may have been signed again, with another key.
            Some(Err(cause)) => self.fetched_tag(name).map_err(|_| invalid(format!("the tag {cause}"))),
            None => self.fetched_tag(name),
        }
    }

    fn fetched_tag(&self, name: &str) -> Result<(Pin, u64), Failure> {
        let object = self.git.tag(name, &self.pin.digest).map_err(Failure::Unavailable)?;
        let object = object.ok_or_else(|| invalid("the tag is not signed"))?;
        let end = self.tag_object(name, &object).map_err(|cause| invalid(format!("the tag {cause}")))?;
        Ok((Pin { content: Some(BASE64_STANDARD.encode(object).into()), ..self.pin.clone() }, end))
    }

    fn tag_object(&self, name: &str, object: &[u8]) -> Result<u64, String> {
        let (message, signature) = split_trailer(object);
        let end = self.signature(&message, signature)?;
        // Anyone who can push can put a signed tag under another name.
        let text = String::from_utf8_lossy(&message);
        let mut lines = text.split('\n');
        let mut field = |name: &str| lines.next().and_then(|line| line.strip_prefix(name)).unwrap_or_default();
        let (target, kind, own_name) = (field("object "), field("type "), field("tag "));
        if own_name != name {
            return Err(format!("was signed under the name `{}`", own_name.escape_debug()));
        }
        if kind != "commit" || target != self.pin.digest {
            return Err(format!("was signed for the {} {}", kind.escape_debug(), target.escape_debug()));
        }
        Ok(end)
    }

    fn signature(&self, message: &[u8], signature: &[u8]) -> Result<u64, String> {
        if signature.is_empty() {
            return Err("is not signed".to_owned());
        }
        if signature.starts_with(SSH) {
            return ssh::verify(&self.signers.ssh, message, signature.trim_ascii_end(), self.now);
        }
        if !signature.starts_with(OPENPGP) {
            return Err("has a signature that is neither SSH nor OpenPGP".to_owned());
        }
        let all = DetachedSignature::from_armor_many(signature).and_then(|(all, _)| all.take(2).collect());
        let all: Vec<_> = all.unwrap_or_default();
        match &all[..] {
            [only] => self.signers.openpgp.verify(message, &only.signature, self.now),
            [] => Err("has an OpenPGP signature that cannot be read".to_owned()),
            // git refuses these too.
            _ => Err("has more than one signature".to_owned()),
        }
    }
}

/// An object without the headers that hold signatures, and the value of this one.
fn split_header(object: &[u8], header: &str) -> (Vec<u8>, Vec<u8>) {
    let mut message = Vec::new();
    let mut signature = Vec::new();
    let mut current: &[u8] = b"";
    let mut lines = object.split_inclusive(|byte| *byte == b'\n');
    for line in lines.by_ref() {
        let continued = line.strip_prefix(b" ");
        if continued.is_none() {
            current = line;
        }
        if let Some(first) = current.strip_prefix(header.as_bytes()) {
            signature.extend(continued.unwrap_or(first));
        } else if !current.starts_with(b"gpgsig ") && !current.starts_with(b"gpgsig-sha256 ") {
            message.extend(line);
        }
        if line == b"\n" {
            break;
        }
    }
    message.extend(lines.flatten());
    (message, signature)
}

/// A tag's signature ends its message. One in a header is for the repository's other hash.
fn split_trailer(object: &[u8]) -> (Vec<u8>, &[u8]) {
    let starts = memchr::memrchr_iter(b'\n', object).map(|end| end + 1);
    let mut signatures = starts.filter(|start| [SSH, OPENPGP, X509].iter().any(|it| object[*start..].starts_with(it)));
    let (message, signature) = object.split_at(signatures.next().unwrap_or(object.len()));
    (split_header(message, "gpgsig ").0, signature)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_header_of_a_commit_is_its_signature() {
        let signed = "tree a\nmergetag b\n gpgsig c\n \ncommitter d\n";
        let body = "\ngpgsig e\n f\n";
        let object = format!("{signed}gpgsig 1\n \n 2\ngpgsig-sha256 3\n 4\n{body}");
        for (header, signature) in [("gpgsig ", "1\n\n2\n"), ("gpgsig-sha256 ", "3\n4\n")] {
            assert_eq!(split_header(object.as_bytes(), header), (format!("{signed}{body}").into(), signature.into()));
        }
    }

    #[test]
    fn the_last_signature_in_a_tag_is_its_own() {
        let signed = "object a\n\n-----BEGIN PGP SIGNATURE-----\nquoted\n";
        let signature = "-----BEGIN SSH SIGNATURE-----\nown\n";
        assert_eq!(split_trailer(format!("{signed}{signature}").as_bytes()), (signed.into(), signature.as_bytes()));
        assert_eq!(split_trailer(b"object a\n\ntext\n").1, b"");
    }
}
