//! The course of a build: gather resources, generate, add components, transform; and once, at the top, finish.
//!
//! A base, a component and a plugin's configuration are builds of their own. All of that recursion is in this file, so
//! that no step has to call back into it.

use indexmap::IndexMap;

use super::build::Build;
use super::config::{Config, Section};
use super::fields::Fields;
use super::generate::{self, Behavior};
use super::kustomization::{self, Kustomization};
use super::options::Options;
use super::place::{FILE_NAMES, Place};
use super::provenance::Provenance;
use super::resource::{Resource, Resources};
use super::transform::{self, Affix, Namespace};
use super::vars::Vars;
use super::{defaults, field_spec, folded, images, names, output, patch, remote, schema, spelling};
use crate::files::Host;
use crate::yaml::{Diagnostic, Document, Node, Origin, Result};

/// An object with this annotation serves the build, and is left out of its result.
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

pub struct Output {
    pub documents: Vec<Document>,
    pub warnings: Vec<Diagnostic>,
    /// An error for each patch, image or replacement that matched nothing. kustomize itself lets these pass.
    pub unmatched: Vec<Diagnostic>,
    /// Whether helm has run.
    pub has_charts: bool,
}

/// Builds the kustomization in a folder, or at the address of a git repository.
pub fn build(location: &str, host: &dyn Host, options: &Options<'_>) -> Result<Output> {
    let mut build = Build::new(host, options);
    let resources = build.top(Place::top(location, host)?)?;
    Ok(build.into_output(resources))
}

/// Applies the generators and transformers of `kustomization`, whose paths start at `folder`, to documents.
///
/// They keep their identities, origins and order, generated ones come last, and references follow renames.
pub fn overlay(
    kustomization: &Node,
    documents: Vec<Document>,
    folder: &str,
    host: &dyn Host,
    options: &Options<'_>,
) -> Result<Output> {
    let mut build = Build::new(host, options);
    let mut layer = Layer::default();
    for document in documents {
        layer.resources.add(Resource::new(document)?)?;
    }
    let fields = kustomization::check_overlay(Fields::strict(kustomization))?;
    build.apply(fields, &Place::at(folder, host)?, &mut layer)?;
    let mut resources = build.finish(layer)?;
    resources.iter_mut().for_each(Resource::drop_empty_annotations);
    Ok(build.into_output(resources))
}

/// What a kustomization has gathered. A base starts a new one; a component works on its parent's.
#[derive(Default)]
struct Layer {
    resources: Resources,
    config: Config,
    vars: Vars,
}

impl Build<'_> {
    fn top(&mut self, place: Place) -> Result<Vec<Resource>> {
        let kustomization = self.first_kustomization(&place)?;
        let fields = kustomization.fields();
        self.provenance = Provenance::read(fields, &mut self.warnings)?;
        let mut layer = Layer::default();
        self.apply(fields, &place, &mut layer)?;

        let mut resources = self.finish(layer)?;
        resources.retain(|resource| resource.annotation(LOCAL_CONFIG).is_none_or(|value| value == "false"));
        output::sort(&mut resources, fields.get("sortOptions"), self.options.keeps_order)?;
        for resource in &mut resources {
            self.provenance.annotate(resource);
            resource.drop_empty_annotations();
            if let Some(annotations) = resource.root.at_mut(&["metadata", "annotations"]) {
                spelling::stringify(annotations);
            }
        }
        Ok(resources)
    }

    /// What waits until every name is final.
    fn finish(&mut self, Layer { mut resources, config, vars }: Layer) -> Result<Vec<Resource>> {
        resources.edit_all(|resource| if resource.needs_hash { generate::add_hash(resource) } else { Ok(()) })?;
        resources.report("hash suffix", &Origin::default());
        names::follow(&mut resources, config.references())?;
        resources.report("follows a rename", &Origin::default());
        if !vars.is_empty() {
            vars.expand(&mut resources, &config.specs(Section::Vars)?, &mut self.warnings)?;
            resources.report("vars", &Origin::default());
        }
        resources.check_unique()?;
        Ok(resources.into_vec())
    }

    fn into_output(self, resources: Vec<Resource>) -> Output {
        // A patch with many targets, or in a base with many users, warns once.
        let mut by_text = IndexMap::new();
        for warning in self.warnings {
            by_text.entry(warning.to_string()).or_insert(warning);
        }
        let documents = resources.into_iter().map(|Resource { identity, root, .. }| Document { identity, root });
        Output {
            documents: documents.collect(),
            warnings: by_text.into_values().collect(),
            unmatched: self.unmatched,
            has_charts: self.has_charts,
        }
    }

    fn apply(&mut self, fields: Fields<'_>, place: &Place, layer: &mut Layer) -> Result<()> {
        let mut place = place.clone();
        if let Some(namespace) = Some(fields.text("namespace")?).filter(|namespace| !namespace.is_empty()) {
            place.namespace = namespace.into();
        }
        self.choose_schema(fields, &place)?;
        for entry in [fields.list("resources")?, fields.list("bases")?].concat() {
            self.include(entry, &place, layer)?;
        }
        for path in fields.list("configurations")? {
            layer.config.read(&self.read_document(&place, path)?)?;
        }
        for path in fields.list("crds")? {
            layer.config.read_definitions(&self.read_document(&place, path)?);
        }
        layer.resources.report("resource", &Origin::default());
        self.run_generators(fields, &place, &mut layer.resources)?;
        layer.resources.report("generator", fields.origin());
        for entry in fields.list("components")? {
            let (inner, component) = self.enter(entry, &place)?;
            if !component.is_component {
                return Err(entry.error("this is a Kustomization, not a Component").help("list it under `resources`"));
            }
            self.apply(component.fields(), &inner, layer)?;
        }
        self.run_transformers(fields, &place, layer).map_err(|error| error.at(fields.origin()))?;
        let transformers = self.configurations(fields, "transformers", &place)?;
        self.run_transformer_plugins(transformers, &place, &mut layer.resources)?;
        let validators = self.configurations(fields, "validators", &place)?;
        self.run_validators(validators, fields.origin(), &place, &mut layer.resources)?;
        fields.list("vars")?.into_iter().try_for_each(|var| layer.vars.declare(var, &layer.resources))
    }

    fn choose_schema(&mut self, fields: Fields<'_>, place: &Place) -> Result<()> {
        let Some(openapi) = fields.get("openapi") else { return Ok(()) };
        let document = match (openapi.get("path"), openapi.text("version")?.as_str()) {
            (None, "") => return Ok(()),
            (None, schema::VERSION) => None,
            (None, _) => return Err(openapi.error(format!("the only built-in OpenAPI version is {}", schema::VERSION))),
            (Some(path), "") => Some(self.read_document(place, path)?),
            (Some(_), _) => return Err(openapi.error("`openapi` takes a `path` or a `version`, not both")),
        };
        self.schema.choose(document);
        Ok(())
    }

    fn enter(&self, entry: Fields<'_>, place: &Place) -> Result<(Place, Kustomization)> {
        let inner = place.enter(&entry.as_text()?, self.host).map_err(|error| error.at(entry.origin()))?;
        let kustomization = self.kustomization(&inner).map_err(|error| error.at(entry.origin()))?;
        Ok((inner, kustomization))
    }

    /// An entry of `resources`: a file, or a base.
    fn include(&mut self, entry: Fields<'_>, place: &Place, layer: &mut Layer) -> Result<()> {
        let path = entry.as_text()?;
        let included_here = |error: Diagnostic| error.related(entry.origin(), "included here");
        let found = place.locate(&path, self.host).map_err(|error| error.at(entry.origin()))?;
        if found.map_or_else(|| remote::is_web_file(&path), |found| !found.is_folder) {
            let source = self.provenance.file(place, &path);
            let mut resources = Resource::read(self.read(place, entry)?)?;
            for resource in &mut resources {
                if self.options.is_flux {
                    folded::refold(&mut resource.root);
                }
                self.schema.notice(&resource.id.gvk);
            }
            let add = |resource| layer.resources.add(Resource { source: source.clone(), ..resource });
            return resources.into_iter().try_for_each(add).map_err(included_here);
        }
        let (inner, base) = self.enter(entry, place)?;
        if base.is_component {
            return Err(entry.error("this is a Component, not a base").help("list it under `components`"));
        }
        let mut own = Layer::default();
        self.apply(base.fields(), &inner, &mut own)?;
        own.resources.into_vec().into_iter().try_for_each(|one| layer.resources.add(one)).map_err(included_here)?;
        layer.config.absorb(own.config);
        layer.vars.absorb(own.vars).map_err(included_here)
    }

    /// The plugins under `key`. Each entry is a document, a file of them, or a kustomization that builds them.
    fn configurations(&mut self, fields: Fields<'_>, key: &str, place: &Place) -> Result<Vec<Resource>> {
        let mut layer = Layer::default();
        let mut paths = Vec::new();
        for entry in fields.list(key)? {
            if !patch::is_inline(&entry.as_text()?) {
                paths.push(entry);
                continue;
            }
            for resource in Resource::read(self.inline(entry)?)? {
                layer.resources.add(Resource { source: self.provenance.file(place, FILE_NAMES[0]), ..resource })?;
            }
        }
        for entry in paths {
            self.include(entry, place, &mut layer)?;
        }
        Ok(layer.resources.into_vec())
    }

    fn run_generators(&mut self, fields: Fields<'_>, place: &Place, resources: &mut Resources) -> Result<()> {
        for (key, kind) in [("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")] {
            for entry in fields.list(key)? {
                let mut generated = self.generate(kind, entry, fields.get("generatorOptions"), place)?;
                generated.source = self.provenance.built_in(place, &format!("{kind}Generator"));
                generate::absorb(resources, generated, Behavior::named(&entry.text("behavior")?))?;
            }
        }
        for entry in [fields.list("helmCharts")?, fields.list("helmChartInflationGenerator")?].concat() {
            let source = self.provenance.built_in(place, "HelmChartInflationGenerator");
            for resource in self.chart(entry, fields.get("helmGlobals"), place)? {
                resources.add(Resource { source: source.clone(), ..resource })?;
            }
        }
        let generators = self.configurations(fields, "generators", place)?;
        self.run_generator_plugins(generators, place, resources)
    }

    /// The transformers that have fields of their own, in kustomize's order.
    fn run_transformers(&mut self, fields: Fields<'_>, place: &Place, layer: &mut Layer) -> Result<()> {
        let Layer { resources, config, .. } = layer;
        let provenance = self.provenance;
        let ran = |kind: &str, field: Option<Fields<'_>>, resources: &mut Resources| {
            resources.report(kind, field.unwrap_or(fields).origin());
            provenance.record(resources, provenance.built_in(place, kind))
        };

        let entries = fields.list("patchesStrategicMerge")?;
        if !entries.is_empty() {
            self.merge_patches(&entries, place, resources)?;
            ran("PatchStrategicMergeTransformer", fields.get("patchesStrategicMerge"), resources)?;
        }
        for entry in fields.list("patches")? {
            self.patch(entry, place, resources, false)?;
            ran("PatchTransformer", Some(entry), resources)?;
        }
        if let Some(field) = fields.get("namespace").filter(|field| field.node.as_str() != Some("")) {
            let name = Node::new(field.as_text()?, field.origin());
            let specs = config.specs(Section::Namespace)?;
            Namespace { name, specs, is_unset_only: false, subjects: Default::default() }
                .apply(resources, &self.schema)?;
            ran("NamespaceTransformer", Some(field), resources)?;
        }
        for (key, affix, section, kind) in [
            ("namePrefix", Affix::Prefix, Section::Prefix, "PrefixTransformer"),
            ("nameSuffix", Affix::Suffix, Section::Suffix, "SuffixTransformer"),
        ] {
            let text = fields.text(key)?;
            if !text.is_empty() {
                transform::affix(resources, affix, &text, &config.specs(section)?)?;
                ran(kind, fields.get(key), resources)?;
            }
        }
        let labels = fields.list("labels")?;
        for entry in &labels {
            let specs = label_specs(*entry, config).map_err(|error| error.at(entry.origin()))?;
            transform::set_pairs(resources, &entry.pairs("pairs")?, &specs)?;
            ran("LabelTransformer", Some(*entry), resources)?;
        }
        for (key, section, kind, runs_anyway) in [
            ("commonLabels", Section::CommonLabels, "LabelTransformer", !labels.is_empty()),
            ("commonAnnotations", Section::Annotations, "AnnotationsTransformer", false),
        ] {
            let pairs = fields.pairs(key)?;
            if !pairs.is_empty() || runs_anyway {
                transform::set_pairs(resources, &pairs, &config.specs(section)?)?;
                ran(kind, fields.get(key), resources)?;
            }
        }
        for entry in fields.list("patchesJson6902")? {
            self.patch(entry, place, resources, true)?;
            ran("PatchJson6902Transformer", Some(entry), resources)?;
        }
        for entry in fields.list("replicas")? {
            transform::replicas(resources, entry, &config.specs(Section::Replicas)?)?;
            ran("ReplicaCountTransformer", Some(entry), resources)?;
        }
        let entries = [fields.list("images")?, fields.list("imageTags")?].concat();
        if !entries.is_empty() {
            images::apply(resources, &entries, &config.specs(Section::Images)?, &mut self.unmatched)?;
            entries.iter().try_for_each(|_| ran("ImageTagTransformer", fields.get("images"), resources))?;
        }
        if !fields.list("replacements")?.is_empty() {
            self.replacements(fields, place, resources)?;
            ran("ReplacementTransformer", fields.get("replacements"), resources)?;
        }
        Ok(())
    }
}

/// The fields that an entry of `labels` is for.
fn label_specs(entry: Fields<'_>, config: &Config) -> Result<Vec<field_spec::FieldSpec>> {
    entry.only("pairs includeSelectors includeTemplates fields")?;
    let mut specs = field_spec::FieldSpec::read_list(entry, "fields")?;
    field_spec::extend(&mut specs, config.specs(Section::Labels)?)?;
    let more = match (entry.flag("includeSelectors")?, entry.flag("includeTemplates")?) {
        (true, _) => config.specs(Section::CommonLabels)?,
        (false, true) => config.specs(Section::TemplateLabels)?,
        (false, false) => defaults::specs(defaults::OWN_LABELS),
    };
    field_spec::extend(&mut specs, more)?;
    Ok(specs)
}
