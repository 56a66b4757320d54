//! What kustomize does to folded text (`>`), which it writes and reads once more than its writer can bear.
//!
//! A release that takes over from Flux must give the same text, or its pods would restart.

use super::spelling;
use crate::yaml::Node;

/// Annotations are left alone, since kustomize has written them anew by then.
pub fn refold(node: &mut Node) {
    if let Some(text) = node.as_str().filter(|text| text.contains('\n') && spelling::is_folded(node)) {
        node.value = refolded(text).into();
    }
    node.as_seq_mut().into_iter().flatten().for_each(refold);
    let is_metadata = node.get("name").is_some();
    for (key, child) in node.as_map_mut().into_iter().flatten() {
        if !(is_metadata && key.as_str() == Some("annotations")) {
            refold(child);
        }
    }
}

/// A plain line gains a line break if the next one is indented. Text that starts indented is left as it is.
fn refolded(text: &str) -> String {
    let is_indented = |line: &str| line.starts_with([' ', '\t']);
    // kustomize writes such text in quotes.
    let is_quoted = text.contains(" \n") || text.ends_with(' ') || text.contains('\t');
    if is_quoted || is_indented(text.trim_start_matches('\n')) {
        return text.to_owned();
    }
    let mut result = String::new();
    let mut follows_plain = false;
    for line in text.split_inclusive('\n') {
        if line != "\n" {
            if follows_plain && is_indented(line) {
                result.push('\n');
            }
            follows_plain = !is_indented(line);
        }
        result.push_str(line);
    }
    result
}
