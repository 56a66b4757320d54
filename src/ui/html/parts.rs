//! Small parts that many screens have.

use k8s_openapi::jiff::Timestamp;
use maud::{Markup, html};

use super::tone::Tone;
use crate::connection;
use crate::ui::link::Link;
use crate::view::events::Event;
use crate::wording::roughly;
use crate::yaml::Diagnostic;
use crate::yaml::text::printable;

/// The screens that lead to this one.
pub fn trail(steps: &[(&str, Link)]) -> Markup {
    html! {
        @if !steps.is_empty() {
            nav.trail aria-label="Breadcrumbs" { ol { @for (label, link) in steps { li { a href=(link) { (label) } } } } }
        }
    }
}

pub fn heading(steps: &[(&str, Link)], kind: &str, name: &str, badge: Markup, actions: Markup) -> Markup {
    html! {
        (trail(steps))
        div.heading {
            h1 { @if !kind.is_empty() { span.kind { (kind) } " " } (name) }
            (badge)
            div.actions { (actions) }
        }
    }
}

pub fn card(title: &str, tools: Markup, content: Markup) -> Markup {
    let id = title.to_lowercase().replace(' ', "-");
    html! {
        section.card id=(id) {
            div.card-head { h2 { (title) } (tools) }
            (content)
        }
    }
}

pub fn banner(tone: Tone, content: Markup, action: Markup) -> Markup {
    html! { div class={ "banner " (tone.class()) } { (tone.icon()) div.banner-text { (content) } (action) } }
}

/// In the place of content that there is none of.
pub fn blank(tone: Tone, content: Markup) -> Markup {
    html! { div.blank { (tone.icon()) (content) } }
}

pub fn remark(text: &str) -> Markup {
    html! { p.remark { (text) } }
}

pub fn loading(doing: &str) -> Markup {
    html! { p.loading role="status" { (Tone::Busy.icon()) (doing) } }
}

/// As in a terminal, with the user's line quoted.
pub fn diagnostic(problem: &Diagnostic) -> Markup {
    let tone = if problem.is_warning() { Tone::Warning } else { Tone::Bad };
    let text = problem.render(false);
    let (message, rest) = text.split_once('\n').unwrap_or((&text, ""));
    html! {
        div class={ "diagnostic " (tone.class()) } {
            p { (message) }
            @if !rest.is_empty() { pre tabindex="0" { (rest) } }
        }
    }
}

pub fn facts(facts: &[(&str, Option<Markup>)]) -> Markup {
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value { div { dt { (name) } dd { (value) } } }
            }
        }
    }
}

pub fn fact(value: Option<impl ToString>) -> Option<Markup> {
    value.map(|value| html! { (value.to_string()) })
}

/// The script keeps it current.
pub fn ago(time: Timestamp) -> Markup {
    html! { time datetime=(time) title=(time) data-since { (roughly(Timestamp::now().as_second() - time.as_second())) " ago" } }
}

/// The first of `choices` is the default. Each is a value of the parameter, and its label.
pub fn tabs(here: &Link, parameter: &str, label: &str, choices: &[(&str, &str)]) -> Markup {
    let current = choices.iter().position(|(value, _)| *value == here.get(parameter)).unwrap_or(0);
    html! {
        nav.tabs aria-label=(label) {
            @for (index, (value, label)) in choices.iter().enumerate() {
                a href=(here.with(parameter, value).with("page", "")) aria-current=[(index == current).then_some("true")] data-stay { (label) }
            }
        }
    }
}

pub fn search(here: &Link, label: &str) -> Markup {
    html! { input #search type="search" name="q" value=(here.get("q")) placeholder=(label) aria-label=(label) autocomplete="off"; }
}

/// Whether each word of the address's search is in one of the texts.
pub fn matcher(here: &Link) -> impl Fn(&[&str]) -> bool + use<> {
    let words: Vec<_> = here.get("q").split_whitespace().map(str::to_lowercase).collect();
    move |texts| words.iter().all(|word| texts.iter().any(|text| text.to_lowercase().contains(word)))
}

pub fn events(events: Result<Vec<Event>, connection::Error>) -> Markup {
    let content = match events {
        Err(error) => remark(&format!("They cannot be read: {error}")),
        Ok(events) if events.is_empty() => remark("There are none. Kubernetes keeps an Event for an hour by default."),
        Ok(events) => html! {
            ul.entries {
                @for event in events {
                    li {
                        div.entry-head {
                            @if event.is_warning { (Tone::Warning.icon()) span.unseen { "Warning: " } }
                            strong { (event.reason) }
                            @if event.count > 1 { span.faint { (event.count) " times" } }
                            span.when { @if let Some(time) = event.last_seen { (ago(time)) } }
                        }
                        p { (printable(&event.message)) }
                    }
                }
            }
        },
    };
    card("Events", html! {}, content)
}
