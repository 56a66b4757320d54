//! Google Cloud KMS.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::client::{self, Client, is_name};
use super::secret::{Fields, GCP, GCP_ENDPOINT};
use crate::fetch::address::Address;
use crate::fetch::jwt;
use crate::yaml::{Diagnostic, Result};

const API: &str = "https://cloudkms.googleapis.com";
const TOKENS: &str = "https://oauth2.googleapis.com/token";
const SCOPE: &str = "https://www.googleapis.com/auth/cloudkms";

pub fn unwrap(client: &Client<'_>, resource: &str, sealed: &str) -> Result<Vec<u8>> {
    if !is_key(resource) {
        return Err(client::invalid_name());
    }
    let address = Address::web(&format!("{}/v1/{resource}:decrypt", client.keys.endpoint(GCP_ENDPOINT, API)))?;
    let account = client.keys.fields(GCP)?;
    let tokens = account.get("token_uri").unwrap_or(TOKENS);
    let login = client.bearer(GCP, tokens, || grant(&account, tokens))?;
    let answer = client.post_json(&address, ("authorization", &login), &json!({"ciphertext": sealed}))?;
    client::plaintext(&answer["plaintext"])
}

fn is_key(resource: &str) -> bool {
    match resource.split('/').collect::<Vec<_>>()[..] {
        // An old project's id has its domain and a colon before it.
        ["projects", project, "locations", place, "keyRings", ring, "cryptoKeys", key] => {
            project.split(':').chain([place, ring, key]).all(is_name)
        }
        _ => false,
    }
}

fn grant(account: &Fields, tokens: &str) -> Result<Vec<(&'static str, String)>> {
    match account.required("type")? {
        "service_account" => {
            let now = Timestamp::now().as_second();
            let issuer = account.required("client_email")?;
            let claims = json!({"iss": issuer, "scope": SCOPE, "aud": tokens, "iat": now - 60, "exp": now + 480});
            let header = account.get("private_key_id").map_or(json!({}), |id| json!({"kid": id}));
            let assertion = jwt::sign(header, &claims, account.required("private_key")?);
            let assertion = assertion.ok_or_else(|| Diagnostic::error("`private_key` is not an RSA key in PEM"))?;
            Ok(vec![("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".into()), ("assertion", assertion)])
        }
        "authorized_user" => {
            let mut grant = vec![("grant_type", "refresh_token".to_owned())];
            for field in ["client_id", "client_secret", "refresh_token"] {
                grant.push((field, account.required(field)?.to_owned()));
            }
            Ok(grant)
        }
        // The others name files to read, programs to run or a metadata service to ask.
        _ => Err(Diagnostic::error("the credentials must be of the type service_account or authorized_user")),
    }
}
