//! Other tools' annotations in a render: objects that they say to ignore, and instructions that trel does not follow.

use indexmap::IndexMap;

use super::object::Draft;
use crate::k8s::{ObjectId, Wish, find_mark, unhonoured};
use crate::yaml::{Diagnostic, Node};

/// Takes them out, and returns each with its mark.
pub fn take_ignored(objects: &mut Vec<Draft>) -> Vec<(ObjectId, String)> {
    let mut ignored = Vec::new();
    objects.retain(|object| {
        let Some(mark) = find_mark(Wish::Ignore, |map, name| object.root.str_at(&["metadata", map, name])) else {
            return true;
        };
        ignored.push((object.id.clone(), mark));
        false
    });
    ignored
}

/// One for each kind of instruction, at the first object that has it.
pub fn warnings(objects: &[Draft]) -> Vec<Diagnostic> {
    let mut found = IndexMap::new();
    for object in objects {
        let annotations = object.root.get("metadata").and_then(|metadata| metadata.get("annotations"));
        for (name, value) in annotations.into_iter().flat_map(|annotations| annotations.entries()) {
            if let Some(row) = unhonoured(&name.to_string(), &value.to_string()) {
                found.entry(row).or_insert((&object.id, name.to_string(), value, 0)).3 += 1;
            }
        }
    }
    let warning = |((_, advice), (id, name, value, count)): ((_, &str), (_, _, &Node, usize))| {
        let others = if count > 1 { format!(", here and in {} more", count - 1) } else { String::new() };
        let advice = if advice.is_empty() { String::new() } else { format!("; {advice}") };
        let text = value.to_string();
        Diagnostic::warning(format!("{id}: trel does not follow {name}: {text}{others}{advice}")).at(&value.origin)
    };
    found.into_iter().map(warning).collect()
}
