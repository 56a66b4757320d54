//! A release: why it is not Ready, its objects down to their pods, and where it comes from.

use std::collections::HashMap;
use std::time::Duration;

use maud::{Markup, html};

use super::target;
use crate::api::{Approval, TemplateRelease};
use crate::connection::Scoped;
use crate::k8s::ObjectId;
use crate::ui::html::frame::Page;
use crate::ui::html::parts::{self, card, diagnostic, fact, facts, remark};
use crate::ui::html::problem::Problem;
use crate::ui::html::tone::Tone;
use crate::ui::html::{Item, Picture, objects};
use crate::ui::link::Link;
use crate::ui::visit::Visit;
use crate::view::graph::Presence;
use crate::view::status::dependencies::{self, DependencyStatus};
use crate::view::status::{self, ObjectStatus, Summary};
use crate::view::target::Target;
use crate::view::topology::{self, Topology};
use crate::yaml::Diagnostic;

/// Another cluster can hang while this one answers.
const OBJECTS_DEADLINE: Duration = Duration::from_secs(15);
const MAX_PODS_EACH: usize = 4;
const MAX_TROUBLES: usize = 6;

pub async fn show(visit: &Visit, target: &Target, release: &TemplateRelease) -> Result<Page, Problem> {
    let (client, summary) = (visit.client()?, Summary::of(target));
    let topology = tokio::time::timeout(OBJECTS_DEADLINE, topology::of(client, release));
    let (topology, events) = futures::join!(topology, target::own_events(visit, client, &summary));
    let mut topology =
        topology.unwrap_or_else(|_| Err(Diagnostic::error("the cluster of the objects does not answer")));
    if let Ok(topology) = &mut topology
        && topology.messages().next().is_some()
    {
        let troubled = std::mem::take(&mut topology.troubled);
        let workloads = Vec::from_iter(troubled.iter().map(|(id, live)| (id, live)));
        let mask = target::message_mask(visit, target, topology.client.as_ref().unwrap_or(client), workloads).await?;
        topology.messages().for_each(|message| *message = mask(message));
    }
    let objects = match &topology {
        Ok(topology) => objects(visit, target, topology),
        Err(error) => card("Objects", html! {}, html! { div.diffs { (diagnostic(error)) } }),
    };
    let away = topology.as_ref().ok().and_then(|topology| topology.client.as_ref());
    let dependencies = dependencies(visit, client, away, release).await;
    let body = html! {
        (target::top(target, &summary))
        (settings(release))
        (objects)
        div.columns {
            div { (target::sources(target, &status::sources_of(release))) (dependencies) (target::history(target)) }
            div { (events) }
        }
    };
    Ok(Page::new(target.name(), body))
}

fn settings(TemplateRelease { spec, status, metadata }: &TemplateRelease) -> Markup {
    let status = status.as_ref();
    let server = status.and_then(|status| status.cluster.as_ref()).map(|cluster| &*cluster.server);
    facts(&[
        ("Revision", fact(status.and_then(|status| status.revision))),
        ("Objects", fact(status.and_then(|status| status.objects))),
        ("Cluster", spec.cluster.as_ref().map(|cluster| html! { span title=[server] { (cluster.secret_name) } })),
        ("Deploys to", fact(spec.target_namespace.as_ref().or(metadata.namespace.as_ref()))),
        ("Acts as", fact(Some(spec.service_account()))),
        ("Approval", fact(Some(format!("{:?}", spec.approval.unwrap_or(Approval::Automatic))))),
        ("Created", metadata.creation_timestamp.as_ref().map(|created| parts::ago(created.0))),
    ])
}

fn objects(visit: &Visit, target: &Target, topology: &Topology) -> Markup {
    if let Some(client) = &topology.client {
        for selection in &topology.selections {
            visit.watch_objects(client, target, selection.clone());
        }
    }
    let picture = picture(&Link::target(target), topology);
    let unread: Vec<_> = topology.objects.iter().filter(|object| object.id.name.is_empty()).collect();
    html! {
        (troubles(&picture))
        @if !unread.is_empty() {
            (card("Objects that are not shown", html! {}, html! {
                @for kind in &unread { (remark(&format!("{}: {}.", kind.id.kind, notes(kind)))) }
            }))
        }
        @if unread.is_empty() || !picture.items.is_empty() { (objects::browser(&visit.here, &picture, None)) }
    }
}

pub fn notes(object: &ObjectStatus) -> String {
    let drift = object.drift.iter().map(|drift| format!("drifted: {drift}"));
    object.message.iter().cloned().chain(drift).collect::<Vec<_>>().join("; ")
}

fn picture(link: &Link, topology: &Topology) -> Picture {
    let by_id: HashMap<_, _> = topology.objects.iter().map(|object| (&object.id, object)).collect();
    let mut picture = Picture::of(&topology.diagram, |item| {
        let Some(object) = by_id.get(&item.id) else { return };
        let (tone, state) = Tone::of_object(object);
        (item.tone, item.state, item.note) = (tone, state.to_owned(), notes(object));
        item.link = Some(link.object(&item.id));
    });
    // Of a kind that cannot be listed, it is not known which objects are the release's.
    for item in picture.items.iter_mut().filter(|item| item.presence == Presence::Outside) {
        if by_id.contains_key(&ObjectId::new(&item.id.group, &item.id.kind, "", "")) {
            (item.tone, item.state, item.note) = (Tone::Unknown, "Not shown".to_owned(), String::new());
        }
    }
    for workload in 0..picture.items.len() {
        for pod in topology.pods.get(&picture.items[workload].id).into_iter().flatten().take(MAX_PODS_EACH) {
            picture.edges.push((workload, picture.items.len(), None));
            picture.items.push(Item {
                id: pod.id.clone(),
                presence: Presence::Held,
                tone: pod.health.into(),
                state: pod.state.clone(),
                note: pod.trouble.clone().unwrap_or_default(),
                link: Some(link.pod(&pod.id)),
            });
        }
    }
    picture
}

fn troubles(picture: &Picture) -> Markup {
    let mut troubled: Vec<_> = picture.items.iter().filter(|item| item.tone <= Tone::Warning).collect();
    troubled.sort_by_key(|item| (item.tone, item.presence != Presence::Held));
    let content = html! {
        ul.entries {
            @for item in troubled.iter().take(MAX_TROUBLES) {
                li {
                    div.entry-head {
                        (item.tone.badge(&item.state)) span.faint { (item.id.kind) } (objects::name(item))
                        @if let Some(link) = item.link.as_ref().filter(|_| item.id.kind == "Pod") { a.when href=(link) { "Events and log" } }
                    }
                    p { (item.note) }
                }
            }
        }
        @if troubled.len() > MAX_TROUBLES { (remark(&format!("{} more are first in the list of objects.", troubled.len() - MAX_TROUBLES))) }
    };
    html! { @if !troubled.is_empty() { (card("Needs attention", html! {}, content)) } }
}

async fn dependencies(visit: &Visit, home: &Scoped, away: Option<&Scoped>, release: &TemplateRelease) -> Markup {
    let mut entries = Vec::new();
    for (dependency, selection) in dependencies::read(home, away, release).await {
        if let Some(selection) = selection {
            visit.watch(selection);
        }
        entries.push(match dependency {
            DependencyStatus::Release(summary) => html! {
                div.entry-head { a href=(Link::summary(&summary)) { (summary.title) } (target::state_badge(&summary)) }
                p { (target::sentence(&summary)) }
            },
            DependencyStatus::Object(object) => {
                let (tone, state) = Tone::of_object(&object);
                html! { div.entry-head { strong { (object.id) } (tone.badge(state)) } p { (notes(&object)) } }
            }
        });
    }
    let content = html! { ul.entries { @for entry in &entries { li { (entry) } } } };
    html! { @if !entries.is_empty() { (card("Dependencies", html! {}, content)) } }
}
