//! A health rule in Starlark.

use crate::yaml::{Diagnostic, Node, Origin, Result};
use crate::ytt::{Silent, script};

const VERDICTS: [&str; 3] = ["Healthy", "Progressing", "Failed"];

/// One of the verdicts, and a message, for an object given as JSON.
pub fn judge(rule: &str, object: &str) -> Result<(String, String)> {
    let object = Node::parse_json(object, &Origin::default())?;
    let files = vec![script::inline("rule", rule)];
    let values = Node::parse_json("{}", &Origin::default())?;
    let result = script::with(files, "health", &values, &Silent, |script| script.call("health", &[&object]))?;
    let words = match result.items() {
        [verdict, message] => verdict.as_str().zip(message.as_str()),
        _ => result.as_str().map(|verdict| (verdict, verdict)),
    };
    match words {
        Some((verdict, message)) if VERDICTS.contains(&verdict) => Ok((verdict.to_owned(), message.to_owned())),
        _ => {
            Err(Diagnostic::error(format!("health must return one of {VERDICTS:?}, alone or in a pair with a message")))
        }
    }
}
