//! What must hold of the reader, the writers and paths, for any input.

use std::sync::Arc;

use super::{Diagnostic, Flavor, Json, Node, Path, SourceFile, Value, Writer, read_one, read_with, write_documents};

/// Aliases can make more of a small input than is worth writing.
const MAX_WRITTEN_BYTES: usize = 1 << 16;

pub fn yaml(bytes: &[u8]) {
    let Ok(file) = SourceFile::decode("in.yaml", bytes).map(Arc::new) else { return };
    for flavor in [Flavor::Kubectl, Flavor::Kustomize, Flavor::Strict] {
        match read_with(&file, flavor) {
            Ok(documents) if flavor == Flavor::Kubectl => documents.iter().for_each(reads_back),
            Ok(_) => {}
            Err(error) => can_be_shown(&error),
        }
    }
}

pub fn can_be_shown(error: &Diagnostic) {
    assert!(!error.render(false).contains(|character: char| character.is_control() && character != '\n'));
}

fn reads_back(document: &Node) {
    can_be_shown(&Diagnostic::error("").at(&document.origin));
    // What JSON cannot hold is not equal to itself, or is in no manifest.
    let Ok(json) = Json::default().write(document) else { return };
    // In a block, Go writes a separator that begins or ends a line in a way that the parser cannot follow.
    let is_at_edge = |separator: &&str| {
        let edges = ["\"", "\\n"].map(|edge| [format!("{edge}{separator}"), format!("{separator}{edge}")]);
        edges.iter().flatten().any(|place| json.contains(place))
    };
    if json.len() > MAX_WRITTEN_BYTES || ["\\u2028", "\\u2029"].iter().any(is_at_edge) {
        return;
    }
    let mut folding = Writer::folding();
    folding.document(document);
    for text in [write_documents([&document.value]), folding.finish()] {
        let again = read_one(&Arc::new(SourceFile::new("out.yaml", &*text)));
        let again = again.unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert!(is_same(document, &again), "{json} was written as {text:?}");
    }
}

/// As in Go, `1.0` is written as `1`, and a key need only keep its type.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Float(_), other) => matches!(other, Value::Float(_) | Value::Int(_) | Value::BigInt(_)),
        (Value::Seq(one), Value::Seq(other)) => {
            one.len() == other.len() && one.iter().zip(other.iter()).all(|(one, other)| is_same(one, other))
        }
        (Value::Map(one), _) if one.keys().any(|key| matches!(key, Value::Float(_))) => true,
        (Value::Map(one), Value::Map(other)) => {
            let mut entries = one.iter().zip(other.iter());
            one.len() == other.len() && entries.all(|(one, other)| one.0 == other.0 && is_same(one.1, other.1))
        }
        _ => one == other,
    }
}

pub fn path(text: &str) {
    match text.parse::<Path>() {
        Ok(path) => assert_eq!(path.to_string().parse().ok(), Some(path)),
        Err(error) => can_be_shown(&error),
    }
}
