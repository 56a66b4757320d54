//! What ytt takes without a word, and no author can have meant.

use std::ops::RangeInclusive;

use crate::yaml::syntax::Comment;
use crate::yaml::{Diagnostic, Origin};

const MAX_REPORTED: usize = 20;
const ANNOTATIONS: &[&str] = &[
    "assert/validate",
    "comment",
    "data/values",
    "data/values-schema",
    "library/ref",
    "overlay/append",
    "overlay/assert",
    "overlay/insert",
    "overlay/match",
    "overlay/match-child-defaults",
    "overlay/merge",
    "overlay/remove",
    "overlay/replace",
    "schema/default",
    "schema/definition",
    "schema/deprecated",
    "schema/desc",
    "schema/examples",
    "schema/nullable",
    "schema/title",
    "schema/type",
    "schema/validation",
    "template/code",
    "template/value",
    "yaml/map-key-override",
    "yaml/text-templated-strings",
];

/// `comments` start with `@`, and are in order.
pub fn find(comments: &[Comment], aliases: &[(Origin, RangeInclusive<u32>)]) -> Vec<Diagnostic> {
    let of_aliases = aliases.iter().filter_map(|(alias, lines)| templated_alias(alias, lines, comments));
    comments.iter().filter_map(unknown_annotation).chain(of_aliases).take(MAX_REPORTED).collect()
}

fn name(comment: &Comment) -> &str {
    comment.text[1..].split(char::is_whitespace).next().unwrap_or_default()
}

fn unknown_annotation(comment: &Comment) -> Option<Diagnostic> {
    let name = Some(name(comment)).filter(|name| !name.is_empty() && !ANNOTATIONS.contains(name))?;
    let warning = Diagnostic::warning(format!("there is no annotation `@{name}`, so this does nothing"));
    Some(warning.at(&comment.origin).help("for code, write a space after `#@`").suggest(name, ANNOTATIONS))
}

fn templated_alias(alias: &Origin, lines: &RangeInclusive<u32>, comments: &[Comment]) -> Option<Diagnostic> {
    let from = comments.partition_point(|comment| comment.origin.line() < *lines.start());
    let mut within = comments[from..].iter().take_while(|comment| lines.contains(&comment.origin.line()));
    let code = within.find(|comment| name(comment).is_empty())?;
    let warning =
        Diagnostic::warning("an alias copies the plain YAML of its anchor, and not what the code there makes");
    Some(warning.at(alias).related(&code.origin, "this code").help("make the node in a function, and call that twice"))
}
