//! Syntax to tree: settles duplicate keys and `<<` merges. JSON is read as the YAML that it is.

use std::sync::Arc;

use starlark_map::small_map::Entry;

use super::syntax::{Documents, Form, Item};
use super::{Diagnostic, Flavor, Map, Node, Origin, Result, SourceFile, Value};

/// Every document of a file, empty ones included, as ytt and kubectl read them.
pub fn read(file: &Arc<SourceFile>) -> Result<Vec<Node>> {
    read_with(file, Flavor::Kubectl)
}

pub fn read_with(file: &Arc<SourceFile>, flavor: Flavor) -> Result<Vec<Node>> {
    read_all(Documents::new(file, flavor, false), flavor)
}

/// As kustomize reads them, but with `<<` as a key like any other.
pub fn read_unmerged(file: &Arc<SourceFile>) -> Result<Vec<Node>> {
    let mut documents = Documents::new(file, Flavor::Kustomize, false);
    documents.merges = false;
    read_all(documents, Flavor::Kustomize)
}

fn read_all(mut documents: Documents<'_>, flavor: Flavor) -> Result<Vec<Node>> {
    documents.keeps_syntax = false;
    let mut nodes = Vec::new();
    while let Some(document) = documents.next_document()? {
        nodes.push(document.item.into_node(flavor)?);
    }
    Ok(nodes)
}

/// The only document of a file that is not empty, or null if there is none.
pub fn read_one(file: &Arc<SourceFile>) -> Result<Node> {
    let mut documents = read(file)?.into_iter().filter(|document| !document.is_null());
    let first = documents.next().unwrap_or_else(|| Node::new(Value::Null, &Origin::new(file, 1, 0)));
    match documents.next() {
        Some(second) => Err(Diagnostic::error("expected one YAML document, found a second").at(&second.origin)),
        None => Ok(first),
    }
}

impl Item {
    pub fn into_node(self, flavor: Flavor) -> Result<Node> {
        Ok(Node { value: build(self.form, flavor)?, origin: self.origin, mark: None })
    }
}

pub(super) fn build(form: Form, flavor: Flavor) -> Result<Value> {
    match form {
        Form::Value(value) => Ok(value),
        Form::Seq(items) => build_seq(items.into_iter(), flavor),
        Form::Map(entries) => build_map(entries.into_iter(), flavor),
        Form::Merge(entries) => Ok(entries.into_iter().collect::<Map>().into()),
    }
}

pub(super) fn build_seq(items: impl ExactSizeIterator<Item = Item>, flavor: Flavor) -> Result<Value> {
    let mut nodes = Vec::with_capacity(items.len());
    for item in items {
        nodes.push(item.into_node(flavor)?);
    }
    Ok(nodes.into())
}

pub(super) fn build_map(entries: impl ExactSizeIterator<Item = Item>, flavor: Flavor) -> Result<Value> {
    let mut map = Map::with_capacity(entries.len());
    let mut weaker = Vec::new();
    for mut entry in entries {
        match entry.form {
            Form::Merge(merged) if flavor == Flavor::Kustomize => weaker.extend(merged),
            Form::Merge(merged) => map.extend(merged),
            _ => match map.entry(entry.key.take().unwrap_or_default()) {
                Entry::Vacant(vacant) => drop(vacant.insert(entry.into_node(flavor)?)),
                Entry::Occupied(first) if flavor == Flavor::Kustomize => {
                    return Err(Diagnostic::error(format!("the key `{}` is given twice", first.key()))
                        .at(&entry.origin)
                        .related(&first.get().origin, "first given here"));
                }
                Entry::Occupied(mut first) => *first.get_mut() = entry.into_node(flavor)?,
            },
        }
    }
    for (key, node) in weaker {
        map.entry(key).or_insert(node);
    }
    Ok(map.into())
}
