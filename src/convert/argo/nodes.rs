//! Small operations on trees and names that Applications and ApplicationSets share.

use serde_json::Value;

use crate::convert::Repository;
use crate::yaml::{self, Json, Node, Result, SourceFile};

pub const GROUP: &str = "argoproj.io";
/// It can be followed by `/foreground` or `/background`.
pub const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// Null for a tree that JSON cannot hold.
pub fn to_json(node: &Node) -> Value {
    Json::default().write(node).ok().and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// Whether Go would read more than a zero value from it.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(_) => true,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(is_set),
    }
}

/// RFC 7386.
pub fn merge_patch(base: &mut Node, patch: &Node) {
    if patch.as_map().is_none() {
        *base = patch.clone();
        return;
    }
    base.make_map();
    for (key, child) in patch.entries() {
        if child.is_null() {
            base.remove(&key.to_string());
        } else {
            merge_patch(base.entry(&key.to_string(), &child.origin), child);
        }
    }
}

pub fn parse(name: &str, text: &str) -> Result<Node> {
    yaml::read_one(&SourceFile::new(name, text).into())
}

pub fn read(repository: &Repository, path: &str) -> Result<Node> {
    yaml::read_one(&SourceFile::decode(path, &repository.read(path)?)?.into())
}

/// What Argo CD calls normalizing: lower case, with a dash for each character that a DNS name cannot have.
pub fn normalized(name: &str) -> String {
    let allowed = |letter: char| if matches!(letter, 'a'..='z' | '0'..='9' | '.') { letter } else { '-' };
    let name: String = name.to_lowercase().chars().map(allowed).take(253).collect();
    name.trim_matches(['-', '.']).to_owned()
}
