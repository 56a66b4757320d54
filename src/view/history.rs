//! The revisions of a release or a set that are kept.

use serde::Serialize;

use super::target::Target;
use crate::api::{Masked, RevisionStatus, TemplateReleaseSet};

/// Oldest first.
#[derive(Serialize)]
#[serde(untagged)]
pub enum History {
    Release(Vec<RevisionStatus>),
    Set(Vec<SetRevision>),
}

#[derive(Serialize)]
pub struct SetRevision {
    pub revision: i64,
    pub digest: String,
    /// Passed, Pending or Failed.
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Masked>,
}

pub fn of(target: &Target) -> History {
    match target {
        Target::Release(release) => {
            let newest_first = release.status.iter().flat_map(|status| &status.history);
            History::Release(newest_first.rev().cloned().collect())
        }
        Target::Set(set) => History::Set(of_set(set)),
    }
}

/// A set keeps the last revision that passed every wave, and the latest.
fn of_set(set: &TemplateReleaseSet) -> Vec<SetRevision> {
    let Some(status) = &set.status else { return Vec::new() };
    let mut revisions = Vec::new();
    if let Some((revision, digest)) = status.good_revision.zip(status.good_digest.clone()) {
        revisions.push(SetRevision { revision, digest, outcome: "Passed", cause: status.good_cause.clone() });
    }
    if let Some((revision, digest)) = status.revision.zip(status.digest.clone())
        && status.good_revision != Some(revision)
    {
        let outcome = if status.failures.is_empty() { "Pending" } else { "Failed" };
        revisions.push(SetRevision { revision, digest, outcome, cause: status.cause.clone() });
    }
    revisions
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::{release, revision, set};

    #[test]
    fn a_release_lists_its_revisions_oldest_first_and_a_restart_among_them() {
        let mut restart = revision(2, "abc");
        restart["occasion"] = "Restart".into();
        let target = Target::Release(release(json!({"status": {"history": [restart, revision(1, "abc")]}})).into());
        assert_eq!(json!(of(&target)), json!([revision(1, "abc"), restart]));
        assert_eq!(json!(of(&Target::Release(release(json!({})).into()))), json!([]));
    }

    #[test]
    fn a_set_lists_the_revision_that_passed_and_the_latest() {
        let row = |revision, digest, outcome| json!({"revision": revision, "digest": digest, "outcome": outcome});
        let failures = json!([{"namespace": "a", "reason": "Unhealthy", "message": ""}]);
        for (status, expected) in [
            (json!({}), json!([])),
            (json!({"revision": 1, "digest": "a"}), json!([row(1, "a", "Pending")])),
            (
                json!({"revision": 1, "digest": "a", "goodRevision": 1, "goodDigest": "a"}),
                json!([row(1, "a", "Passed")]),
            ),
            (
                json!({"revision": 3, "digest": "c", "goodRevision": 1, "goodDigest": "a", "failures": failures}),
                json!([row(1, "a", "Passed"), row(3, "c", "Failed")]),
            ),
        ] {
            assert_eq!(json!(of(&Target::Set(set(&status).into()))), expected, "{status}");
        }
    }
}
