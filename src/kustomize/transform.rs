//! The transformers that set one thing in many objects: namespace, prefix and suffix, labels, annotations, replicas.

use smol_str::{SmolStr, format_smolstr};

use super::field_spec::FieldSpec;
use super::fields::Fields;
use super::gvk::Gvk;
use super::place::Place;
use super::resource::{Resource, Resources};
use super::schema::Schema;
use super::select::Selector;
use super::spelling;
use crate::files;
use crate::yaml::{Diagnostic, Node, Result};

/// The group, where it matters, and the kind of objects whose names mean something to the API server.
const FIXED_NAMES: [(&str, &str); 3] =
    [("", "CustomResourceDefinition"), ("apiregistration.k8s.io", "APIService"), ("", "Namespace")];

/// The text of a field that must hold a scalar. One that was just created has none.
pub fn scalar(field: &Node) -> Result<SmolStr> {
    if !field.is_scalar() {
        return Err(Diagnostic::error(format!("expected text, found the type {}", field.type_name())).at(&field.origin));
    }
    Ok(if field.is_null() { SmolStr::default() } else { spelling::text(field) })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Affix {
    Prefix,
    Suffix,
}

pub fn affix(resources: &mut Resources, which: Affix, text: &SmolStr, specs: &[FieldSpec]) -> Result<()> {
    resources.edit_all(|resource| {
        let Gvk { group, kind, .. } = &resource.first_id().gvk;
        if FIXED_NAMES.iter().any(|fixed| fixed.1 == kind && (fixed.0.is_empty() || fixed.0 == group)) {
            return Ok(());
        }
        for spec in specs {
            if spec.is(&["metadata", "name"]) && spec.gvk.selects(&resource.id.gvk) && !text.is_empty() {
                resource.remember_id();
                if which == Affix::Prefix { &mut resource.prefixes } else { &mut resource.suffixes }.push(text.clone());
            }
            spec.visit(resource, &mut |field| {
                let old = scalar(field)?;
                let (left, right) = if which == Affix::Prefix { (text, &old) } else { (&old, text) };
                field.value = format_smolstr!("{left}{right}").into();
                Ok(())
            })?;
        }
        Ok(())
    })
}

/// Sets labels or annotations.
pub fn set_pairs(resources: &mut Resources, pairs: &[(SmolStr, Node)], specs: &[FieldSpec]) -> Result<()> {
    let mut set = |field: &mut Node| {
        if !field.is_null() && field.as_map().is_none() {
            return Err(
                Diagnostic::error(format!("expected a map, found the type {}", field.type_name())).at(&field.origin)
            );
        }
        field.make_map().extend(pairs.iter().map(|(key, value)| (key.clone().into(), value.clone())));
        Ok(())
    };
    if pairs.is_empty() {
        return Ok(());
    }
    resources.edit_all(|resource| specs.iter().try_for_each(|spec| spec.visit(resource, &mut set)))
}

pub fn replicas(resources: &mut Resources, entry: Fields<'_>, specs: &[FieldSpec]) -> Result<()> {
    let name = entry.only("name count")?.required("name")?;
    let count = Node::new(entry.number("count")?, entry.origin());
    let is_scalable = |resource: &Resource| specs.iter().any(|spec| spec.gvk.selects(&resource.id.gvk));
    let found = resources.named(&name).filter(|(_, resource)| is_scalable(resource));
    let found: Vec<_> = found.map(|(index, _)| index).collect();
    if found.is_empty() {
        let names = resources.iter().filter(|(_, resource)| is_scalable(resource)).map(|(_, one)| &one.first_id().name);
        return Err(entry.error(format!("no object that has replicas is named `{name}`")).suggest(&name, names));
    }
    let mut set = |field: &mut Node| scalar(field).map(|_| *field = count.clone());
    found.into_iter().try_for_each(|index| {
        resources.edit(index, |resource| specs.iter().try_for_each(|spec| spec.visit(resource, &mut set)))
    })
}

/// Which subjects of a role binding move with it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Subjects {
    #[default]
    NamedDefault,
    ServiceAccounts,
    None,
}

pub struct Namespace {
    pub name: Node,
    pub specs: Vec<FieldSpec>,
    /// Leaves a namespace that is already set.
    pub is_unset_only: bool,
    pub subjects: Subjects,
}

impl Namespace {
    pub fn apply(&self, resources: &mut Resources, schema: &Schema) -> Result<()> {
        if self.name.as_str() == Some("") {
            return Ok(());
        }
        resources.edit_all(|resource| if resource.is_from_chart { Ok(()) } else { self.move_one(resource, schema) })?;
        resources.check_unique().map_err(|error| error.related(&self.name.origin, "both are moved to this namespace"))
    }

    fn set(&self, field: &mut Node) -> Result<()> {
        if scalar(field)?.is_empty() || !self.is_unset_only {
            *field = self.name.clone();
        }
        Ok(())
    }

    fn move_one(&self, resource: &mut Resource, schema: &Schema) -> Result<()> {
        resource.remember_id();
        let gvk = resource.id.gvk.clone();
        let origin = &self.name.origin;
        if !resource.id.is_cluster_scoped && !schema.declares_cluster_scoped(&gvk) {
            self.set(resource.root.entry("metadata", origin).entry("namespace", origin))?;
        }
        let is_binding = matches!(gvk.kind.as_str(), "RoleBinding" | "ClusterRoleBinding");
        let subjects = resource.root.get_mut("subjects").filter(|_| is_binding);
        for subject in subjects.and_then(|subjects| subjects.as_seq_mut()).into_iter().flatten() {
            let moves = match self.subjects {
                Subjects::NamedDefault => subject.str_at(&["name"]) == Some("default"),
                Subjects::ServiceAccounts => subject.str_at(&["kind"]) == Some("ServiceAccount"),
                Subjects::None => false,
            };
            if moves {
                self.set(subject.entry("namespace", origin))?;
            }
        }
        // These have been dealt with above, and a Namespace of another group is not one.
        let is_skipped = |spec: &&FieldSpec| {
            spec.is(&["metadata", "namespace"])
                || (is_binding && (spec.is(&["subjects"]) || spec.is(&["subjects", "namespace"])))
                || (spec.is(&["metadata", "name"]) && gvk.api_version() != "v1")
        };
        let mut specs = self.specs.iter().filter(|spec| spec.gvk.selects(&gvk) && !is_skipped(spec));
        specs.try_for_each(|spec| spec.visit(resource, &mut |field| self.set(field)))
    }
}

/// The ValueAddTransformer: sets fields to a value, by default the folder's name, or puts it into a file path.
pub fn add_value(resources: &mut Resources, config: Fields<'_>, place: &Place) -> Result<()> {
    let value = Some(config.text("value")?).filter(|value| !value.is_empty());
    let value = value.unwrap_or_else(|| files::name(&place.real).into());
    for target in config.list("targets")? {
        let path = target.required("fieldPath")?;
        let position = target.number("filePathPosition")?;
        let found = match target.get("selector") {
            Some(selector) => Selector::read(selector)?.for_patch(resources),
            None => resources.iter().map(|(index, _)| index).collect(),
        };
        let spec = FieldSpec::new(Gvk::default(), &path, true);
        let mut set = |field: &mut Node| {
            let old = scalar(field)?;
            let mut parts: Vec<_> = old.split('/').filter(|part| position > 0 && !part.is_empty()).collect();
            parts.insert(usize::try_from(position - 1).unwrap_or(0).min(parts.len()), &value);
            let root = if position > 0 && old.starts_with('/') { "/" } else { "" };
            *field = Node::new(format!("{root}{}", parts.join("/")), config.origin());
            Ok(())
        };
        for index in found {
            resources.edit(index, |resource| {
                let takes_none = resource.id.is_cluster_scoped && spec.is(&["metadata", "namespace"]);
                if takes_none { Ok(()) } else { spec.visit(resource, &mut set) }
            })?;
        }
    }
    Ok(())
}
