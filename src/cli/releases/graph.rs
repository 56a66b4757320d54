//! `trel graph`: a release's objects and the references between them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::process::ExitCode;

use serde_json::json;

use super::load::{self, Loader};
use super::output;
use super::style::{BAD, Branch, FAINT, PLAIN, STRONG, paint};
use crate::engine::{Edge, Graph, Link};
use crate::k8s::ObjectId;
use crate::yaml::Result;

/// A longer chain of references goes on in a tree of its own.
const DEEPEST: usize = 24;

/// Draw a release's objects and the references between them
///
/// A reference is dangling if the release needs its target and does not hold it. With --live, only if the cluster
/// lacks it too.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel graph release.yaml
  trel graph release.yaml --live -o mermaid
  trel graph deploy/ -o dot | dot -Tsvg > graph.svg")]
pub struct Args {
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Picture,

    #[command(flatten)]
    given: load::Given,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Picture {
    Text,
    Mermaid,
    Dot,
    Json,
    Yaml,
}

pub fn run(Args { output, given }: &Args) -> Result<ExitCode> {
    let on = given.cluster.connect()?;
    let loader = Loader::open(&given.path, &given.options, on.as_ref())?;
    let (graph, home) = loader.one(None, |unit| {
        Ok((loader.pool.graph(&unit.input, &*unit.files, &loader.around)?, unit.input.target_namespace))
    })?;
    let drawing = Drawing::new(&graph, &home);
    output::print(match output {
        Picture::Text => drawing.trees(),
        Picture::Mermaid => drawing.mermaid(),
        Picture::Dot => drawing.dot(),
        Picture::Json => format!("{:#}\n", json!(graph)),
        Picture::Yaml => output::to_yaml(&json!(graph)),
    })?;
    Ok(ExitCode::SUCCESS)
}

struct Drawing<'a> {
    graph: &'a Graph,
    /// The namespace that goes without saying.
    home: &'a str,
    by_source: HashMap<&'a ObjectId, Vec<&'a Edge>>,
    /// What is referred to and not held, and whether some reference to it dangles.
    outside: BTreeMap<&'a ObjectId, bool>,
}

impl<'a> Drawing<'a> {
    fn new(graph: &'a Graph, home: &'a str) -> Self {
        let (mut by_source, mut outside) = (HashMap::<_, Vec<_>>::new(), BTreeMap::new());
        for edge in &graph.edges {
            by_source.entry(&edge.from).or_default().push(edge);
            if matches!(edge.link, Link::Outside | Link::Dangling) {
                *outside.entry(&edge.to).or_default() |= edge.link == Link::Dangling;
            }
        }
        Self { graph, home, by_source, outside }
    }

    fn label(&self, id: &ObjectId) -> String {
        if id.namespace == self.home { format!("{} {}", id.kind, id.name) } else { id.to_string() }
    }

    /// First what nothing refers to, and then what only a cycle leads to.
    fn trees(&self) -> String {
        let targets: BTreeSet<_> = self.graph.edges.iter().map(|edge| &edge.to).collect();
        let (inner, roots): (Vec<_>, Vec<_>) = self.graph.objects.iter().partition(|id| targets.contains(id));
        let (mut drawn, mut text) = (HashSet::new(), String::new());
        for id in roots.into_iter().chain(inner) {
            if drawn.insert(id) {
                text += &Branch(paint(STRONG, self.label(id)), self.below(id, 1, &mut drawn)).draw();
            }
        }
        text
    }

    fn below(&self, id: &ObjectId, depth: usize, drawn: &mut HashSet<&'a ObjectId>) -> Vec<Branch> {
        let branch = |Edge { to, link, .. }: &'a Edge| {
            let (style, mut note) = match link {
                Link::Names => (PLAIN, String::new()),
                Link::Selects => (PLAIN, paint(FAINT, "  (by labels)")),
                Link::Outside => (FAINT, paint(FAINT, "  (outside the release)")),
                Link::Dangling => (BAD, paint(BAD, "  ✗ dangling")),
            };
            let is_new = depth < DEEPEST && drawn.insert(to);
            if !is_new && self.by_source.contains_key(to) {
                note += &paint(FAINT, " …");
            }
            Branch(
                paint(style, self.label(to)) + &note,
                if is_new { self.below(to, depth + 1, drawn) } else { Vec::new() },
            )
        };
        self.by_source.get(id).into_iter().flatten().copied().map(branch).collect()
    }

    /// Each node with its number, and whether it is outside and then dangling.
    fn nodes(&self) -> impl Iterator<Item = (usize, (&ObjectId, Option<bool>))> {
        let outside = self.outside.iter().map(|(id, is_dangling)| (*id, Some(*is_dangling)));
        self.graph.objects.iter().map(|id| (id, None)).chain(outside).enumerate()
    }

    fn arrows(&self) -> impl Iterator<Item = (usize, usize, Link)> {
        let numbers: HashMap<_, _> = self.nodes().map(|(number, (id, _))| (id, number)).collect();
        self.graph
            .edges
            .iter()
            .filter_map(move |edge| Some((*numbers.get(&edge.from)?, *numbers.get(&edge.to)?, edge.link)))
    }

    fn mermaid(&self) -> String {
        let escaped = |c: char| {
            if c.is_alphanumeric() || " ./:-".contains(c) { c.to_string() } else { format!("#{};", c as u32) }
        };
        let nodes = self.nodes().map(|(number, (id, outside))| {
            let class = outside.map_or("", |is_dangling| if is_dangling { ":::dangling" } else { ":::outside" });
            format!("  n{number}[\"{}\"]{class}\n", self.label(id).chars().map(escaped).collect::<String>())
        });
        let arrows = self.arrows().map(|(from, to, link)| match link {
            Link::Selects => format!("  n{from} -. selects .-> n{to}\n"),
            Link::Dangling => format!("  n{from} -- dangling --> n{to}\n"),
            _ => format!("  n{from} --> n{to}\n"),
        });
        let classes = "  classDef outside stroke-dasharray: 4\n  classDef dangling stroke: red, color: red\n";
        format!("flowchart LR\n{}{classes}", nodes.chain(arrows).collect::<String>())
    }

    fn dot(&self) -> String {
        let nodes = self.nodes().map(|(number, (id, outside))| {
            let look = outside.map_or("", |is_dangling| if is_dangling { ", color=red" } else { ", style=dashed" });
            format!("  n{number} [label={}{look}];\n", json!(self.label(id)))
        });
        let arrows = self.arrows().map(|(from, to, link)| match link {
            Link::Selects => format!("  n{from} -> n{to} [label=selects, style=dotted];\n"),
            Link::Dangling => format!("  n{from} -> n{to} [label=dangling, color=red];\n"),
            _ => format!("  n{from} -> n{to};\n"),
        });
        format!(
            "digraph release {{\n  rankdir=LR;\n  node [shape=box];\n{}}}\n",
            nodes.chain(arrows).collect::<String>()
        )
    }
}
