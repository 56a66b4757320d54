//! Sends one request to a receiver of notifications, under the same address rules as a fetch.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use super::address::Address;
use super::credentials::Credentials;
use super::web::{Reply, Web};
use super::{Fetcher, git, github};
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

const TIME_LIMIT: Duration = Duration::from_secs(20);
const LARGEST_ANSWER: Size = Size(16 << 10);

/// Its address can be a secret, so it cannot be printed.
pub struct Post {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

pub struct Posted {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    /// It may be that of a service which the tenant cannot reach, and must not be shown.
    pub body: Value,
}

/// A server, and a path on it without `.git` or slashes at its ends.
#[derive(Debug, PartialEq)]
pub struct Repository {
    pub host: String,
    /// With its scheme and port if it is a web address. For any other it is the host's, with https.
    pub origin: String,
    pub path: String,
}

impl Repository {
    pub fn parse(url: &str) -> Option<Self> {
        let address = Address::parse(url, git::SCHEMES).ok()?;
        let origin = match &*address.scheme {
            scheme @ ("http" | "https") => format!("{scheme}://{}", address.authority()),
            _ => format!("https://{}", address.host),
        };
        let path = address.path_without_query().trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path).to_owned();
        Some(Self { host: address.host, origin, path })
    }
}

impl Fetcher {
    /// Fails if no later try could reach the address either. It blocks.
    pub fn check_receiver(&self, url: &str) -> Result<()> {
        let address = Address::web(url)?;
        reqwest::Url::parse(&address.to_url()).map_err(|_| Diagnostic::error("the address is not valid"))?;
        match self.admit(&address) {
            Err(error) if !error.message().starts_with("cannot resolve") => Err(error),
            _ => Ok(()),
        }
    }

    /// It blocks, and follows no redirect.
    pub fn post(&self, Post { url, headers, body }: Post, credentials: &Credentials) -> Result<Posted> {
        let headers: Vec<_> = headers.iter().map(|(name, value)| (*name, &**value)).collect();
        let reply = Web::within(TIME_LIMIT, self, credentials)?.post(&Address::web(&url)?, &headers, body)?;
        let (status, retry_after) = (reply.status(), retry_after(&reply));
        let body = serde_json::from_slice(&reply.start_of_body(LARGEST_ANSWER)).unwrap_or_default();
        Ok(Posted { status, retry_after, body })
    }

    /// `None` unless the credentials are a GitHub App's. It blocks.
    pub fn github_app_token(&self, credentials: &Credentials) -> Result<Option<String>> {
        if credentials.github_app_key().is_none() {
            return Ok(None);
        }
        Ok(github::log_in(self, credentials)?.get("password").map(str::to_owned))
    }
}

fn retry_after(reply: &Reply) -> Option<Duration> {
    let now = Timestamp::now();
    // GitHub says only this when the hour's requests are used up.
    let is_used_up = reply.header("x-ratelimit-remaining") == Some("0")
        && matches!(reply.status(), StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS);
    let reset = || until(Timestamp::from_second(reply.header("x-ratelimit-reset")?.parse().ok()?).ok()?, now);
    reply.header("retry-after").and_then(|text| delay(text, now)).or_else(|| reset().filter(|_| is_used_up))
}

fn delay(text: &str, now: Timestamp) -> Option<Duration> {
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => until(DateTimeParser::new().parse_timestamp(text).ok()?, now),
    }
}

fn until(time: Timestamp, now: Timestamp) -> Option<Duration> {
    time.duration_since(now).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_can_ask_for_a_pause_in_seconds_or_until_a_time() {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        for (text, millis) in [
            ("30", Some(30_000)),
            ("0.5", Some(500)),
            ("Tue, 01 Jan 2030 00:01:00 GMT", Some(60_000)),
            ("-1", None),
            ("1e300", None),
            ("soon", None),
        ] {
            assert_eq!(delay(text, now), millis.map(Duration::from_millis), "{text}");
        }
    }
}
