//! Fills a set of parameters into text, and into every string of a tree.

use serde_json::Value;

use super::data::{Budget, check_size};
use super::evaluate::evaluate;
use super::parse::parse;
use crate::yaml::{self, Map, Node, Result};

/// The templates of one ApplicationSet, which share a limit on their work.
pub struct Templates {
    /// If not, parameters are a flat map of strings, with names such as `path.basename`.
    pub are_go: bool,
    is_strict: bool,
    budget: Budget,
}

impl Templates {
    /// `is_strict` is `missingkey=error`.
    pub fn new(are_go: bool, is_strict: bool) -> Self {
        Self { are_go, is_strict, budget: Budget::default() }
    }

    /// Counts parameters that were made outside a template.
    pub fn admit(&self, parameters: &Value) -> Result<()> {
        self.budget.admit(parameters)
    }

    pub fn text(&self, text: &str, parameters: &Value) -> Result<String> {
        self.fill(text, parameters, self.is_strict)
    }

    /// `None` if it needs a parameter that is not among these.
    pub fn complete_text(&self, text: &str, parameters: &Value) -> Option<String> {
        self.fill(text, parameters, true).ok()
    }

    fn fill(&self, text: &str, parameters: &Value, is_strict: bool) -> Result<String> {
        self.budget.spend(text.len())?;
        if !text.contains("{{") {
            return Ok(text.to_owned());
        }
        if self.are_go {
            return evaluate(&parse(text)?, parameters, is_strict, &self.budget);
        }
        let mut filled = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("{{")
            && let Some((name, after)) = after.split_once("}}")
        {
            match parameters[name.trim()].as_str() {
                Some(value) => filled.extend([before, value]),
                // It can be meant for a chart.
                None => filled.push_str(&rest[..rest.len() - after.len()]),
            }
            check_size(filled.len())?;
            rest = after;
        }
        self.budget.spend(filled.len())?;
        Ok(filled + rest)
    }

    /// Keys are filled too. Every node keeps its origin.
    pub fn tree(&self, node: &Node, parameters: &Value) -> Result<Node> {
        let scalar = |value: &yaml::Value, at: &Node| match value.as_str() {
            Some(text) => self.text(text, parameters).map(yaml::Value::from).map_err(|error| error.at(&at.origin)),
            None => self.budget.spend(0).map(|()| value.clone()),
        };
        let value = match &node.value {
            yaml::Value::Seq(items) => {
                items.iter().map(|item| self.tree(item, parameters)).collect::<Result<Vec<_>>>()?.into()
            }
            yaml::Value::Map(map) => {
                let entries = map.iter().map(|(key, child)| Ok((scalar(key, child)?, self.tree(child, parameters)?)));
                entries.collect::<Result<Map>>()?.into()
            }
            other => scalar(other, node)?,
        };
        Ok(Node { value, origin: node.origin.clone(), mark: None })
    }
}
