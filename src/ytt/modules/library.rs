//! `@ytt:library`: a private library as a value. Giving it data values makes a new one.

use std::sync::Arc;

use starlark::values::{Value, ValueLike};

use super::members;
use crate::yaml::{Diagnostic, Node, Result};
use crate::ytt::annotations::first_marked;
use crate::ytt::data_values::{Layer, Target};
use crate::ytt::library::Library;
use crate::ytt::lineage;
use crate::ytt::runtime::{self, Eval, Runtime};
use crate::ytt::values::{Args, Builtin, Fragment, Maps, Record, RecordKind, expect, from_value, to_node};

const SKIP_VALIDATION: &str = "dangerous_data_values_disable_validation";

/// The first argument of each is the library's handle.
const METHODS: [Builtin; 5] = [
    Builtin("library.eval", |eval, args| {
        let output = library(eval, args.exactly::<1>()?[0])?.evaluate(eval, Vec::new(), false)?;
        let documents = lineage::record(eval, output.before_overlays, output.documents);
        Ok(eval.heap().alloc_simple(Fragment::Documents(Arc::new(documents))))
    }),
    Builtin("library.data_values", |eval, args| {
        let instance = library(eval, args.exactly::<1>()?[0])?.instantiate(eval)?;
        Ok(from_value(&instance.values, Maps::Struct, eval.heap()))
    }),
    Builtin("library.export", |eval, args| {
        let [handle, name] = args.with_keywords(&["path"])?;
        library(eval, handle)?.export(eval, expect(name)?, args.option("path")?)
    }),
    Builtin("library.with_data_values", with_data_values),
    Builtin("library.with_data_values_schema", |eval, args| {
        let [handle, schema] = args.exactly()?;
        let mut library = Library::clone(&*library(eval, handle)?);
        library.schemas.extend(documents(eval, schema)?);
        Ok(as_value(eval, library))
    }),
];

pub fn get<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let keywords = ["alias", "ignore_unknown_comments", "implicit_map_key_overrides", "strict", SKIP_VALIDATION];
    let [scope, path] = args.with_keywords(&keywords)?;
    let path: &str = expect(path)?;
    let loader = &Runtime::of(eval).loader;
    let scope = loader.scope(scope)?;
    let mut settings = scope.instance.settings;
    settings.skip_validation |= args.flag(SKIP_VALIDATION)?;
    for (keyword, setting) in [
        ("ignore_unknown_comments", &mut settings.yaml.ignore_unknown_comments),
        ("implicit_map_key_overrides", &mut settings.yaml.implicit_map_key_overrides),
        ("strict", &mut settings.yaml.strict),
    ] {
        *setting = args.option(keyword)?.unwrap_or(*setting);
    }
    let library = Library {
        root: loader.files.find_library(&scope.root, scope.file.folder(), path, runtime::host(eval))?.into(),
        target: Target { path: path.into(), alias: args.option::<&str>("alias")?.unwrap_or_default().into() },
        settings,
        mail: scope.instance.mail.clone(),
        ..Library::default()
    };
    Ok(as_value(eval, library))
}

fn with_data_values<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [handle, values] = args.with_keywords(&["plain"])?;
    let is_plain = args.flag("plain")?;
    let mut library = Library::clone(&*library(eval, handle)?);
    for document in documents(eval, values)? {
        if let Some(annotated) = first_marked(&document).filter(|_| is_plain) {
            return Err(Diagnostic::error("with plain=True the values can have no annotations")
                .related(&annotated.origin, "annotated"));
        }
        library.layers.push(if is_plain { Layer::Plain(document) } else { Layer::Overlay(document) });
    }
    Ok(as_value(eval, library))
}

fn library(eval: &Eval<'_, '_, '_>, handle: Value<'_>) -> Result<Arc<Library>> {
    Runtime::of(eval).loader.library(handle)
}

fn as_value<'v>(eval: &Eval<'v, '_, '_>, library: Library) -> Value<'v> {
    let heap = eval.heap();
    let handle = heap.alloc(Runtime::of(eval).loader.add_library(library));
    Record::alloc(heap, RecordKind::Module("library".into()), members(heap, &METHODS, &[handle]))
}

fn documents(eval: &Eval<'_, '_, '_>, value: Value<'_>) -> Result<Vec<Node>> {
    match value.downcast_ref() {
        Some(Fragment::Documents(documents)) => Ok(documents.to_vec()),
        _ => Ok(vec![to_node(value, &runtime::call_site(eval))?]),
    }
}
