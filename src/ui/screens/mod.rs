//! One file for each screen, and `target` for what those of a release and a set share.

pub mod action;
pub mod local;
pub mod object;
pub mod overview;
pub mod plan;
pub mod pod;
mod release;
mod rollout;
pub mod sign_in;
mod target;

use maud::html;

use super::html::frame::Page;
use super::html::parts;
use super::html::problem::Problem;
use super::visit::Visit;
use crate::view::target::Target;

pub async fn release_or_set(visit: Visit) -> Result<Page, Problem> {
    let target = visit.target().await?;
    match &target {
        Target::Release(release) => release::show(&visit, &target, release).await,
        Target::Set(set) => rollout::show(&visit, &target, set).await,
    }
}

/// In the place of a screen that takes long. The script then fetches that.
pub fn loading() -> Page {
    Page::new(
        "Loading",
        html! {
            h1.unseen { "Loading" }
            (parts::loading("Waiting for the cluster. If this lasts, check that kubectl can reach it."))
        },
    )
}
