//! A plan that waits. Its id is in the address, so the page never turns into another plan under its reader.

use maud::{Markup, html};

use super::{action, target};
use crate::api::{Masked, Plan};
use crate::ui::html::diff::{self, tag};
use crate::ui::html::frame::Page;
use crate::ui::html::parts::{banner, blank, card, diagnostic, heading, loading, remark};
use crate::ui::html::problem::Problem;
use crate::ui::html::tone::Tone;
use crate::ui::link::Link;
use crate::ui::visit::Visit;
use crate::view;
use crate::view::load::Options;
use crate::view::plan::{self, ABSENT, ObjectChange};
use crate::view::request::Request;
use crate::view::target::Target;

pub async fn show(visit: Visit) -> Result<Page, Problem> {
    let (target, id) = (visit.target().await?, visit.segment("plan"));
    let content = match target.plan().filter(|plan| plan.id == id) {
        Some(plan) => review(&visit, &target, plan).await?,
        None => gone(&target),
    };
    let top = heading(&target::trail(&target, true), "Plan", id, html! {}, html! {});
    Ok(Page::new(format!("Plan of {}", target.name()), html! { (top) (content) }))
}

fn gone(target: &Target) -> Markup {
    let link = Link::target(target);
    let content = match target.plan() {
        Some(other) => html! {
            h2 { "Another plan has taken its place" }
            p { "The change or the cluster has moved on, so this one can no longer be approved." }
            p { a #newer .button.primary href=(link.plan(&other.id)) { "Review plan " (other.id) } }
        },
        None => html! {
            h2 { "This plan no longer waits" }
            p { "It was approved, or its change was taken back." }
            p { a.button href=(link) { "Go to the " (target.title()) } }
        },
    };
    html! { div.card { (blank(Tone::Unknown, content)) } }
}

async fn review(visit: &Visit, target: &Target, plan: &Plan) -> Result<Markup, Problem> {
    let request = Request::Approve(plan.id.clone());
    let (refusal, lines) =
        futures::join!(action::refusal(visit.client()?, target, &request), lines(visit, target, plan));
    let approve = html! {
        @if refusal.is_none() {
            form #approve method="post" action=(visit.here.without_query()) {
                input type="hidden" name="uid" value=[&target.meta().uid];
                button.button.primary { "Approve this plan" }
            }
        }
    };
    let summary = html! {
        p { strong { (plan.summary) } }
        @if let Some(cause) = &plan.cause { p { "Cause: " (cause) } }
        p { (refusal.as_deref().unwrap_or("Approving lets this plan through, once. If another takes its place first, nothing is approved.")) }
    };
    Ok(html! {
        (banner(Tone::Waiting, summary, approve))
        (list("Deletes", Tone::Bad, "Delete", &plan.deletes))
        (list("Restarts", Tone::Warning, "Restart", &plan.restarts))
        (changes(&plan::changes(plan)))
        (list("Creates", Tone::Good, "Create", &plan.creates))
        (lines?)
    })
}

/// The operator ends a long list with a count of the rest.
fn subject(tone: Tone, verb: &str, text: &str) -> Markup {
    html! { @if text.starts_with("and ") { span.faint { (text) } } @else { (tag(tone, verb)) strong { (text) } } }
}

fn list(title: &str, tone: Tone, verb: &str, items: &[Masked]) -> Markup {
    let content = html! { ul.entries { @for item in items { li { div.entry-head { (subject(tone, verb, item)) } } } } };
    html! { @if !items.is_empty() { (card(title, html! {}, content)) } }
}

fn changes(changes: &[ObjectChange<'_>]) -> Markup {
    let content = html! {
        ul.entries {
            @for ObjectChange { object, fields, remark } in changes {
                li {
                    div.entry-head { (subject(Tone::Busy, "Change", object)) }
                    @for field in fields {
                        div.field-change {
                            code { (field.path) }
                            span.change {
                                @if field.before == ABSENT { span.faint { "none" } } @else { del { (field.before) } }
                                span.faint { " → " }
                                @if field.after == ABSENT { span.faint { "none" } } @else { ins { (field.after) } }
                            }
                        }
                    }
                    @if !remark.is_empty() { p { (remark) } }
                }
            }
        }
    };
    html! { @if !changes.is_empty() { (card("Changes", html! {}, content)) } }
}

/// For a set, those of the first namespace or cluster of the wave. A plan that only removes releases has none.
async fn lines(visit: &Visit, target: &Target, plan: &Plan) -> Result<Markup, Problem> {
    let member = match (target, plan.changes.first()) {
        (Target::Release(_), _) => None,
        (Target::Set(_), Some(first)) => first.split_once(' ').map(|(_, name)| name.to_owned()),
        (Target::Set(_), None) => return Ok(html! {}),
    };
    let scope = html! { span.faint { "a dry run with your rights and the values as they are now" @if let Some(member) = &member { ", for " (member) } } };
    let (client, own) = (visit.client()?.clone(), target.clone());
    let options = Options { member, ..visit.session.options.clone() };
    // They can change and change back while one plan waits.
    let key = format!("{} {:?}", target::render_key(target), view::inputs::versions(&client, target).await);
    let job = visit.session.diffs.job(key, async move { view::diff::pending(&client, &own, &options).await });
    let content = match visit.wait_for(job).await {
        None => loading("Rendering, and asking the API server…"),
        Some(Ok(diff)) => diff::draw(&diff),
        Some(Err(error)) => html! {
            (remark("It cannot be made. The plan above is the operator's own, and holds without it."))
            div.diffs { (diagnostic(&error)) }
        },
    };
    Ok(card("Line by line", scope, content))
}
