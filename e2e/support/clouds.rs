//! Stand-ins for the key services of AWS, Google and Azure. Each checks a login, and "encrypts" by reversing.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::percent_decode_str;
use sha2::Sha256;

use super::tools::Home;
use super::web::{Reply, Request, sha256};
use super::{Value, json};

pub const AWS_ROLE: &str = "arn:aws:iam::111122223333:role/reader";
/// Each access key's id, its secret and its session token.
const AWS_KEYS: [(&str, &str, &str); 2] = [("USER", "user/secret", ""), ("ROLE", "role+secret", "session==")];
pub const ACCESS_TOKEN: &str = "fern-token";

fn reply(answer: Option<String>) -> Reply {
    answer.map_or(Reply { status: 403, ..Reply::ok("") }, Reply::ok)
}

fn reversed(field: &Value) -> Option<String> {
    let mut bytes = BASE64_STANDARD.decode(field.as_str()?).ok()?;
    bytes.reverse();
    Some(BASE64_STANDARD.encode(bytes))
}

fn form(request: &Request) -> HashMap<String, String> {
    let body = String::from_utf8_lossy(&request.body);
    let pairs = body.split('&').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.into(), percent_decode_str(value).decode_utf8_lossy().into())).collect()
}

/// KMS and STS. Only the role may use a key, and only with the context `app: shop`.
pub fn aws(request: &Request) -> Reply {
    let answer = || {
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let answer = match (aws_signer(request)?, request.header("x-amz-target")) {
            (("USER", "eu-west-1/sts"), _) if form(request).get("RoleArn")? == AWS_ROLE => {
                let (id, secret, session) = AWS_KEYS[1];
                return Some(format!(
                    "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>{id}</AccessKeyId>\
                    <SecretAccessKey>{secret}</SecretAccessKey><SessionToken>{session}</SessionToken>\
                    </Credentials></AssumeRoleResult></AssumeRoleResponse>"
                ));
            }
            _ if body["EncryptionContext"] != json!({"app": "shop"}) => return None,
            (("ROLE", "eu-west-1/kms"), "TrentService.Encrypt") => {
                json!({"CiphertextBlob": reversed(&body["Plaintext"])?})
            }
            (("ROLE", "eu-west-1/kms"), "TrentService.Decrypt") => {
                json!({"Plaintext": reversed(&body["CiphertextBlob"])?})
            }
            _ => return None,
        };
        Some(answer.to_string())
    };
    reply(answer())
}

/// The key's id, and the region and service, if the signature is right. That sops passes shows that this check is.
fn aws_signer(request: &Request) -> Option<(&str, &str)> {
    let part = |name| request.header("authorization").split([' ', ',']).find_map(|part| part.strip_prefix(name));
    let (id, scope) = part("Credential=")?.split_once('/')?;
    let (_, secret, session) = AWS_KEYS.into_iter().find(|key| key.0 == id)?;
    let names = part("SignedHeaders=")?;
    let mut lines = vec![request.method.clone(), request.path.clone(), String::new()];
    lines.extend(names.split(';').map(|name| format!("{name}:{}", request.header(name))));
    lines.extend([String::new(), names.to_owned(), sha256(&request.body)]);
    let text =
        ["AWS4-HMAC-SHA256", request.header("x-amz-date"), scope, &sha256(lines.join("\n").as_bytes())].join("\n");
    let sign = |key: Vec<u8>, text: &str| {
        Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
    };
    let signature = sign(scope.split('/').fold(format!("AWS4{secret}").into_bytes(), sign), &text);
    let is_valid = hex::encode(signature) == part("Signature=")? && request.header("x-amz-security-token") == session;
    is_valid.then_some((id, scope.split_once('/')?.1.strip_suffix("/aws4_request")?))
}

/// The header and the claims of a token that `rsa.key` has signed, as openssl judges it.
fn verified(keys: &Home, token: &str) -> Option<[Value; 2]> {
    let (signed, signature) = token.rsplit_once('.')?;
    keys.write("signed", signed);
    keys.write("signature", BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?);
    let arguments = ["dgst", "-sha256", "-prverify", "rsa.key", "-signature", "signature", "signed"];
    keys.command("openssl").args(arguments).output().ok().filter(|output| output.status.success())?;
    let read = |part| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (header, claims) = signed.split_once('.')?;
    Some([read(header)?, read(claims)?])
}

fn token_if(is_known: bool) -> Option<String> {
    is_known.then(|| json!({"access_token": ACCESS_TOKEN, "expires_in": 3599}).to_string())
}

fn body_with_token(request: &Request) -> Option<Value> {
    let has_token = request.header("authorization") == format!("Bearer {ACCESS_TOKEN}");
    serde_json::from_slice(&request.body).ok().filter(|_| has_token)
}

pub const GCP_KEY: &str = "projects/p/locations/global/keyRings/r/cryptoKeys/k";

pub fn gcp(keys: &Home, request: &Request) -> Reply {
    let answer = || {
        if request.path == "/token" {
            let form = form(request);
            return token_if(match &**form.get("grant_type")? {
                "refresh_token" => form.get("refresh_token")? == "1//fern",
                "urn:ietf:params:oauth:grant-type:jwt-bearer" => {
                    verified(keys, form.get("assertion")?)?[1]["iss"] == "shop@example.com"
                }
                _ => false,
            });
        }
        let body = body_with_token(request)?;
        let answer = match request.path.split('?').next()?.strip_prefix(&format!("/v1/{GCP_KEY}:"))? {
            "encrypt" => json!({"ciphertext": reversed(&body["plaintext"])?}),
            "decrypt" => json!({"plaintext": reversed(&body["ciphertext"])?}),
            _ => return None,
        };
        Some(answer.to_string())
    };
    reply(answer())
}

pub fn azure(keys: &Home, request: &Request) -> Reply {
    let answer = || {
        if request.path == "/tenant/oauth2/v2.0/token" {
            let form = form(request);
            let is_known = match form.get("client_assertion") {
                Some(assertion) => {
                    let [header, claims] = verified(keys, assertion)?;
                    let thumbprint = hex::encode_upper(BASE64_URL_SAFE_NO_PAD.decode(header["x5t"].as_str()?).ok()?);
                    let printed = keys.run("openssl x509 -noout -fingerprint -sha1 -in rsa.crt").replace(':', "");
                    printed.trim().ends_with(&format!("={thumbprint}")) && claims["sub"] == "shop"
                }
                None => form.get("client_secret")? == "a+b&c",
            };
            let is_for_vaults = form.get("scope")? == "https://vault.azure.net/.default";
            return token_if(is_known && is_for_vaults && form.get("client_id")? == "shop");
        }
        let body = body_with_token(request).filter(|body| body["alg"] == "RSA-OAEP-256")?;
        request.path.strip_prefix("/keys/k/1/decrypt?api-version=")?;
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(body["value"].as_str()?).ok()?;
        bytes.reverse();
        Some(json!({"value": BASE64_URL_SAFE_NO_PAD.encode(bytes)}).to_string())
    };
    reply(answer())
}
