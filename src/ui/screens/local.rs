//! Local work: its render, what the last save changed, and the origins of each object.

use std::collections::HashMap;
use std::sync::Arc;

use maud::{Markup, html};

use crate::k8s::ObjectId;
use crate::ui::html::frame::Page;
use crate::ui::html::pages::paged;
use crate::ui::html::parts::{banner, card, diagnostic, heading, loading, matcher};
use crate::ui::html::problem::Problem;
use crate::ui::html::tone::Tone;
use crate::ui::html::{Picture, diff, fields, objects};
use crate::ui::link::Link;
use crate::ui::visit::{PATIENCE, Visit};
use crate::ui::workspace::{Progress, Workspace};
use crate::view::diff::Effect;
use crate::view::draft::{Draft, Work};
use crate::view::explain;
use crate::wording::counted;

const DOCUMENTS_PER_PAGE: usize = 50;
const MAX_PROBLEMS: usize = 50;
const MAX_UNFOLDED_PROBLEMS: usize = 3;

async fn progress(visit: &Visit, workspace: &Workspace) -> Progress {
    let mut progress = workspace.progress.clone();
    let _ = tokio::time::timeout(PATIENCE, progress.wait_for(|it| it.draft.is_some() || it.error.is_some())).await;
    visit.read(progress, Progress::clone)
}

pub async fn show(visit: Visit, workspace: Arc<Workspace>) -> Result<Page, Problem> {
    let progress = progress(&visit, &workspace).await;
    let name = workspace.work.name();
    let kind = if matches!(workspace.work, Work::Tree(_)) { "Tree" } else { "Render of" };
    let body = html! {
        (heading(&[], kind, name, html! {}, html! {}))
        (outcome(&progress))
        @if let Some(draft) = &progress.draft {
            (problems(draft))
            @if let Some(changes) = &progress.changes {
                (card("Last change", html! { span.faint { (changes.summary) } }, html! { div.bounded tabindex="0" { (diff::draw(changes)) } }))
            }
            (objects::browser(&visit.here, &picture(draft, &progress), Some(("YAML", &|| documents(&visit.here, draft)))))
        }
    };
    Ok(Page::new(name, body))
}

fn failure(progress: &Progress) -> Option<Markup> {
    let kept =
        if progress.draft.is_some() { "What follows is from the last save that did." } else { "Mend it, and save." };
    let content = html! { p { strong { "It does not render. " } (kept) } (diagnostic(progress.error.as_ref()?)) };
    Some(html! { div #failure role="alert" { (banner(Tone::Bad, content, html! {})) } })
}

fn outcome(progress: &Progress) -> Markup {
    html! {
        @match (failure(progress), &progress.draft) {
            (Some(_), _) | (_, Some(_)) if progress.is_outdated => (loading("Rendering again…")),
            (Some(failure), _) => (failure),
            (None, None) => (loading("Fetching and rendering…")),
            (None, Some(draft)) => {
                @let has_failures = draft.problems.iter().any(|problem| !problem.is_warning());
                (banner(if has_failures { Tone::Warning } else { Tone::Good }, html! {
                    p #verdict {
                        strong { "Rendered " (counted(draft.snapshot.len(), "object")) }
                        @if let Some(member) = &draft.member { " for the " (member) }
                        " in " (progress.took.as_millis()) " ms"
                        @if has_failures { ", without the parts that failed" }
                        ". Save a file, and this page follows."
                    }
                }, html! {}))
            },
        }
        @if let Some(problem) = &progress.unwatched { (diagnostic(problem)) }
    }
}

fn problems(Draft { problems, .. }: &Draft) -> Markup {
    html! {
        @if !problems.is_empty() {
            details #problems .card open[problems.len() <= MAX_UNFOLDED_PROBLEMS] {
                summary.card-head { h2 { (counted(problems.len(), "problem")) } }
                div.diffs {
                    @for problem in problems.iter().take(MAX_PROBLEMS) { (diagnostic(problem)) }
                    @if problems.len() > MAX_PROBLEMS { p { "The first " (MAX_PROBLEMS) " are shown. " code { "trel render" } " prints them all." } }
                }
            }
        }
    }
}

fn picture(draft: &Draft, progress: &Progress) -> Picture {
    let changes = progress.changes.iter().flat_map(|diff| &diff.groups).flat_map(|group| &group.changes);
    let mut effects: HashMap<_, _> = draft.snapshot.ids().map(|id| (id, None)).collect();
    effects.extend(changes.map(|change| (&change.object, Some(change.effect))));
    Picture::of(&draft.diagram, |item| {
        // A tree's folder and what it generates are in no render.
        let Some(effect) = effects.get(&item.id) else { return };
        item.link = Some(Link::home().object(&item.id));
        if let Some(effect) = effect {
            item.tone = Tone::Busy;
            item.state = if *effect == Effect::Create { "New" } else { "Changed" }.to_owned();
        }
    })
}

fn documents(here: &Link, draft: &Draft) -> Markup {
    let matches = matcher(here);
    let is_wanted = |(_, id): &(usize, &ObjectId)| matches(&[&id.kind, &id.namespace, &id.name]);
    let wanted: Vec<_> = draft.snapshot.ids().enumerate().filter(is_wanted).map(|(place, _)| place).collect();
    let (shown, pages) = paged(here, &wanted, DOCUMENTS_PER_PAGE);
    html! {
        div.diffs {
            @for (id, origin, yaml) in draft.snapshot.documents(shown.iter().copied()) {
                div.diff { div.diff-head { a href=(Link::home().object(id)) { (id) } span.faint { (origin) } } (fields::plain(&yaml)) }
            }
        }
        (pages)
    }
}

pub async fn object(visit: Visit, workspace: Arc<Workspace>) -> Result<Page, Problem> {
    let (progress, id) = (progress(&visit, &workspace).await, visit.object());
    let (work, client, subject) = (workspace.work.clone(), visit.session.client.clone(), explain::subject(&id));
    let explained = async move { Ok((work.explain(client.as_ref(), &subject).await?, Vec::new())) };
    let job = visit.session.explanations.job(format!("{} {id:?}", progress.serial), explained);
    let content = match visit.wait_for(job).await {
        None => fields::rendering(),
        Some(Ok(explained)) => fields::explorer(&visit.here, &explained.0, &explained.1),
        Some(Err(_)) if progress.error.is_some() => html! {},
        Some(Err(error)) => diagnostic(&error),
    };
    let body = html! {
        (heading(&[(workspace.work.name(), Link::home())], &id.kind, &id.name, html! {}, html! {}))
        @if let Some(failure) = failure(&progress) { (failure) }
        (content)
    };
    Ok(Page::new(format!("{} {}", id.kind, id.name), body))
}
