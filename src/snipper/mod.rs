//! The Snipper dialect: each top-level key of a transformer is a selector, and its value goes where that leads.

mod selector;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::selector::{Segment, Selector};
use crate::yaml::syntax::{Documents, Form};
use crate::yaml::{Diagnostic, Flavor, Node, Result, SourceFile, Value};

pub struct Rule {
    text: String,
    selector: Selector,
    value: Node,
}

/// The rules in written order. A selector can be repeated, as it may be to append twice.
pub fn read(transformer: &Arc<SourceFile>) -> Result<Vec<Rule>> {
    let mut documents = Documents::new(transformer, Flavor::Kubectl, false);
    let mut rules = Vec::new();
    while let Some(document) = documents.next_document()? {
        let entries = match &document.item.form {
            Form::Map(entries) => entries,
            Form::Value(Value::Null) => continue,
            _ => {
                return Err(
                    Diagnostic::error("a transformer must be a map from selectors to values").at(&document.item.origin)
                );
            }
        };
        for entry in entries {
            let text = entry.key.clone().unwrap_or_default().to_string();
            let selector = text.parse().map_err(|cause| blame(&text, Diagnostic::error(cause)).at(&entry.origin))?;
            rules.push(Rule { text, selector, value: entry.clone().into_node(Flavor::Kubectl)? });
        }
    }
    Ok(rules)
}

fn blame(selector: &str, error: Diagnostic) -> Diagnostic {
    error.context(format_args!("selector `{selector}`"))
}

/// Applies each rule to every document, and returns a warning for each rule that selected nothing.
pub fn apply(rules: &[Rule], documents: &mut [&mut Node]) -> Result<Vec<Diagnostic>> {
    let mut unmatched = Vec::new();
    for rule in rules {
        let mut matched = 0;
        for document in documents.iter_mut() {
            let applied = rule.descend(&rule.selector.segments, document);
            matched += applied.map_err(|error| blame(&rule.text, error).at(&rule.value.origin))?;
        }
        if matched == 0 {
            unmatched.push(blame(&rule.text, Diagnostic::warning("it selects nothing")).at(&rule.value.origin));
        }
    }
    Ok(unmatched)
}

impl Rule {
    /// Returns how many places were set.
    fn descend(&self, segments: &[Segment], node: &mut Node) -> Result<usize> {
        let Some((segment, rest)) = segments.split_first() else { return self.set(node).map(|()| 1) };
        if node.is_null() {
            // Only keys can be made up. A list or a map that is absent has no members to select.
            match segments.iter().find(|segment| !matches!(segment, Segment::Key(_))) {
                None => *node = Node::new(Value::empty_map(), &self.value.origin),
                Some(Segment::Index(index)) => {
                    return Err(Diagnostic::error(format!("there is no list to have an item {index}")));
                }
                Some(_) => return Ok(0),
            }
        }
        let clash = |wanted: &str| {
            Diagnostic::error(format!("`{segment}` needs {wanted}, found {}", node.type_name()))
                .related(&node.origin, "set here")
        };
        let selected: Vec<&mut Node> = match (segment, &node.value) {
            (Segment::Key(key), Value::Map(map)) => {
                // A key such as `80` is a number in the document.
                let own = map
                    .get(key.as_str())
                    .is_none()
                    .then(|| map.keys().find(|own| own.as_str().is_none() && own.to_string() == *key));
                let key = own.flatten().cloned().unwrap_or_else(|| key.as_str().into());
                if !map.contains_key(&key) {
                    let mut added = Node::default();
                    let count = self.descend(rest, &mut added)?;
                    node.make_map().extend((count > 0).then_some((key, added)));
                    return Ok(count);
                }
                node.make_map().get_mut(&key).into_iter().collect()
            }
            (Segment::EveryKey, Value::Map(_)) => node.make_map().values_mut().collect(),
            (Segment::Key(_) | Segment::EveryKey, _) => return Err(clash("a map")),
            (Segment::Index(index), Value::Seq(items)) if *index >= items.len() => {
                return Err(Diagnostic::error(format!("there is no item {index} in a list of {}", items.len()))
                    .related(&node.origin, "the list"));
            }
            (_, Value::Seq(_)) => {
                let items = node.as_seq_mut().into_iter().flatten().enumerate();
                items.filter(|(index, item)| segment.picks(*index, item)).map(|(_, item)| item).collect()
            }
            _ => return Err(clash("a list")),
        };
        selected.into_iter().map(|child| self.descend(rest, child)).sum()
    }

    fn set(&self, node: &mut Node) -> Result<()> {
        let value = &self.value;
        match (&mut node.value, &value.value) {
            (Value::Null, _) => *node = value.clone(),
            _ if !self.selector.appends => *node = value.clone(),
            (Value::Seq(items), Value::Seq(more)) => Arc::make_mut(items).extend(more.iter().cloned()),
            (Value::Seq(items), _) => Arc::make_mut(items).push(value.clone()),
            (Value::Str(text), more) if more.is_scalar() && !more.is_null() => {
                *node = Node::new(format!("{text}{more}"), &value.origin)
            }
            (found, more) => {
                return Err(Diagnostic::error(format!("cannot append {} to {}", more.type_name(), found.type_name()))
                    .related(&node.origin, "set here")
                    .help("`+` appends anything to a list, or a scalar to a string"));
            }
        }
        Ok(())
    }
}
