//! Remembers how a document was first written, through libraries and `overlay.apply`, so that references can follow it.

use starlark::values::ValueLike;

use super::annotations::Annotation;
use super::runtime::{Eval, Runtime};
use super::values::{Args, Fragment};
use crate::yaml::{Document, Identity, Node};

/// Not a name that a comment can spell.
const FIRST_WRITTEN: &str = " first written";

/// Takes the roots of documents that were overlaid together, noting on each what it was before, unless it has a note.
pub fn record(eval: &Eval<'_, '_, '_>, before: Vec<Document>, after: Vec<Document>) -> Vec<Node> {
    let runtime = Runtime::of(eval);
    let heap = eval.heap();
    let batch = heap.alloc(runtime.batches.borrow().len());
    runtime.batches.borrow_mut().push(Identity::fresh());
    let mut before: std::collections::HashMap<_, _> =
        before.into_iter().map(|document| (document.identity, document.root)).collect();
    let noted = after.into_iter().map(|Document { identity, mut root }| {
        let Some(old) = before.remove(&identity) else { return root };
        let note = runtime.annotations.of(&old).get(FIRST_WRITTEN).cloned().unwrap_or_else(|| {
            let args = Args::of(vec![heap.alloc_simple(Fragment::Value(old.value)), batch]);
            Annotation { name: FIRST_WRITTEN.into(), origin: old.origin, args }
        });
        let others = runtime.annotations.of(&root);
        root.mark = runtime
            .annotations
            .add(others.iter().filter(|own| own.name != FIRST_WRITTEN).cloned().chain([note]).collect());
        root
    });
    noted.collect()
}

/// The document as it was first written, and the batch in which it was first overlaid.
pub fn first_written(runtime: &Runtime<'_>, root: &Node) -> Option<(Node, Identity)> {
    let annotations = runtime.annotations.of(root);
    let note = annotations.get(FIRST_WRITTEN)?;
    let [old, batch] = note.args.positional[..] else { return None };
    let Fragment::Value(old) = old.downcast_ref()? else { return None };
    Some((Node::new(old.clone(), &note.origin), *runtime.batches.borrow().get(batch.unpack_i32()? as usize)?))
}
