//! `vars`: `$(NAME)` in certain fields becomes the value of a field of some object, at the end of the build.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use smol_str::SmolStr;

use super::field_spec::FieldSpec;
use super::fields::Fields;
use super::gvk::Gvk;
use super::resource::Resources;
use crate::yaml::{Diagnostic, Identity, Node, Origin, Result, Value};

pub struct Var {
    /// Found where the var is declared, since further up another object may have had the same name.
    object: Option<Identity>,
    field: SmolStr,
    origin: Origin,
}

#[derive(Default)]
pub struct Vars(IndexMap<SmolStr, Var>);

impl Vars {
    pub fn declare(&mut self, entry: Fields<'_>, resources: &Resources) -> Result<()> {
        let name = entry.only("name objref fieldref")?.required("name")?;
        let object = entry.section("objref")?;
        object.only("apiVersion group version kind name namespace")?;
        let gvk = match object.text("apiVersion")?.as_str() {
            "" => Gvk::read(object)?,
            api_version => Gvk::new(api_version, &object.text("kind")?),
        };
        let wanted = object.text("name")?;
        let namespace = object.text("namespace")?;
        let mut found = resources.named(&wanted).map(|(_, resource)| resource).filter(|resource| {
            resource.ids().any(|id| {
                let is_there = namespace.is_empty() || id.is_cluster_scoped || id.effective_namespace() == namespace;
                id.name == wanted && id.gvk == gvk && is_there
            })
        });
        let first = found.next();
        let second = found.next();
        if let (Some(first), Some(second)) = (first, second) {
            let error = object.error(format!("the var `{name}` could mean {} or {}", first.id, second.id));
            return Err(error.help("add a `namespace` to `objref`"));
        }
        let field = entry.get("fieldref").map(|field| field.only("fieldPath")?.text("fieldPath")).transpose()?;
        let field = field.filter(|field| !field.is_empty()).unwrap_or("metadata.name".into());
        self.add(name, Var { object: first.map(|resource| resource.identity), field, origin: entry.origin().clone() })
    }

    fn add(&mut self, name: SmolStr, var: Var) -> Result<()> {
        let origin = var.origin.clone();
        self.0.insert(name.clone(), var).map_or(Ok(()), |first| {
            let error = Diagnostic::error(format!("the var `{name}` is declared twice"));
            Err(error.at(&origin).related(&first.origin, "first declared here"))
        })
    }

    pub fn absorb(&mut self, other: Self) -> Result<()> {
        other.0.into_iter().try_for_each(|(name, var)| self.add(name, var))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn expand(&self, resources: &mut Resources, specs: &[FieldSpec], warnings: &mut Vec<Diagnostic>) -> Result<()> {
        let by_identity: HashMap<_, _> = resources.iter().map(|(_, resource)| (resource.identity, resource)).collect();
        let mut values = Values { by_name: HashMap::new(), used: HashSet::new() };
        for (name, Var { object, field, origin }) in &self.0 {
            let fail = |cause: String| Diagnostic::error(format!("the var `{name}` {cause}")).at(origin);
            let object = object.and_then(|identity| by_identity.get(&identity));
            let object = object.ok_or_else(|| fail("names an object that is not there".into()))?;
            let value =
                look_up(&object.root, field).ok_or_else(|| fail(format!("finds no `{field}` in {}", object.id)))?;
            values.by_name.insert(name.as_str(), value.value.clone());
        }
        resources.edit_all(|resource| {
            specs.iter().try_for_each(|spec| {
                spec.visit(resource, &mut |field| {
                    for item in field.as_seq_mut().into_iter().flatten() {
                        values.expand(item);
                    }
                    for (_, value) in field.as_map_mut().into_iter().flatten() {
                        values.expand(value);
                    }
                    values.expand(field);
                    Ok(())
                })
            })
        })?;
        let unused = self.0.iter().filter(|(name, _)| !values.used.contains(name.as_str()));
        warnings.extend(
            unused.map(|(name, var)| Diagnostic::warning(format!("the var `{name}` is never used")).at(&var.origin)),
        );
        Ok(())
    }
}

/// A path such as `spec.ports[0].port` or `metadata.labels[app.kubernetes.io/name]`.
fn look_up<'a>(root: &'a Node, path: &str) -> Option<&'a Node> {
    let mut keys = Vec::new();
    for (index, part) in path.split(['[', ']']).enumerate() {
        if index % 2 == 1 { keys.push(part.trim_matches(['\'', '"'])) } else { keys.extend(part.split('.')) }
    }
    keys.into_iter().filter(|key| !key.is_empty()).try_fold(root, |node, key| {
        match (node.as_seq(), key.split_once('=')) {
            (Some(items), Some((field, text))) => items.iter().find(|item| item.str_at(&[field]) == Some(text)),
            (Some(items), None) => items.get(key.parse::<usize>().ok()?),
            (None, _) => node.get(key),
        }
    })
}

struct Values<'a> {
    by_name: HashMap<&'a str, Value>,
    used: HashSet<&'a str>,
}

impl Values<'_> {
    /// A var that is the whole text keeps its type. `$$` is one `$`, and an unknown name stays as written.
    fn expand(&mut self, node: &mut Node) {
        let Some(text) = node.as_str().filter(|text| text.contains('$')) else { return };
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let Some((name, after)) = after.strip_prefix('(').and_then(|inside| inside.split_once(')')) else {
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let found = self.by_name.get_key_value(name).filter(|(_, value)| value.is_scalar() && !value.is_null());
            self.used.extend(found.map(|(name, _)| *name));
            match found {
                Some((_, value)) if text.len() == name.len() + "$()".len() => return node.value = value.clone(),
                Some((_, value)) => expanded.push_str(&value.to_string()),
                None => expanded.extend(["$(", name, ")"]),
            }
            rest = after;
        }
        node.value = (expanded + rest).into();
    }
}
