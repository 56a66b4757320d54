//! What can be said of an object.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Healthy,
    Progressing(String),
    /// It waits for a person or for its turn, which takes as long as it takes.
    Held(String),
    /// It will not get there without a change.
    Failed(String),
}

pub(super) type Rule = fn(&Value) -> Health;
