//! The lines that may hold a plain Secret's values, which no message quotes.
//!
//! This goes by the text alone, since a file with a syntax error has no objects to ask.

use std::sync::LazyLock;

use regex::Regex;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static DOCUMENT_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^---"));
static SECRET_KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"kind["']?: *["']?Secret(?-u:\b)"#));
static DATA_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?-u:\b)(data|stringData)["']?:"#));
/// Template code with no string in it.
static ONLY_CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^ *([-.A-Za-z0-9_]+: *)?#@[^"']*$"#));

/// Where each such line starts, in bytes and in order.
pub fn line_starts(text: &str) -> Vec<usize> {
    let mut found = Vec::new();
    if !text.contains("Secret") && !text.contains("secretGenerator") {
        return found;
    }
    let ends = DOCUMENT_START.find_iter(text).map(|marker| marker.start()).chain([text.len()]);
    let mut start = 0;
    for end in ends {
        let document = &text[start..end];
        let is_secret = SECRET_KIND.is_match(document);
        let is_generator = document.contains("secretGenerator");
        // A value that is indented wrongly is outside its key's block, so all the rest of the document counts.
        let mut is_past_data = false;
        for line in document.split_inclusive('\n') {
            is_past_data |= is_secret && DATA_KEY.is_match(line);
            if (is_past_data && !ONLY_CODE.is_match(line)) || (is_generator && line.contains('=')) {
                found.push(start);
            }
            start += line.len();
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn private_lines(text: &str) -> Vec<&str> {
        line_starts(text).into_iter().filter_map(|start| text[start..].lines().next()).collect()
    }

    #[test]
    fn only_a_secrets_data_and_a_generators_literals_are_private() {
        for (text, expected) in [
            ("kind: Secret\nmetadata: {}\ndata:\na: b\n---\nc: d", &["data:", "a: b"][..]),
            ("a: é\r\n---\r\nstringData: {a: b}\r\nkind: 'Secret'", &["stringData: {a: b}", "kind: 'Secret'"]),
            ("{\"kind\":\"Secret\",\n\"data\":{\n\"a\":\"b\"}}", &["\"data\":{", "\"a\":\"b\"}}"]),
            (
                "kind: Secret\ndata:\n  a: #@ value\n  b: #@ f('c')\n  d: e #@ f",
                &["data:", "  b: #@ f('c')", "  d: e #@ f"],
            ),
            ("secretGenerator:\n- name: a\n  literals: [b=c]", &["  literals: [b=c]"]),
            ("kind: SecretStore\ndata: {a: b}", &[]),
            ("kind: Secret\n---\nkind: ConfigMap\ndata: {a: b=c}", &[]),
        ] {
            assert_eq!(private_lines(text), expected, "{text}");
        }
    }
}
