//! Reads the public keys in a Secret. An entry's content says what it is, and no message quotes any of it.

use sigstore_verify::Verifier;
use sigstore_verify::crypto::KeyAlgorithm;
use sigstore_verify::trust_root::TrustedRoot;
use sigstore_verify::types::DerPublicKey;

use super::allowed_signers::{self, Signer};
use super::openpgp::KeyRing;
use crate::fetch::objects::Data;
use crate::yaml::{Diagnostic, Result};

/// `cosign generate-key-pair k8s://…` writes these beside `cosign.pub`.
const SKIPPED: [&str; 2] = ["cosign.key", "cosign.password"];
/// A cosign signature does not name its key, so each is tried with all of them.
const MAX_COSIGN_KEYS: usize = 32;
const MAX_TRUSTED_ROOTS: usize = 4;

#[derive(Default)]
pub struct Signers {
    pub ssh: Vec<Signer>,
    pub openpgp: KeyRing,
    pub cosign: Vec<DerPublicKey>,
    pub roots: Vec<TrustedRoot>,
}

impl Signers {
    /// An entry that cannot be read fails them all, since it may be the one that revokes a key.
    pub fn read(data: &Data) -> Result<Self> {
        let mut this = Self::default();
        for (name, bytes) in data.iter().filter(|(name, _)| !SKIPPED.contains(&name.as_str())) {
            this.add(bytes).map_err(|error| error.context(format_args!("key `{name}`")))?;
        }
        if this.cosign.len() > MAX_COSIGN_KEYS || this.roots.len() > MAX_TRUSTED_ROOTS {
            let limit = format!("{MAX_COSIGN_KEYS} cosign keys or {MAX_TRUSTED_ROOTS} trusted roots");
            return Err(Diagnostic::error(format!("it is past the limit of {limit}")));
        }
        Ok(this)
    }

    fn add(&mut self, bytes: &[u8]) -> Result<()> {
        // No text in UTF-8 starts as an OpenPGP public key does, with the tag 6 in the old or the new format.
        if bytes.first().is_some_and(|first| matches!(first, 0x98..=0x9b | 0xc6)) && str::from_utf8(bytes).is_err() {
            return self.openpgp.add_binary(bytes);
        }
        let text =
            str::from_utf8(bytes).map_err(|_| Diagnostic::error("it is neither text nor OpenPGP public keys"))?;
        let text = text.replace(['\r', '\u{feff}'], "");
        if text.trim_start().starts_with('{') {
            return self.add_root(&text);
        }
        let mut lines = text.lines().map(str::trim).zip(1..);
        while let Some((line, number)) = lines.next() {
            let added = match line.strip_prefix("-----BEGIN ") {
                Some(label) => {
                    let body = lines.by_ref().map(|(line, _)| line).take_while(|line| !line.starts_with("-----END "));
                    let body: Vec<_> = body.collect();
                    self.add_block(label, &format!("{line}\n{}\n-----END {label}\n", body.join("\n")))
                }
                None if line.is_empty() || line.starts_with('#') => Ok(()),
                None => allowed_signers::parse(line).map(|signer| self.ssh.push(signer)),
            };
            added.map_err(|error| error.context(format_args!("line {number}")))?;
        }
        Ok(())
    }

    fn add_block(&mut self, label: &str, block: &str) -> Result<()> {
        match label.trim_end_matches('-') {
            "PGP PUBLIC KEY BLOCK" => self.openpgp.add_armored(block),
            "PUBLIC KEY" => {
                let key = DerPublicKey::from_pem(block).ok().filter(|key| KeyAlgorithm::from_spki(key).is_ok());
                self.cosign.push(key.ok_or_else(|| Diagnostic::error("it is no ECDSA, Ed25519 or RSA public key"))?);
                Ok(())
            }
            other if other.contains("PRIVATE") => {
                Err(Diagnostic::error("it is a private key").help("put only its public key into the Secret"))
            }
            _ => Err(Diagnostic::error("the block is neither a PUBLIC KEY nor a PGP PUBLIC KEY BLOCK")),
        }
    }

    fn add_root(&mut self, json: &str) -> Result<()> {
        let root: TrustedRoot = serde_json::from_str(json)
            .map_err(|error| Diagnostic::error(format!("it is not a sigstore trusted root (line {})", error.line())))?;
        Verifier::new(&root).map_err(|error| Diagnostic::error(format!("its trusted root is not valid: {error}")))?;
        self.roots.push(root);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use sigstore_verify::crypto::KeyPair;

    use super::*;

    fn read(content: impl Into<Vec<u8>>) -> Result<Signers> {
        Signers::read(&Data::from([("a".to_owned(), content.into()), ("cosign.password".to_owned(), "x".into())]))
    }

    #[test]
    fn what_is_no_public_key_is_refused_without_being_quoted() {
        for (content, cause) in [
            (&b"# a comment\n\nmarker"[..], "key `a`: line 3: it holds no SSH public key"),
            (b"-----BEGIN OPENSSH PRIVATE KEY-----\nmarker\n-----END OPENSSH PRIVATE KEY-----", "a private key"),
            (b"-----BEGIN PUBLIC KEY-----\nmarker", "no ECDSA"),
            (b"-----BEGIN marker-----", "neither a PUBLIC KEY"),
            (b"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nmarker", "OpenPGP"),
            (b"\x99\x01marker", "OpenPGP"),
            (b"\xffmarker", "neither text"),
            (br#"{"mediaType": "a", "tlogs": "marker"}"#, "not a sigstore trusted root"),
        ] {
            let error = read(content).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("marker"), "{error}");
        }
    }

    #[test]
    fn one_entry_holds_many_keys_up_to_the_limit_whatever_its_line_ends() {
        let key = KeyPair::generate_ecdsa_p256().unwrap().public_key_der().unwrap().to_pem();
        let many = |count| format!("\u{feff}{}", format!("{}\n", key.trim()).repeat(count)).replace('\n', "\r\n");
        assert_eq!(read(many(MAX_COSIGN_KEYS)).unwrap().cosign.len(), MAX_COSIGN_KEYS);
        assert!(read(many(MAX_COSIGN_KEYS + 1)).is_err_and(|error| error.message().contains("past the limit")));
    }
}
