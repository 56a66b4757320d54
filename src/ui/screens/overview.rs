//! All releases and sets, with what needs a person first.

use std::collections::BTreeSet;
use std::sync::Arc;

use maud::{Markup, html};

use super::target::{sentence, state_badge};
use crate::sync::locked;
use crate::ui::html::frame::Page;
use crate::ui::html::pages::paged;
use crate::ui::html::parts::{self, ago, blank, heading, matcher, search};
use crate::ui::html::problem::Problem;
use crate::ui::html::tone::Tone;
use crate::ui::link::Link;
use crate::ui::visit::{PATIENCE, Visit};
use crate::view::status::{Listed, Phase, Summary};
use crate::wording::{counted, shortened};

const ROWS_PER_PAGE: usize = 100;
const MAX_MESSAGE_BYTES: usize = 200;
/// With more than this, a filter is a text field.
const MAX_CHOICES: usize = 500;
/// No Secret can have this name.
const THIS_CLUSTER: &str = "(this)";

/// Each with its value in the address, and its label.
const PHASES: [(Phase, &str, &str); 6] = [
    (Phase::Failing, "failing", "Failing"),
    (Phase::AwaitingApproval, "approval", "To approve"),
    (Phase::Drifted, "drifted", "Drifted"),
    (Phase::Progressing, "progressing", "Progressing"),
    (Phase::Suspended, "suspended", "Suspended"),
    (Phase::Ready, "ready", "Ready"),
];

pub async fn show(visit: Visit) -> Result<Page, Problem> {
    let here = &visit.here;
    let mut listed = read(&visit, None).await;
    let mut only = None;
    if matches!(listed, Err(Problem::Forbidden(_))) {
        only = Some(own_namespace(&visit)?);
        listed = read(&visit, only.as_deref()).await;
    }
    let body = match listed {
        Err(problem @ Problem::Forbidden(_)) => return Ok(problem.page_with(namespace_form(here))),
        Err(problem) => return Err(problem),
        Ok(None) => parts::loading("Listing the releases and sets…"),
        Ok(Some(all)) if all.is_empty() && only.is_none() => nothing_yet(),
        Ok(Some(all)) => board(here, &all, only.as_deref()),
    };
    Ok(Page::new("Overview", html! { (heading(&[], "", "Overview", html! {}, html! {})) (body) }))
}

/// For someone who may not list all: the one that they have last asked for, or else that of their kube context.
fn own_namespace(visit: &Visit) -> Result<String, Problem> {
    let mut last = locked(&visit.session.namespace);
    if !visit.here.get("namespace").is_empty() {
        *last = Some(visit.here.get("namespace").to_owned());
    }
    Ok(last.as_deref().unwrap_or(visit.client()?.default_namespace()).to_owned())
}

/// `None` while the first list is on its way.
async fn read(visit: &Visit, namespace: Option<&str>) -> Result<Option<Vec<Arc<Summary>>>, Problem> {
    let mut listed = visit.session.listing(visit.client()?, namespace);
    let _ = tokio::time::timeout(PATIENCE, listed.wait_for(Listed::has_answer)).await;
    Ok(visit.read(listed, |listed| listed.has_answer().then(|| listed.summaries()).transpose())?)
}

fn nothing_yet() -> Markup {
    let advice = html! {
        h2 { "No releases yet" }
        p { "Write one for a folder of manifests, and apply it. It shows up here at once." }
        pre.message { "trel init deploy/ -n shop > release.yaml\ntrel rbac release.yaml | kubectl apply -f -\nkubectl apply --server-side -f release.yaml" }
    };
    html! { div.card { (blank(Tone::Plain, advice)) } }
}

fn namespace_form(here: &Link) -> Markup {
    html! {
        form.filters action="/" {
            input name="namespace" value=(here.get("namespace")) placeholder="A namespace of yours" aria-label="A namespace of yours" required;
            button.button.primary { "Show its releases" }
        }
    }
}

/// By all filters but the state, since each state's tile counts among them.
fn select<'a>(here: &Link, all: &'a [Arc<Summary>]) -> Vec<&'a Summary> {
    let (namespace, cluster, matches) = (here.get("namespace"), here.get("cluster"), matcher(here));
    let mut found = Vec::new();
    for summary in all {
        let target = summary.target_namespace.as_deref().unwrap_or_default();
        let own_cluster = summary.cluster.as_deref();
        let texts = [&*summary.title, target, own_cluster.unwrap_or_default(), &summary.state, &summary.message];
        if ["", &summary.namespace, target].contains(&namespace)
            && ["", own_cluster.unwrap_or(THIS_CLUSTER)].contains(&cluster)
            && matches(&texts)
        {
            found.push(&**summary);
        }
    }
    found.sort_by_key(|it| (it.phase, it.membership.is_some(), &it.namespace, &it.name, it.kind));
    found
}

fn board(here: &Link, all: &[Arc<Summary>], only: Option<&str>) -> Markup {
    let mut found = select(here, all);
    let tiles = tiles(here, &found);
    if let Some((phase, ..)) = PHASES.iter().find(|(_, value, _)| *value == here.get("state")) {
        found.retain(|summary| summary.phase == *phase);
    }
    let (shown, pages) = paged(here, &found, ROWS_PER_PAGE);
    let sets = found.iter().filter(|summary| summary.is_set()).count();
    html! {
        (tiles)
        section.card aria-label="Releases and sets" {
            div.card-head {
                (filters(here, all, only))
                span #count .faint role="status" { (counted(found.len() - sets, "release")) ", " (counted(sets, "set")) }
            }
            @if let Some(only) = only {
                (parts::remark(&format!("You may not list all namespaces, so this is only {only}. Type another to see that.")))
            }
            @if found.is_empty() {
                (blank(Tone::Plain, html! { h2 { "Nothing matches" } p { a href="/" { "Clear the search and the filters" } } }))
            } @else {
                table.rows {
                    thead { tr { th { "Name" } th { "State" } th { "Message" } th.wide { "Deploys to" } th.wide.number { "Revision" } th.wide.number { "Created" } } }
                    tbody { @for summary in shown { (row(summary)) } }
                }
            }
            (pages)
        }
    }
}

fn tiles(here: &Link, found: &[&Summary]) -> Markup {
    html! {
        nav.tiles aria-label="Filter by state" {
            @for (phase, value, label) in PHASES {
                @let count = found.iter().filter(|summary| summary.phase == phase).count();
                @let is_chosen = here.get("state") == value;
                @let link = here.with("state", if is_chosen { "" } else { value }).with("page", "");
                a id={ "state-" (value) } class={ "tile " (if count == 0 { Tone::Plain } else { phase.into() }.class()) }
                    href=(link) aria-current=[is_chosen.then_some("true")] data-stay {
                    strong { (count) } " " span { (Tone::from(phase).icon()) (label) }
                }
            }
        }
    }
}

fn filters(here: &Link, all: &[Arc<Summary>], only: Option<&str>) -> Markup {
    let namespaces = all.iter().flat_map(|it| [Some(&*it.namespace), it.target_namespace.as_deref()]).flatten();
    let clusters: BTreeSet<_> = all.iter().map(|it| it.cluster.as_deref().unwrap_or(THIS_CLUSTER)).collect();
    let has_others = clusters.iter().any(|cluster| *cluster != THIS_CLUSTER) || !here.get("cluster").is_empty();
    html! {
        form.filters role="search" action="/" data-stay {
            input type="hidden" name="state" value=(here.get("state"));
            (search(here, "Search names and messages"))
            (filter(here, "namespace", only.is_none().then(|| namespaces.collect())))
            @if has_others { (filter(here, "cluster", Some(clusters))) }
            button.unseen tabindex="-1" { "Filter" }
        }
    }
}

fn filter<'a>(here: &'a Link, name: &str, choices: Option<BTreeSet<&'a str>>) -> Markup {
    let (chosen, label) = (here.get(name), format!("Filter by {name}"));
    let Some(mut choices) = choices.filter(|choices| choices.len() <= MAX_CHOICES) else {
        return html! { input id=(name) name=(name) value=(chosen) placeholder=(label) aria-label=(label); };
    };
    choices.extend(Some(chosen).filter(|chosen| !chosen.is_empty()));
    html! {
        select id=(name) name=(name) aria-label=(label) {
            option value="" selected[chosen.is_empty()] { "All " (name) "s" }
            @for choice in choices {
                option value=(choice) selected[choice == chosen] { (if choice == THIS_CLUSTER { "This cluster" } else { choice }) }
            }
        }
    }
}

fn row(summary: &Summary) -> Markup {
    let link = Link::summary(summary);
    let namespace = summary.target_namespace.as_ref().or((!summary.is_set()).then_some(&summary.namespace));
    html! {
        tr data-key=(summary.title) {
            td.subject {
                a href=(link) { (summary.name) }
                @if summary.is_set() { " " span.tag.plain { "set" } }
                span.under { (summary.namespace) @if let Some(member) = &summary.membership { " · of the set " (member.set) } }
            }
            td.state { (state_badge(summary)) }
            td.details {
                (shortened(sentence(summary), MAX_MESSAGE_BYTES))
                @if let Some(plan) = &summary.plan { " " a.review href=(link.plan(&plan.id)) { "Review the plan" } }
            }
            td.wide {
                @if let Some(namespace) = namespace { (namespace) }
                @if let Some(cluster) = &summary.cluster { span.under { "in the cluster " (cluster) } }
            }
            td.wide.number { @if let Some(revision) = summary.revision { (revision) } }
            td.wide.number.faint { @if let Some(created) = &summary.created { (ago(created.0)) } }
        }
    }
}
