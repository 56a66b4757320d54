//! Runs a library, which the top folder is too: its schemas, its data values, its templates, then its overlays.

use std::sync::Arc;

use smol_str::SmolStr;
use starlark::values::Value;

use super::compile::YamlOptions;
use super::data_values::{self, DataValue, Layer, Routed, Target};
use super::files::{Kind, Numbered};
use super::loader::{self, Compiled, Exports};
use super::overlay::{self, Member};
use super::runtime::{self, Eval, Runtime};
use super::schema::{self, Type};
use super::{Output, annotations, lineage, references};
use crate::yaml::{self, Diagnostic, Document, Identity, Node, Origin, Result, text, trace};

const VALUES: &str = "data/values";
const SCHEMA: &str = "data/values-schema";

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub yaml: YamlOptions,
    pub skip_validation: bool,
}

/// A library with what its user has given it.
#[derive(Clone, Default)]
pub struct Library {
    pub root: SmolStr,
    pub target: Target,
    pub settings: Settings,
    /// From `with_data_values`, or for the top folder from outside.
    pub layers: Vec<Layer>,
    /// From `with_data_values_schema`.
    pub schemas: Vec<Node>,
    /// All that its user addressed to libraries, this one or others.
    pub mail: Vec<Routed>,
}

/// A library with its data values settled.
pub struct Instance {
    pub identity: Identity,
    pub values: Node,
    pub settings: Settings,
    /// For the libraries that it uses.
    pub mail: Vec<Routed>,
}

impl Instance {
    pub fn new(values: Node, settings: Settings, mail: Vec<Routed>) -> Arc<Self> {
        trace::values(&values);
        Arc::new(Self { identity: Identity::fresh(), values, settings, mail })
    }
}

/// A document and the file whose output it is part of.
struct Placed {
    path: SmolStr,
    document: Document,
}

impl Member for Placed {
    fn node(&self) -> &Node {
        &self.document.root
    }

    fn node_mut(&mut self) -> &mut Node {
        &mut self.document.root
    }

    fn beside(neighbour: Option<&Self>, node: Node) -> Self {
        Self {
            path: neighbour.map(|neighbour| neighbour.path.clone()).unwrap_or_default(),
            document: Document::new(node),
        }
    }
}

impl Library {
    pub fn root(values: Vec<DataValue>, settings: Settings) -> Result<Self> {
        let mut root = Self { settings, ..Self::default() };
        for DataValue { library, layer } in values {
            match library {
                Some(address) => root.mail.push(Routed::new(&address, layer, false)?.through_root()),
                None => root.layers.push(layer),
            }
        }
        Ok(root)
    }

    fn files<'v>(&self, eval: &Eval<'v, '_, '_>) -> Vec<Numbered> {
        Runtime::of(eval).loader.files.under(&self.root).cloned().collect()
    }

    /// Whether a file holds data values, and whether it holds a schema.
    fn role(&self, eval: &mut Eval<'_, '_, '_>, file: &Numbered) -> Result<(bool, bool)> {
        if file.1.kind != Kind::Yaml
            || memchr::memmem::find(&file.1.bytes, b"#@data/values").is_none() && str::from_utf8(&file.1.bytes).is_ok()
        {
            return Ok((false, false));
        }
        Ok(match *loader::compile(eval, file, self.settings.yaml)? {
            Compiled::Code { has_values, has_schema, .. } => (has_values, has_schema),
            Compiled::Documents(_) => (false, false),
        })
    }

    /// The documents that have `annotation`: this library's own, and those addressed to libraries inside it.
    fn annotated(
        &self,
        eval: &mut Eval<'_, '_, '_>,
        annotation: &str,
        mail: Vec<Routed>,
    ) -> Result<(Vec<Node>, Vec<Routed>)> {
        let instance = Instance::new(yaml::Value::empty_map().into(), self.settings, mail);
        let mut own = Vec::new();
        let mut routed = Vec::new();
        for file in self.files(eval) {
            let (has_values, has_schema) = self.role(eval, &file)?;
            if !if annotation == VALUES { has_values } else { has_schema } {
                continue;
            }
            for document in loader::run(eval, &instance, &self.root, &file)?.documents {
                let annotations = Runtime::of(eval).annotations.of(&document);
                match (annotations.get(annotation), annotations.get("library/ref")) {
                    (Some(kind), Some(address)) => routed.push(Routed::from_document(document, kind, address)?),
                    (Some(_), None) => own.push(document),
                    (None, _) if document.is_blank() => {}
                    (None, _) => {
                        return Err(Diagnostic::error(format!(
                            "a file with @{annotation} can hold no other kind of document"
                        ))
                        .at(&document.origin)
                        .help("move this one to a file of its own"));
                    }
                }
            }
        }
        Ok((own, routed))
    }

    /// This library's schema, and the schemas addressed to libraries inside it.
    pub fn schema<'v>(&self, eval: &mut Eval<'v, '_, '_>) -> Result<(Option<Type<'v>>, Vec<Routed>)> {
        let (mut documents, mut onward) = self.annotated(eval, SCHEMA, Vec::new())?;
        let delivery = data_values::deliver(&self.mail, &self.target, true);
        documents.extend(delivery.before.into_iter().map(Layer::into_node).chain(self.schemas.iter().cloned()));
        onward.extend(delivery.onward);
        let mut documents = documents.into_iter();
        let Some(mut merged) = documents.next() else { return Ok((None, onward)) };
        for document in documents {
            overlay::apply_to_document(eval, &mut merged, &document)?;
        }
        Ok((Some(Type::of_document(Runtime::of(eval), &merged)?), onward))
    }

    pub fn instantiate(&self, eval: &mut Eval<'_, '_, '_>) -> Result<Arc<Instance>> {
        let (schema, mut mail) = self.schema(eval)?;
        let (documents, onward) = self.annotated(eval, VALUES, mail.clone())?;
        let delivery = data_values::deliver(&self.mail, &self.target, false);
        mail.extend(onward.into_iter().chain(delivery.onward));
        let layers = documents.into_iter().map(Layer::Overlay).chain(delivery.before);
        let layers = layers.chain(self.layers.iter().cloned()).chain(delivery.after);
        let mut values = data_values::merge(eval, schema.as_ref(), layers)?;
        if !self.settings.skip_validation {
            schema::validate(eval, schema.as_ref(), &values)?;
        }
        annotations::strip(&mut values);
        Ok(Instance::new(values, self.settings, mail))
    }

    /// `given` are documents from an earlier step.
    pub fn evaluate(
        &self,
        eval: &mut Eval<'_, '_, '_>,
        given: Vec<Document>,
        overlays_are_optional: bool,
    ) -> Result<Output> {
        let instance = self.instantiate(eval)?;
        let mut output = Output::default();
        let mut by_file = Vec::new();
        for file in self.files(eval) {
            match file.1.kind {
                _ if self.role(eval, &file)? != (false, false) => {}
                Kind::Data => {}
                Kind::JsonManifest => by_file.push((file, None)),
                Kind::PlainText if file.1.is_output => {
                    output.texts.push((file.1.path.clone(), text::from_bytes(&file.1.bytes).into()))
                }
                Kind::Text if file.1.is_output => {
                    output.texts.push((file.1.path.clone(), loader::run(eval, &instance, &self.root, &file)?.text));
                }
                Kind::Yaml | Kind::PlainYaml if file.1.is_output => {
                    let documents = loader::run(eval, &instance, &self.root, &file)?.documents;
                    by_file.push((file, Some(documents)));
                }
                // A module that nothing loads still runs, so that its errors show.
                _ if file.1.is_module() => _ = Exports::of(eval, &instance, &self.root, &file)?,
                _ => {}
            }
        }
        // Marks from an earlier render would be taken for this one's annotations.
        let unmarked = |mut document: Document| {
            annotations::strip(&mut document.root);
            Placed { path: SmolStr::default(), document }
        };
        let mut placed = given.into_iter().map(unmarked).collect::<Vec<_>>();
        let mut overlays = Vec::new();
        let runtime = Runtime::of(eval);
        for (file, documents) in by_file {
            for root in documents.map_or_else(|| runtime.loader.files.unread_json_objects(&file), Ok)? {
                if let Some(definition) = runtime.annotations.of(&root).get(references::DEFINITION) {
                    runtime.references.define(runtime, definition, &root)?;
                } else if overlay::is_overlay(runtime, &root) {
                    overlays.push(root);
                } else if !root.is_blank() {
                    placed.push(Placed { path: file.1.path.clone(), document: Document::new(root) });
                }
            }
        }
        output.before_overlays = placed.iter().map(|placed| placed.document.clone()).collect();
        output.paths_before_overlays = placed.iter().map(|placed| placed.path.clone()).collect();
        // A library's documents are new objects once its user emits them.
        let report = |action, origin: &Origin, placed: &[Placed], is_first: bool| {
            let version = |Placed { document, .. }: &Placed| match lineage::first_written(runtime, &document.root) {
                Some((root, _)) if is_first => Document { root, ..*document },
                _ => document.clone(),
            };
            trace::step(action, origin, placed.iter().filter(|_| self.root.is_empty()).map(version));
        };
        report("template", &Origin::default(), &placed, true);
        report("library overlay", &Origin::default(), &placed, false);
        for right in &overlays {
            runtime::within(eval, right.origin.file().map_or("", |file| &file.name), |eval| -> Result<()> {
                if !overlays_are_optional || overlay::matches_any(eval, &placed, right)? {
                    overlay::apply_to_documents(eval, &mut placed, std::slice::from_ref(right))?;
                    report("ytt overlay", &right.origin, &placed, false);
                }
                Ok(())
            })?;
        }
        data_values::refuse_undelivered(&instance.mail)?;
        placed.retain(|placed| !placed.document.root.is_blank());
        (output.paths, output.documents) = placed.into_iter().map(|placed| (placed.path, placed.document)).unzip();
        Ok(output)
    }

    /// The one global of this name in the library's modules, or in the one at `path`.
    pub fn export<'v>(&self, eval: &mut Eval<'v, '_, '_>, name: &str, path: Option<&str>) -> Result<Value<'v>> {
        loader::refuse_private(name)?;
        let instance = self.instantiate(eval)?;
        let mut found = Vec::new();
        let mut known = Vec::new();
        for file in self.files(eval).iter().filter(|file| file.1.is_module()) {
            let own_path = &file.1.path[self.root.len()..];
            if path.is_none_or(|path| path == own_path) {
                let exports = Exports::of(eval, &instance, &self.root, file)?;
                found.extend(exports.get(eval, name).map(|value| (own_path.to_owned(), value)));
                known.extend(exports.names());
            }
        }
        match &found[..] {
            [(_, value)] => Ok(*value),
            [] => Err(Diagnostic::error(format!("the library exports no `{name}`")).suggest(name, known)),
            several => {
                let paths: Vec<_> = several.iter().map(|(path, _)| path.as_str()).collect();
                Err(Diagnostic::error(format!("`{name}` is in several files: {}", paths.join(", ")))
                    .help("choose one with path="))
            }
        }
    }
}
