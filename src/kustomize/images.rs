//! Changes the name, tag or digest of container images.

use std::collections::{BTreeSet, HashMap};

use regex::Regex;
use smol_str::SmolStr;

use super::field_spec::FieldSpec;
use super::fields::Fields;
use super::resource::{Resource, Resources};
use super::{select, transform};
use crate::yaml::{Diagnostic, Node, Origin, Result, Value};

struct Change<'a> {
    /// The entry's name, which is a regular expression, with any tag and digest.
    pattern: Regex,
    name: SmolStr,
    tag: SmolStr,
    digest: SmolStr,
    tag_suffix: SmolStr,
    origin: &'a Origin,
    has_matched: bool,
}

/// Applies the entries of `images` in order. Those that match nothing go to `unmatched`.
pub fn apply(
    resources: &mut Resources,
    entries: &[Fields<'_>],
    specs: &[FieldSpec],
    unmatched: &mut Vec<Diagnostic>,
) -> Result<()> {
    let mut users: HashMap<String, BTreeSet<usize>> = HashMap::new();
    for index in resources.iter().map(|(index, _)| index).collect::<Vec<_>>() {
        resources.edit(index, |resource| {
            visit(resource, specs, &mut |image| {
                users.entry(split(&transform::scalar(image)?).0.to_owned()).or_default().insert(index);
                Ok(())
            })
        })?;
    }
    for entry in entries {
        let name = entry.only("name newName newTag digest tagSuffix")?.text("name")?;
        let mut change = Change::read(*entry, &name)?;
        // Only a name that no image has can be meant as a pattern.
        let found = users.get(name.as_str()).cloned().unwrap_or_else(|| users.values().flatten().copied().collect());
        for index in &found {
            resources.edit(*index, |resource| visit(resource, specs, &mut |image| change.image(image)))?;
        }
        if !change.has_matched {
            unmatched.push(entry.error("no container has this image"));
        } else if !change.name.is_empty() {
            users.entry(split(&change.name).0.to_owned()).or_default().extend(found);
        }
    }
    Ok(())
}

type Visitor<'a> = dyn FnMut(&mut Node) -> Result<()> + 'a;

/// An image that is both in a list of containers and at a field spec is visited twice, which shows in a `tagSuffix`.
fn visit(resource: &mut Resource, specs: &[FieldSpec], visitor: &mut Visitor<'_>) -> Result<()> {
    if resource.id.gvk.kind == "CustomResourceDefinition" {
        return Ok(());
    }
    visit_containers(&mut resource.root, visitor)?;
    specs.iter().try_for_each(|spec| spec.visit(resource, visitor))
}

/// Finds lists of containers at any depth, so custom resources need no configuration.
fn visit_containers(node: &mut Node, visitor: &mut Visitor<'_>) -> Result<()> {
    if let Some(items) = node.as_seq_mut() {
        return items.iter_mut().try_for_each(|item| visit_containers(item, visitor));
    }
    for (key, child) in node.as_map_mut().into_iter().flatten() {
        visit_containers(child, visitor)?;
        if matches!(key.as_str(), Some("containers" | "initContainers")) {
            let images = child.as_seq_mut().into_iter().flatten().filter_map(|container| container.get_mut("image"));
            images.filter(|image| image.is_scalar()).try_for_each(&mut *visitor)?;
        }
    }
    Ok(())
}

impl<'a> Change<'a> {
    fn read(entry: Fields<'a>, name: &str) -> Result<Self> {
        let pattern = format!("^{name}(:[a-zA-Z0-9_.{{}}-]*)?(@sha256:[a-zA-Z0-9_.{{}}-]*)?$");
        Ok(Self {
            pattern: select::regex(&pattern, name).map_err(|error| error.at(entry.origin()))?,
            name: entry.text("newName")?,
            tag: entry.text("newTag")?,
            digest: entry.text("digest")?,
            tag_suffix: entry.text("tagSuffix")?,
            origin: entry.origin(),
            has_matched: false,
        })
    }

    fn image(&mut self, field: &mut Node) -> Result<()> {
        let image = transform::scalar(field)?;
        if !self.pattern.is_match(&image) {
            return Ok(());
        }
        self.has_matched = true;
        let (name, tag, digest) = split(&image);
        let suffixed = format!("{tag}{}", self.tag_suffix);
        let (tag, digest) = match (self.tag.as_str(), self.digest.as_str()) {
            ("", "") if self.tag_suffix.is_empty() => (tag, digest),
            ("", "") => (suffixed.as_str(), ""),
            given => given,
        };
        let mut changed = if self.name.is_empty() { name } else { &self.name }.to_owned();
        for (separator, part) in [(":", tag), ("@", digest)].into_iter().filter(|(_, part)| !part.is_empty()) {
            changed.extend([separator, part]);
        }
        *field = Node::new(Value::from(changed), self.origin);
        Ok(())
    }
}

/// The name, the tag and the digest. A colon before the first slash is the registry's port.
fn split(image: &str) -> (&str, &str, &str) {
    let (rest, digest) = image.split_once('@').unwrap_or((image, ""));
    let path = rest.find('/').unwrap_or(0);
    match rest[path..].find(':') {
        Some(colon) => (&rest[..path + colon], &rest[path + colon + 1..], digest),
        None => (rest, "", digest),
    }
}
