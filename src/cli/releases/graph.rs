//! `trel graph`: a release's objects and the references between them.

use std::process::ExitCode;

use serde_json::json;

use super::style::{BAD, Branch, FAINT, PLAIN, STRONG, paint};
use super::{connection, load, output, tree};
use crate::engine::Link;
use crate::view::graph::{self, Arrow, Diagram, Presence, Subtree};
use crate::yaml::Result;

/// Draw a release's objects and the references between them
///
/// A reference is dangling if the release needs its target and does not hold it. With --live, only if the cluster
/// lacks it too.
#[derive(clap::Args)]
#[command(
    mut_arg("path", load::path_or_tree),
    after_help = "Examples:
  trel graph release.yaml
  trel graph release.yaml --live -o mermaid
  trel graph deploy/ -o dot | dot -Tsvg > graph.svg
  trel graph --tree clusters/prod"
)]
pub struct Args {
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Picture,

    #[command(flatten)]
    given: load::Given,

    #[command(flatten)]
    tree: tree::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Picture {
    Text,
    Mermaid,
    Dot,
    Json,
    Yaml,
}

pub fn run(Args { output, given, tree }: &Args) -> Result<ExitCode> {
    let on = given.cluster.connect()?;
    if let Some(request) = tree.request(&given.options)? {
        let diagram = connection::wait(on.as_ref(), async |client| graph::of_tree(client, &request).await)?;
        return tree::finish(diagram, |diagram| print(*output, &diagram));
    }
    let location = load::location(given.path())?;
    let options = given.options.read()?;
    let diagram = connection::wait(on.as_ref(), async |client| graph::of(client, &location, &options).await)?;
    print(*output, &diagram)
}

fn print(picture: Picture, diagram: &Diagram) -> Result<ExitCode> {
    match picture {
        Picture::Text => {
            output::print_painted(diagram.trees.iter().map(|tree| branch(tree).draw()).collect::<String>())
        }
        Picture::Mermaid => output::print(mermaid(diagram)),
        Picture::Dot => output::print(dot(diagram)),
        Picture::Json => output::print(format!("{:#}\n", json!(diagram.graph))),
        Picture::Yaml => output::print(output::to_yaml(&json!(diagram.graph))),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn branch(Subtree { label, link, continues_elsewhere, children }: &Subtree) -> Branch {
    let mut line = match link {
        None => paint(STRONG, label),
        Some(Link::Names | Link::Applies) => paint(PLAIN, label),
        Some(Link::DependsOn) => paint(FAINT, format!("after {label}")),
        Some(Link::Selects) => paint(PLAIN, label) + &paint(FAINT, "  (by labels)"),
        Some(Link::Outside) => paint(FAINT, label) + &paint(FAINT, "  (outside the release)"),
        Some(Link::Dangling) => paint(BAD, label) + &paint(BAD, "  ✗ dangling"),
    };
    if *continues_elsewhere {
        line += &paint(FAINT, " …");
    }
    Branch(line, children.iter().map(branch).collect())
}

fn mermaid(diagram: &Diagram) -> String {
    let escaped = |c: char| {
        if c.is_alphanumeric() || " ./:-".contains(c) { c.to_string() } else { format!("#{};", c as u32) }
    };
    let mut text = "flowchart LR\n".to_owned();
    for (number, node) in diagram.nodes.iter().enumerate() {
        let class = match node.presence {
            Presence::Held => "",
            Presence::Outside => ":::outside",
            Presence::Dangling => ":::dangling",
        };
        text += &format!("  n{number}[\"{}\"]{class}\n", node.label.chars().map(escaped).collect::<String>());
    }
    for Arrow { from, to, link } in &diagram.arrows {
        let arrow = match link {
            Link::Selects => "-. selects .->",
            Link::DependsOn => "-. after .->",
            Link::Dangling => "-- dangling -->",
            _ => "-->",
        };
        text += &format!("  n{from} {arrow} n{to}\n");
    }
    text + "  classDef outside stroke-dasharray: 4\n  classDef dangling stroke: red, color: red\n"
}

fn dot(diagram: &Diagram) -> String {
    let mut text = "digraph release {\n  rankdir=LR;\n  node [shape=box];\n".to_owned();
    for (number, node) in diagram.nodes.iter().enumerate() {
        let look = match node.presence {
            Presence::Held => "",
            Presence::Outside => ", style=dashed",
            Presence::Dangling => ", color=red",
        };
        text += &format!("  n{number} [label={}{look}];\n", json!(node.label));
    }
    for Arrow { from, to, link } in &diagram.arrows {
        let look = match link {
            Link::Selects => " [label=selects, style=dotted]",
            Link::DependsOn => " [label=after, style=dotted]",
            Link::Dangling => " [label=dangling, color=red]",
            _ => "",
        };
        text += &format!("  n{from} -> n{to}{look};\n");
    }
    text + "}\n"
}
