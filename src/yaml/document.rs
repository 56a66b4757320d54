//! A top-level node that keeps one identity however it is edited or renamed.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Node;

/// Tells whether two documents are one object at two stages. Its number means nothing and is never output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity(u64);

impl Identity {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A clone is a snapshot of the same object. A copy that is a new object comes from [`Document::new`].
#[derive(Clone, Debug)]
pub struct Document {
    pub identity: Identity,
    pub root: Node,
}

impl Document {
    pub fn new(root: Node) -> Self {
        Self { identity: Identity::fresh(), root }
    }
}
