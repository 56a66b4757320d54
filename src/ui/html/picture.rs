//! Objects and their references, and which of them go on one page.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::tone::Tone;
use crate::engine;
use crate::k8s::ObjectId;
use crate::ui::link::Link;
use crate::view::graph::{Arrow, Diagram, Presence};

pub struct Item {
    pub id: ObjectId,
    pub presence: Presence,
    pub tone: Tone,
    /// Empty if there is nothing to say.
    pub state: String,
    pub note: String,
    pub link: Option<Link>,
}

#[derive(Default)]
pub struct Picture {
    pub items: Vec<Item>,
    /// From one item to another. Without a link, the second is a pod of the first.
    pub edges: Vec<(usize, usize, Option<engine::Link>)>,
}

impl Picture {
    /// `describe` fills in those that the release holds.
    pub fn of(diagram: &Diagram, describe: impl Fn(&mut Item)) -> Self {
        let mut items = Vec::new();
        for node in &diagram.nodes {
            let (tone, state, note) = match node.presence {
                Presence::Held => (Tone::Plain, "", ""),
                Presence::Outside => (Tone::Plain, "Outside", "It is referred to, and is no part of the release."),
                Presence::Dangling => (Tone::Bad, "Dangling", ""),
            };
            let (state, note) = (state.to_owned(), note.to_owned());
            let mut item = Item { id: node.object.clone(), presence: node.presence, tone, state, note, link: None };
            if node.presence == Presence::Held {
                describe(&mut item);
            }
            items.push(item);
        }
        for Arrow { from, to, .. } in diagram.arrows.iter().filter(|arrow| arrow.link == engine::Link::Dangling) {
            items[*to].note = format!("{} refers to it, and nothing provides it.", items[*from].id);
        }
        Self { items, edges: diagram.arrows.iter().map(|Arrow { from, to, link }| (*from, *to, Some(*link))).collect() }
    }

    /// These items and their neighbours, as pages of about `size`. What is connected stays together if it fits, and
    /// trouble comes first.
    pub fn pages(&self, is_wanted: impl Fn(&Item) -> bool, size: usize) -> Vec<Vec<usize>> {
        let wanted: Vec<_> = self.items.iter().map(is_wanted).collect();
        let mut neighbours = vec![Vec::new(); self.items.len()];
        for (from, to, _) in self.edges.iter().filter(|(from, to, _)| wanted[*from] || wanted[*to]) {
            neighbours[*from].push(*to);
            neighbours[*to].push(*from);
        }
        let mut starts: Vec<_> = (0..self.items.len()).filter(|index| wanted[*index]).collect();
        starts.sort_by_key(|index| self.items[*index].tone.min(Tone::Good));
        let mut groups = connected(&starts, &neighbours);
        groups.sort_by_key(|group| (self.items[group[0]].tone.min(Tone::Good), Reverse(group.len())));

        let mut pages: Vec<Vec<usize>> = Vec::new();
        for group in groups {
            match pages.last_mut() {
                Some(page) if page.len() + group.len() <= size => page.extend(group),
                _ if group.len() <= size => pages.push(group),
                _ => pages.extend(group.chunks(size).map(|part| with_anchors(part, &neighbours))),
            }
        }
        pages
    }
}

/// In each group, an item is followed by those that hang from it alone.
pub fn connected(starts: &[usize], neighbours: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut is_seen = vec![false; neighbours.len()];
    let mut groups = Vec::new();
    for start in starts {
        let mut group = Vec::new();
        let mut pending = vec![*start];
        while let Some(index) = pending.pop() {
            if std::mem::replace(&mut is_seen[index], true) {
                continue;
            }
            group.push(index);
            let (leaves, others): (Vec<usize>, Vec<usize>) =
                neighbours[index].iter().rev().partition(|next| neighbours[**next].len() == 1);
            pending.extend(others.into_iter().chain(leaves));
        }
        if !group.is_empty() {
            groups.push(group);
        }
    }
    groups
}

/// An item whose neighbours are all on other pages gets one of them again.
fn with_anchors(part: &[usize], neighbours: &[Vec<usize>]) -> Vec<usize> {
    let is_alone = |index: &&usize| !neighbours[**index].iter().any(|next| part.contains(next));
    let anchors: BTreeSet<_> = part.iter().filter(is_alone).filter_map(|index| neighbours[*index].first()).collect();
    anchors.into_iter().chain(part).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Items are letters, of which the upper-case ones have failed.
    fn pages(items: &str, edges: &str, wanted: &str, size: usize) -> Vec<String> {
        let item = |name: char| Item {
            id: ObjectId::new("", "Kind", "", &name.to_string()),
            presence: Presence::Held,
            tone: if name.is_uppercase() { Tone::Bad } else { Tone::Good },
            state: String::new(),
            note: String::new(),
            link: None,
        };
        let edge = |ends: &str| (items.find(&ends[..1]).unwrap(), items.find(&ends[1..]).unwrap(), None);
        let picture = Picture { items: items.chars().map(item).collect(), edges: edges.split(' ').map(edge).collect() };
        let pages = picture.pages(|item| wanted.contains(&*item.id.name), size);
        pages.iter().map(|page| page.iter().map(|index| &items[*index..=*index]).collect()).collect()
    }

    #[test]
    fn trouble_comes_first_and_what_is_connected_stays_together() {
        assert_eq!(pages("abcdeF", "bc cd eF", "abcdeF", 4), ["Fe", "bcda"]);
    }

    #[test]
    fn a_search_shows_the_neighbours_of_what_it_finds_and_no_more() {
        assert_eq!(pages("abcde", "ab bc cd", "b", 9), ["bac"]);
    }

    #[test]
    fn a_group_that_is_split_repeats_what_its_items_hang_from() {
        assert_eq!(pages("abcde", "ab ac ad ae", "abcde", 3), ["abc", "ade"]);
    }
}
