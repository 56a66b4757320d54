//! What every request passes: the checks of its host and origin, and the finding of its session.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Form;
use axum::extract::{Query, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use http::header::{self, HeaderName, HeaderValue};
use http::{HeaderMap, Method, StatusCode, Uri};
use serde::Deserialize;

use super::credentials;
use super::site::{Site, Visitors};
use crate::ui::html::problem::Problem;
use crate::ui::link::Link;
use crate::ui::screens::sign_in;
use crate::ui::session::Session;

const TOKEN_COOKIE: &str = "trel-token";
/// A browser drops a cookie of more than 4 KiB.
const MAX_PASTED_BYTES: usize = 4000;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, a browser would not name the origin of the page's own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let is_read = [Method::GET, Method::HEAD].contains(request.method());
    let mut response = if matches!(site.visitors, Visitors::Owner(_))
        && !credentials::is_for_loopback(request.headers())
    {
        (StatusCode::MISDIRECTED_REQUEST, "This page answers only to localhost and loopback addresses.\n")
            .into_response()
    } else if !is_read && !credentials::is_from_own_page(request.headers()) {
        (StatusCode::FORBIDDEN, "The request did not come from this page, so nothing was changed.\n").into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub fn link_of(uri: &Uri) -> Link {
    let query = Query::<BTreeMap<String, String>>::try_from_uri(uri).map(|query| query.0).unwrap_or_default();
    // A browser takes a link that starts with two slashes, or with one and a backslash, for another host.
    Link::new(&format!("/{}", uri.path().trim_start_matches(['/', '\\'])), query)
}

pub async fn identify(State(site): State<Arc<Site>>, mut request: Request, next: Next) -> Response {
    match session_of(&site, request.headers(), link_of(request.uri())).await {
        Ok(session) => {
            request.extensions_mut().insert(session);
            next.run(request).await
        }
        Err(response) => *response,
    }
}

async fn session_of(site: &Site, headers: &HeaderMap, here: Link) -> Result<Arc<Session>, Box<Response>> {
    let page = match &site.visitors {
        Visitors::Owner(owner) if owner.redeem(here.get("token")) => {
            let cookie = credentials::set_cookie(headers, &owner.cookie, owner.token());
            return Err(redirect(cookie, &here.with("token", "")).into());
        }
        Visitors::Owner(owner) => {
            match credentials::cookie(headers, &owner.cookie).and_then(|token| owner.session(token)) {
                Some(session) => return Ok(session),
                None => sign_in::without_token(),
            }
        }
        Visitors::Users(users) => match token_of(headers) {
            None => sign_in::form(&here, None),
            Some(token) => match users.session(token).await {
                Ok(session) => return Ok(session),
                Err(Problem::Unauthorized) => sign_in::form(&here, Some("Your token has expired, or was revoked.")),
                Err(problem) => problem.page().still(),
            },
        },
    };
    Err(site.respond(&page, None).into())
}

/// A proxy's header wins over a token that was pasted.
fn token_of(headers: &HeaderMap) -> Option<&str> {
    credentials::bearer(headers).or_else(|| credentials::cookie(headers, TOKEN_COOKIE))
}

fn redirect(cookie: String, to: &Link) -> Response {
    ([(header::SET_COOKIE, cookie)], Redirect::to(&to.to_string())).into_response()
}

#[derive(Deserialize)]
pub struct Pasted {
    token: String,
    next: String,
}

pub async fn sign_in(State(site): State<Arc<Site>>, headers: HeaderMap, Form(pasted): Form<Pasted>) -> Response {
    let Visitors::Users(users) = &site.visitors else { return StatusCode::NOT_FOUND.into_response() };
    let next = pasted.next.parse().map_or_else(|_| Link::home(), |uri| link_of(&uri));
    let token = pasted.token.trim();
    let token = token.strip_prefix("Bearer ").unwrap_or(token);
    let fits_cookie = |byte: u8| byte.is_ascii_graphic() && !b"\",;\\".contains(&byte);
    let page = if token.len() > MAX_PASTED_BYTES {
        sign_in::form(&next, Some("A pasted token can have at most 4,000 bytes. A longer one must come from a proxy."))
    } else if token.is_empty() || !token.bytes().all(fits_cookie) {
        sign_in::form(&next, Some("That is not a token. Paste it alone, without spaces or quotes."))
    } else {
        match users.session(token).await {
            Ok(_) => return redirect(credentials::set_cookie(&headers, TOKEN_COOKIE, token), &next),
            Err(Problem::Unauthorized) => sign_in::form(&next, Some("The API server does not accept that token.")),
            Err(problem) => problem.page().still(),
        }
    };
    site.respond(&page, None)
}

pub async fn sign_out(State(site): State<Arc<Site>>, headers: HeaderMap) -> Response {
    let Visitors::Users(users) = &site.visitors else { return StatusCode::NOT_FOUND.into_response() };
    if let Some(token) = token_of(&headers) {
        users.forget(token);
    }
    if credentials::bearer(&headers).is_some() {
        return site.respond(&sign_in::through_proxy(), None);
    }
    redirect(credentials::set_cookie(&headers, TOKEN_COOKIE, ""), &Link::home())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_stays_on_this_host() {
        for (written, expected) in [
            ("/sets/a/b?q=c", "/sets/a/b?q=c"),
            ("//example.com/a", "/example.com/a"),
            ("/\\example.com", "/example.com"),
            ("https://example.com//example.org", "/example.org"),
        ] {
            assert_eq!(link_of(&written.parse().unwrap()).to_string(), expected);
        }
    }
}
