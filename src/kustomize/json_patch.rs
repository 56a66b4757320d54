//! JSON patches (RFC 6902) on the tree, so that what they leave alone keeps its origin.
//!
//! As in kustomize, `replace` also adds a key that is missing, and a negative index counts from the end.

use super::fields::Fields;
use crate::yaml::{Diagnostic, Node, Result, Value};

pub fn apply(root: &mut Node, operations: &Node) -> Result<()> {
    for operation in Fields::lenient(operations).as_list()? {
        let name = operation.required("op")?;
        let path = operation.text("path")?;
        let fail = |cause: &str| operation.error(format!("cannot {name} `{path}`: {cause}"));
        let value = operation.node.get("value").cloned().unwrap_or_else(|| Node::new(Value::Null, operation.origin()));
        let to = tokens(&path);
        if operation.node.get("path").is_none() || (to.is_empty() && !path.is_empty()) {
            return Err(operation.error("an operation needs a `path` that starts with `/`"));
        }
        let outcome = match name.as_str() {
            "add" => put(root, &to, value, true),
            "replace" => put(root, &to, value, false),
            "remove" => take(root, &to).map(drop),
            "move" => take(root, &tokens(&operation.required("from")?)).and_then(|moved| put(root, &to, moved, true)),
            "copy" => {
                let copied = find(root, &tokens(&operation.required("from")?)).cloned();
                copied.and_then(|copied| put(root, &to, copied, true))
            }
            "test" if find(root, &to).map_or(value.is_null(), |found| *found == value) => Ok(()),
            "test" => Err("it does not have that value".to_owned()),
            _ => Err("the operations are add, remove, replace, move, copy and test".to_owned()),
        };
        outcome.map_err(|cause| fail(&cause))?;
    }
    Ok(())
}

fn tokens(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")).collect()
}

/// The index that a token stands for among this many places.
fn position(token: &str, places: usize) -> Result<usize, String> {
    let number: isize = token.parse().map_err(|_| format!("`{token}` is not an index into a list"))?;
    let index = if number < 0 { places.checked_add_signed(number) } else { Some(number as usize) };
    index.filter(|index| *index < places).ok_or_else(|| format!("the list has no index {token}"))
}

/// The key that a token stands for. It may have been written as a number, as in a map of ports.
fn key(node: &Node, token: &str) -> Value {
    let mut others = node.entries().map(|(key, _)| key).filter(|key| key.as_str().is_none());
    node.get(token)
        .is_none()
        .then(|| others.find(|key| key.to_string() == token).cloned())
        .flatten()
        .unwrap_or(token.into())
}

fn find<'a>(root: &'a mut Node, path: &[String]) -> Result<&'a mut Node, String> {
    path.iter().try_fold(root, |node, token| {
        let child = if node.as_seq().is_some() {
            let index = position(token, node.items().len())?;
            node.as_seq_mut().and_then(|items| items.get_mut(index))
        } else {
            let key = key(node, token);
            node.as_map_mut().and_then(|map| map.get_mut(&key))
        };
        child.ok_or_else(|| format!("there is no `{token}`"))
    })
}

fn put(root: &mut Node, path: &[String], value: Node, inserts: bool) -> Result<(), String> {
    let Some((last, parents)) = path.split_last() else {
        *root = value;
        return Ok(());
    };
    let parent = find(root, parents)?;
    let key = key(parent, last);
    if let Some(map) = parent.as_map_mut() {
        map.insert(key, value);
        return Ok(());
    }
    let items = parent.as_seq_mut().ok_or_else(|| format!("what should hold `{last}` is not a map or a list"))?;
    match last.as_str() {
        "-" if inserts => items.push(value),
        _ if inserts => items.insert(position(last, items.len() + 1)?, value),
        _ => {
            let index = position(last, items.len())?;
            items[index] = value;
        }
    }
    Ok(())
}

fn take(root: &mut Node, path: &[String]) -> Result<Node, String> {
    let (last, parents) = path.split_last().ok_or("the whole object cannot be taken away")?;
    let parent = find(root, parents)?;
    let key = key(parent, last);
    match parent.as_seq_mut() {
        Some(items) => Ok(items.remove(position(last, items.len())?)),
        None => {
            parent.as_map_mut().and_then(|map| map.shift_remove(&key)).ok_or_else(|| format!("there is no `{last}`"))
        }
    }
}

/// Fails unless the patch left something that is still an object.
pub fn check_result(root: &Node, operations: &Node) -> Result<()> {
    if root.get("kind").is_some() && root.at(&["metadata", "name"]).is_some() {
        return Ok(());
    }
    Err(Diagnostic::error("the patch leaves the object without a kind or a name").at(&operations.origin))
}
