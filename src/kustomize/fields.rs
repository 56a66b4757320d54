//! Typed access to a kustomization or a plugin's configuration, with errors that point at the line.

use smol_str::SmolStr;

use super::spelling;
use crate::yaml::{Diagnostic, Node, Origin, Result};

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub node: &'a Node,
    /// The key that the node is under, for messages.
    key: &'a str,
    /// A kustomization refuses unknown fields, and numbers where text is due. A plugin's configuration does not.
    is_strict: bool,
}

impl<'a> Fields<'a> {
    pub fn strict(node: &'a Node) -> Self {
        Self { node, key: "the document", is_strict: true }
    }

    pub fn lenient(node: &'a Node) -> Self {
        Self { is_strict: false, ..Self::strict(node) }
    }

    pub fn origin(self) -> &'a Origin {
        &self.node.origin
    }

    pub fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.origin())
    }

    fn wrong_type(self, wanted: &str) -> Diagnostic {
        self.error(format!("expected {wanted} in `{}`, found the type {}", self.key, self.node.type_name()))
    }

    /// Checks that this is a map, with no other fields than these, which are separated by spaces.
    pub fn only(self, known: &str) -> Result<Self> {
        let map = self.node.as_map().ok_or_else(|| self.wrong_type("a map"))?;
        for (key, node) in map.iter().filter(|_| self.is_strict) {
            let key = key.to_string();
            if !known.split_whitespace().any(|name| name.eq_ignore_ascii_case(&key)) {
                let error = Diagnostic::error(format!("unknown field `{key}`")).at(&node.origin);
                return Err(error.suggest(&key, known.split_whitespace()));
            }
        }
        Ok(self)
    }

    /// A field that is set. As in kustomize, the case of its name does not matter.
    pub fn get(self, key: &'a str) -> Option<Self> {
        let mut entries = self.node.entries();
        let (_, node) = entries.find(|(name, _)| name.as_str().is_some_and(|name| name.eq_ignore_ascii_case(key)))?;
        (!node.is_null()).then_some(Self { node, key, ..self })
    }

    /// A field that must be set.
    pub fn section(self, key: &'a str) -> Result<Self> {
        self.get(key).ok_or_else(|| self.error(format!("`{key}` is missing")))
    }

    pub fn as_text(self) -> Result<SmolStr> {
        match self.node.as_str() {
            None if self.node.is_null() => Ok(SmolStr::default()),
            None if !self.node.is_scalar() => Err(self.wrong_type("text")),
            None if self.is_strict => Err(self.wrong_type("text").help("put the value in quotes")),
            _ => Ok(spelling::text(self.node)),
        }
    }

    /// Empty if the field is not set.
    pub fn text(self, key: &'a str) -> Result<SmolStr> {
        self.get(key).map_or(Ok(SmolStr::default()), Self::as_text)
    }

    pub fn required(self, key: &'a str) -> Result<SmolStr> {
        let text = self.text(key)?;
        if text.is_empty() { Err(self.error(format!("`{key}` is missing"))) } else { Ok(text) }
    }

    pub fn flag(self, key: &'a str) -> Result<bool> {
        self.get(key).map_or(Ok(false), |field| field.node.as_bool().ok_or_else(|| field.wrong_type("true or false")))
    }

    pub fn number(self, key: &'a str) -> Result<i64> {
        self.get(key).map_or(Ok(0), |field| field.node.as_int().ok_or_else(|| field.wrong_type("a whole number")))
    }

    pub fn as_list(self) -> Result<Vec<Self>> {
        let items = self.node.as_seq().ok_or_else(|| self.wrong_type("a list"))?;
        Ok(items.iter().map(|node| Self { node, ..self }).collect())
    }

    pub fn list(self, key: &'a str) -> Result<Vec<Self>> {
        self.get(key).map_or(Ok(Vec::new()), Self::as_list)
    }

    pub fn texts(self, key: &'a str) -> Result<Vec<String>> {
        self.list(key)?.into_iter().map(|item| item.as_text().map(String::from)).collect()
    }

    /// A map of text to text, such as labels.
    pub fn pairs(self, key: &'a str) -> Result<Vec<(SmolStr, Node)>> {
        let Some(field) = self.get(key) else { return Ok(Vec::new()) };
        let map = field.node.as_map().ok_or_else(|| field.wrong_type("a map"))?;
        let pair = |(key, node): (&crate::yaml::Value, &'a Node)| {
            Ok((key.to_string().into(), Node::new(Self { node, ..field }.as_text()?, &node.origin)))
        };
        map.iter().map(pair).collect()
    }
}
