//! Draws one page of a picture as SVG.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};

use super::layout::{self, COLUMN, HEIGHT, WIDTH};
use super::picture::{Item, Picture};
use super::tone::Tone;
use crate::engine::Link;
use crate::view::graph::Presence;

const MARGIN: usize = 6;
/// More edges than this from one box share a trunk, since so many curves would run into a blot.
const MAX_CURVES: usize = 8;
const MAX_NAME: usize = 25;
const MAX_CAPTION: usize = 31;

pub fn draw(picture: &Picture, page: &[usize]) -> Markup {
    let place_of: HashMap<_, _> = page.iter().enumerate().map(|(place, index)| (*index, place)).collect();
    let on_page = picture.edges.iter().filter(|(from, to, _)| from != to);
    let (edges, links): (Vec<_>, Vec<_>) =
        on_page.filter_map(|(from, to, link)| Some(((*place_of.get(from)?, *place_of.get(to)?), *link))).unzip();
    let layout = layout::place(page.len(), &edges);
    let (width, height) = (layout.width + 2 * MARGIN, layout.height + 2 * MARGIN);
    let mut fans = vec![0; page.len()];
    for (from, _) in &edges {
        fans[*from] += 1;
    }
    let namespaces = page.iter().map(|index| &picture.items[*index].id.namespace).filter(|name| !name.is_empty());
    let has_several_namespaces = namespaces.collect::<HashSet<_>>().len() > 1;
    // The keyboard goes through them as one reads.
    let mut nodes: Vec<_> = page.iter().zip(&layout.corners).collect();
    nodes.sort_by_key(|(_, (x, y))| (y, x));
    html! {
        div.canvas tabindex="0" role="group" aria-label="Graph of the objects. The list has the same as text" {
            svg.graph width=(width) height=(height) viewBox={ "-" (MARGIN) " -" (MARGIN) " " (width) " " (height) } {
                marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto" {
                    path d="M0 .5L8 4L0 7.5z" {}
                }
                @for (((from, to), link), lanes) in edges.iter().zip(&links).zip(&layout.lanes) {
                    path class={ "edge " (look_of(*link).0) } d=(way(layout.corners[*from], lanes, layout.corners[*to], fans[*from] > MAX_CURVES)) {}
                }
                @for (index, corner) in nodes { (node(&picture.items[*index], *corner, has_several_namespaces)) }
            }
        }
        (legend(&links))
    }
}

fn look_of(link: Option<Link>) -> (&'static str, &'static str) {
    match link {
        None => ("runs", "runs"),
        Some(Link::Names | Link::Outside) => ("names", "refers to"),
        Some(Link::Applies) => ("runs", "applies"),
        Some(Link::Selects) => ("selects", "selects by labels"),
        Some(Link::DependsOn) => ("selects", "waits for"),
        Some(Link::Dangling) => ("dangling", "dangles"),
    }
}

fn legend(links: &[Option<Link>]) -> Markup {
    let mut looks: Vec<_> = links.iter().map(|link| look_of(*link)).collect();
    looks.sort();
    looks.dedup();
    html! {
        @if !looks.is_empty() {
            ul.legend {
                @for (class, meaning) in looks {
                    li { svg width="30" height="10" aria-hidden="true" { path class={ "edge " (class) } d="M0 5H30" {} } (meaning) }
                }
            }
        }
    }
}

fn way(from: (usize, usize), lanes: &[(usize, usize)], to: (usize, usize), has_trunk: bool) -> String {
    let bend = (COLUMN - WIDTH) / 2;
    let (mut x, mut y) = (from.0 + WIDTH, from.1 + HEIGHT / 2);
    let end = (to.0, to.1 + HEIGHT / 2);
    let mut way = format!("M{x} {y}");
    // The edge that closes a cycle goes back, into the right side of its target.
    if to.0 <= from.0 {
        return way + &format!("C{} {y} {} {} {} {}", x + bend, end.0 + WIDTH + bend, end.1, end.0 + WIDTH, end.1);
    }
    for (next_x, next_y) in lanes.iter().chain([&end]) {
        let middle = x + bend;
        way += &match has_trunk {
            true => format!("H{middle}V{next_y}H{next_x}"),
            false => format!("C{middle} {y} {middle} {next_y} {next_x} {next_y}"),
        };
        (x, y) = (next_x + WIDTH, *next_y);
        if *next_x != end.0 {
            way += &format!("H{x}");
        }
    }
    way
}

fn node(item: &Item, (x, y): (usize, usize), with_namespace: bool) -> Markup {
    let Item { id, tone, state, note, .. } = item;
    let caption = if !state.is_empty() && *tone != Tone::Good {
        format!("{} · {state}", id.kind)
    } else if with_namespace && !id.namespace.is_empty() {
        format!("{} in {}", id.kind, id.namespace)
    } else {
        id.kind.to_string()
    };
    let mut description = vec![id.to_string(), state.clone(), note.clone()];
    description.retain(|text| !text.is_empty());
    let content = html! {
        title { (description.join(". ")) }
        rect.box width=(WIDTH) height=(HEIGHT) rx="9" {}
        rect.tile x="9" y="9" width="34" height="34" rx="7" {}
        text.initials x="26" y="30.5" aria-hidden="true" { (initials(&id.kind)) }
        text.caption x="52" y="21" { (elided(&caption, MAX_CAPTION)) }
        text.name x="52" y="39" { (elided(&id.name, MAX_NAME)) }
        @if *tone != Tone::Plain {
            circle.halo cx=(WIDTH - 6) cy="6" r="10" {}
            use class={ "icon " (tone.class()) } href={ "#icon-" (tone.class()) } x=(WIDTH - 14) y="-2" width="16" height="16" {}
        }
    };
    let outside = if item.presence == Presence::Held { "" } else { " outside" };
    html! {
        g class={ "node " (tone.class()) (outside) } data-key={ (id) " " (id.group) } transform={ "translate(" (x) " " (y) ")" } {
            @match &item.link {
                Some(link) => a href=(link) { (content) },
                None => (content),
            }
        }
    }
}

/// `CM` for ConfigMap, and `Dep` for Deployment.
fn initials(kind: &str) -> String {
    let capitals: String = kind.chars().filter(char::is_ascii_uppercase).take(3).collect();
    match kind {
        "Folder" => "Dir".to_owned(),
        "Namespace" => "NS".to_owned(),
        "Service" => "Svc".to_owned(),
        _ if capitals.len() > 1 => capitals,
        _ => kind.chars().take(3).collect(),
    }
}

/// The middle goes, since names often differ only in their ends.
fn elided(text: &str, max: usize) -> String {
    let characters: Vec<_> = text.chars().collect();
    if characters.len() <= max {
        return text.to_owned();
    }
    characters[..max / 2].iter().chain(&['…']).chain(&characters[characters.len() - max / 2 + 1..]).collect()
}
