//! Builds the YAML or text that a file or a function emits as it runs.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use allocative::Allocative;
use starlark::eval::{Arguments, Evaluator};
use starlark::values::{NoSerialize, ProvidesStaticType, StarlarkValue, Trace, Value, ValueLike, starlark_value};

use super::annotations::Annotation;
use super::compile::{Shape, Slot, Step, Template};
use super::errors;
use super::runtime::Runtime;
use super::values::{Args, Fragment, Replacement, debug_as_display, to_value, type_name};
use crate::yaml::{self, Diagnostic, Map, Node, Origin, Result, trace};

const OVERRIDE: &str = "yaml/map-key-override";

/// Called with a run's number it emits that run, and called with nothing it returns all that it emitted.
/// Called with a `template.replace` that stands as a statement, it replaces the node above.
#[derive(ProvidesStaticType, NoSerialize, Allocative, Trace)]
#[allocative(skip)]
pub struct Builder<'v> {
    #[trace(unsafe_ignore)]
    template: Arc<Template>,
    is_text: bool,
    overrides_keys: bool,
    #[trace(unsafe_ignore)]
    state: RefCell<State<'v>>,
}

#[derive(Default)]
struct State<'v> {
    /// The containers from the root to the one last added to.
    open: Vec<Open>,
    annotations: Vec<Annotation<'v>>,
    key: Option<yaml::Value>,
    text: String,
}

struct Open {
    container: usize,
    key: Option<yaml::Value>,
    /// Carries the origin and the mark until the children are complete.
    node: Node,
    children: Children,
}

enum Children {
    Items(Vec<Node>),
    Entries(Map),
}

impl Open {
    fn new(container: usize, shape: Shape, key: Option<yaml::Value>, node: Node) -> Self {
        let children = if shape == Shape::Map { Children::Entries(Map::new()) } else { Children::Items(Vec::new()) };
        Self { container, key, node, children }
    }

    fn add(&mut self, key: Option<yaml::Value>, node: Node) {
        match &mut self.children {
            Children::Items(items) => items.push(node),
            Children::Entries(map) => drop(map.insert(key.unwrap_or_default(), node)),
        }
    }

    /// Makes way for `key`. An overriding entry goes last, not where the earlier one was.
    fn claim(&mut self, key: Option<&yaml::Value>, origin: &Origin, may_override: impl Fn() -> bool) -> Result<()> {
        if let (Children::Entries(map), Some(key)) = (&mut self.children, key)
            && let Some(earlier) = map.shift_remove(key)
            && !may_override()
        {
            return Err(Diagnostic::error(format!("the key `{key}` is given twice"))
                .at(origin)
                .related(&earlier.origin, "first given here")
                .help(format!("to replace the first, annotate the second with #@{OVERRIDE}")));
        }
        Ok(())
    }

    fn close(self) -> (Option<yaml::Value>, Node) {
        let value = match self.children {
            Children::Items(mut items) => {
                items.shrink_to_fit();
                items.into()
            }
            Children::Entries(map) => map.into(),
        };
        (self.key, Node { value, ..self.node })
    }
}

impl<'v> State<'v> {
    fn close_above(&mut self, depth: usize) {
        while self.open.len() > depth + 1 {
            let Some((key, node)) = self.open.pop().map(Open::close) else { return };
            if let Some(parent) = self.open.last_mut() {
                parent.add(key, node);
            }
        }
    }

    /// Closes containers until the last one is where `slot` goes.
    fn enter(&mut self, template: &Template, slot: &Slot) -> Result<&mut Open> {
        let shape = template.containers[slot.parent].shape;
        if self.open.is_empty() {
            self.open.push(Open::new(slot.parent, shape, None, Node::default()));
        }
        // Code may have skipped the parent. Then the nearest ancestor that was emitted takes its children.
        let mut ancestors = std::iter::successors(Some(slot.parent), |&id| template.containers[id].parent);
        let depth = ancestors.find_map(|id| self.open.iter().rposition(|open| open.container == id)).unwrap_or(0);
        self.close_above(depth);
        self.open.last_mut().filter(|open| template.containers[open.container].shape == shape).ok_or_else(|| {
            Diagnostic::error("this node has no parent to go into")
                .at(&slot.origin)
                .help("a block that holds a node must hold all of its children: check where the `end` is")
        })
    }

    /// Removes the node emitted last, and says where it was.
    fn take_last(&mut self) -> Option<Slot> {
        let parent = self.open.last_mut()?;
        let last = match &mut parent.children {
            Children::Items(items) => items.pop(),
            Children::Entries(map) => map.pop().map(|(_, node)| node),
        };
        Some(Slot { parent: parent.container, key: None, origin: last?.origin })
    }

    fn finish(&mut self, template: &Template) -> Fragment {
        self.close_above(0);
        let Some(root) = self.open.pop() else { return Fragment::Value(yaml::Value::Null) };
        match (template.containers[root.container].shape, root.close().1.value) {
            (Shape::Documents, yaml::Value::Seq(documents)) => Fragment::Documents(documents),
            (_, value) => Fragment::Value(value),
        }
    }
}

impl<'v> Builder<'v> {
    pub fn new(template: Arc<Template>, is_text: bool, overrides_keys: bool) -> Self {
        Self { template, is_text, overrides_keys, state: RefCell::default() }
    }

    pub fn take_text(&self) -> String {
        std::mem::take(&mut self.state.borrow_mut().text)
    }

    pub fn take_documents(&self) -> Vec<Node> {
        match self.state.borrow_mut().finish(&self.template) {
            Fragment::Documents(documents) => Arc::unwrap_or_clone(documents),
            Fragment::Value(_) => Vec::new(),
        }
    }

    fn call(&self, args: &Arguments<'v, '_>, eval: &mut Evaluator<'v, '_, '_>) -> Result<Value<'v>> {
        let heap = eval.heap();
        let mut positional = args.positions(heap).map_err(errors::plain)?;
        let Some(run) = positional.next() else {
            return Ok(if self.is_text {
                heap.alloc(self.take_text())
            } else {
                heap.alloc_simple(self.state.borrow_mut().finish(&self.template))
            });
        };
        if let Some(replacement) = run.downcast_ref::<Replacement>() {
            let state = &mut *self.state.borrow_mut();
            let slot = state
                .take_last()
                .ok_or_else(|| Diagnostic::error("template.replace: there is no node above it to replace"))?;
            return self.splice(state, Runtime::of(eval), &slot, replacement.0).map(|()| Value::new_none());
        }
        let steps = run.unpack_i32().and_then(|run| self.template.runs.get(run as usize));
        let steps = steps.map_or(&[][..], Vec::as_slice);
        let argument = positional.next().unwrap_or_else(Value::new_none);
        let state = &mut *self.state.borrow_mut();
        let runtime = Runtime::of(eval);
        for (index, step) in steps.iter().enumerate() {
            match step {
                Step::Fixed(slot, value) => self.emit(state, runtime, slot, value.clone(), None)?,
                Step::Open(slot, id) => self.emit(state, runtime, slot, yaml::Value::Null, Some(*id))?,
                Step::Computed(slot) => {
                    let traced = traced(slot);
                    let slot = traced.as_ref().unwrap_or(slot);
                    match argument.downcast_ref::<Replacement>() {
                        Some(replacement) => self.splice(state, runtime, slot, replacement.0)?,
                        None => self.emit(state, runtime, slot, to_value(argument, &slot.origin)?, None)?,
                    }
                }
                Step::FromText(slot) => {
                    let text = std::mem::take(&mut state.text);
                    self.emit(state, runtime, traced(slot).as_ref().unwrap_or(slot), text.into(), None)?;
                }
                Step::KeyFromText => state.key = Some(std::mem::take(&mut state.text).into()),
                Step::Annotate(name, origin) => {
                    let mut args = if index + 1 == steps.len() { Args::new(args, heap)? } else { Args::default() };
                    args.positional.drain(..args.positional.len().min(1));
                    state.annotations.retain(|earlier| earlier.name != *name);
                    state.annotations.push(Annotation { name: name.clone(), origin: origin.clone(), args });
                }
                Step::Text(text) => state.text.push_str(text),
                Step::ComputedText => state.text.push_str(argument.unpack_str().ok_or_else(|| {
                    Diagnostic::error(format!("(@= @) needs a string, found {}", type_name(argument)))
                        .help("convert it with str(...)")
                })?),
            }
        }
        Ok(Value::new_none())
    }

    fn emit(
        &self,
        state: &mut State<'v>,
        runtime: &Runtime<'v>,
        slot: &Slot,
        value: yaml::Value,
        opens: Option<usize>,
    ) -> Result<()> {
        let annotations = std::mem::take(&mut state.annotations);
        let key = state.key.take().or_else(|| slot.key.clone());
        let parent = state.enter(&self.template, slot)?;
        let may_override = || self.overrides_keys || annotations.iter().any(|annotation| annotation.name == OVERRIDE);
        parent.claim(key.as_ref(), &slot.origin, may_override)?;
        let node = Node { mark: runtime.annotations.add(annotations), ..slot.node(value) };
        match opens {
            Some(id) => state.open.push(Open::new(id, self.template.containers[id].shape, key, node)),
            None => parent.add(key, node),
        }
        Ok(())
    }

    /// Puts the members of `template.replace`'s argument in place of the node.
    fn splice(&self, state: &mut State<'v>, runtime: &Runtime<'v>, slot: &Slot, members: Value<'v>) -> Result<()> {
        let is_annotated = std::mem::take(&mut state.annotations).iter().any(|annotation| annotation.name == OVERRIDE);
        state.key = None;
        let fragment = members.downcast_ref::<Fragment>();
        let shape = self.template.containers[slot.parent].shape;
        let value = match fragment {
            Some(Fragment::Documents(documents)) if shape == Shape::Documents => yaml::Value::Seq(documents.clone()),
            Some(Fragment::Value(yaml::Value::Null)) => return Ok(()),
            _ => to_value(members, &slot.origin)?,
        };
        let parent = state.enter(&self.template, slot)?;
        match (shape, &value) {
            (Shape::Map, yaml::Value::Map(entries)) => {
                for (key, node) in entries.iter() {
                    // A dict has no way to carry the annotation, so its keys always override.
                    let always = self.overrides_keys || is_annotated || fragment.is_none();
                    let may_override = || always || runtime.annotations.of(node).get(OVERRIDE).is_some();
                    parent.claim(Some(key), &slot.origin, may_override)?;
                    parent.add(Some(key.clone()), node.clone());
                }
            }
            (Shape::Seq | Shape::Documents, yaml::Value::Seq(items)) => {
                items.iter().for_each(|item| parent.add(None, item.clone()));
            }
            _ => {
                let (place, wanted) = match shape {
                    Shape::Map => ("a map entry", "a map"),
                    Shape::Seq => ("an array item", "an array"),
                    Shape::Documents => ("a document", "documents or a list"),
                };
                let found = value.type_name();
                return Err(Diagnostic::error(format!(
                    "template.replace: expected {wanted} in place of {place}, found {found}"
                )));
            }
        }
        Ok(())
    }
}

/// While a render is traced, each result of an expression gets an origin of its own.
fn traced(slot: &Slot) -> Option<Slot> {
    trace::computed(&slot.origin).map(|origin| Slot { parent: slot.parent, key: slot.key.clone(), origin })
}

#[starlark_value(type = "function")]
impl<'v> StarlarkValue<'v> for Builder<'v> {
    fn invoke(
        &self,
        _: Value<'v>,
        args: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        self.call(args, eval).map_err(errors::raise)
    }
}

impl fmt::Display for Builder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("__ytt_emit")
    }
}

debug_as_display!(Builder<'_>);
