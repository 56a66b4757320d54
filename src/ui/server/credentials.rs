//! What a request's headers say of who sends it, and from which page.

use std::net::IpAddr;

use http::HeaderMap;
use http::header::{AUTHORIZATION, AsHeaderName, COOKIE, HOST, ORIGIN};
use http::uri::Authority;

fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // Another program on the host may have set one that is no text.
    let pairs = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok())
        .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

/// The value of `Set-Cookie`. An empty value removes the cookie.
pub fn set_cookie(request: &HeaderMap, name: &str, value: &str) -> String {
    let is_secure = text(request, ORIGIN).is_some_and(|origin| origin.starts_with("https://"));
    let secure = if is_secure { "; Secure" } else { "" };
    let life = if value.is_empty() { "; Max-Age=0" } else { "" };
    format!("{name}={value}; Path=/; HttpOnly; SameSite=Lax{secure}{life}")
}

/// Any other name could be one that a stranger has pointed at loopback.
pub fn is_for_loopback(headers: &HeaderMap) -> bool {
    let Some(authority) = text(headers, HOST).and_then(|host| host.parse::<Authority>().ok()) else { return false };
    let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
    authority.host() == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// A proxy may have moved the host to `X-Forwarded-Host`, which no other site's form can set.
pub fn is_from_own_page(headers: &HeaderMap) -> bool {
    let Some((_, origin)) = text(headers, ORIGIN).and_then(|origin| origin.split_once("://")) else { return false };
    [text(headers, HOST), text(headers, "x-forwarded-host")].contains(&Some(origin))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap())).collect()
    }

    #[test]
    fn only_loopback_itself_counts_as_its_name() {
        for (host, expected) in [
            ("127.0.0.1:80", true),
            ("localhost:8080", true),
            ("[::1]:8080", true),
            ("localhost.example.com", false),
            ("127.0.0.1.example.com:80", false),
            ("192.0.2.1", false),
        ] {
            assert_eq!(is_for_loopback(&headers(&[("host", host)])), expected, "{host}");
        }
        assert!(!is_for_loopback(&HeaderMap::new()));
    }

    #[test]
    fn a_form_must_come_from_the_same_host_and_port() {
        for (origin, expected) in [
            ("http://localhost:1", true),
            ("https://trel.example.com", true),
            ("http://localhost:2", false),
            ("http://localhost:1.example.com", false),
            ("null", false),
        ] {
            let all = headers(&[("host", "localhost:1"), ("x-forwarded-host", "trel.example.com"), ("origin", origin)]);
            assert_eq!(is_from_own_page(&all), expected, "{origin}");
        }
        assert!(!is_from_own_page(&headers(&[("host", "localhost:1")])));
    }

    #[test]
    fn a_cookie_is_found_by_its_whole_name_and_is_secure_behind_tls() {
        let all = headers(&[("cookie", "trel-10=a; other=é; trel-1=b"), ("origin", "https://trel.example.com")]);
        assert_eq!([cookie(&all, "trel-1"), cookie(&all, "trel")], [Some("b"), None]);
        assert_eq!(set_cookie(&all, "trel", "a"), "trel=a; Path=/; HttpOnly; SameSite=Lax; Secure");
    }
}
