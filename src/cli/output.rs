//! Results go to standard output, and diagnostics to standard error. No source's text can steer a terminal.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::yaml::text::printable;
use crate::yaml::{self, Diagnostic, Json, Node, Origin, Result};

static WARNINGS: AtomicUsize = AtomicUsize::new(0);

/// Writes a report, with its control characters escaped.
pub fn print(text: impl AsRef<str>) -> Result<()> {
    write(&printable(text.as_ref()))
}

/// Writes manifests, which a file or a pipe gets byte for byte.
pub fn print_data(text: impl AsRef<str>) -> Result<()> {
    if io::stdout().is_terminal() { print(text) } else { write(text.as_ref()) }
}

/// Writes a drawing with its colours. All text in it that is not trel's own must have been through `paint`.
pub fn print_painted(drawing: impl AsRef<str>) -> Result<()> {
    write(drawing.as_ref())
}

/// A reader that has gone away, such as `head`, is not an error.
fn write(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Diagnostic::error(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Shows an error or a warning, in colour on a terminal.
pub fn report(diagnostic: &Diagnostic) {
    WARNINGS.fetch_add(diagnostic.is_warning().into(), Ordering::Relaxed);
    let _ = writeln!(io::stderr(), "{}", diagnostic.render(wants_colour(io::stderr().is_terminal())));
}

#[cfg(feature = "cli")]
pub fn warnings_shown() -> usize {
    WARNINGS.load(Ordering::Relaxed)
}

pub fn wants_colour(is_terminal: bool) -> bool {
    is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Says something that is no result, on one line.
pub fn remark(text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

impl Format {
    /// As a stream of YAML documents, or as one JSON List.
    pub fn print_objects(self, objects: Vec<Node>) -> Result<()> {
        print_data(match self {
            Self::Yaml => yaml::write_documents(objects.iter().map(|object| &object.value)),
            Self::Json => {
                let origin = Origin::default();
                let mut list = Node::from_json(&serde_json::json!({"apiVersion": "v1", "kind": "List"}), &origin);
                list.entry("items", &origin).value = objects.into();
                Json { indent: 2, ..Json::default() }.write(&list)? + "\n"
            }
        })
    }
}

/// The formats of a result that is meant for a person first.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Shape {
    Text,
    Json,
    Yaml,
}

impl Shape {
    pub fn print(self, data: impl FnOnce() -> serde_json::Value, text: impl FnOnce() -> String) -> Result<()> {
        match self {
            Self::Text => print_painted(text()),
            Self::Json => print(format!("{:#}\n", data())),
            Self::Yaml => print(to_yaml(&data())),
        }
    }
}

pub fn to_yaml(json: &serde_json::Value) -> String {
    yaml::write_documents([&*Node::from_json(json, &Origin::default())])
}
