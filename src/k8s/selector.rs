//! Label selectors as kubectl takes them: `app=web,tier in (a, b),!legacy`.

use std::str::FromStr;

use crate::yaml::{Diagnostic, Node, Result};

/// The empty selector matches everything.
#[derive(Clone, Debug, Default)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` asks only whether the key is there.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl LabelSelector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: Option<&Node>) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            let found = labels.and_then(|labels| labels.get(key));
            *is_negated != found.is_some_and(|found| values.as_ref().is_none_or(|all| all.contains(&found.to_string())))
        })
    }
}

impl FromStr for LabelSelector {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut is_in_set = false;
        let parts = text.split(|character| {
            is_in_set = (is_in_set || character == '(') && character != ')';
            character == ',' && !is_in_set
        });
        parts.map(|part| requirement(part.trim())).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Diagnostic::error(format!("`{text}` is not a valid label selector"))
                .help("write key=value, key!=value, key in (a, b), key notin (a, b), key or !key, with commas between")
        })
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./".contains(c);
    let (is_negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim_start()));
    let (key, rest) = text.split_at(text.find(|c| !is_plain(c)).unwrap_or(text.len()));
    let key = Some(key.to_owned()).filter(|key| !key.is_empty())?;
    if rest.is_empty() || is_negated {
        return rest.is_empty().then_some(Requirement { key, values: None, is_negated });
    }
    let operators = ["==", "=", "!=", "in", "notin"];
    let (operator, rest) =
        operators.iter().find_map(|one| Some((*one, rest.trim_start().strip_prefix(one)?.trim())))?;
    let list = if operator.ends_with("in") { rest.strip_prefix('(')?.strip_suffix(')')? } else { rest };
    let values = list.split(',').map(str::trim).map(|value| value.chars().all(is_plain).then(|| value.to_owned()));
    Some(Requirement {
        key,
        values: Some(values.collect::<Option<_>>()?),
        is_negated: matches!(operator, "!=" | "notin"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_matches_as_kubectl_does() {
        let labels = Node::from_json(&serde_json::json!({"app": "web", "tier": "a"}), &Default::default());
        let matches = |text: &str| text.parse::<LabelSelector>().unwrap().matches(Some(&labels));
        for text in ["", "app", "!old", "app=web", "app == web, tier in (a, b)", "old!=1", "old notin (1)"] {
            assert!(matches(text), "{text}");
        }
        for text in ["old", "!app", "app=db", "app!=web", "tier notin (b,a)", "app=web,tier in (b)"] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["=web", "app web", "app in a", "!app=web", "app=web,", "app=a b"] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
