//! What the last render was made from. It is stored, so that a restart renders only what has changed.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::apply::Digest;
use crate::fetch::Question;
use crate::k8s::ObjectId;

/// While all of this stays the same, so does the render. Its digests need not outlast a version of trel: one that
/// comes out differently costs a render.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Basis {
    /// Covers the spec, the values, the keys, the administrator's policies and the program that rendered.
    pub settings: Digest,
    /// What it asked of its files.
    pub questions: Box<[Question]>,
    /// Covers the answers to those.
    pub answers: Digest,
    /// The objects that it looked at by itself, each with its resourceVersion if it existed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<(ObjectId, Option<String>)>,
    /// The apiVersion and kind of objects that were taken to be namespaced because nobody knew.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guesses: Vec<(String, String)>,
    /// The inputs one by one, by which the next revision's cause is found. Earlier versions of trel stored none.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub ingredients: Box<[(SmolStr, Digest)]>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// This is stored, and must stay readable.
    #[test]
    fn it_is_read_and_written_back_unchanged() {
        let stored = json!({
            "settings": "000102030405060708090a0b",
            "questions": [
                {"path": "app/a.yaml", "verb": "Read"},
                {"path": "app", "verb": "Walk"},
                {"base": ["https://example.com/base", "main"], "path": "b", "verb": "Locate"},
            ],
            "answers": "0b0a09080706050403020100",
            "objects": [[{"group": "", "kind": "Namespace", "namespace": "", "name": "shop"}, "7"]],
            "guesses": [["example.com/v1", "Widget"]],
        });
        assert_eq!(json!(Basis::deserialize(&stored).unwrap()), stored);
    }
}
