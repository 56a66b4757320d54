//! Reconcile, suspend, resume and roll back: a page that says what will happen, and then the request.

use k8s_openapi::jiff::Timestamp;
use maud::html;
use serde::Deserialize;

use super::target;
use crate::connection::Scoped;
use crate::sync::locked;
use crate::ui::html::frame::Page;
use crate::ui::html::parts::{banner, trail};
use crate::ui::html::problem::Problem;
use crate::ui::html::tone::Tone;
use crate::ui::link::Link;
use crate::ui::visit::Visit;
use crate::view::request::{Request, rollback_revision};
use crate::view::target::Target;
use crate::yaml::Diagnostic;

/// What the page was about when it was shown. The request is refused if that has changed.
#[derive(Deserialize)]
pub struct Shown {
    uid: String,
    #[serde(default)]
    to: i64,
    #[serde(default)]
    from: i64,
}

struct Wording {
    verb: &'static str,
    effect: String,
    done: String,
}

fn request(visit: &Visit, Shown { to, from, .. }: &Shown) -> Result<Request, Problem> {
    Ok(match (visit.segment("action"), visit.segment("plan")) {
        ("reconcile", _) => Request::Reconcile(Timestamp::now().to_string()),
        ("suspend", _) => Request::Suspend,
        ("resume", _) => Request::Resume,
        ("rollback", _) => Request::Rollback { to: *to, from: *from },
        (_, "") => return Err(Problem::no_such_page()),
        (_, plan) => Request::Approve(plan.to_owned()),
    })
}

fn wording(request: &Request, target: &Target) -> Wording {
    let (is_set, title) = (matches!(target, Target::Set(_)), target.title());
    let words = |verb, effect: &str, done| Wording { verb, effect: effect.to_owned(), done };
    match request {
        Request::Reconcile(_) | Request::Test(_) => {
            let effect = "The operator fetches, renders and compares it now. A change is then rolled out as usual, \
                with any approval that it needs, and a failed revision gets another try.";
            words("Reconcile", effect, format!("Asked for a reconcile of the {title}."))
        }
        Request::Suspend => {
            let of_set = "Its rollout pauses where it is, until it is resumed. Its releases stay on their revisions, \
                and go on repairing drift.";
            let of_release = "The operator stops applying, pruning and repairing drift, until it is resumed. Its \
                objects stay, and its pods keep running.";
            words("Suspend", if is_set { of_set } else { of_release }, format!("Suspended the {title}."))
        }
        Request::Resume => {
            let of_release = "The operator applies what has changed since it was suspended, prunes what is gone, and \
                undoes manual edits as its drift mode says.";
            let effect = if is_set { "Its rollout goes on, with whatever has changed since." } else { of_release };
            words("Resume", effect, format!("Resumed the {title}."))
        }
        Request::Rollback { to, from } => {
            let effect = match is_set {
                true => format!(
                    "Whatever has been given revision {from} returns to revision {to}, the last to pass every wave."
                ),
                false => format!(
                    "The stored render of revision {to} is applied in the place of revision {from}. Objects that it \
                     lacks are pruned, and workloads that differ restart."
                ),
            };
            let effect = format!("{effect} It stays so, and reports RolledBack, until its inputs change.");
            words("Roll back", &effect, format!("Asked the {title} to return to revision {to}."))
        }
        Request::Approve(id) => words("Approve", "", format!("Approved plan {id} of the {title}.")),
    }
}

/// Why the request would be refused, so that no button is offered in vain.
pub async fn refusal(client: &Scoped, target: &Target, request: &Request) -> Option<String> {
    if let Err(error) = request.check(target) {
        return Some(format!("It cannot be done now: {error}."));
    }
    let error = request.dry_run(client, target).await.err().filter(|error| error.is_forbidden())?;
    Some(format!("You lack the right to this, which the role trel-edit has: {error}"))
}

pub async fn confirm(visit: Visit) -> Result<Page, Problem> {
    let target = visit.target().await?;
    let uid = target.meta().uid.clone().unwrap_or_default();
    let mut shown = Shown { uid, to: 0, from: target.revision().unwrap_or_default() };
    if visit.segment("action") == "rollback" {
        let wanted = Some(visit.here.get("to")).filter(|text| !text.is_empty()).map(str::parse).transpose();
        shown.to = rollback_revision(&target, wanted.map_err(|_| Problem::no_such_page())?)?;
    }
    let request = request(&visit, &shown)?;
    let refusal = refusal(visit.client()?, &target, &request).await;
    let Wording { verb, effect, .. } = wording(&request, &target);
    let is_drastic = matches!(request, Request::Rollback { .. });
    let body = html! {
        (trail(&target::trail(&target, true)))
        form.card.dialog method="post" action=(visit.here.without_query()) {
            h1 { (verb) " the " (target.title()) "?" }
            p { (effect) }
            @if let Some(refusal) = &refusal { (banner(Tone::Warning, html! { p { (refusal) } }, html! {})) }
            input type="hidden" name="uid" value=(shown.uid);
            input type="hidden" name="to" value=(shown.to);
            input type="hidden" name="from" value=(shown.from);
            div.actions {
                a.button href=(Link::target(&target)) { "Cancel" }
                @if refusal.is_none() { button #confirm .button.primary.drastic[is_drastic] { (verb) } }
            }
        }
    };
    Ok(Page::new(format!("{verb} {}", target.name()), body).still())
}

/// Where to go next, or the page that says why nothing was done.
pub async fn act(visit: &Visit, shown: &Shown) -> Result<Link, Page> {
    let target = visit.target().await.map_err(|problem| problem.page().still())?;
    let link = Link::target(&target);
    let failed = |problem: Problem, outcome: &str| {
        problem
            .page_with(html! { p { (outcome) } p { a.button href=(link) { "Go to the " (target.title()) } } })
            .still()
    };
    let (client, request) =
        checked(visit, &target, shown).map_err(|problem| failed(problem, "Nothing was changed."))?;
    request
        .send(client, &target)
        .await
        .map_err(|error| failed(error.into(), "See how it stands before you try again."))?;
    *locked(&visit.session.notice) = Some(wording(&request, &target).done);
    Ok(link)
}

fn checked<'a>(visit: &'a Visit, target: &Target, shown: &Shown) -> Result<(&'a Scoped, Request), Problem> {
    let request = request(visit, shown)?;
    if target.meta().uid.as_ref() != Some(&shown.uid) {
        return Err(Diagnostic::error(format!("the {} was deleted and made again", target.title())).into());
    }
    request.check(target)?;
    Ok((visit.client()?, request))
}
