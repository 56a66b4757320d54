//! A set: its waves, each as a grid of namespaces or clusters.

use maud::{Markup, html};

use super::target;
use crate::api::set::{SET_LABEL, Wave, WaveState};
use crate::api::{Approval, TemplateReleaseSet};
use crate::connection::Selection;
use crate::ui::html::frame::Page;
use crate::ui::html::parts::{card, fact, facts, remark};
use crate::ui::html::problem::Problem;
use crate::ui::html::tone::Tone;
use crate::ui::link::Link;
use crate::ui::visit::Visit;
use crate::view::status::{self, Detail, Overview, Phase, SetOverview, Summary, WaveRow};
use crate::view::target::{Target, TargetKind};
use crate::wording::counted;

/// Those that need a look come first, and the overview has the rest.
const MAX_CELLS: usize = 300;

pub async fn show(visit: &Visit, target: &Target, set: &TemplateReleaseSet) -> Result<Page, Problem> {
    let client = visit.client()?;
    let releases = Selection::all(TargetKind::Release.resource(), Some(target.namespace()));
    visit.watch(releases.with_labels(&format!("{SET_LABEL}={}", target.name())));
    let Overview::Set(overview) = status::of(client, target, Detail::Brief).await? else {
        return Err(Problem::no_such_page());
    };
    let events = target::own_events(visit, client, &overview.set).await;
    let status = set.status.clone().unwrap_or_default();
    let specs = set.spec.rollout.all_waves();
    let noun = set.spec.noun();
    let body = html! {
        (target::top(target, &overview.set))
        (facts(&[
            ("Revision", fact(status.revision)),
            ("Last to pass", fact(status.good_revision)),
            ("Wave", fact(status.wave.as_ref().map(|wave| wave.replace('/', " of ")))),
            ("Matches", fact(Some(counted(status.namespaces, noun)))),
            ("Updated", fact(Some(status.updated))),
            ("Ready", fact(Some(status.ready))),
            ("Failed", fact(Some(status.failed))),
        ]))
        (failures(&overview))
        @if overview.waves.is_empty() { div.card { (remark("It has no waves yet. They appear with its first revision.")) } }
        ol.waves { @for row in &overview.waves { (wave(set, &overview, row, specs.get(row.number - 1))) } }
        div.columns {
            div { (target::sources(target, &overview.sources)) (target::history(target)) }
            div { (events) }
        }
    };
    Ok(Page::new(target.name(), body))
}

fn failures(overview: &SetOverview) -> Markup {
    let content = html! {
        ul.entries {
            @for failure in &overview.failures {
                li { div.entry-head { (Tone::Bad.badge(&failure.reason)) strong { (failure.place()) } } p { (failure.message) } }
            }
        }
    };
    html! { @if !overview.failures.is_empty() { (card("Failures", html! {}, content)) } }
}

fn wave(set: &TemplateReleaseSet, overview: &SetOverview, row: &WaveRow, spec: Option<&Wave>) -> Markup {
    let WaveRow { number, status, noun, .. } = row;
    let latest = set.status.as_ref().and_then(|status| status.digest.as_ref());
    let is_updated = |release: &Summary| release.membership.as_ref().map(|member| &member.digest) == latest;
    let is_member = |release: &&Summary| release.membership.as_ref().is_some_and(|it| it.wave == Some(*number));
    let mut members: Vec<_> = overview.releases.iter().filter(is_member).collect();
    members.sort_by_key(|release| (release.phase, &release.name));
    let tone = Tone::from(status.state);
    let gate = overview.set.plan.as_ref().filter(|_| status.state == WaveState::AwaitingApproval);
    html! {
        li id={ "wave-" (number) } class={ "wave " (tone.class()) } {
            span.wave-number aria-hidden="true" { (number) }
            div.card {
                div.card-head {
                    h2 { "Wave " (number) @if let Some(name) = &status.name { ": " (name) } }
                    (tone.badge(&format!("{:?}", status.state)))
                    @if let Some(end) = status.soak_until.as_ref().filter(|_| row.soak_seconds_left.is_some()) {
                        strong.soak { time datetime=(end.0) data-until { "until " (end.0) } " of soak left" }
                    }
                    @if let Some(plan) = gate { a.button.primary href=(Link::summary(&overview.set).plan(&plan.id)) { "Review the gate" } }
                    span.wave-progress {
                        (status.ready) " of " (counted(status.namespaces, noun)) " updated and Ready"
                        @if status.failed > 0 { ", " (status.failed) " failed" }
                        progress max=(status.namespaces.max(1)) value=(status.ready) aria-hidden="true" {}
                    }
                }
                @if let Some(spec) = spec { (rules(spec, members.len())) }
                ul.cells { @for release in members.iter().take(MAX_CELLS) { (cell(set, release, is_updated(release))) } }
                @if status.namespaces == 0 { (remark(&format!("No {noun} is in it, so it passes at once."))) }
                @if members.len() > MAX_CELLS {
                    p.remark { a href=(Link::home().with("q", format!("{}/{}.", overview.set.namespace, overview.set.name))) { "Find the other " (members.len() - MAX_CELLS) " in the overview" } }
                }
            }
        }
    }
}

fn rules(wave: &Wave, size: usize) -> Markup {
    let rules = [
        (wave.approval == Some(Approval::Manual)).then(|| "Begins after an approval".to_owned()),
        wave.max_concurrent.as_ref().map(|_| format!("Changes {} at a time", wave.limit(size))),
        wave.soak.as_ref().filter(|_| !wave.soak().is_zero()).map(|soak| format!("Must stay healthy for {soak}")),
    ];
    let rules: Vec<_> = rules.into_iter().flatten().collect();
    html! { @if !rules.is_empty() { p.rules { (rules.join(" · ")) } } }
}

fn cell(set: &TemplateReleaseSet, release: &Summary, is_updated: bool) -> Markup {
    let namespace = release.target_namespace.as_deref().filter(|_| set.spec.namespace_selector.is_some());
    let name = release.cluster.as_deref().into_iter().chain(namespace).collect::<Vec<_>>().join("/");
    let is_behind = !is_updated && release.phase == Phase::Ready;
    let (tone, state) = if is_behind { (Tone::Plain, "Not updated") } else { (release.phase.into(), &*release.state) };
    html! {
        li data-key=(release.name) {
            a class={ "cell " (tone.class()) } href=(Link::summary(release)) title={ (name) ": " (target::sentence(release)) } {
                (tone.icon()) strong { (name) } span { (state) }
            }
        }
    }
}
