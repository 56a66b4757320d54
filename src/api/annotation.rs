//! The annotations that users put on a release or a set.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub const APPROVE: &str = "trel.dev/approve";
pub const RECONCILE: &str = "trel.dev/reconcile";
pub const PAUSE_DRIFT: &str = "trel.dev/pause-drift-until";
/// Each new value has the test hooks run.
pub const TEST: &str = "trel.dev/test";
/// With the value `true`, a release is deleted without its delete hooks.
pub const SKIP_DELETE_HOOKS: &str = "trel.dev/skip-delete-hooks";
/// `TO/FROM`, two revisions. It acts only while `FROM` is the current one, so a leftover annotation does nothing.
pub const ROLLBACK: &str = "trel.dev/rollback";
/// `VALUE USER`: who has given one of the others that value. It is the client's own word.
pub const ASKED_BY: &str = "trel.dev/asked-by";

const MAX_USER_BYTES: usize = 70;

/// Who set the annotation of a request, as far as that is known.
pub fn asker<'a>(metadata: &'a ObjectMeta, request: &str) -> &'a str {
    let read = |name| metadata.annotations.as_ref()?.get(name);
    let user = || read(ASKED_BY)?.strip_prefix(read(request)?.as_str())?.strip_prefix(' ');
    user().map_or("someone", |user| &user[..user.floor_char_boundary(MAX_USER_BYTES)])
}

pub fn rollback(text: &str) -> Option<(u64, u64)> {
    let (to, from) = text.split_once('/')?;
    to.parse().ok().zip(from.parse().ok())
}
