//! What someone without a session is shown.

use http::StatusCode;
use maud::{Markup, html};

use crate::ui::html::frame::Page;
use crate::ui::html::parts::banner;
use crate::ui::html::tone::Tone;
use crate::ui::link::Link;

fn dialog(title: &str, content: Markup) -> Page {
    Page::new(title, html! { div.card.dialog { h1 { (title) } (content) } }).still()
}

pub fn without_token() -> Page {
    let advice = html! {
        p { "This page acts as the person who started it, so it needs the token that " code { "trel ui" } " printed. Each start makes a new one." }
    };
    dialog("Open the address from your terminal", advice).with_status(StatusCode::UNAUTHORIZED)
}

pub fn form(next: &Link, complaint: Option<&str>) -> Page {
    let form = html! {
        @if let Some(complaint) = complaint { (banner(Tone::Bad, html! { p role="alert" { (complaint) } }, html! {})) }
        p { "Paste a bearer token for this cluster. You will see and do exactly what it allows." }
        form.stacked method="post" action="/sign-in" {
            input type="hidden" name="next" value=(next);
            label for="token" { "Token" }
            input #token type="password" name="token" required autocomplete="off" autofocus;
            p.faint { "For a ServiceAccount, " code { "kubectl create token NAME" } " prints one." }
            button.button.primary { "Sign in" }
        }
    };
    dialog("Sign in", form).with_status(StatusCode::UNAUTHORIZED)
}

pub fn through_proxy() -> Page {
    dialog(
        "Sign out at the proxy",
        html! { p { "A proxy in front of this page sends your token, so only it can sign you out." } },
    )
}
