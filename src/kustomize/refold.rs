//! kustomize writes a folded block (`>`) once more before it reads the result, and its writer adds a line break before
//! each more indented line. Flux has applied that text, so a takeover that changed it would restart pods.

use super::spelling;
use crate::yaml::{Node, Value};

pub fn apply(root: &mut Node) {
    // kustomize sets these anew, which forgets how they were written.
    let annotations = root.at(&["metadata", "annotations"]).cloned();
    refold_below(root);
    if let Some((own, annotations)) = root.at_mut(&["metadata", "annotations"]).zip(annotations) {
        *own = annotations;
    }
}

fn refold_below(node: &mut Node) {
    match &node.value {
        Value::Str(text) if text.contains("\n ") && spelling::is_folded(node) => node.value = refolded(text).into(),
        Value::Seq(_) => node.as_seq_mut().into_iter().flatten().for_each(refold_below),
        Value::Map(_) => node.make_map().values_mut().for_each(refold_below),
        _ => {}
    }
}

fn refolded(text: &str) -> String {
    let is_indented = |line: &str| line.starts_with([' ', '\t']);
    // Such text is written in quotes, which change nothing.
    let is_quoted = text.ends_with(' ') || text.contains(" \n") || text.chars().any(|c| c > '\u{ffff}');
    if is_quoted || is_indented(text.trim_start_matches('\n')) {
        return text.to_owned();
    }
    let mut result = String::with_capacity(text.len());
    let mut follows_plain_line = false;
    for line in text.split_inclusive('\n') {
        if follows_plain_line && is_indented(line) {
            result.push('\n');
        }
        if line != "\n" {
            follows_plain_line = !is_indented(line);
        }
        result += line;
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_step_to_a_more_indented_line_gains_a_break() {
        for (text, expected) in [
            ("[\n  a\n  b\n]", "[\n\n  a\n  b\n]"),
            ("a\n\n  b\nc\n  d\n", "a\n\n\n  b\nc\n\n  d\n"),
            ("a \n  b", "a \n  b"),
        ] {
            assert_eq!(refolded(text), expected);
        }
    }
}
