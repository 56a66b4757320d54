//! What the screens of a release and of a set have in common.

use maud::{Markup, html};

use crate::api::Source;
use crate::connection::{Live, Scoped};
use crate::fetch::without_login;
use crate::k8s::ObjectId;
use crate::ui::html::parts::{self, ago, banner, card, remark};
use crate::ui::html::problem::Problem;
use crate::ui::html::tone::Tone;
use crate::ui::link::Link;
use crate::ui::memo::Job;
use crate::ui::visit::Visit;
use crate::view::diff::Redaction;
use crate::view::events;
use crate::view::history::{self, History};
use crate::view::request::rollback_revision;
use crate::view::status::{Phase, SourceVersions, Summary};
use crate::view::target::{Target, TargetKind};
use crate::wording::shortened;

const MAX_SENTENCE_BYTES: usize = 320;
const DIGEST_DIGITS: usize = 12;

pub fn state_badge(summary: &Summary) -> Markup {
    Tone::from(summary.phase).badge(if summary.phase == Phase::Suspended { "Suspended" } else { &summary.state })
}

/// How it is, or why it is not Ready.
pub fn sentence(summary: &Summary) -> &str {
    match &summary.plan {
        _ if !summary.is_observed => "the operator has not seen this spec yet",
        // The message goes on to say how to approve with kubectl.
        Some(plan) if summary.state == "AwaitingApproval" => &plan.summary,
        _ => &summary.message,
    }
}

/// The screens that lead to it, and with `is_included` itself.
pub fn trail(target: &Target, is_included: bool) -> Vec<(&str, Link)> {
    let namespace = target.namespace();
    let mut trail = vec![("Overview", Link::home()), (namespace, Link::home().with("namespace", namespace))];
    trail.extend(target.spec().pin.iter().map(|pin| (&*pin.set, Link::named(TargetKind::Set, namespace, &pin.set))));
    trail.extend(is_included.then(|| (target.name(), Link::target(target))));
    trail
}

/// Its name, what can be done to it, and how it is.
pub fn top(target: &Target, summary: &Summary) -> Markup {
    let link = Link::target(target);
    let actions = html! {
        @if target.is_suspended() {
            a #resume .button.primary href=(link.join("resume")) { "Resume" }
        } @else {
            a #reconcile .button href=(link.join("reconcile")) { "Reconcile" }
            a #suspend .button href=(link.join("suspend")) { "Suspend" }
            @if rollback_revision(target, None).is_ok() { a #rollback .button href=(link.join("rollback")) { "Roll back" } }
        }
    };
    let kind = if summary.is_set() { "Set" } else { "Release" };
    html! {
        (parts::heading(&trail(target, false), kind, target.name(), state_badge(summary), actions))
        (verdict(target, summary))
    }
}

fn verdict(target: &Target, summary: &Summary) -> Markup {
    let drift = target.condition("Drifted").map_or("", |drifted| &drifted.message);
    let (lead, text) = match summary.phase {
        Phase::Ready => ("Ready", sentence(summary)),
        Phase::Drifted => ("Ready, but drifted", drift),
        Phase::AwaitingApproval => ("Waiting for approval", sentence(summary)),
        Phase::Suspended => ("Suspended", "nothing changes until it is resumed"),
        Phase::Progressing => ("Not Ready yet", sentence(summary)),
        Phase::Failing => ("Not Ready", sentence(summary)),
    };
    let content = html! {
        p #verdict { strong { (lead) ": " } (shortened(text, MAX_SENTENCE_BYTES)) }
        @if text.len() > MAX_SENTENCE_BYTES { details { summary { "The whole message" } pre.message { (text) } } }
    };
    let review = html! {
        @if let Some(plan) = &summary.plan { a #review .button.primary href=(Link::target(target).plan(&plan.id)) { "Review the plan" } }
    };
    banner(summary.phase.into(), content, review)
}

pub fn sources(target: &Target, versions: &[SourceVersions]) -> Markup {
    let sources = &target.spec().sources;
    let content = html! {
        ul.entries {
            @for source in sources {
                @let (kind, address) = location(source);
                @let versions = versions.iter().find(|versions| versions.name == source.name);
                li {
                    div.entry-head {
                        strong { (source.name) } span.tag.plain { (kind) }
                        span.when { @match versions.and_then(|it| it.deployed.as_ref()) { Some(deployed) => (version(deployed)), None => "not deployed" } }
                    }
                    @if !address.is_empty() { p { (address) @if let Some(path) = &source.path { ", path " (path) } } }
                    @if let Some(checked) = versions.and_then(|it| it.checked.as_ref()) { p { "The newest that was checked is " (version(checked)) } }
                }
            }
        }
    };
    card(
        "Sources",
        html! {},
        if sources.is_empty() { remark("It has none. Its overlays make the objects.") } else { content },
    )
}

fn location(source: &Source) -> (&'static str, String) {
    // A query can hold a signature.
    let public = |url: &str| without_login(url.split('?').next().unwrap_or_default());
    let inline = source.inline.iter().flat_map(|files| files.keys());
    let choices = [
        source.git.as_ref().map(|git| ("git", public(&git.url))),
        source.oci.as_ref().map(|oci| ("oci", public(&oci.url))),
        source.http.as_ref().map(|http| ("http", public(&http.url))),
        source.chart.as_ref().map(|chart| ("chart", format!("{} from {}", chart.name, public(&chart.repository)))),
        source.flux.as_ref().map(|flux| ("flux", format!("{:?} {}", flux.kind, flux.name))),
        source.config_map.as_ref().map(|object| ("configMap", object.name.clone())),
        source.secret.as_ref().map(|object| ("secret", object.name.clone())),
    ];
    choices.into_iter().flatten().next().unwrap_or_else(|| ("inline", crate::wording::abridged(inline, 4, ", ")))
}

/// With the digest at its end cut short.
fn version(revision: &str) -> Markup {
    let digits = revision.bytes().rev().take_while(u8::is_ascii_hexdigit).count();
    html! { code title=(revision) { (revision[..revision.len() - digits.saturating_sub(DIGEST_DIGITS)]) } }
}

pub fn history(target: &Target) -> Markup {
    let entry = |revision: i64, outcome: &str, when: Markup, more: Markup| {
        html! {
            li {
                div.entry-head {
                    strong { "Revision " (revision) } (Tone::of_outcome(outcome).badge(outcome))
                    @if target.revision() == Some(revision) { span.tag.plain { "current" } }
                    @if rollback_revision(target, Some(revision)).is_ok() {
                        a href=(Link::target(target).join("rollback").with("to", revision)) { "Roll back to " (revision) }
                    }
                    span.when { (when) }
                }
                (more)
            }
        }
    };
    let mut entries = Vec::new();
    match history::of(target) {
        History::Set(all) => entries.extend(all.iter().map(|it| {
            entry(it.revision, it.outcome, html! {}, html! { @if let Some(cause) = &it.cause { p { (cause) } } })
        })),
        History::Release(all) => entries.extend(all.iter().map(|it| {
            let more = html! {
                @if let Some(cause) = &it.cause { p { (cause) } }
                p { (it.occasion) @for source in &it.sources { " · " (source.name) " " (version(&source.revision)) } }
            };
            entry(it.revision, &it.outcome, ago(it.created.0), more)
        })),
    }
    let content = html! { ul.entries { @for entry in entries.iter().rev() { (entry) } } };
    card("History", html! {}, if entries.is_empty() { remark("It has no revision yet.") } else { content })
}

/// The operator has masked them.
pub async fn own_events(visit: &Visit, client: &Scoped, summary: &Summary) -> Markup {
    let id = ObjectId::new("trel.dev", summary.kind, &summary.namespace, &summary.name);
    visit.watch(events::selection(&id));
    parts::events(events::about(client, &id, &str::to_owned).await)
}

/// It changes whenever the operator finds that a render would.
pub fn render_key(target: &Target) -> String {
    let plan = target.plan().map(|plan| &plan.id);
    format!("{:?}", (&target.meta().uid, target.meta().generation, target.revision(), plan, target.is("Ready")))
}

/// `None` for a set.
pub fn redaction(visit: &Visit, client: &Scoped, target: &Target) -> Option<Job<Redaction>> {
    let Target::Release(release) = target.clone() else { return None };
    let (client, options) = (client.clone(), visit.session.options.clone());
    let work = async move { Ok(Redaction::of(&client, &release, &options).await) };
    Some(visit.session.redactions.job(render_key(target), work))
}

/// For what the cluster says of the release's objects. It leaves nothing of a message until it is known what to mask.
pub async fn message_mask(
    visit: &Visit,
    target: &Target,
    client: &Scoped,
    workloads: Vec<(&ObjectId, &Live)>,
) -> Result<impl Fn(&str) -> String + use<>, Problem> {
    let job = redaction(visit, visit.client()?, target).ok_or_else(Problem::no_such_page)?;
    let mut mask = None;
    if let Some(Ok(known)) = visit.wait_for(job).await {
        let mut redaction = Redaction::clone(&known);
        for (id, live) in workloads {
            redaction = redaction.with_secrets_of(client, id, &live.value).await;
        }
        mask = Some(redaction.masker());
    }
    Ok(move |text: &str| mask.as_ref().map_or_else(String::new, |mask| mask(text)))
}

pub fn gaps(redaction: &Redaction) -> Markup {
    html! {
        @if !redaction.gaps.is_empty() {
            (banner(Tone::Warning, html! { p { "Some secrets may not be recognised in logs and Events: " (redaction.gaps.join("; ")) } }, html! {}))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_address_is_shown_without_what_logs_in() {
        let source = json!({"name": "a", "http": {"url": "https://me:token@example.com/a.tgz?signature=b"}});
        assert_eq!(
            location(&serde_json::from_value(source).unwrap()),
            ("http", "https://example.com/a.tgz".to_owned())
        );
    }
}
