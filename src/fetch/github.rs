//! Trades a GitHub App's private key for a token of one of its installations.

use std::time::Duration;

use http::{Method, StatusCode};
use k8s_openapi::jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::address::Address;
use super::credentials::Credentials;
use super::web::{Reply, Web};
use super::{Fetcher, jwt};
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

const API: &str = "https://api.github.com";
const USER: &str = "x-access-token";
const LARGEST_ANSWER: Size = Size::mebibytes(1);
/// A token must outlast the fetch that it is taken for.
const MARGIN: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(3600);

/// The credentials with a token as their password, if they are an App's.
pub fn log_in(fetcher: &Fetcher, credentials: &Credentials) -> Result<Credentials> {
    let Some(key) = credentials.github_app_key() else { return Ok(credentials.clone()) };
    let token = match fetcher.tokens().get(&credentials.fingerprint()) {
        Some(token) => token,
        None => {
            let (token, life) = trade(fetcher, credentials, key).map_err(|error| error.context("the GitHub App"))?;
            fetcher.tokens().keep(credentials.fingerprint(), token.clone(), life);
            token
        }
    };
    Ok(credentials.with_password(USER, &token))
}

fn trade(fetcher: &Fetcher, credentials: &Credentials, key: &str) -> Result<(String, Duration)> {
    let field = |name| credentials.get(name).map(str::trim).filter(|text| !text.is_empty());
    let app = field("githubAppID").ok_or_else(|| Diagnostic::error("its Secret has no githubAppID"))?;
    let authorization = format!("Bearer {}", sign(app, key)?);
    let base = field("githubAppBaseURL").unwrap_or(API).trim_end_matches('/');
    let at = |start: &str, name: &str, end: &str| {
        const SEGMENT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
        Address::web(&format!("{base}/{start}/{}/{end}", utf8_percent_encode(name, SEGMENT)))
    };
    let web = Web::new(fetcher, credentials)?;
    let installation = match (field("githubAppInstallationID"), field("githubAppInstallationOwner")) {
        (Some(id), _) => id.to_owned(),
        (None, Some(owner)) => {
            let ask = |kind| web.send(Method::GET, &at(kind, owner, "installation")?, Some(&authorization), None);
            let reply = ask("orgs")?;
            json_of(if reply.status() == StatusCode::NOT_FOUND { ask("users")? } else { reply })?["id"].to_string()
        }
        (None, None) => {
            return Err(Diagnostic::error(
                "its Secret has neither githubAppInstallationID nor githubAppInstallationOwner",
            ));
        }
    };
    let headers = [("authorization", &*authorization), ("accept", "application/vnd.github+json")];
    let answer =
        json_of(web.post(&at("app/installations", &installation, "access_tokens")?, &headers, String::new())?)?;
    let token = answer["token"].as_str().filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
    let token = token.ok_or_else(|| Diagnostic::error("the server's answer holds no token"))?;
    let expiry = answer["expires_at"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let life = expiry.and_then(|expiry| Duration::try_from(expiry.duration_since(Timestamp::now())).ok());
    Ok((token.to_owned(), life.unwrap_or_default().min(LONGEST_LIFE).saturating_sub(MARGIN)))
}

fn json_of(reply: Reply) -> Result<Value> {
    Ok(serde_json::from_slice(&reply.bytes(LARGEST_ANSWER)?).unwrap_or_default())
}

/// GitHub takes a JWT that lives for ten minutes at most, and advises dating it back against a clock that is off.
fn sign(app: &str, pem: &str) -> Result<String> {
    let now = Timestamp::now().as_second();
    let token = jwt::sign(json!({}), &json!({"iat": now - 60, "exp": now + 480, "iss": app}), pem);
    token.ok_or_else(|| Diagnostic::error("its githubAppPrivateKey is not an RSA key in PEM"))
}
