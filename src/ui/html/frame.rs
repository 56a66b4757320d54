//! A page, and the document around it.

use http::StatusCode;
use maud::{DOCTYPE, Markup, html};
use sha2::{Digest as _, Sha256};

use super::tone::Tone;

pub struct Page {
    pub title: String,
    pub body: Markup,
    pub status: StatusCode,
    is_live: bool,
}

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), body, status: StatusCode::OK, is_live: true }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// It does not change under its reader.
    pub fn still(self) -> Self {
        Self { is_live: false, ..self }
    }

    pub fn full_title(&self) -> String {
        format!("{} · trel", self.title)
    }

    /// `None` for a page that is still.
    pub fn version(&self) -> Option<String> {
        self.is_live.then(|| hex::encode(&Sha256::digest(&self.body.0)[..8]))
    }
}

pub struct Frame<'a> {
    pub assets: &'a str,
    pub title: Option<&'a str>,
    pub user: Option<&'a str>,
    pub notice: Option<String>,
}

impl Frame<'_> {
    pub fn around(&self, page: &Page) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (page.full_title()) }
                    link rel="icon" href={ (self.assets) "/icon.svg" };
                    link rel="stylesheet" href={ (self.assets) "/page.css" };
                    // Not deferred, so that a chosen theme is there before the first paint.
                    script src={ (self.assets) "/page.js" } {}
                }
                body {
                    (self.bar())
                    div #outage .outage role="alert" {}
                    @if let Some(notice) = &self.notice {
                        p #notice .notice role="status" { (Tone::Good.icon()) span { (notice) } }
                    }
                    main #main tabindex="-1" data-version=[page.version()] { (page.body) }
                    (Tone::symbols())
                }
            }
        }
    }

    fn bar(&self) -> Markup {
        html! {
            header.bar {
                a.skip href="#main" { "Skip to the content" }
                a.brand href="/" { img src={ (self.assets) "/icon.svg" } alt="" width="26" height="26"; "trel" }
                @if let Some(title) = self.title { span.context title=(title) { (title) } }
                span #connection .connection {}
                @if let Some(user) = self.user {
                    span.user title=(user) { (user) }
                    form method="post" action="/sign-out" { button { "Sign out" } }
                }
                button #theme type="button" aria-label="Switch between light and dark" title="Light or dark" {
                    svg.icon viewBox="0 0 16 16" aria-hidden="true" {
                        circle cx="8" cy="8" r="6.2" {}
                        path.filled d="M8 1.8a6.2 6.2 0 0 1 0 12.4z" {}
                    }
                }
            }
        }
    }
}
