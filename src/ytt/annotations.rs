//! Annotations such as `#@overlay/match by=...`, with their arguments evaluated.
//!
//! The tree knows nothing of Starlark values, so a node carries only a mark into this table.

use std::cell::RefCell;
use std::num::NonZeroU32;
use std::sync::Arc;

use smol_str::SmolStr;

use super::values::Args;
use crate::yaml::{Diagnostic, Mark, Node, Origin, Value};

#[derive(Clone)]
pub struct Annotation<'v> {
    pub name: SmolStr,
    pub origin: Origin,
    pub args: Args<'v>,
}

impl Annotation<'_> {
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.blame(Diagnostic::error(message))
    }

    pub fn blame(&self, error: Diagnostic) -> Diagnostic {
        if error.is_placed() { error } else { error.context(format_args!("@{}", self.name)).at(&self.origin) }
    }
}

/// The annotations of one node.
#[derive(Clone, Default)]
pub struct Annotations<'v>(Option<Arc<[Annotation<'v>]>>);

impl<'v> Annotations<'v> {
    pub fn iter(&self) -> impl Iterator<Item = &Annotation<'v>> {
        self.0.iter().flat_map(|annotations| annotations.iter())
    }

    pub fn get(&self, name: &str) -> Option<&Annotation<'v>> {
        self.iter().find(|annotation| annotation.name == name)
    }
}

#[derive(Default)]
pub struct Table<'v>(RefCell<Vec<Annotations<'v>>>);

impl<'v> Table<'v> {
    pub fn add(&self, annotations: Vec<Annotation<'v>>) -> Mark {
        if annotations.is_empty() {
            return None;
        }
        let mut table = self.0.borrow_mut();
        table.push(Annotations(Some(annotations.into())));
        NonZeroU32::new(table.len() as u32)
    }

    pub fn of(&self, node: &Node) -> Annotations<'v> {
        node.mark.and_then(|mark| self.0.borrow().get(mark.get() as usize - 1).cloned()).unwrap_or_default()
    }

    /// What `overlay.apply` returns is ordinary YAML, and must not act as an overlay again.
    pub fn forget_overlays(&self, node: &mut Node) {
        remark(node, &|marked| {
            self.add(self.of(marked).iter().filter(|it| !it.name.starts_with("overlay/")).cloned().collect())
        });
    }
}

/// The first node in the tree that has annotations.
pub fn first_marked(node: &Node) -> Option<&Node> {
    let mut children = node.items().iter().chain(node.entries().map(|(_, child)| child));
    node.mark.map(|_| node).or_else(|| children.find_map(first_marked))
}

pub fn strip(node: &mut Node) {
    remark(node, &|_| None);
}

/// Gives every marked node a new mark, copying no subtree that has none.
fn remark(node: &mut Node, new_mark: &dyn Fn(&Node) -> Mark) {
    let own = node.mark.and_then(|_| new_mark(node));
    node.mark = None;
    if first_marked(node).is_some() {
        match &mut node.value {
            Value::Seq(items) => Arc::make_mut(items).iter_mut().for_each(|item| remark(item, new_mark)),
            Value::Map(map) => Arc::make_mut(map).values_mut().for_each(|child| remark(child, new_mark)),
            _ => {}
        }
    }
    node.mark = own;
}
