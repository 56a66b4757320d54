//! The state of one render, and how to run Starlark in it.
//!
//! Every file of a render runs on one heap that is never frozen or collected, and is dropped whole at the end.
//! So a function in an annotation stays callable for as long as the node that carries it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use allocative::Allocative;
use starlark::environment::Module;
use starlark::eval::Evaluator;
use starlark::syntax::{AstModule, Dialect};
use starlark::values::{NoSerialize, ProvidesStaticType, StarlarkValue, Trace, Value, ValueLike, starlark_value};

use super::compile::Template;
use super::files::Files;
use super::loader::Loader;
use super::values::debug_as_display;
use super::{Host, annotations, builtins, errors, references};
use crate::yaml::{Diagnostic, Identity, Origin, Result};

pub const MAX_CALL_DEPTH: usize = 1000;

pub type Eval<'v, 'a, 'e> = Evaluator<'v, 'a, 'e>;

#[derive(ProvidesStaticType, NoSerialize, Allocative, Trace)]
#[allocative(skip)]
pub struct Runtime<'v> {
    #[trace(unsafe_ignore)]
    pub annotations: annotations::Table<'v>,
    #[trace(unsafe_ignore)]
    pub loader: Loader<'v>,
    #[trace(unsafe_ignore)]
    pub references: references::Requests<'v>,
    /// Each time that documents were overlaid together, by its number.
    #[trace(unsafe_ignore)]
    pub batches: RefCell<Vec<Identity>>,
    /// Each dict that `@trel:k8s` returned as an edit, and the object that it is an edit of.
    #[trace(unsafe_ignore)]
    pub edits: RefCell<Vec<(Value<'v>, Value<'v>)>>,
    /// Compiled regular expressions, by their text.
    #[trace(unsafe_ignore)]
    pub patterns: RefCell<HashMap<String, Arc<regex::Regex>>>,
    /// The name of the file whose code is running.
    #[trace(unsafe_ignore)]
    running: RefCell<String>,
    /// By the number that serves as each one's file name in the interpreter.
    #[trace(unsafe_ignore)]
    templates: RefCell<Vec<Arc<Template>>>,
}

#[starlark_value(type = "runtime")]
impl<'v> StarlarkValue<'v> for Runtime<'v> {}

impl fmt::Display for Runtime<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("runtime")
    }
}

debug_as_display!(Runtime<'_>);

#[derive(ProvidesStaticType)]
struct Extra<'e>(&'e dyn Host);

impl<'v> Runtime<'v> {
    /// Runs `work` in a fresh interpreter.
    pub fn with<T>(
        files: Files,
        host: &dyn Host,
        work: impl for<'h> FnOnce(&mut Eval<'h, '_, '_>) -> Result<T>,
    ) -> Result<T> {
        Module::with_temp_heap(|module| {
            let runtime = Runtime {
                annotations: Default::default(),
                loader: Loader::new(files),
                references: Default::default(),
                batches: RefCell::default(),
                edits: RefCell::default(),
                patterns: RefCell::default(),
                running: RefCell::default(),
                templates: RefCell::default(),
            };
            module.set_extra_value(module.heap().alloc_complex_no_freeze(runtime));
            let extra = Extra(host);
            let mut eval = Evaluator::new(&module);
            eval.extra = Some(&extra);
            eval.disable_gc();
            eval.set_max_callstack_size(MAX_CALL_DEPTH).map_err(|error| Diagnostic::error(error.to_string()))?;
            work(&mut eval)
        })
    }

    pub fn of(eval: &Eval<'v, '_, '_>) -> &'v Self {
        let runtime = eval.module().extra_value().and_then(Value::downcast_ref);
        runtime.expect("every evaluator is made by Runtime::with")
    }

    pub fn template(&self, number: usize) -> Option<Arc<Template>> {
        self.templates.borrow().get(number).cloned()
    }
}

pub fn host<'e>(eval: &Eval<'_, '_, 'e>) -> &'e dyn Host {
    eval.extra.and_then(|extra| extra.downcast_ref::<Extra>()).expect("every evaluator is made by Runtime::with").0
}

/// Tells the host that `work` runs the code of this file.
pub fn within<'v, 'a, 'e, T>(
    eval: &mut Eval<'v, 'a, 'e>,
    file: &str,
    work: impl FnOnce(&mut Eval<'v, 'a, 'e>) -> T,
) -> T {
    let running = &Runtime::of(eval).running;
    let host = host(eval);
    let outer = running.replace(file.to_owned());
    host.running(file);
    let result = work(eval);
    host.running(&outer);
    running.replace(outer);
    result
}

/// The function that runs the template.
pub fn define<'v>(eval: &mut Eval<'v, '_, '_>, template: &Arc<Template>) -> Result<Value<'v>> {
    let runtime = Runtime::of(eval);
    let number = runtime.templates.borrow().len();
    runtime.templates.borrow_mut().push(template.clone());
    let dialect = Dialect { enable_keyword_only_arguments: true, ..Dialect::Standard };
    let defined = AstModule::parse(&number.to_string(), template.code.clone(), &dialect).and_then(|mut ast| {
        if template.code.contains('%') {
            ast.replace_binary_operators(&HashMap::from([("%".to_owned(), "__ytt_percent".to_owned())]));
        }
        eval.eval_module(ast, builtins::globals())
    });
    defined.map_err(|error| errors::traced(error, runtime))
}

pub fn call<'v>(eval: &mut Eval<'v, '_, '_>, function: Value<'v>, arguments: &[Value<'v>]) -> Result<Value<'v>> {
    eval.eval_function(function, arguments, &[]).map_err(|error| errors::traced(error, Runtime::of(eval)))
}

/// Where the built-in function that is running was called.
pub fn call_site(eval: &Eval<'_, '_, '_>) -> Origin {
    eval.call_stack_top_location().map(|span| errors::locate(&span, Runtime::of(eval))).unwrap_or_default()
}
