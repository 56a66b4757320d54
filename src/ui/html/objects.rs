//! The card of a release's objects, as a graph or a list, with a search.

use maud::{Markup, html};

use super::pages::{self, paged};
use super::parts::{card, matcher, remark, search, tabs};
use super::picture::{Item, Picture};
use super::{graph, tone::Tone};
use crate::ui::link::Link;

const NODES_PER_PAGE: usize = 120;
const ROWS_PER_PAGE: usize = 200;

/// `further` is one more view, with its label, that the screen draws itself.
pub fn browser(here: &Link, picture: &Picture, further: Option<(&str, &dyn Fn() -> Markup)>) -> Markup {
    let mut views = vec![("", "Graph"), ("list", "List")];
    let other = further.map(|(label, _)| label.to_lowercase());
    views.extend(other.as_deref().zip(further.map(|(label, _)| label)));
    let tools = html! {
        form.filters role="search" action=(here.without_query()) data-stay {
            input type="hidden" name="view" value=(here.get("view"));
            (search(here, "Find an object"))
        }
        (tabs(here, "view", "View of the objects", &views))
    };
    let matches = matcher(here);
    let is_wanted = |item: &Item| matches(&[&item.id.kind, &item.id.namespace, &item.id.name, &item.state]);
    let content = match further {
        _ if picture.items.is_empty() => remark("There are none yet."),
        _ if !picture.items.iter().any(is_wanted) => {
            remark("No object matches. Try a part of its name, its kind or its state.")
        }
        Some((_, draw)) if other.as_deref() == Some(here.get("view")) => draw(),
        _ if here.get("view") == "list" => list(here, picture, is_wanted),
        _ => {
            let all = picture.pages(is_wanted, NODES_PER_PAGE);
            let page = all.get(pages::current(here, all.len()) - 1).map_or(&[][..], Vec::as_slice);
            html! { (graph::draw(picture, page)) (pages::links(here, all.len())) }
        }
    };
    card("Objects", tools, content)
}

fn list(here: &Link, picture: &Picture, is_wanted: impl Fn(&Item) -> bool) -> Markup {
    let mut wanted: Vec<_> = (0..picture.items.len()).filter(|index| is_wanted(&picture.items[*index])).collect();
    wanted.sort_by_key(|index| picture.items[*index].tone.min(Tone::Good));
    let (shown, links) = paged(here, &wanted, ROWS_PER_PAGE);
    let targets = |index: usize| {
        let edges = picture.edges.iter().filter(move |(from, ..)| *from == index);
        let names = edges.map(|(_, to, _)| &picture.items[*to].id).map(|id| format!("{} {}", id.kind, id.name));
        crate::wording::abridged(names, 6, ", ")
    };
    html! {
        table.rows {
            thead { tr { th { "Object" } th { "State" } th.wide { "Leads to" } th { "Details" } } }
            tbody {
                @for index in shown {
                    @let item = &picture.items[*index];
                    tr data-key={ (item.id) " " (item.id.group) } {
                        td.subject {
                            (name(item))
                            span.under { (item.id.kind) @if !item.id.namespace.is_empty() { " in " (item.id.namespace) } }
                        }
                        td.state { @if !item.state.is_empty() { (item.tone.badge(&item.state)) } }
                        td.wide.faint { (targets(*index)) }
                        td.details { (item.note) }
                    }
                }
            }
        }
        (links)
    }
}

pub fn name(item: &Item) -> Markup {
    html! {
        @match &item.link {
            Some(link) => a href=(link) { (item.id.name) },
            None => strong { (item.id.name) },
        }
    }
}
