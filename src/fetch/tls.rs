//! Whom a request trusts, and the certificate that it shows.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;

use super::credentials::Credentials;
use crate::yaml::{Diagnostic, Result};

pub fn config(credentials: &Credentials) -> Result<ClientConfig> {
    let invalid = |error: &dyn std::fmt::Display| Diagnostic::error(format!("cannot set up TLS: {error}"));
    let verifier = Verifier::new(credentials.certificate_authority())?;
    let builder = ClientConfig::builder_with_provider(default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| invalid(&error))?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some((chain, key)) = credentials.client_certificate() else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes());
    let key = key.map_err(|_| Diagnostic::error("the Secret's tls.key holds no private key in PEM"))?;
    let key = default_provider().key_provider.load_private_key(key).map_err(|error| invalid(&error))?;
    // The certificate is the server's to judge. webpki would refuse version 1, which `openssl x509 -req` can make.
    let own = SingleCertAndKey::from(CertifiedKey::new(certificates(chain, "tls.crt")?, key));
    Ok(builder.with_client_cert_resolver(Arc::new(own)))
}

fn certificates(pem: &str, key: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
    if found.is_empty() {
        return Err(Diagnostic::error(format!("the Secret's {key} holds no certificate in PEM")));
    }
    Ok(found)
}

/// As curl and Go do, it also accepts a server whose own certificate is among those that were given. webpki refuses
/// that one if it says that it is an authority, as those of `openssl req -x509` do.
#[derive(Debug)]
struct Verifier {
    roots: Arc<RootCertStore>,
    given: Vec<CertificateDer<'static>>,
}

impl Verifier {
    fn new(authorities: Option<&str>) -> Result<Self> {
        static SYSTEM: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots.into()
        });
        let mut roots = SYSTEM.clone();
        let given = authorities.map(|pem| certificates(pem, "ca.crt")).transpose()?.unwrap_or_default();
        if !given.is_empty() {
            Arc::make_mut(&mut roots).add_parsable_certificates(given.clone());
        }
        Ok(Self { roots, given })
    }

    /// It cannot be made on a system that trusts nobody, where plain HTTP must still work.
    fn usual(&self) -> Result<Arc<WebPkiServerVerifier>, rustls::Error> {
        let builder = WebPkiServerVerifier::builder_with_provider(self.roots.clone(), default_provider().into());
        builder.build().map_err(|_| CertificateError::UnknownIssuer.into())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.given.contains(own) {
            return self.usual()?.verify_server_cert(own, intermediates, name, ocsp, now);
        }
        verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        let parsed = x509_cert::Certificate::from_der(own).map_err(|_| CertificateError::BadEncoding)?;
        let validity = parsed.tbs_certificate().validity();
        let [from, until] = [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
        match now.as_secs() {
            now if now < from => Err(CertificateError::NotValidYet.into()),
            now if now > until => Err(CertificateError::Expired.into()),
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual()?.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual()?.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}
