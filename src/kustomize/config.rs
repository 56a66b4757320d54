//! Which fields each transformer touches: the defaults, and what `configurations` and `crds` add.

use std::collections::BTreeMap;

use super::field_spec::{self, FieldSpec};
use super::fields::Fields;
use super::gvk::Gvk;
use super::{defaults, output};
use crate::yaml::{Node, Result};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Prefix,
    Suffix,
    Namespace,
    CommonLabels,
    Labels,
    TemplateLabels,
    Annotations,
    Vars,
    Images,
    Replicas,
}

/// Each section's key in a configuration file, and its defaults.
type Definition = (Section, &'static str, fn() -> Vec<FieldSpec>);

const SECTIONS: [Definition; 10] = [
    (Section::Prefix, "namePrefix", || defaults::specs(defaults::NAME)),
    (Section::Suffix, "nameSuffix", || defaults::specs(defaults::NAME)),
    (Section::Namespace, "namespace", || defaults::specs(defaults::NAMESPACE)),
    (Section::CommonLabels, "commonLabels", defaults::common_labels),
    (Section::Labels, "labels", Vec::new),
    (Section::TemplateLabels, "templateLabels", || {
        defaults::specs(&[defaults::OWN_LABELS, defaults::TEMPLATE_LABELS].concat())
    }),
    (Section::Annotations, "commonAnnotations", || defaults::specs(defaults::ANNOTATIONS)),
    (Section::Vars, "varReference", defaults::var_fields),
    (Section::Images, "images", || defaults::specs(defaults::IMAGES)),
    (Section::Replicas, "replicas", || defaults::specs(defaults::REPLICAS)),
];

/// The extensions with which a property of a `crds` definition joins a section.
const CRD_EXTENSIONS: [(&str, Section); 3] = [
    ("x-kubernetes-annotation", Section::Annotations),
    ("x-kubernetes-label-selector", Section::CommonLabels),
    ("x-kubernetes-identity", Section::Prefix),
];

/// Holds only the additions, so that a build with many bases does not merge the defaults for each.
#[derive(Default)]
pub struct Config {
    added: BTreeMap<Section, Vec<FieldSpec>>,
    references: Vec<(Gvk, FieldSpec)>,
}

impl Config {
    pub fn specs(&self, section: Section) -> Result<Vec<FieldSpec>> {
        let mut specs: Vec<_> =
            SECTIONS.iter().filter(|(one, ..)| *one == section).flat_map(|(.., make)| make()).collect();
        let Some(added) = self.added.get(&section) else { return Ok(specs) };
        // In this order a spec for one kind comes before, and so displaces, a spec of the same path for all kinds.
        specs.extend(added.iter().cloned());
        specs.sort_by_cached_key(|spec| output::legacy_rank(&spec.gvk));
        let mut merged = Vec::new();
        field_spec::extend(&mut merged, specs)?;
        Ok(merged)
    }

    /// Each kind that is named, with a field that names it.
    pub fn references(&self) -> Vec<(Gvk, FieldSpec)> {
        let mut references = defaults::references();
        for reference in &self.references {
            add_new(&mut references, reference.clone());
        }
        references
    }

    pub fn absorb(&mut self, other: Self) {
        for (section, specs) in other.added {
            for spec in specs {
                self.add(section, spec);
            }
        }
        for reference in other.references {
            add_new(&mut self.references, reference);
        }
    }

    fn add(&mut self, section: Section, spec: FieldSpec) {
        add_new(self.added.entry(section).or_default(), spec);
    }

    /// Adds a file of `configurations`.
    pub fn read(&mut self, file: &Node) -> Result<()> {
        if file.is_null() {
            return Ok(());
        }
        let file = Fields::strict(file).only(&(SECTIONS.map(|(_, key, _)| key).join(" ") + " nameReference"))?;
        for (section, key, _) in SECTIONS {
            for spec in FieldSpec::read_list(file, key)? {
                self.add(section, spec);
            }
        }
        for entry in file.list("nameReference")? {
            let target = Gvk::read(entry.only("group version kind fieldSpecs")?)?;
            for spec in FieldSpec::read_list(entry, "fieldSpecs")? {
                add_new(&mut self.references, (target.clone(), spec));
            }
        }
        Ok(())
    }

    /// Adds a file of `crds`, which maps the names of Go types to their OpenAPI definitions.
    pub fn read_definitions(&mut self, definitions: &Node) {
        for name in definitions.entries().filter_map(|(name, _)| name.as_str()) {
            let has = |field| properties(definitions, name).is_some_and(|fields| fields.get(field).is_some());
            if ["apiVersion", "kind", "metadata"].into_iter().all(has) {
                let gvk = Gvk::new("", name.rsplit('.').next().unwrap_or(name));
                self.read_type(definitions, &gvk, &mut vec![name], &[]);
            }
        }
    }

    /// `types` are those that led to the field at `path`, its own last.
    fn read_type<'a>(&mut self, definitions: &'a Node, gvk: &Gvk, types: &mut Vec<&'a str>, path: &[&str]) {
        let fields = types.last().and_then(|name| properties(definitions, name));
        for (name, property) in fields.into_iter().flat_map(|fields| fields.entries()) {
            let path = [path, &[name.as_str().unwrap_or_default()]].concat();
            let spec = |path: &[&str]| FieldSpec::new(gvk.clone(), &path.join("/"), false);
            for (_, section) in CRD_EXTENSIONS.iter().filter(|(key, _)| property.get(key).is_some()) {
                self.add(*section, spec(&path));
            }
            let target = |part| property.str_at(&[&format!("x-kubernetes-object-ref-{part}")]);
            if let (Some(api_version), Some(kind)) = (target("api-version"), target("kind")) {
                let field = [&path[..], &[target("name-key").unwrap_or("name")]].concat();
                add_new(&mut self.references, (Gvk::new(api_version, kind), spec(&field)));
            }
            if let Some(inner) = property.str_at(&["$ref"]).filter(|inner| !types.contains(inner)) {
                types.push(inner);
                self.read_type(definitions, gvk, types, &path);
                types.pop();
            }
        }
    }
}

fn properties<'a>(definitions: &'a Node, name: &str) -> Option<&'a Node> {
    Some(Fields::lenient(definitions.get(name)?).get("schema")?.get("properties")?.node)
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
