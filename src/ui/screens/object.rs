//! One object of a release: as it is rendered, with the origin of each field, and as it is in the cluster.

use std::sync::{Arc, Mutex};

use maud::{Markup, html};

use super::{pod, release, target};
use crate::api::TemplateRelease;
use crate::connection::{Live, Scoped, Selection};
use crate::k8s::{ObjectId, Workload};
use crate::sync::locked;
use crate::ui::html::fields;
use crate::ui::html::frame::Page;
use crate::ui::html::parts::{self, banner, card, diagnostic, heading, loading, remark, tabs};
use crate::ui::html::problem::Problem;
use crate::ui::html::tone::Tone;
use crate::ui::link::Link;
use crate::ui::visit::Visit;
use crate::view::load::Options;
use crate::view::progress::{OnProgress, Progress};
use crate::view::target::Target;
use crate::view::{away, events, explain, pods, status};
use crate::yaml::Result;

pub async fn show(visit: Visit) -> Result<Page, Problem> {
    let (target, id) = (visit.target().await?, visit.object());
    let Target::Release(release) = &target else { return Err(Problem::no_such_page()) };
    let found = find(&visit, visit.client()?, &target, release, &id).await;
    let status = match &found {
        Ok((client, Some(live))) => Some(status::inspect_one(client, release, &id, live).await),
        _ => None,
    };
    let (tone, state) = match (&status, &found) {
        (Some(status), _) => Tone::of_object(status),
        (None, Ok(_)) => (Tone::Bad, "Missing"),
        (None, Err(_)) => (Tone::Unknown, "Unknown"),
    };
    let content = match (visit.here.get("view"), &found) {
        ("live", Ok((client, live))) => in_cluster(&visit, &target, client, &id, live.as_ref()).await?,
        ("live", Err(error)) => diagnostic(error),
        _ => rendered(&visit, &target, &id).await?,
    };
    let mut notes = status.as_ref().map(release::notes).unwrap_or_default();
    if let Ok((client, Some(live))) = &found
        && !notes.is_empty()
    {
        notes = target::message_mask(&visit, &target, client, vec![(&id, live)]).await?(&notes);
    }
    let views = tabs(&visit.here, "view", "View of the object", &[("", "Rendered"), ("live", "In the cluster")]);
    let body = html! {
        (heading(&target::trail(&target, true), &id.kind, &id.name, tone.badge(state), views))
        @if !notes.is_empty() { (banner(tone, html! { p { (notes) } }, html! {})) }
        (content)
    };
    Ok(Page::new(format!("{} {}", id.kind, id.name), body))
}

/// With the cluster that it is in.
async fn find(
    visit: &Visit,
    home: &Scoped,
    target: &Target,
    release: &TemplateRelease,
    id: &ObjectId,
) -> Result<(Scoped, Option<Live>)> {
    let client = away::client(home, release).await?;
    let resource = client.discovery().resource_in_any_version(&id.group, &id.kind).await?;
    let live = client.get(&resource.api_version, id).await?;
    visit.watch_objects(&client, target, Selection::all(resource, Some(&id.namespace)).named(&id.name));
    Ok((client, live))
}

async fn rendered(visit: &Visit, target: &Target, id: &ObjectId) -> Result<Markup, Problem> {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let collected = warnings.clone();
    let on_progress = OnProgress::new(move |progress| {
        if let Progress::Warning(warning) = progress {
            locked(&collected).push(warning);
        }
    });
    let options = Options { on_progress, ..visit.session.options.clone() };
    let (client, own, subject) = (visit.client()?.clone(), target.clone(), explain::subject(id));
    let job = visit.session.explanations.job(format!("{} {id:?}", target::render_key(target)), async move {
        let provenance = explain::live(&client, &own, &options, &subject).await?;
        Ok((provenance, std::mem::take(&mut *locked(&warnings))))
    });
    Ok(match visit.wait_for(job).await {
        None => fields::rendering(),
        Some(Ok(explained)) => fields::explorer(&visit.here, &explained.0, &explained.1),
        Some(Err(error)) => html! {
            (diagnostic(&error))
            p { "Origins come from a render with your own rights, which must reach the release's sources and values. "
                a href=(visit.here.with("view", "live")) { "See the object as it is in the cluster" } "." }
        },
    })
}

async fn in_cluster(
    visit: &Visit,
    target: &Target,
    client: &Scoped,
    id: &ObjectId,
    live: Option<&Live>,
) -> Result<Markup, Problem> {
    let Some(live) = live else { return Ok(html! { div.card { (remark("It is not in the cluster.")) } }) };
    let job = target::redaction(visit, visit.client()?, target).ok_or_else(Problem::no_such_page)?;
    let Some(redaction) = visit.wait_for(job).await else { return Ok(loading("Finding what to mask…")) };
    let redaction = redaction?.with_secrets_of(client, id, &live.value).await;
    visit.watch_objects(client, target, events::selection(id));
    let events = parts::events(events::about(client, id, &redaction.masker()).await);
    let mut pods = None;
    if Workload::of(&id.group, &id.kind).is_some() {
        visit.watch_objects(client, target, Selection::all(pods::resource(), Some(&id.namespace)));
        let found = if id.kind == "Pod" {
            Ok(vec![pods::Pod::of(&live.value)])
        } else {
            pods::of_workload(client, id, &live.value).await
        };
        pods = Some(pod::list(&Link::target(target), found, &redaction.masker()));
    }
    let yaml = html! {
        @if redaction.hides_unknown_values() {
            (remark("It may hold secrets that today's render does not, so each value that the render lacks is masked."))
        }
        (fields::plain(&redaction.yaml(id, live.value.clone())))
    };
    Ok(html! {
        (target::gaps(&redaction))
        div.explorer { (card("YAML", html! {}, yaml)) div { @if let Some(pods) = pods { (pods) } (events) } }
    })
}
