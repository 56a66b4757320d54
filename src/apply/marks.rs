//! The label that trel puts on managed objects, and the annotations that users put on them.

/// On every managed object, so that watches can leave the rest out. It proves nothing: only the inventory does.
pub const MANAGED_LABEL: &str = "trel.dev/managed";

pub const PRUNE: &str = "trel.dev/prune";
pub const RECREATE: &str = "trel.dev/recreate";
pub const MOVE_TO: &str = "trel.dev/move-to";
pub const WAVE: &str = "trel.dev/wave";
/// Says which run of a hook an object is, so that an operator that restarts meanwhile does not start it again.
pub(super) const HOOK_RUN: &str = "trel.dev/hook-run";
