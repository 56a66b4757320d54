//! The modules that `load("@ytt:NAME", "NAME")` gives.

mod assert;
mod encoding;
mod ip;
mod k8s;
mod library;
mod math;
mod overlay;
mod reference;
mod regexp;
mod structs;
mod toml;
mod url;

use starlark::values::list::AllocList;
use starlark::values::{Heap, Value};

use super::VERSION;
use super::overlay::Matcher;
use super::runtime::{Eval, Runtime};
use super::values::{Args, Builtin, Maps, Record, RecordKind, Replacement, expect, from_value};
use crate::yaml::{Diagnostic, Result, text};

/// Each function is named `module.function`.
const MODULES: [(&str, &[Builtin]); 19] = [
    ("assert", &assert::FUNCTIONS),
    ("base64", &encoding::BASE64),
    ("data", &[Builtin("data.list", list_files), Builtin("data.read", read_file)]),
    ("ip", &ip::FUNCTIONS),
    ("json", &encoding::JSON),
    ("library", &[Builtin("library.get", library::get)]),
    ("math", &math::FUNCTIONS),
    ("md5", &[Builtin("md5.sum", encoding::sum::<md5::Md5>)]),
    ("module", &[Builtin("module.make", structs::make_module)]),
    ("overlay", &overlay::FUNCTIONS),
    ("ref", &[Builtin("ref.to", reference::to)]),
    ("regexp", &regexp::FUNCTIONS),
    ("sha256", &[Builtin("sha256.sum", encoding::sum::<sha2::Sha256>)]),
    ("struct", &structs::FUNCTIONS),
    ("template", &[Builtin("template.replace", replace)]),
    ("toml", &toml::FUNCTIONS),
    ("url", &url::FUNCTIONS),
    ("version", &[Builtin("version.require_at_least", require_version)]),
    ("yaml", &encoding::YAML),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    MODULES.iter().map(|(name, _)| *name)
}

/// `scope` is the handle of the file that loads it.
pub fn load<'v>(eval: &mut Eval<'v, '_, '_>, scope: Value<'v>, name: &str) -> Result<Value<'v>> {
    let heap = eval.heap();
    let Some((_, functions)) = MODULES.iter().find(|(own, _)| *own == name) else {
        return Err(Diagnostic::error("ytt has no such module").suggest(name, names()));
    };
    let (bound, constants) = match name {
        "data" => {
            let values = &Runtime::of(eval).loader.scope(scope)?.instance.values;
            (vec![scope], vec![("values", from_value(values, Maps::Struct, heap))])
        }
        "ref" => {
            Runtime::of(eval).references.is_loaded.set(true);
            Default::default()
        }
        "library" => (vec![scope], Vec::new()),
        "math" => (Vec::new(), vec![("e", heap.alloc(std::f64::consts::E)), ("pi", heap.alloc(std::f64::consts::PI))]),
        "overlay" => (Vec::new(), vec![("all", heap.alloc_complex_no_freeze(Matcher::All))]),
        _ => Default::default(),
    };
    Ok(Record::alloc(heap, RecordKind::Module(name.into()), members(heap, functions, &bound).chain(constants)))
}

/// A name from `@trel:k8s`: one function, or `k8s` for all of them.
pub fn load_k8s<'v>(heap: Heap<'v>, name: &str) -> Result<Value<'v>> {
    let functions = || members(heap, &k8s::FUNCTIONS, &[]);
    if name == "k8s" {
        return Ok(Record::alloc(heap, RecordKind::Module(name.into()), functions()));
    }
    let found = functions().find(|(own, _)| *own == name).map(|(_, function)| function);
    found.ok_or_else(|| Diagnostic::error(format!("it has no `{name}`")).suggest(name, functions().map(|(own, _)| own)))
}

/// Functions as fields, each with `bound` as its first arguments.
fn members<'v>(
    heap: Heap<'v>,
    functions: &[Builtin],
    bound: &[Value<'v>],
) -> impl Iterator<Item = (&'static str, Value<'v>)> {
    functions.iter().map(move |function| {
        let name = function.0.rsplit('.').next().unwrap_or(function.0);
        (name, if bound.is_empty() { heap.alloc_simple(*function) } else { function.bound(heap, bound) })
    })
}

/// A method that gives a value known beforehand.
fn getter<'v>(heap: Heap<'v>, name: &'static str, value: Value<'v>) -> (&'static str, Value<'v>) {
    (name, Builtin(name, |_, args| Ok(args.exactly::<1>()?[0])).bound(heap, &[value]))
}

fn replace<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    Ok(eval.heap().alloc_complex_no_freeze(Replacement(args.exactly::<1>()?[0])))
}

fn list_files<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let (scope, path) = match args.positional[..] {
        [scope] => (scope, ""),
        [scope, path] => (scope, expect(path)?),
        _ => return Err(args.miscounted("at most 1")),
    };
    let loader = &Runtime::of(eval).loader;
    let scope = loader.scope(scope)?;
    Ok(eval.heap().alloc(AllocList(loader.files.list(&scope.root, scope.file.folder(), path)?)))
}

fn read_file<'v>(eval: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [scope, path] = args.exactly()?;
    let loader = &Runtime::of(eval).loader;
    let (_, file) = loader.scope(scope)?.find(eval, expect(path)?)?;
    loader.files.note_read(&file);
    Ok(eval.heap().alloc(text::from_bytes(&file.1.bytes).as_ref()))
}

fn require_version<'v>(_: &mut Eval<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let wanted: &str = args.one()?;
    let parse = |text| {
        semver::Version::parse(text).map_err(|_| Diagnostic::error(format!("`{text}` is not a version such as 0.40.0")))
    };
    if parse(wanted)? > parse(VERSION)? {
        return Err(Diagnostic::error(format!("this template needs ytt {wanted}, and trel follows ytt {VERSION}")));
    }
    Ok(Value::new_none())
}
