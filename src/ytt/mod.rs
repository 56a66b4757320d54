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
mod library;
mod loader;
mod methods;
mod modules;
mod overlay;
mod runtime;
mod schema;
pub mod script;
mod values;

use smol_str::SmolStr;

use crate::yaml::{Diagnostic, Document, Node, Result};
pub use compile::YamlOptions;
pub use data_values::{DataValue, Layer};
use files::Files;
pub use files::{File, Kind};
use library::Library;
pub use library::Settings;
use runtime::{Eval, Runtime};

/// The version of ytt whose behaviour this is.
pub const VERSION: &str = "0.48.0";

#[derive(Default)]
pub struct Input {
    /// In order: it decides the order of the output and of overlays.
    pub files: Vec<File>,
    /// Laid in order over the data values that the files set.
    pub values: Vec<DataValue>,
    pub settings: Settings,
    /// The source or overlay that the files belong to.
    pub step: String,
}

/// What a render can ask of its caller.
pub trait Host {
    /// Takes a warning, or what a template prints.
    fn notify(&self, notice: Diagnostic);

    /// A file that a template names by a path above its root, such as `../shared/lib.star`.
    fn outside(&self, _path: &str) -> Result<Option<File>> {
        Ok(None)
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
    /// The documents as the templates wrote them, with the same identities.
    pub before_overlays: Vec<Document>,
    /// The path and result of each text template.
    pub texts: Vec<(SmolStr, String)>,
}

pub fn render(input: Input, host: &dyn Host) -> Result<Output> {
    with_root(input, host, |eval, root| root.evaluate(eval))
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
