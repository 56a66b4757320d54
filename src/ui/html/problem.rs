//! Why a screen cannot be shown, and what to do about it.

use http::StatusCode;
use maud::{Markup, html};

use super::frame::Page;
use super::parts::{blank, diagnostic};
use super::tone::Tone;
use crate::connection;
use crate::yaml::Diagnostic;

pub enum Problem {
    NotFound(String),
    NotInstalled,
    Unauthorized,
    Forbidden(String),
    Unreachable(String),
    Failed(Diagnostic),
}

impl From<connection::Error> for Problem {
    fn from(error: connection::Error) -> Self {
        match (&error, error.code()) {
            (connection::Error::BadName(_), _) => Self::NotFound(format!("{error}.")),
            (connection::Error::Unreachable(_), _) | (_, Some(429 | 502..=504)) => Self::Unreachable(error.to_string()),
            (_, Some(401)) => Self::Unauthorized,
            (_, Some(403)) => Self::Forbidden(error.to_string()),
            (_, Some(404)) if !error.is_absent() => Self::NotInstalled,
            _ => Self::Failed(error.into()),
        }
    }
}

impl From<Diagnostic> for Problem {
    fn from(error: Diagnostic) -> Self {
        Self::Failed(error)
    }
}

impl Problem {
    pub fn no_such_page() -> Self {
        Self::NotFound("No page has this address.".to_owned())
    }

    pub fn page(self) -> Page {
        self.page_with(html! { p { a.button href="/" { "Go to the overview" } } })
    }

    pub fn page_with(self, way_out: Markup) -> Page {
        let (status, tone, title, advice) = match self {
            Self::NotFound(what) => (StatusCode::NOT_FOUND, Tone::Unknown, "Not found", html! { p { (what) } }),
            Self::NotInstalled => {
                let advice = html! { p { "It does not serve TemplateReleases. Install the chart, or choose another cluster with " code { "--context" } "." } };
                (StatusCode::NOT_FOUND, Tone::Unknown, "trel is not installed in this cluster", advice)
            }
            Self::Unauthorized => {
                let advice = html! { p { "The API server no longer accepts your credentials. Log in again, and reload this page." } };
                (StatusCode::UNAUTHORIZED, Tone::Warning, "Your login has expired", advice)
            }
            Self::Forbidden(why) => {
                let advice = html! {
                    pre.message { (why) }
                    p {
                        "This page has only your own rights. An administrator can bind you to the role "
                        code { "trel-view" } " to look, or " code { "trel-edit" } " to act."
                    }
                };
                (StatusCode::FORBIDDEN, Tone::Warning, "You lack the right to this", advice)
            }
            Self::Unreachable(why) => {
                let advice = html! { pre.message { (why) } p { "Check your network and the cluster's address." } };
                (StatusCode::BAD_GATEWAY, Tone::Bad, "The cluster does not answer", advice)
            }
            Self::Failed(error) => (StatusCode::CONFLICT, Tone::Bad, "That did not work", diagnostic(&error)),
        };
        Page::new(title, blank(tone, html! { h1 { (title) } (advice) (way_out) })).with_status(status)
    }
}
