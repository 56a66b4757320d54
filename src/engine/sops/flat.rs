//! dotenv and INI, as sops reads and writes them. A name can repeat in both, so each variable and each section is a
//! document of its own. The last document holds the metadata, under `sops` as in the other formats.

use std::sync::Arc;

use crate::yaml::{Diagnostic, Node, Origin, Result, SourceFile, Value};

const DEFAULT_SECTION: &str = "DEFAULT";
const TRIPLE_QUOTE: &str = "\"\"\"";
/// More than any field of the metadata is nested.
const MAX_LEVELS: usize = 8;

fn lines(file: &Arc<SourceFile>) -> impl Iterator<Item = (&str, Origin)> {
    file.text.lines().zip(1..).map(move |(line, number)| {
        (line, Origin::new(file, number, (line.as_ptr().addr() - file.text.as_ptr().addr()) as u32))
    })
}

fn document(key: &str, node: Node) -> Node {
    let mut root = Node::new(Value::empty_map(), &node.origin);
    root.make_map().insert(key.into(), node);
    root
}

/// Sets a field of the metadata from a name such as `age__list_0__map_enc`.
fn unflatten(metadata: &mut Node, name: &str, text: &str, origin: &Origin) {
    let name = name.replace("__list_", "__map_");
    let field = name.splitn(MAX_LEVELS, "__map_").fold(metadata, |node, part| node.entry(part, origin));
    field.value = text.replace("\\n", "\n").into();
}

pub fn read_dotenv(file: &Arc<SourceFile>) -> Result<Vec<Node>> {
    let mut documents = Vec::new();
    let mut metadata = Node::default();
    for (line, origin) in lines(file).filter(|(line, _)| !line.trim().is_empty() && !line.starts_with('#')) {
        let (key, value) = line.split_once('=').ok_or_else(|| Diagnostic::error("expected NAME=value").at(&origin))?;
        match key.strip_prefix("sops_") {
            Some(name) => unflatten(&mut metadata, name, value, &origin),
            None => documents.push(document(key, Node::new(value.replace("\\n", "\n"), &origin))),
        }
    }
    documents.push(document("sops", metadata));
    Ok(documents)
}

pub fn write_dotenv(documents: &[Node]) -> String {
    let variables = documents.iter().flat_map(|root| root.entries());
    variables.map(|(key, value)| format!("{key}={}\n", value.to_string().replace('\n', "\\n"))).collect()
}

pub fn read_ini(file: &Arc<SourceFile>) -> Result<Vec<Node>> {
    let mut documents = Vec::new();
    let mut metadata = Node::default();
    let mut name = DEFAULT_SECTION;
    let mut section = Node::from(Value::empty_map());
    let mut lines = lines(file);
    while let Some((line, origin)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let invalid = || Diagnostic::error("expected [section] or name = value").at(&origin);
        if let Some(header) = line.strip_prefix('[') {
            let finished = std::mem::replace(&mut section, Node::new(Value::empty_map(), &origin));
            documents.push(document(name, finished));
            name = header.rsplit_once(']').ok_or_else(invalid)?.0;
            continue;
        }
        let (key, rest) = ini_key(line).ok_or_else(invalid)?;
        let value = ini_value(rest, lines.by_ref().map(|(line, _)| line)).ok_or_else(invalid)?;
        if name == "sops" {
            unflatten(&mut metadata, key, &value, &origin);
        } else {
            *section.entry(key, &origin) = Node::new(value, &origin);
        }
    }
    documents.push(document(name, section));
    documents.retain(|root| root.get("sops").is_none());
    if documents[0].get(DEFAULT_SECTION).is_some_and(|section| section.is_blank()) {
        documents.remove(0);
    }
    documents.push(document("sops", metadata));
    Ok(documents)
}

/// The key, and what follows its `=`.
fn ini_key(line: &str) -> Option<(&str, &str)> {
    let Some(quote) = [TRIPLE_QUOTE, "\"", "`"].into_iter().find(|quote| line.starts_with(quote)) else {
        return line.split_once(['=', ':']).map(|(key, rest)| (key.trim(), rest));
    };
    let (key, rest) = line[quote.len()..].split_once(quote)?;
    Some((key.trim(), rest.split_once(['=', ':'])?.1))
}

/// A quoted value can go on in the `following` lines.
fn ini_value<'a>(start: &'a str, following: impl Iterator<Item = &'a str>) -> Option<String> {
    let start = start.trim_start();
    if let Some(quote) = [TRIPLE_QUOTE, "`"].into_iter().find(|quote| start.starts_with(quote)) {
        let mut value = String::new();
        for line in std::iter::once(&start[quote.len()..]).chain(following) {
            if let Some((last, _)) = line.rsplit_once(quote) {
                return Some(value + last);
            }
            value.extend([line, "\n"]);
        }
        return None;
    }
    let value = start.split(['#', ';']).next()?.trim();
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    Some(['"', '\''].into_iter().find_map(inside).unwrap_or(value).to_owned())
}

pub fn write_ini(documents: &[Node]) -> String {
    let mut sections = Vec::new();
    for (name, section) in documents.iter().flat_map(|root| root.entries()) {
        let is_headless = sections.is_empty() && name.as_str() == Some(DEFAULT_SECTION);
        let mut text = if is_headless { String::new() } else { format!("[{name}]\n") };
        let entries: Vec<_> = section.entries().map(|(key, value)| (quoted_key(key.to_string()), value)).collect();
        let width = entries.iter().map(|(key, _)| key.len()).max().unwrap_or_default();
        for (key, value) in entries {
            text += &format!("{key}{} = {}\n", " ".repeat(width - key.len()), quoted_value(value.to_string()));
        }
        sections.push(text);
    }
    sections.join("\n")
}

fn quoted_key(key: String) -> String {
    match key {
        _ if key.contains(['"', '=', ':']) => format!("`{key}`"),
        _ if key.contains('`') => format!("{TRIPLE_QUOTE}{key}{TRIPLE_QUOTE}"),
        _ => key,
    }
}

fn quoted_value(value: String) -> String {
    match value {
        _ if value.contains(['\n', '`']) => format!("{TRIPLE_QUOTE}{value}{TRIPLE_QUOTE}"),
        _ if value.contains(['#', ';']) => format!("`{value}`"),
        _ if value.trim() != value => format!("\"{value}\""),
        _ => value,
    }
}
