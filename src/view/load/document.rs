//! Finds the release or the set among the documents of a file.

use crate::yaml::{Diagnostic, Node, Result};

pub fn is_release(document: &Node) -> bool {
    matches!(document.str_at(&["kind"]), Some("TemplateRelease" | "TemplateReleaseSet"))
}

pub fn only_release<'a>(documents: &'a [Node], path: &str) -> Result<&'a Node> {
    let mut releases = documents.iter().filter(|document| is_release(document));
    match (releases.next(), releases.next()) {
        (Some(only), None) => Ok(only),
        (Some(first), Some(second)) => Err(Diagnostic::error("the file holds more than one TemplateRelease or set")
            .at(&second.origin)
            .related(&first.origin, "the first one")),
        (None, _) => {
            // A release whose kind is missing or misspelt is the likelier mistake.
            let is_own =
                |document: &&Node| document.str_at(&["apiVersion"]).is_some_and(|it| it.starts_with("trel.dev/"));
            let error = Diagnostic::error(format!("`{path}` holds no TemplateRelease or set"));
            Err(match documents.iter().find(is_own).map(|document| (document, document.get("kind"))) {
                Some((document, None)) => Diagnostic::error("the document has no `kind`").at(&document.origin),
                Some((_, Some(kind))) => {
                    error.at(&kind.origin).suggest(&kind.to_string(), ["TemplateRelease", "TemplateReleaseSet"])
                }
                None => error.help("to render manifests or templates without a release, name their folder"),
            })
        }
    }
}
