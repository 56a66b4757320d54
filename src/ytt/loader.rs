//! Compiles files once, runs them for a library instance, and serves `load`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use smol_str::SmolStr;
use starlark::values::dict::DictRef;
use starlark::values::{Value, ValueLike};

use super::builder::Builder;
use super::compile::{Template, YamlFile, YamlOptions};
use super::files::{File, Files, Kind, Numbered};
use super::library::{Instance, Library};
use super::runtime::{self, Eval, Runtime};
use super::values::{Args, Maps, expect, from_value};
use super::{modules, script};
use crate::yaml::{self, Diagnostic, Identity, Node, Result};

pub struct Loader<'v> {
    pub files: Files,
    compiled: RefCell<HashMap<(usize, YamlOptions), Arc<Compiled<'v>>>>,
    /// Generated code and built-in functions refer to these by their position.
    scopes: RefCell<Vec<Scope>>,
    libraries: RefCell<Vec<Arc<Library>>>,
    /// By instance, library root and file. `None` while the file is running.
    modules: RefCell<HashMap<(Identity, SmolStr, usize), Option<Value<'v>>>>,
}

pub enum Compiled<'v> {
    Documents(Vec<Node>),
    Code { template: Arc<Template>, function: Value<'v>, has_values: bool, has_schema: bool },
}

/// One run of one file.
#[derive(Clone)]
pub struct Scope {
    pub instance: Arc<Instance>,
    /// The folder that `/` means.
    pub root: SmolStr,
    pub file: Arc<File>,
    template: Arc<Template>,
}

#[derive(Default)]
pub struct Emitted<'v> {
    pub documents: Vec<Node>,
    pub text: String,
    /// A dict from each global name to a function that gives its value.
    globals: Option<Value<'v>>,
}

impl<'v> Loader<'v> {
    pub fn new(files: Files) -> Self {
        let (compiled, scopes, libraries, modules) = Default::default();
        Self { files, compiled, scopes, libraries, modules }
    }

    pub fn scope(&self, handle: Value<'_>) -> Result<Scope> {
        by_handle(&self.scopes.borrow(), handle)
    }

    pub fn library(&self, handle: Value<'_>) -> Result<Arc<Library>> {
        by_handle(&self.libraries.borrow(), handle)
    }

    pub fn add_library(&self, library: Library) -> usize {
        self.libraries.borrow_mut().push(Arc::new(library));
        self.libraries.borrow().len() - 1
    }
}

fn by_handle<T: Clone>(table: &[T], handle: Value<'_>) -> Result<T> {
    table
        .get(expect::<usize>(handle)?)
        .cloned()
        .ok_or_else(|| Diagnostic::error("names that start with `__ytt` are reserved"))
}

pub fn compile<'v>(
    eval: &mut Eval<'v, '_, '_>,
    Numbered(number, file): &Numbered,
    options: YamlOptions,
) -> Result<Arc<Compiled<'v>>> {
    let loader = &Runtime::of(eval).loader;
    if let Some(compiled) = loader.compiled.borrow().get(&(*number, options)) {
        return Ok(compiled.clone());
    }
    let source = loader.files.decode(file)?;
    let mut slips = Vec::new();
    let mut code = |template: Template, has_values, has_schema| -> Result<_> {
        let template = Arc::new(template);
        Ok(Compiled::Code {
            function: runtime::within(eval, &file.name, |eval| runtime::define(eval, &template))?,
            template,
            has_values,
            has_schema,
        })
    };
    let compiled = Arc::new(match file.kind {
        Kind::Yaml => match YamlFile::compile(source, options, file.is_module())? {
            YamlFile::Plain(documents) => Compiled::Documents(documents),
            YamlFile::Template { template, has_values, has_schema, warnings } => {
                slips = warnings;
                code(template, has_values, has_schema)?
            }
        },
        Kind::Text => code(Template::text(source, file.is_module())?, false, false)?,
        Kind::Starlark => code(Template::starlark(source)?, false, false)?,
        Kind::Expression => code(Template::expression(source, script::EXPRESSION, "values")?, false, false)?,
        _ => Compiled::Documents(yaml::read_with(&source, options.flavor())?),
    });
    slips.into_iter().for_each(|warning| runtime::host(eval).notify(warning));
    loader.compiled.borrow_mut().insert((*number, options), compiled.clone());
    Ok(compiled)
}

pub fn run<'v>(
    eval: &mut Eval<'v, '_, '_>,
    instance: &Arc<Instance>,
    root: &SmolStr,
    file: &Numbered,
) -> Result<Emitted<'v>> {
    match &*compile(eval, file, instance.settings.yaml)? {
        Compiled::Documents(documents) => Ok(Emitted { documents: documents.clone(), ..Emitted::default() }),
        Compiled::Code { template, function, .. } => {
            let scope = Scope {
                instance: instance.clone(),
                root: root.clone(),
                file: file.1.clone(),
                template: template.clone(),
            };
            let builder = scope.builder(eval, false);
            let scopes = &Runtime::of(eval).loader.scopes;
            let handle = eval.heap().alloc(scopes.borrow().len());
            scopes.borrow_mut().push(scope);
            let globals =
                Some(runtime::within(eval, &file.1.name, |eval| runtime::call(eval, *function, &[handle, builder]))?);
            let emitted =
                builder.downcast_ref::<Builder>().map(|builder| (builder.take_documents(), builder.take_text()));
            let (documents, text) = emitted.unwrap_or_default();
            Ok(Emitted { documents, text, globals })
        }
    }
}

impl Scope {
    fn builder<'v>(&self, eval: &Eval<'v, '_, '_>, is_text: bool) -> Value<'v> {
        let overrides_keys = self.instance.settings.yaml.implicit_map_key_overrides;
        eval.heap().alloc_complex_no_freeze(Builder::new(self.template.clone(), is_text, overrides_keys))
    }
}

/// The globals of a module, which runs once for each instance.
pub struct Exports<'v>(Value<'v>);

impl<'v> Exports<'v> {
    pub fn of(eval: &mut Eval<'v, '_, '_>, instance: &Arc<Instance>, root: &SmolStr, file: &Numbered) -> Result<Self> {
        let modules = &Runtime::of(eval).loader.modules;
        let key = (instance.identity, root.clone(), file.0);
        match modules.borrow().get(&key) {
            Some(Some(globals)) => return Ok(Self(*globals)),
            Some(None) => {
                return Err(Diagnostic::error(format!(
                    "`{}` loads itself, directly or through other files",
                    file.1.path
                )));
            }
            None => {}
        }
        modules.borrow_mut().insert(key.clone(), None);
        let emitted = run(eval, instance, root, file);
        modules.borrow_mut().remove(&key);
        let globals = emitted?.globals.unwrap_or_else(Value::new_none);
        modules.borrow_mut().insert(key, Some(globals));
        Ok(Self(globals))
    }

    pub fn get(&self, eval: &mut Eval<'v, '_, '_>, name: &str) -> Option<Value<'v>> {
        let getter = DictRef::from_value(self.0)?.get_str(name)?;
        eval.eval_function(getter, &[], &[]).ok()
    }

    pub fn names(&self) -> Vec<&'v str> {
        DictRef::from_value(self.0)
            .map(|globals| globals.keys().filter_map(Value::unpack_str).collect())
            .unwrap_or_default()
    }
}

pub fn refuse_private(name: &str) -> Result<()> {
    match name.starts_with('_') {
        true => Err(Diagnostic::error(format!("`{name}` is private, as is every name that starts with `_`"))),
        false => Ok(()),
    }
}

/// Starts a function's own output.
pub fn builder<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [scope, is_text] = args.exactly()?;
    Ok(Runtime::of(eval).loader.scope(scope)?.builder(eval, is_text.to_bool()))
}

/// One name of a `load` statement.
pub fn load<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [handle, module, name] = args.exactly()?;
    let (module, name): (&str, &str) = (expect(module)?, expect(name)?);
    load_name(eval, handle, module, name)
        .map_err(|error| if error.is_placed() { error } else { error.context(format_args!("cannot load {module}")) })
}

fn load_name<'v>(eval: &mut Eval<'v, '_, '_>, handle: Value<'v>, module: &str, name: &str) -> Result<Value<'v>> {
    let missing = |known: Vec<&str>| Diagnostic::error(format!("it has no `{name}`")).suggest(name, known);
    refuse_private(name)?;
    if let Some(built_in) = module.strip_prefix("@ytt:") {
        let value = modules::load(eval, handle, built_in)?;
        return if name == built_in {
            Ok(value)
        } else {
            Err(missing(Vec::new()).help(format!("load `{built_in}` from it")))
        };
    }
    if module == "@trel:k8s" {
        return modules::load_k8s(eval.heap(), name);
    }
    if module.starts_with("@trel:") {
        let names =
            runtime::host(eval).module(module)?.ok_or_else(|| Diagnostic::error("there is no such module here"))?;
        let value =
            names.get(name).ok_or_else(|| missing(names.entries().filter_map(|(key, _)| key.as_str()).collect()))?;
        return Ok(from_value(value, Maps::Struct, eval.heap()));
    }
    let loader = &Runtime::of(eval).loader;
    let scope = loader.scope(handle)?;
    let (root, file) = scope.find(eval, module)?;
    if !file.1.is_module() {
        return Err(Diagnostic::error("only .star, .lib.yml and .lib.txt files can be loaded")
            .help("use data.read for the content of any other file"));
    }
    let exports = Exports::of(eval, &scope.instance, &root, &file)?;
    exports.get(eval, name).ok_or_else(|| missing(exports.names()))
}

impl Scope {
    /// The file that `path` or `@library:path` means here, and the root of its library.
    pub fn find(&self, eval: &Eval<'_, '_, '_>, path: &str) -> Result<(SmolStr, Numbered)> {
        let files = &Runtime::of(eval).loader.files;
        let host = runtime::host(eval);
        match path.strip_prefix('@').and_then(|reference| reference.split_once(':')) {
            Some((library, path)) => {
                let root = files.find_library(&self.root, self.file.folder(), library, host)?;
                Ok((root.as_str().into(), files.find(&root, &root, path, host)?))
            }
            None => Ok((self.root.clone(), files.find(&self.root, self.file.folder(), path, host)?)),
        }
    }
}
