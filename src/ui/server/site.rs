//! What all requests have in common, and how a page becomes a response.

use axum::response::{Html, IntoResponse, Response};

use super::assets;
use super::owner::Owner;
use super::users::Users;
use crate::sync::Shares;
use crate::ui::html::frame::{Frame, Page};
use crate::ui::session::Session;

/// How many screens are drawn at once, and how many of them for one user.
const MAX_DRAWING: (usize, usize) = (32, 8);

pub enum Visitors {
    Owner(Owner),
    Users(Box<Users>),
}

pub struct Site {
    pub visitors: Visitors,
    pub drawing: Shares,
    title: String,
}

impl Site {
    pub fn new(visitors: Visitors, title: String) -> Self {
        Self { visitors, drawing: Shares::with_limit(MAX_DRAWING.0, MAX_DRAWING.1), title }
    }

    /// Someone without a session does not learn the cluster's name.
    pub fn respond(&self, page: &Page, session: Option<&Session>) -> Response {
        let frame = Frame {
            assets: &assets::FOLDER,
            title: session.map(|_| self.title.as_str()).filter(|title| !title.is_empty()),
            user: session.map(|session| session.user.as_str()).filter(|user| !user.is_empty()),
            notice: session.and_then(|session| crate::sync::locked(&session.notice).take()),
        };
        (page.status, Html(frame.around(page).into_string())).into_response()
    }
}
