//! Azure Key Vault.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use k8s_openapi::jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use super::client::{self, Client, is_name};
use super::secret::{AZURE, AZURE_ADDRESS, Fields, Keys};
use crate::fetch::address::Address;
use crate::fetch::jwt;
use crate::yaml::{Diagnostic, Result};

const AUTHORITY: &str = "https://login.microsoftonline.com";
/// Only Microsoft runs the servers below these. Each is also the audience of their tokens.
const DOMAINS: [&str; 6] = [
    "vault.azure.net",
    "vault.azure.cn",
    "vault.usgovcloudapi.net",
    "managedhsm.azure.net",
    "managedhsm.azure.cn",
    "managedhsm.usgovcloudapi.net",
];

pub fn unwrap(client: &Client<'_>, vault: &str, name: &str, version: &str, sealed: &str) -> Result<Vec<u8>> {
    let mut address = client::server(vault)?;
    let scope = format!("https://{}/.default", audience(client.keys, &address)?);
    if !is_name(name) || !(version.is_empty() || is_name(version)) {
        return Err(client::invalid_name());
    }
    address.path += &format!("/keys/{name}/{version}/decrypt?api-version=7.4").replace("//", "/");

    let account = client.keys.fields(AZURE)?;
    // `az ad sp create-for-rbac` prints the second names.
    let tenant = account.get("tenantId").or(account.get("tenant")).filter(|tenant| is_name(tenant));
    let tenant = tenant.ok_or_else(incomplete)?;
    let authority = account.get("authorityHost").unwrap_or(AUTHORITY).trim_end_matches('/');
    let tokens = format!("{authority}/{tenant}/oauth2/v2.0/token");
    let login = client.bearer(&scope, &tokens, || grant(&account, &tokens, &scope))?;
    let answer =
        client.post_json(&address, ("authorization", &login), &json!({"alg": "RSA-OAEP-256", "value": sealed}))?;
    let plain =
        answer["value"].as_str().and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok());
    plain.ok_or_else(client::no_key)
}

/// Fails unless the server may be shown a token, which is good for every vault of the account.
fn audience(keys: &Keys, vault: &Address) -> Result<&'static str> {
    let domain = DOMAINS.into_iter().find(|domain| vault.host.strip_suffix(domain).is_some_and(|it| it.ends_with('.')));
    if keys.lists(AZURE_ADDRESS, vault).unwrap_or(domain.is_some() && vault.scheme == "https") {
        return Ok(domain.unwrap_or(DOMAINS[0]));
    }
    Err(Diagnostic::error(format!("{AZURE_ADDRESS} does not name its server, {}", vault.authority())))
}

fn grant(account: &Fields, tokens: &str, scope: &str) -> Result<Vec<(&'static str, String)>> {
    let id = account.get("clientId").or(account.get("appId")).ok_or_else(incomplete)?;
    let mut grant =
        vec![("grant_type", "client_credentials".into()), ("client_id", id.into()), ("scope", scope.into())];
    if let Some(secret) = account.get("clientSecret").or(account.get("password")) {
        grant.push(("client_secret", secret.to_owned()));
        return Ok(grant);
    }
    let assertion = assertion(id, tokens, account.get("clientCertificate").ok_or_else(incomplete)?);
    let invalid = || Diagnostic::error("`clientCertificate` is not a certificate and its unencrypted RSA key in PEM");
    grant.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".into()));
    grant.push(("client_assertion", assertion.ok_or_else(invalid)?));
    Ok(grant)
}

fn assertion(id: &str, tokens: &str, pem: &str) -> Option<String> {
    let certificate = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    let thumbprint = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &certificate));
    let now = Timestamp::now().as_second();
    let nonce = format!("{:x}", getrandom::u64().ok()?);
    let claims = json!({"aud": tokens, "iss": id, "sub": id, "jti": nonce, "nbf": now - 60, "exp": now + 480});
    jwt::sign(json!({"x5t": thumbprint}), &claims, pem)
}

/// With a `clientId` alone, Flux asks the node's metadata service for a managed identity.
fn incomplete() -> Diagnostic {
    Diagnostic::error("the credentials need `tenantId`, `clientId`, and `clientSecret` or `clientCertificate`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_to_microsoft_or_to_a_listed_server() {
        let listed = Keys::new([(AZURE_ADDRESS.to_owned(), "https://own.example".into())].into());
        for (vault, by_default, if_listed) in [
            ("https://a.vault.azure.net", Some("vault.azure.net"), None),
            ("https://a.managedhsm.azure.net/", Some("managedhsm.azure.net"), None),
            ("http://a.vault.azure.net", None, None),
            ("https://avault.azure.net", None, None),
            ("https://a.vault.azure.net.example", None, None),
            ("https://own.example", None, Some("vault.azure.net")),
        ] {
            let address = client::server(vault).unwrap();
            assert_eq!(audience(&Keys::default(), &address).ok(), by_default, "{vault}");
            assert_eq!(audience(&listed, &address).ok(), if_listed, "{vault}");
        }
    }
}
