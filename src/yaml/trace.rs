//! A record of how documents came to be, for `explain`.
//!
//! Every dialect reports its steps here. Reports cost nothing and do nothing unless [`record`] is running on this
//! thread, and no render ever reads them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::{Document, Identity, Map, Node, Origin, Path, Segment, SourceFile, Value};

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub struct Trace {
    /// Each document after each step that changed it.
    pub versions: HashMap<Identity, Vec<Version>>,
    /// Every access to a data value, in order.
    pub reads: Vec<Read>,
    /// By the file of the origin that [`computed`] gave out, the reads since the one before.
    computed: HashMap<*const SourceFile, (Origin, Range<usize>)>,
    /// The path of each map among the data values. Holding the map keeps its address from being used again.
    value_paths: HashMap<*const Map, (Arc<Map>, Path)>,
    stage: String,
    stage_start: usize,
    window_start: usize,
}

pub struct Version {
    pub step: Rc<Step>,
    pub root: Node,
}

pub struct Step {
    /// The source or overlay, or the pass of the pipeline.
    pub stage: String,
    /// What it did, if the stage does several things.
    pub action: String,
    pub origin: Origin,
    /// The reads of its stage so far.
    pub reads: Range<usize>,
}

pub struct Read {
    pub path: Path,
    pub value: Node,
    /// Whether it is a variable of a substitution, which is known to have gone into its node.
    pub is_variable: bool,
}

impl Trace {
    /// If the node with this origin came from an expression, the reads that led up to it.
    pub fn window(&self, origin: &Origin) -> Option<Range<usize>> {
        self.computed.get(&Arc::as_ptr(origin.file()?)).map(|(_, window)| window.clone())
    }

    fn learn_paths(&mut self, node: &Node, path: &mut Path) {
        if let Value::Map(map) = &node.value
            && self.value_paths.insert(Arc::as_ptr(map), (map.clone(), path.clone())).is_some()
        {
            return;
        }
        let entries = node.entries().map(|(key, child)| (Segment::from(key), child));
        let items = node.items().iter().enumerate().map(|(index, item)| (Segment::Index(index), item));
        for (segment, child) in entries.chain(items) {
            path.0.push(segment);
            self.learn_paths(child, path);
            path.0.pop();
        }
    }
}

pub fn record<T>(work: impl FnOnce() -> T) -> (T, Trace) {
    TRACE.set(Some(Trace::default()));
    let result = work();
    (result, TRACE.take().unwrap_or_default())
}

fn report<T>(note: impl FnOnce(&mut Trace) -> T) -> Option<T> {
    TRACE.with_borrow_mut(|trace| trace.as_mut().map(note))
}

/// The steps that follow belong to this source, overlay or pass.
pub fn enter(stage: impl ToString) {
    report(|trace| {
        trace.stage = stage.to_string();
        trace.stage_start = trace.reads.len();
        trace.window_start = trace.reads.len();
    });
}

/// The documents as a step, written at `origin`, has left them.
pub fn step(action: &str, origin: &Origin, documents: impl Iterator<Item = Document>) {
    report(|trace| {
        let stage = trace.stage.clone();
        let reads = trace.stage_start..trace.reads.len();
        let step = Rc::new(Step { stage, action: action.to_owned(), origin: origin.clone(), reads });
        for Document { identity, root } in documents {
            let versions = trace.versions.entry(identity).or_default();
            if versions.last().is_none_or(|last| last.root != root) {
                versions.push(Version { step: step.clone(), root });
            }
        }
    });
}

/// These are data values, whose fields are worth noting when they are [`read`].
pub fn values(values: &Node) {
    report(|trace| trace.learn_paths(values, &mut Path::default()));
}

pub fn read(map: &Arc<Map>, key: &str) {
    report(|trace| {
        let ((_, parent), value) = (trace.value_paths.get(&Arc::as_ptr(map))?, map.get(key)?.clone());
        let path = Path(parent.0.iter().cloned().chain([Segment::Key(key.to_owned())]).collect());
        trace.reads.push(Read { path, value, is_variable: false });
        Some(())
    });
}

/// For a renderer that cannot be watched, and may have read any of these values.
pub fn read_all(values: &Node) {
    report(|trace| trace.reads.push(Read { path: Path::default(), value: values.clone(), is_variable: false }));
}

/// An expression has given a node. The origin returned tells that node from others of the same line, as in a loop.
pub fn computed(origin: &Origin) -> Option<Origin> {
    report(|trace| {
        let own = origin.excerpt()?;
        let window = std::mem::replace(&mut trace.window_start, trace.reads.len())..trace.reads.len();
        trace.computed.insert(Arc::as_ptr(own.file()?), (own.clone(), window));
        Some(own)
    })?
}

/// These variables went into the node at `origin`. It returns what [`computed`] does.
pub fn substituted<'a>(origin: &Origin, variables: impl Iterator<Item = (&'a str, &'a Node)>) -> Option<Origin> {
    report(|trace| {
        trace.window_start = trace.reads.len();
        for (name, value) in variables {
            let path = Path(vec![Segment::Key(name.to_owned())]);
            trace.reads.push(Read { path, value: value.clone(), is_variable: true });
        }
    })?;
    computed(origin)
}
