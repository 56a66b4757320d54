//! The requests to key services for one batch of files. They pass the guard as any fetch does, and follow no redirect.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::secret::Keys;
use crate::fetch::address::Address;
use crate::fetch::web::Web;
use crate::fetch::{Fetcher, TIME_LIMIT};
use crate::sandbox::Size;
use crate::yaml::{Diagnostic, Result};

pub const FORM: &str = "application/x-www-form-urlencoded";
const LARGEST_ANSWER: Size = Size::mebibytes(1);
/// No longer than the shortest that the clouds give, less a batch's time.
pub const TOKEN_LIFE: Duration = Duration::from_secs(600);

pub struct Client<'a> {
    pub fetcher: &'a Fetcher,
    pub keys: &'a Keys,
    web: Web<'a>,
    deadline: Instant,
    /// A server that gave no answer is not waited for again with each file.
    silent: RefCell<HashMap<String, Diagnostic>>,
}

impl<'a> Client<'a> {
    pub fn new(fetcher: &'a Fetcher, keys: &'a Keys) -> Result<Self> {
        let web = Web::new(fetcher, &keys.trust()?)?;
        Ok(Self { fetcher, keys, web, deadline: Instant::now() + TIME_LIMIT, silent: RefCell::default() })
    }

    pub fn check_time(&self) -> Result<()> {
        if Instant::now() < self.deadline {
            return Ok(());
        }
        Err(Diagnostic::error(format!("the keys took longer than {}", humantime::format_duration(TIME_LIMIT))))
    }

    /// The body of a successful answer.
    pub fn post(&self, address: &Address, headers: &[(&str, &str)], body: String) -> Result<Vec<u8>> {
        if let Some(error) = self.silent.borrow().get(&address.authority()) {
            return Err(error.clone());
        }
        let reply = self.web.post(address, headers, body);
        let remember = |error: &Diagnostic| drop(self.silent.borrow_mut().insert(address.authority(), error.clone()));
        reply.inspect_err(remember)?.bytes(LARGEST_ANSWER)
    }

    pub fn post_json(&self, address: &Address, login: (&str, &str), body: &Value) -> Result<Value> {
        let answer = self.post(address, &[login, ("content-type", "application/json")], body.to_string())?;
        Ok(serde_json::from_slice(&answer).unwrap_or_default())
    }

    /// An Authorization header from an OAuth token endpoint. `purpose` tells apart the tokens of one Secret.
    pub fn bearer(
        &self,
        purpose: &str,
        endpoint: &str,
        grant: impl FnOnce() -> Result<Vec<(&'static str, String)>>,
    ) -> Result<String> {
        let cache_key = format!("{} {purpose}", self.keys.fingerprint());
        if let Some(header) = self.fetcher.tokens().get(&cache_key) {
            return Ok(header);
        }
        let body = form(&grant()?);
        let answer = Address::web(endpoint).and_then(|address| self.post(&address, &[("content-type", FORM)], body));
        let answer = answer.map_err(|error| error.context("cannot log in"))?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token = answer["access_token"].as_str().ok_or_else(|| Diagnostic::error("the login gave no token"))?;
        let life = Duration::from_secs(answer["expires_in"].as_u64().unwrap_or_default()).saturating_sub(TIME_LIMIT);
        let header = format!("Bearer {token}");
        self.fetcher.tokens().keep(cache_key, header.clone(), life.min(TOKEN_LIFE));
        Ok(header)
    }
}

pub fn form(fields: &[(&str, String)]) -> String {
    let pair = |(name, value): &(&str, String)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
    fields.iter().map(pair).collect::<Vec<_>>().join("&")
}

/// The key in an answer's field, which is in base64.
pub fn plaintext(field: &Value) -> Result<Vec<u8>> {
    field.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()).ok_or_else(no_key)
}

pub fn no_key() -> Diagnostic {
    Diagnostic::error("the answer holds no key")
}

/// Whether it is one part of a path. A file's author must not be able to aim a request at another of a server's APIs.
pub fn is_name(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !text.trim_matches('.').is_empty() && text.bytes().all(is_plain)
}

/// A server that a file names, without a login or a query.
pub fn server(text: &str) -> Result<Address> {
    let mut address = Address::web(text)?;
    address.path.truncate(address.path.trim_end_matches('/').len());
    if address.user.is_some() || !address.path.split('/').skip(1).all(is_name) {
        return Err(Diagnostic::error("its address is not that of a server"));
    }
    Ok(address)
}

pub fn invalid_name() -> Diagnostic {
    Diagnostic::error("its name is not valid")
}
