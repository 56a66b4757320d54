//! An object's YAML, in which each field leads to the steps that set it.

use maud::{Markup, html};

use super::parts::{diagnostic, loading};
use crate::ui::link::Link;
use crate::view::explain::{FieldEdit, FieldHistory, Line, Provenance};
use crate::wording::shortened;
use crate::yaml::Diagnostic;
use crate::yaml::text::printable;

const MAX_VALUE_BYTES: usize = 600;
/// A definition can have tens of thousands.
const LINES_PER_PAGE: usize = 2000;

pub fn rendering() -> Markup {
    html! { div.card { (loading("Fetching and rendering, to find where each field comes from…")) } }
}

pub fn explorer(here: &Link, provenance: &Provenance, warnings: &[Diagnostic]) -> Markup {
    let chosen = provenance.fields.iter().find(|field| field.path == here.get("field"));
    let lines = provenance.lines();
    let (shown, pages) = super::pages::paged(here, &lines, LINES_PER_PAGE);
    html! {
        @for warning in warnings { (diagnostic(warning)) }
        div.explorer {
            section.card aria-label="YAML" {
                div.yaml { @for line in shown { (draw_line(here, line)) } }
                (pages)
            }
            section #origin .card.origin.chosen[chosen.is_some()] aria-label="Origin of the field" aria-live="polite" tabindex="0" {
                @match chosen {
                    Some(field) => (history(here, field)),
                    None => div.hint {
                        h2 { "Where does a field come from?" }
                        p { "Choose a field, and see each step that set it: the file and line, the values that it read, and every overlay that changed it." }
                    },
                }
            }
        }
    }
}

fn draw_line(here: &Link, Line { lead, key, field }: &Line<'_>) -> Markup {
    let start = html! { @if let Some(key) = key { span.key { (printable(key)) } ": " } };
    let Some(field) = field else { return html! { div.line { span.lead { (lead) } span.code { (start) } } } };
    let value = printable(&field.yaml());
    let is_text = field.value.as_deref().is_some_and(|json| json.starts_with('"'));
    let place = field.steps.iter().rev().find_map(|step| step.place.as_deref());
    let is_chosen = field.path == here.get("field");
    html! {
        a.line href=(here.with("field", &field.path)) data-key=(field.path) data-stay aria-current=[is_chosen.then_some("true")] {
            span.lead { (lead) }
            span.code { (start) span.text[is_text].literal[!is_text] { (value) } }
            span.place {
                @if field.steps.len() > 1 { span.count { (field.steps.len()) " steps" } }
                (place.map_or("", |place| place.rsplit('/').next().unwrap_or(place)))
            }
        }
    }
}

fn value(json: Option<&str>) -> String {
    json.map_or_else(|| "(removed)".to_owned(), |json| shortened(json, MAX_VALUE_BYTES))
}

fn history(here: &Link, field: &FieldHistory) -> Markup {
    html! {
        div.card-head {
            h2.path { (field.path) }
            a.button href=(here.with("field", "")) data-stay { "Close" }
        }
        ol.steps { @for edit in &field.steps { li { (step(edit)) } } }
    }
}

fn step(FieldEdit { step, place, line, before, after, values }: &FieldEdit) -> Markup {
    html! {
        h3 { (step) }
        p.change {
            @if let Some(before) = before { del { (value(Some(before))) } span.faint { " → " } }
            ins { (value(after.as_deref())) }
        }
        @if place.is_some() || line.is_some() {
            div.quote {
                @if let Some(place) = place { div.quote-place { (place) } }
                @if let Some(line) = line { code { (printable(line)) } }
            }
        }
        @for used in values {
            p.reads {
                (if used.certain { "Reads " } else { "Probably from " })
                code { "values." (used.path) } " = " code { (value(Some(&used.value))) }
                ", set at " code { (used.place) }
            }
        }
    }
}

/// YAML that is only to be read.
pub fn plain(yaml: &str) -> Markup {
    html! {
        pre.yaml.plain-yaml tabindex="0" {
            @for line in printable(yaml).lines() {
                @match line.split_once(": ").or(line.strip_suffix(':').map(|key| (key, ""))) {
                    Some((key, rest)) => { span.key { (key) } ": " (rest) },
                    None => (line),
                }
                "\n"
            }
        }
    }
}
