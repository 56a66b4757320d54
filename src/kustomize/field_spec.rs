//! A field spec names a field in the objects of some kinds: `spec/template/metadata/labels` in a Deployment.

use smol_str::SmolStr;

use super::fields::Fields;
use super::gvk::Gvk;
use super::resource::Resource;
use crate::yaml::{Diagnostic, Node, Result, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct FieldSpec {
    pub gvk: Gvk,
    /// A list on the way stands for each of its items. A key that ends in `[]` holds a list, and is never created.
    pub path: Vec<SmolStr>,
    /// Whether a missing field is added.
    pub create: bool,
}

impl FieldSpec {
    pub fn new(gvk: Gvk, path: &str, create: bool) -> Self {
        Self { gvk, path: split(path.strip_prefix('/').unwrap_or(path), '/'), create }
    }

    pub fn read_list(fields: Fields<'_>, key: &str) -> Result<Vec<Self>> {
        let read = |spec: Fields<'_>| {
            spec.only("group version kind path create")?;
            Ok(Self::new(Gvk::read(spec)?, &spec.required("path")?, spec.flag("create")?))
        };
        fields.list(key)?.into_iter().map(read).collect()
    }

    pub fn is(&self, path: &[&str]) -> bool {
        self.path == path
    }

    /// Visits the field wherever the resource has it. A field that was just created is null.
    pub fn visit(&self, resource: &mut Resource, visit: &mut dyn FnMut(&mut Node) -> Result<()>) -> Result<()> {
        if !self.gvk.selects(&resource.id.gvk) {
            return Ok(());
        }
        self.descend(&self.path, &mut resource.root, visit)
    }

    fn descend(&self, path: &[SmolStr], node: &mut Node, visit: &mut dyn FnMut(&mut Node) -> Result<()>) -> Result<()> {
        let Some((segment, rest)) = path.split_first() else { return visit(node) };
        match node.value {
            Value::Null => return Ok(()),
            Value::Map(_) => {}
            Value::Seq(_) => {
                return node.as_seq_mut().into_iter().flatten().try_for_each(|item| self.descend(path, item, visit));
            }
            _ => {
                let message = format!("expected a map or a list on the way to `{}`", self.path.join("/"));
                return Err(Diagnostic::error(message).at(&node.origin));
            }
        }
        let list_key = segment.strip_suffix("[]");
        let child = match list_key {
            None if self.create => Some(node.entry(segment, &node.origin.clone())),
            _ => node.get_mut(list_key.unwrap_or(segment)),
        };
        let Some(child) = child else { return Ok(()) };
        match list_key {
            _ if !child.is_null() => {}
            Some(_) => child.value = Vec::new().into(),
            None if !self.create => return Ok(()),
            None if !rest.is_empty() => child.value = Value::empty_map(),
            None => {}
        }
        self.descend(rest, child, visit)
    }
}

/// Adds the specs that `list` does not have yet. One that it has for some kinds counts as had for all.
pub fn extend(list: &mut Vec<FieldSpec>, more: impl IntoIterator<Item = FieldSpec>) -> Result<()> {
    for spec in more {
        match list.iter().find(|known| known.path == spec.path && spec.gvk.selects(&known.gvk)) {
            None => list.push(spec),
            Some(known) if known.create == spec.create => {}
            Some(_) => {
                let path = spec.path.join("/");
                return Err(Diagnostic::error(format!("two field specs for `{path}` disagree on `create`")));
            }
        }
    }
    Ok(())
}

/// Splits at each separator that has no backslash before it.
pub fn split(path: &str, separator: char) -> Vec<SmolStr> {
    let mut parts: Vec<SmolStr> = Vec::new();
    for part in path.split(separator) {
        match parts.last_mut() {
            Some(last) if last.ends_with('\\') => {
                *last = format!("{}{separator}{part}", &last[..last.len() - 1]).into()
            }
            _ => parts.push(part.into()),
        }
    }
    parts
}
