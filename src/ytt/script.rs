//! Runs Starlark that is not a template: overlays, conditions, policies, health rules and tests.
//!
//! It has the built-ins and modules of templates. Objects reach it as dicts, and values as a struct.

use std::collections::{HashMap, HashSet};

use starlark::values::Value;
use starlark::values::list::AllocList;

use super::files::{File, Files, Kind};
use super::library::{Instance, Settings};
use super::loader::Exports;
use super::runtime::{self, Eval, Runtime};
use super::values::{Maps, from_value, is_callable, sequence, to_node, type_name};
use super::{Host, Output, annotations};
use crate::yaml::{Diagnostic, Document, Node, Origin, Result, SourceFile};

/// The function that a file of [`Kind::Expression`] defines.
pub(super) const EXPRESSION: &str = "expression";

/// A file of Starlark that has run, so that its functions can be called.
pub struct Script<'s, 'v, 'a, 'e> {
    eval: &'s mut Eval<'v, 'a, 'e>,
    exports: Exports<'v>,
    source: std::sync::Arc<SourceFile>,
    values: Node,
}

/// Runs the first of `files`, which can load the others, with `values` as its data values.
pub fn with<T>(
    files: Vec<File>,
    step: &str,
    values: &Node,
    host: &dyn Host,
    work: impl FnOnce(&mut Script<'_, '_, '_, '_>) -> Result<T>,
) -> Result<T> {
    Runtime::with(Files::new(files, step.to_owned()), host, |eval| {
        let files = &Runtime::of(eval).loader.files;
        let main = files.first().ok_or_else(|| Diagnostic::error("there is no script"))?;
        let instance = Instance::new(values.clone(), Settings::default(), Vec::new());
        let exports = Exports::of(eval, &instance, &"".into(), main)?;
        let source = files.decode(&main.1)?;
        let values = values.clone();
        runtime::within(eval, &main.1.name, |eval| work(&mut Script { source, eval, exports, values }))
    })
}

/// Starlark that is given as text, under the name that messages show.
pub fn inline(name: &str, text: &str) -> File {
    File::new("inline.star", name, text.as_bytes())
}

/// Whether an expression such as `values.env == "prod"` is true.
pub fn holds(name: &str, expression: &str, values: &Node, host: &dyn Host) -> Result<bool> {
    with(vec![File { kind: Kind::Expression, ..inline(name, expression) }], name, values, host, |script| {
        let (function, origin) = script.function(EXPRESSION)?;
        let values = from_value(values, Maps::Struct, script.eval.heap());
        let result = runtime::call(script.eval, function, &[values])?;
        result.unpack_bool().ok_or_else(|| {
            Diagnostic::error(format!("a condition must be True or False, found {}", type_name(result))).at(&origin)
        })
    })
}

impl<'v> Script<'_, 'v, '_, '_> {
    /// The global names, in alphabetical order.
    pub fn names(&self) -> Vec<String> {
        self.exports.names().into_iter().map(str::to_owned).collect()
    }

    /// The function, and where it is defined.
    fn function(&mut self, name: &str) -> Result<(Value<'v>, Origin)> {
        let origin =
            Origin::at_offset(&self.source, self.source.text.find(&format!("def {name}(")).unwrap_or_default());
        match self.exports.get(self.eval, name).filter(|function| is_callable(*function)) {
            Some(function) => Ok((function, origin)),
            None => Err(Diagnostic::error(format!("the script must define a function `{name}`"))
                .at(&origin)
                .suggest(name, self.exports.names())),
        }
    }

    pub fn call(&mut self, name: &str, arguments: &[&Node]) -> Result<Node> {
        let (function, origin) = self.function(name)?;
        let arguments: Vec<_> = arguments.iter().map(|node| from_value(node, Maps::Dict, self.eval.heap())).collect();
        runtime::call(self.eval, function, &arguments)
            .and_then(|result| to_node(result, &origin))
            .map_err(|error| error.at(&origin))
    }

    /// Calls `transform(objects, values)`. A dict that comes back is the same object, and a copy is a new one.
    pub fn transform(&mut self, before: Vec<Document>) -> Result<Output> {
        let (function, origin) = self.function("transform")?;
        let heap = self.eval.heap();
        let objects: Vec<_> = before.iter().map(|document| from_value(&document.root, Maps::Dict, heap)).collect();
        let mut unclaimed: HashMap<_, _> = objects.iter().map(|object| object.identity()).zip(&before).collect();
        let arguments = [heap.alloc(AllocList(objects)), from_value(&self.values, Maps::Struct, heap)];
        let result = runtime::call(self.eval, function, &arguments).map_err(|error| error.at(&origin))?;
        let objects = sequence(result).ok_or_else(|| {
            Diagnostic::error(format!("transform must return a list of objects, found {}", type_name(result)))
                .at(&origin)
        })?;
        // Where both a dict and an edit of it come back, the dict is the object and the edit a copy.
        let direct: Vec<_> = objects.iter().map(|object| unclaimed.remove(&object.identity())).collect();
        let edits = Runtime::of(self.eval).edits.take();
        let edit_of: HashMap<_, _> =
            edits.iter().map(|(edit, original)| (edit.identity(), original.identity())).collect();
        let mut documents = Vec::with_capacity(objects.len());
        for (object, direct) in objects.iter().zip(direct) {
            let mut root = to_node(*object, &origin).map_err(|error| error.at(&origin))?;
            annotations::strip(&mut root);
            let mut originals = std::iter::successors(Some(object.identity()), |edit| edit_of.get(edit).copied());
            documents.push(match direct.or_else(|| originals.find_map(|original| unclaimed.remove(&original))) {
                Some(earlier) => {
                    root.keep_origins(&earlier.root);
                    Document { identity: earlier.identity, root }
                }
                None => Document::new(root),
            });
        }
        let is_known: HashSet<_> = before.iter().map(|document| document.identity).collect();
        let added: Vec<_> =
            documents.iter().filter(|document| !is_known.contains(&document.identity)).cloned().collect();
        Output { documents, before_overlays: [before, added].concat(), ..Output::default() }.with_references(self.eval)
    }
}
