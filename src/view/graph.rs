//! A release's objects and the references between them, as nodes with arrows and as trees.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexSet;
use serde::Serialize;

use super::load::{Loader, Location, Options, Unit};
use super::tree::{Partial, Purpose, Request, Session, Tree, walk_whole};
use crate::connection::Scoped;
use crate::engine::{Edge, Graph, Link};
use crate::k8s::ObjectId;
use crate::yaml::Result;

/// A longer chain of references goes on in a tree of its own.
const MAX_DEPTH: usize = 24;

#[derive(Serialize)]
pub struct Diagram {
    pub graph: Graph,
    /// The release's objects, and then those outside it.
    pub nodes: Vec<Vertex>,
    pub arrows: Vec<Arrow>,
    /// First what nothing refers to, and then what only a cycle leads to.
    pub trees: Vec<Subtree>,
}

#[derive(Serialize)]
pub struct Vertex {
    pub object: ObjectId,
    /// Without the namespace, if that is the release's target.
    pub label: String,
    pub presence: Presence,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Presence {
    Held,
    Outside,
    /// It is outside, and some reference to it dangles.
    Dangling,
}

/// Its ends are indexes into the nodes.
#[derive(Serialize)]
pub struct Arrow {
    pub from: usize,
    pub to: usize,
    pub link: Link,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subtree {
    pub label: String,
    /// How its parent refers to it.
    pub link: Option<Link>,
    /// Its own references are shown in another place.
    pub continues_elsewhere: bool,
    pub children: Vec<Subtree>,
}

pub async fn of(client: Option<&Scoped>, location: &Location, options: &Options) -> Result<Diagram> {
    let loader = &Loader::open(client, location, options).await?;
    let member = loader.pick_member(None).await?;
    loader.one(member, |unit| async move { of_unit(loader, &unit).await }).await
}

pub(super) async fn of_unit(loader: &Loader, unit: &Unit) -> Result<Diagram> {
    let graph = loader.run(unit, |pool, input, files, cluster| pool.graph(input, files, cluster)).await?;
    Ok(Diagram::new(graph, &unit.input.target_namespace))
}

/// Each resource of a tree with what it applies, and with those that it depends on.
pub async fn of_tree(client: Option<&Scoped>, request: &Request) -> Result<Partial<Diagram>> {
    let diagram = Session::run(client, request, Purpose::Review, |session| {
        let tree = walk_whole(session)?;
        Ok(tree.partial(of_branches(&tree)))
    });
    diagram.await
}

pub(super) fn of_branches(tree: &Tree<'_>) -> Diagram {
    let ids: Vec<_> = tree.branches.iter().map(|branch| branch.shown_id()).collect();
    let mut objects: IndexSet<_> = ids.iter().cloned().collect();
    let mut edges = BTreeSet::new();
    let mut link =
        |from: usize, to: &ObjectId, link| edges.insert(Edge { from: ids[from].clone(), to: to.clone(), link });
    for (index, object) in tree.all_objects() {
        let id = tree.branch_of(index, &object.id).map_or(&object.id, |own| &ids[own]);
        if *id != ids[index] {
            objects.insert(id.clone());
            link(index, id, Link::Applies);
        }
    }
    for (index, branch) in tree.branches.iter().enumerate() {
        if let Some(parent) = branch.parent {
            link(parent, &branch.id, Link::Applies);
        }
        for needed in branch.needs() {
            link(index, &needed, if tree.get(&needed).is_some() { Link::DependsOn } else { Link::Outside });
        }
    }
    let graph = Graph { objects: objects.into_iter().collect(), edges: edges.into_iter().collect() };
    Diagram::new(graph, "")
}

impl Diagram {
    pub(super) fn new(graph: Graph, home: &str) -> Self {
        let nodes = nodes(&graph, home);
        let index_of: HashMap<_, _> = nodes.iter().enumerate().map(|(index, node)| (&node.object, index)).collect();
        let arrow = |Edge { from, to, link }: &Edge| {
            Some(Arrow { from: *index_of.get(from)?, to: *index_of.get(to)?, link: *link })
        };
        let arrows = graph.edges.iter().filter_map(arrow).collect();
        let trees = trees(&graph, home);
        Self { graph, nodes, arrows, trees }
    }
}

fn label(id: &ObjectId, home: &str) -> String {
    if id.namespace == home { format!("{} {}", id.kind, id.name) } else { id.to_string() }
}

fn nodes(graph: &Graph, home: &str) -> Vec<Vertex> {
    let mut outside = BTreeMap::new();
    for edge in &graph.edges {
        if edge.link == Link::Dangling {
            outside.insert(&edge.to, Presence::Dangling);
        } else if edge.link == Link::Outside {
            outside.entry(&edge.to).or_insert(Presence::Outside);
        }
    }
    let all = graph.objects.iter().map(|id| (id, Presence::Held)).chain(outside);
    all.map(|(id, presence)| Vertex { object: id.clone(), label: label(id, home), presence }).collect()
}

fn trees(graph: &Graph, home: &str) -> Vec<Subtree> {
    let mut walk = Walk { home, by_source: HashMap::new(), visited: HashSet::new() };
    for edge in &graph.edges {
        walk.by_source.entry(&edge.from).or_default().push(edge);
    }
    let targets: HashSet<_> = graph.edges.iter().map(|edge| &edge.to).collect();
    let (inner, roots): (Vec<_>, Vec<_>) = graph.objects.iter().partition(|id| targets.contains(id));
    let mut trees = Vec::new();
    for id in roots.into_iter().chain(inner) {
        if !walk.visited.contains(id) {
            trees.push(walk.visit(id, None, 0));
        }
    }
    trees
}

struct Walk<'a> {
    home: &'a str,
    by_source: HashMap<&'a ObjectId, Vec<&'a Edge>>,
    visited: HashSet<&'a ObjectId>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, id: &'a ObjectId, link: Option<Link>, depth: usize) -> Subtree {
        let mut tree = Subtree { label: label(id, self.home), link, continues_elsewhere: false, children: Vec::new() };
        // What it applies is shown below whatever applies it.
        if link == Some(Link::DependsOn) {
            return tree;
        }
        if depth >= MAX_DEPTH || self.visited.contains(id) {
            tree.continues_elsewhere = self.by_source.contains_key(id);
            return tree;
        }
        self.visited.insert(id);
        for edge in self.by_source.get(id).cloned().unwrap_or_default() {
            tree.children.push(self.visit(&edge.to, Some(edge.link), depth + 1));
        }
        tree
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is an object, and each pair of letters a reference.
    fn diagram(objects: &str, edges: &[(&str, Link)]) -> Diagram {
        let id = |name: &str| ObjectId::new("", "K", "shop", name);
        let edges = edges.iter().map(|(ends, link)| Edge { from: id(&ends[..1]), to: id(&ends[1..]), link: *link });
        let objects = objects.chars().map(|name| id(&name.to_string())).collect();
        Diagram::new(Graph { objects, edges: edges.collect() }, "shop")
    }

    fn outline(trees: &[Subtree]) -> String {
        let one = |tree: &Subtree| match &tree.children[..] {
            [] if tree.continues_elsewhere => format!("{}…", &tree.label[2..]),
            [] => tree.label[2..].to_owned(),
            children => format!("{}({})", &tree.label[2..], outline(children)),
        };
        trees.iter().map(one).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_object_s_references_are_shown_once() {
        for (objects, edges, expected) in [
            ("ab", "", "a b"),
            ("ba", "ab", "a(b)"),
            ("abcd", "ac bc cd", "a(c(d)) b(c…)"),
            ("abc", "ab ba", "c a(b(a…))"),
        ] {
            let edges: Vec<_> = edges.split_whitespace().map(|ends| (ends, Link::Names)).collect();
            assert_eq!(outline(&diagram(objects, &edges).trees), expected);
        }
    }

    #[test]
    fn a_long_chain_goes_on_in_a_second_tree() {
        let letters = "abcdefghijklmnopqrstuvwxyz";
        let edges: Vec<_> = (0..25).map(|at| (&letters[at..at + 2], Link::Names)).collect();
        assert_eq!(outline(&diagram(letters, &edges).trees[1..]), "y(z)");
    }

    #[test]
    fn one_dangling_reference_marks_its_target() {
        let diagram = diagram("ab", &[("ax", Link::Dangling), ("bx", Link::Outside), ("by", Link::Outside)]);
        let presences: Vec<_> = diagram.nodes.iter().map(|node| node.presence).collect();
        assert!(presences == [Presence::Held, Presence::Held, Presence::Dangling, Presence::Outside]);
        let ends: Vec<_> = diagram.arrows.iter().map(|arrow| (arrow.from, arrow.to)).collect();
        assert_eq!(ends, [(0, 2), (1, 2), (1, 3)]);
    }
}
