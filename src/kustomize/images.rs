//! Changes the name, tag or digest of container images.

use regex::Regex;
use smol_str::SmolStr;

use super::field_spec::FieldSpec;
use super::fields::Fields;
use super::resource::Resources;
use super::{select, transform};
use crate::yaml::{Node, Origin, Result, Value};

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

/// Applies an entry of `images`, and says whether any image matched.
pub fn apply(resources: &mut Resources, entry: Fields<'_>, specs: &[FieldSpec]) -> Result<bool> {
    let name = entry.only("name newName newTag digest tagSuffix")?.text("name")?;
    let pattern = format!("^{name}(:[a-zA-Z0-9_.{{}}-]*)?(@sha256:[a-zA-Z0-9_.{{}}-]*)?$");
    let mut change = Change {
        pattern: select::regex(&pattern, &name).map_err(|error| error.at(entry.origin()))?,
        name: entry.text("newName")?,
        tag: entry.text("newTag")?,
        digest: entry.text("digest")?,
        tag_suffix: entry.text("tagSuffix")?,
        origin: entry.origin(),
        has_matched: false,
    };
    resources.edit_all(|resource| {
        if resource.id.gvk.kind == "CustomResourceDefinition" {
            return Ok(());
        }
        // An image that both passes reach is changed twice, which shows in a `tagSuffix`.
        change.in_containers(&mut resource.root)?;
        for spec in specs {
            FieldSpec::visit(spec, resource, &mut |image| change.image(image))?;
        }
        Ok(())
    })?;
    Ok(change.has_matched)
}

impl Change<'_> {
    /// Finds lists of containers at any depth, so custom resources need no configuration.
    fn in_containers(&mut self, node: &mut Node) -> Result<()> {
        if let Some(items) = node.as_seq_mut() {
            return items.iter_mut().try_for_each(|item| self.in_containers(item));
        }
        for (key, child) in node.as_map_mut().into_iter().flatten() {
            self.in_containers(child)?;
            if matches!(key.as_str(), Some("containers" | "initContainers")) {
                let images =
                    child.as_seq_mut().into_iter().flatten().filter_map(|container| container.get_mut("image"));
                images.filter(|image| image.is_scalar()).try_for_each(|image| self.image(image))?;
            }
        }
        Ok(())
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
