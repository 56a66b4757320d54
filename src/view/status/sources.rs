//! The version of each source that is deployed, beside the newest that was checked.

use serde::Serialize;

use crate::api::{SourceStatus, TemplateRelease};

#[derive(Serialize)]
pub struct SourceVersions {
    pub name: String,
    /// `None` for a source that the deployed revision lacks.
    pub deployed: Option<String>,
    /// Only if it is not the deployed one.
    pub checked: Option<String>,
}

pub fn compare(deployed: &[SourceStatus], checked: &[SourceStatus]) -> Vec<SourceVersions> {
    let mut all = Vec::new();
    for SourceStatus { name, revision } in deployed {
        let newer = checked.iter().find(|other| other.name == *name && other.revision != *revision);
        let checked = newer.map(|newer| newer.revision.clone());
        all.push(SourceVersions { name: name.clone(), deployed: Some(revision.clone()), checked });
    }
    for SourceStatus { name, revision } in checked {
        if !deployed.iter().any(|other| other.name == *name) {
            all.push(SourceVersions { name: name.clone(), deployed: None, checked: Some(revision.clone()) });
        }
    }
    all
}

/// What the head of a set's rollout runs: of the releases on its `latest` digest, or else of all, the last to change.
pub fn deployed_in_set<'a>(releases: &'a [TemplateRelease], latest: Option<&str>) -> Option<&'a [SourceStatus]> {
    let revisions = releases.iter().filter_map(|release| {
        let is_updated = release.spec.pin.as_ref().map(|pin| pin.digest.as_str()) == latest;
        Some((is_updated, release.status.as_ref()?.history.first()?))
    });
    let (_, head) = revisions.max_by_key(|(is_updated, current)| (*is_updated, current.created.0))?;
    Some(&head.sources)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::{release, revision};
    use crate::view::target::deployed_sources;

    #[test]
    fn a_checked_version_shows_only_where_it_is_not_the_deployed_one() {
        let row = |name, deployed: Option<&str>, checked: Option<&str>| json!({"name": name, "deployed": deployed, "checked": checked});
        for (history, (name, checked), expected) in [
            (json!([]), ("app", "a"), json!([row("app", Some("a"), None)])),
            (json!([revision(2, "b"), revision(1, "a")]), ("app", "b"), json!([row("app", Some("b"), None)])),
            (json!([revision(2, "b"), revision(1, "a")]), ("app", "c"), json!([row("app", Some("b"), Some("c"))])),
            (json!([revision(1, "a")]), ("db", "d"), json!([row("app", Some("a"), None), row("db", None, Some("d"))])),
        ] {
            let release =
                release(json!({"status": {"history": history, "sources": [{"name": name, "revision": checked}]}}));
            let checked = &release.status.as_ref().unwrap().sources;
            assert_eq!(json!(compare(deployed_sources(&release), checked)), expected);
        }
    }

    #[test]
    fn a_set_runs_what_its_updated_releases_run() {
        let member = |digest, commit| {
            release(
                json!({"spec": {"pin": {"set": "base", "digest": digest, "seal": ""}}, "status": {"history": [revision(1, commit)]}}),
            )
        };
        for (releases, expected) in [
            (vec![], None),
            (vec![release(json!({}))], None),
            (vec![member("old", "a")], Some("a")),
            (vec![member("old", "a"), member("new", "b"), member("old", "a")], Some("b")),
        ] {
            assert_eq!(deployed_in_set(&releases, Some("new")).map(|sources| &*sources[0].revision), expected);
        }
    }
}
