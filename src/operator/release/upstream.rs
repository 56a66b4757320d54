//! Whether a release that another depends on lets that one go ahead. It is pure.

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Source, TemplateReleaseSpec, TemplateReleaseStatus};
use crate::fetch::Versions;

#[derive(Debug, PartialEq)]
pub enum Upstream {
    Ready,
    NotReady,
    /// It follows the same repository and ref, and was last at another version of it.
    Elsewhere {
        own: String,
        theirs: String,
    },
}

/// `spec` and `versions` are the dependant's.
pub fn judge_upstream(spec: &TemplateReleaseSpec, versions: &Versions, dependency: &Value) -> Upstream {
    let status = TemplateReleaseStatus::deserialize(&dependency["status"]).unwrap_or_default();
    let metadata = &dependency["metadata"];
    // A set's releases move with their waves, and not with the branch.
    if spec.pin.is_none() && dependency["spec"]["pin"].is_null() {
        let sources = Vec::<Source>::deserialize(&dependency["spec"]["sources"]).unwrap_or_default();
        for source in &spec.sources {
            let own = versions.iter().find(|(name, _)| *name == source.name);
            let same = sources.iter().filter(|other| followed(source).is_some() && followed(other) == followed(source));
            for checked in same.filter_map(|other| status.sources.iter().find(|checked| checked.name == other.name)) {
                if let Some((_, own)) = own.filter(|(_, own)| commit(own) != commit(&checked.revision)) {
                    return Upstream::Elsewhere { own: own.clone(), theirs: checked.revision.clone() };
                }
            }
        }
    }
    let is_current = status.observed_generation == metadata["generation"].as_i64();
    if is_current && status.conditions.is_true("Ready") && metadata["deletionTimestamp"].is_null() {
        Upstream::Ready
    } else {
        Upstream::NotReady
    }
}

fn commit(revision: &str) -> &str {
    revision.rsplit('@').next().unwrap_or_default()
}

/// The repository and the ref, if the source has one that moves.
fn followed(source: &Source) -> Option<(String, [Option<&str>; 4])> {
    let address = |url: &str| url.trim_end_matches('/').trim_end_matches(".git").to_lowercase();
    if let Some(git) = source.git.as_ref().filter(|git| git.commit.is_none()) {
        return Some((address(&git.url), [&git.branch, &git.tag, &git.semver, &git.reference].map(Option::as_deref)));
    }
    if let Some(oci) = source.oci.as_ref().filter(|oci| oci.digest.is_none()) {
        return Some((address(&oci.url), [None, oci.tag.as_deref(), oci.semver.as_deref(), None]));
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_dependency_on_the_same_ref_must_have_checked_the_same_commit() {
        let source = |name, url, branch| json!({"name": name, "git": {"url": url, "branch": branch}});
        let spec =
            serde_json::from_value(json!({"sources": [source("app", "https://example.com/a", "main")]})).unwrap();
        let versions = vec![("app".to_owned(), "main@2".to_owned())];
        let behind = || Upstream::Elsewhere { own: "main@2".to_owned(), theirs: "main@1".to_owned() };
        for (url, branch, checked, ready, generation, expected) in [
            ("https://example.com/a.git", "main", "main@2", "True", 1, Upstream::Ready),
            ("https://example.com/a.git", "main", "main@1", "True", 1, behind()),
            ("https://example.com/a", "main", "main@2", "False", 1, Upstream::NotReady),
            ("https://example.com/a", "main", "main@2", "Unknown", 1, Upstream::NotReady),
            ("https://example.com/a", "main", "main@2", "True", 2, Upstream::NotReady),
            ("https://example.com/a", "stable", "stable@1", "True", 1, Upstream::Ready),
            ("https://example.com/b", "main", "main@1", "True", 1, Upstream::Ready),
        ] {
            let time = "2030-01-01T00:00:00Z";
            let condition =
                json!({"type": "Ready", "status": ready, "reason": "", "message": "", "lastTransitionTime": time});
            let dependency = json!({
                "metadata": {"generation": generation},
                "spec": {"sources": [source("db", url, branch)]},
                "status": {"observedGeneration": 1, "conditions": [condition], "sources": [{"name": "db", "revision": checked}]},
            });
            assert_eq!(judge_upstream(&spec, &versions, &dependency), expected, "{dependency}");
        }
    }
}
