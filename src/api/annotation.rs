//! The annotations that users put on a release or a set.

pub const APPROVE: &str = "trel.dev/approve";
pub const RECONCILE: &str = "trel.dev/reconcile";
pub const PAUSE_DRIFT: &str = "trel.dev/pause-drift-until";
/// Each new value has the test hooks run.
pub const TEST: &str = "trel.dev/test";
/// With the value `true`, a release is deleted without its delete hooks.
pub const SKIP_DELETE_HOOKS: &str = "trel.dev/skip-delete-hooks";
/// `TO/FROM`, two revisions. It acts only while `FROM` is the current one, so a leftover annotation does nothing.
pub const ROLLBACK: &str = "trel.dev/rollback";

pub fn rollback(text: &str) -> Option<(u64, u64)> {
    let (to, from) = text.split_once('/')?;
    to.parse().ok().zip(from.parse().ok())
}
