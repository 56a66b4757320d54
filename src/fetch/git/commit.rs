//! What a commit's object says of it, for a person.

use crate::wording::shortened;

/// More than is shown, so that a secret in it is masked before it is cut.
const MAX_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    /// The name, without the address.
    pub author: String,
    pub subject: String,
    /// The first, for a merge.
    pub parent: Option<String>,
}

impl Commit {
    pub fn parse(object: &[u8]) -> Self {
        let text = String::from_utf8_lossy(object);
        let (headers, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        let author = headers.lines().find_map(|line| line.strip_prefix("author ")?.split('<').next());
        let subject = message.lines().map(str::trim).find(|line| !line.is_empty());
        Self {
            author: shortened(author.unwrap_or_default().trim(), MAX_BYTES),
            subject: shortened(subject.unwrap_or_default(), MAX_BYTES),
            parent: headers.lines().find_map(|line| Some(shortened(line.strip_prefix("parent ")?, MAX_BYTES))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_author_and_the_first_line_are_found_past_a_signature() {
        let head = "tree 0\nparent 1\nparent 2\nauthor Dev One <dev@example.com> 1 +0000\ngpgsig -----BEGIN\n \n author other\n -----END";
        for (message, subject) in [("\n\nRaise it\r\n\nauthor Nobody <>", "Raise it"), ("\n\n", ""), ("", "")] {
            let expected =
                Commit { author: "Dev One".to_owned(), subject: subject.to_owned(), parent: Some("1".to_owned()) };
            assert_eq!(Commit::parse(format!("{head}{message}").as_bytes()), expected);
        }
    }
}
