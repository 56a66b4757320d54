//! Syntax to tree: settles duplicate keys and `<<` merges. JSON is read as the YAML that it is.

use std::sync::Arc;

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
    let mut nodes = Vec::new();
    while let Some(document) = documents.next_document()? {
        nodes.push(document.item.to_node(flavor)?);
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
    pub fn to_node(&self, flavor: Flavor) -> Result<Node> {
        Ok(Node::new(build(&self.form, flavor)?, &self.origin))
    }
}

pub(super) fn build(form: &Form, flavor: Flavor) -> Result<Value> {
    Ok(match form {
        Form::Value(value) => value.clone(),
        Form::Seq(items) => {
            let mut nodes = Vec::with_capacity(items.len());
            for item in items {
                nodes.push(item.to_node(flavor)?);
            }
            nodes.into()
        }
        Form::Map(entries) => build_map(entries, flavor)?.into(),
        Form::Merge(entries) => entries.iter().cloned().collect::<Map>().into(),
    })
}

fn build_map(entries: &[Item], flavor: Flavor) -> Result<Map> {
    let mut map = Map::with_capacity(entries.len());
    let mut weaker = Vec::new();
    for entry in entries {
        match (&entry.form, flavor) {
            (Form::Merge(merged), Flavor::Kustomize) => weaker.extend(merged),
            (Form::Merge(merged), _) => map.extend(merged.iter().cloned()),
            _ => {
                let key = entry.key.clone().unwrap_or_default();
                if let Some(first) = map.insert(key, entry.to_node(flavor)?)
                    && flavor == Flavor::Kustomize
                {
                    let key = entry.key.clone().unwrap_or_default();
                    return Err(Diagnostic::error(format!("the key `{key}` is given twice"))
                        .at(&entry.origin)
                        .related(&first.origin, "first given here"));
                }
            }
        }
    }
    for (key, node) in weaker {
        map.entry(key.clone()).or_insert_with(|| node.clone());
    }
    Ok(map)
}
