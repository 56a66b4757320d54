//! What a review shows in the place of encrypted values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use super::cipher::PREFIX;
use crate::engine::review::placeholder;
use crate::yaml::{Node, Value};

pub fn fill(root: &mut Node) {
    let is_secret = root.str_at(&["kind"]) == Some("Secret");
    for (key, node) in root.as_map_mut().into_iter().flatten() {
        visit(node, &key.to_string(), is_secret && key.as_str() == Some("data"));
    }
}

/// `key` is the nearest one above the node.
fn visit(node: &mut Node, key: &str, is_encoded: bool) {
    if let Some(items) = node.as_seq_mut() {
        // A comment in a list is stored as an item.
        items.retain(|item| type_of(item) != Some("comment"));
        items.iter_mut().for_each(|item| visit(item, key, is_encoded));
    }
    for (key, child) in node.as_map_mut().into_iter().flatten() {
        visit(child, &key.to_string(), is_encoded);
    }
    let Some(kind) = type_of(node) else { return };
    // A changed secret has another ciphertext, and so shows in a diff.
    let text = format!("{}-{}", placeholder(key), hex::encode(&Sha256::digest(node.to_string())[..4]));
    node.value = match kind {
        _ if is_encoded => BASE64_STANDARD.encode(text).into(),
        "int" | "float" => Value::Int(0),
        "bool" => false.into(),
        _ => text.into(),
    };
}

/// `None` unless it is encrypted.
fn type_of(value: &Value) -> Option<&str> {
    Some(value.as_str()?.strip_prefix(PREFIX)?.strip_suffix(']')?.rsplit_once(",type:")?.1)
}
