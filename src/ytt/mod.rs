//! The ytt dialect: YAML templates with Starlark in their comments, overlays and data values.
//!
//! [`compile`] turns a file into a Starlark function, [`builder`] collects the YAML that it emits, and
//! [`library`] runs a set of files in ytt's order: schemas, data values, templates, overlays.
//! Nothing here can reach a file, the network, the environment or a clock: all input arrives in [`Input`].

mod annotations;
mod builder;
mod builtins;
mod compile;
mod data_values;
mod errors;
mod files;
mod format;
#[cfg(fuzzing)]
pub mod fuzz;
mod library;
mod lineage;
mod loader;
mod methods;
mod modules;
mod overlay;
mod references;
mod runtime;
mod schema;
pub mod script;
mod values;

use std::collections::HashMap;

use smol_str::SmolStr;

use crate::yaml::{Diagnostic, Document, Identity, Node, Result};
pub use compile::YamlOptions;
pub use data_values::{DataValue, Layer};
use files::Files;
pub use files::{File, Kind};
use library::Library;
pub use library::Settings;
pub use references::{Reference, ReferenceType, resolve_references};
use runtime::{Eval, Runtime};

/// The version of ytt whose behaviour this is.
pub const VERSION: &str = "0.52.0";

#[derive(Default)]
pub struct Input {
    /// In order: it decides the order of the output and of overlays.
    pub files: Vec<File>,
    /// Laid in order over the data values that the files set.
    pub values: Vec<DataValue>,
    pub settings: Settings,
    /// The source or overlay that the files belong to.
    pub step: String,
    /// Documents that are already rendered. They come before those of the files, and overlays change them too.
    pub documents: Vec<Document>,
    /// Passes over an overlay document that matches nothing.
    pub overlays_are_optional: bool,
}

impl Input {
    /// For a step of a release, whose values act as `--data-values-file` does.
    pub fn new(files: Vec<File>, values: &Node, step: &str) -> Self {
        let values = Some(values).filter(|values| !values.is_blank()).cloned().map(DataValue::from);
        Self { files, values: values.into_iter().collect(), step: step.to_owned(), ..Self::default() }
    }
}

/// What a render can ask of its caller.
pub trait Host {
    /// Takes a warning, or what a template prints.
    fn notify(&self, notice: Diagnostic);

    /// Hears whose code runs now, or "" for nobody's.
    fn running(&self, _file: &str) {}

    /// A file that a template names and the input lacks, such as `../shared/lib.star`.
    fn file(&self, _path: &str) -> Result<Option<File>> {
        Ok(None)
    }

    /// How the user adds a file or a folder that the input lacks.
    fn how_to_add(&self, _path: &str) -> String {
        "a template can only use the files of its own input".to_owned()
    }

    /// Data to `load`, such as `@trel:release`, as a map from each name to its value.
    fn module(&self, _name: &str) -> Result<Option<Node>> {
        Ok(None)
    }
}

#[derive(Default)]
pub struct Output {
    pub documents: Vec<Document>,
    /// For each document, the path of the file that it belongs to.
    pub paths: Vec<SmolStr>,
    /// The same for the documents before the overlays, which may have left a file with none.
    pub paths_before_overlays: Vec<SmolStr>,
    /// The documents as the templates wrote them, with the same identities.
    pub before_overlays: Vec<Document>,
    /// For a document that a library or `overlay.apply` overlaid, those that were overlaid with it.
    pub batches: HashMap<Identity, Identity>,
    /// The path and result of each text template.
    pub texts: Vec<(SmolStr, String)>,
    /// What the tokens in the documents stand for.
    pub references: Vec<Reference>,
    pub reference_types: Vec<ReferenceType>,
    /// Whether a template loads `@ytt:ref` or declares a reference type.
    pub wants_references: bool,
}

impl Output {
    /// Documents that no overlay has changed.
    pub fn of(documents: Vec<Document>) -> Self {
        Self { before_overlays: documents.clone(), documents, ..Self::default() }
    }

    fn with_references(mut self, eval: &mut Eval<'_, '_, '_>) -> Result<Self> {
        let requests = &Runtime::of(eval).references;
        self.references = requests.take(eval, &self.before_overlays)?;
        self.reference_types = requests.types.take();
        self.wants_references = requests.is_loaded.get() || !self.reference_types.is_empty();
        Ok(self)
    }
}

pub fn render(mut input: Input, host: &dyn Host) -> Result<Output> {
    let documents = std::mem::take(&mut input.documents);
    let overlays_are_optional = input.overlays_are_optional;
    with_root(input, host, |eval, root| {
        let mut output = root.evaluate(eval, documents, overlays_are_optional)?;
        for document in &mut output.before_overlays {
            if let Some((root, batch)) = lineage::first_written(Runtime::of(eval), &document.root) {
                document.root = root;
                output.batches.insert(document.identity, batch);
            }
        }
        output.with_references(eval)
    })
}

/// For Starlark that has no release around it. What it prints goes nowhere.
pub struct Silent;

impl Host for Silent {
    fn notify(&self, _: Diagnostic) {}
}

/// The data values after all of their files and layers.
pub fn final_values(input: Input, host: &dyn Host) -> Result<Node> {
    with_root(input, host, |eval, root| Ok(root.instantiate(eval)?.values.clone()))
}

/// The schema of the data values, as an OpenAPI document.
pub fn openapi(input: Input, host: &dyn Host) -> Result<Node> {
    with_root(input, host, |eval, root| Ok(schema::openapi::document(root.schema(eval)?.0.as_ref())))
}

fn with_root<T>(
    input: Input,
    host: &dyn Host,
    work: impl for<'v> FnOnce(&mut Eval<'v, '_, '_>, Library) -> Result<T>,
) -> Result<T> {
    let root = Library::root(input.values, input.settings)?;
    Runtime::with(Files::new(input.files, input.step), host, |eval| work(eval, root))
}
