//! A target: which resources a patch or a replacement is for.

use regex::Regex;
use smol_str::SmolStr;

use super::fields::Fields;
use super::resource::{Id, Resource, Resources};
use crate::k8s::LabelSelector;
use crate::yaml::{Diagnostic, Result};

/// A regular expression for a whole text. Most are plain words, which are much cheaper to compare than to compile.
enum Pattern {
    Any,
    Word(SmolStr),
    Regex(Regex),
}

impl Pattern {
    fn read(fields: Fields<'_>, key: &str) -> Result<Self> {
        let text = fields.text(key)?;
        Ok(match text.as_str() {
            "" => Self::Any,
            word if word.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c)) => Self::Word(text),
            _ => Self::Regex(regex(&format!("^(?:{text})$"), &text).map_err(|error| error.at(fields.origin()))?),
        })
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Word(word) => word == text,
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

/// Compiles a pattern that holds what the user has `written`.
pub fn regex(pattern: &str, written: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|_| Diagnostic::error(format!("`{written}` is not a valid regular expression")))
}

pub struct Selector {
    /// For the group, the version, the kind and the namespace.
    patterns: [Pattern; 4],
    name: Pattern,
    labels: LabelSelector,
    annotations: LabelSelector,
}

impl Selector {
    pub fn read(fields: Fields<'_>) -> Result<Self> {
        fields.only("group version kind name namespace labelSelector annotationSelector")?;
        let pattern = |key| Pattern::read(fields, key);
        let selector = |key| fields.text(key)?.parse().map_err(|error: Diagnostic| error.at(fields.origin()));
        Ok(Self {
            patterns: [pattern("group")?, pattern("version")?, pattern("kind")?, pattern("namespace")?],
            name: pattern("name")?,
            labels: selector("labelSelector")?,
            annotations: selector("annotationSelector")?,
        })
    }

    fn matches_kind(&self, id: &Id) -> bool {
        [&id.gvk.group, &id.gvk.version, &id.gvk.kind].iter().zip(&self.patterns).all(|(text, one)| one.matches(text))
    }

    fn matches_namespace(&self, id: &Id) -> bool {
        self.patterns[3].matches(id.effective_namespace())
    }

    fn matches_metadata(&self, resource: &Resource) -> bool {
        let map = |key| resource.root.at(&["metadata", key]);
        self.labels.matches(map("labels")) && self.annotations.matches(map("annotations"))
    }

    fn filter(&self, resources: &Resources, keeps: impl Fn(&Resource) -> bool) -> Vec<usize> {
        let index = |(index, resource)| (keeps(resource) && self.matches_metadata(resource)).then_some(index);
        match &self.name {
            Pattern::Word(name) => resources.named(name).filter_map(index).collect(),
            _ => resources.iter().filter_map(index).collect(),
        }
    }

    /// A patch goes by the present kind, and by the first or the present name and namespace.
    pub fn for_patch(&self, resources: &Resources) -> Vec<usize> {
        self.filter(resources, |resource| {
            let ids = [resource.first_id(), &resource.id];
            self.matches_kind(&resource.id)
                && ids.iter().any(|id| self.name.matches(&id.name))
                && ids.iter().any(|id| self.matches_namespace(id))
        })
    }

    /// A replacement goes by any id that a resource has had.
    pub fn for_replacement(&self, resources: &Resources) -> Vec<usize> {
        self.filter(resources, |resource| self.matches_any_id(resource))
    }

    fn matches_any_id(&self, resource: &Resource) -> bool {
        resource.ids().any(|id| self.matches_kind(id) && self.name.matches(&id.name) && self.matches_namespace(id))
    }

    /// As an entry of `reject`, whose id and whose selectors each reject by themselves.
    pub fn rejects(&self, resource: &Resource) -> bool {
        let has_id = self.patterns.iter().chain([&self.name]).any(|pattern| !matches!(pattern, Pattern::Any));
        let has_selector = !self.labels.is_empty() || !self.annotations.is_empty();
        (has_id && self.matches_any_id(resource)) || (has_selector && self.matches_metadata(resource))
    }
}
