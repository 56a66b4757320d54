//! Says why a revision exists. It is pure.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::basis::Basis;
use crate::fetch::{Commit, Commits, Versions, source_ingredient};
use crate::wording::abridged;

/// Stands for all that a render asked of the cluster by itself.
pub const LOOKUPS: &str = "what it looks up in the cluster";
const MAX_NAMED: usize = 4;
const SHORT_COMMIT: usize = 8;

/// What a revision's render was made from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub versions: &'a Versions,
    pub basis: Option<&'a Basis>,
}

/// `old` is `None` for the first revision.
pub fn of_render(old: Option<Origin>, new: Origin, commits: &Commits) -> Vec<String> {
    let bases = old.and_then(|old| old.basis.filter(|basis| !basis.ingredients.is_empty())).zip(new.basis);
    let mut changed = bases.map(|(old, new)| changed_ingredients(old, new));
    let mut causes = Vec::new();
    for source in new.versions {
        // A commit that changes nothing read is no cause, and a value can have other files read.
        let is_read_anew = changed.as_mut().is_none_or(|changed| changed.remove(&source_ingredient(&source.0)));
        let has_moved = old.is_none_or(|old| !old.versions.contains(source));
        if is_read_anew && has_moved && (old.is_some() || commits.contains_key(&source.0)) {
            causes.push(of_version(source, old.map(|old| old.versions), commits));
        }
    }
    causes.extend(of_changes(changed.unwrap_or_default()));
    // Sources of one repository have one commit.
    let mut seen = HashSet::new();
    causes.retain(|cause| seen.insert(cause.clone()));
    causes
}

fn changed_ingredients(old: &Basis, new: &Basis) -> BTreeSet<String> {
    let [before, after] = [old, new].map(|basis| basis.ingredients.iter().collect::<HashSet<_>>());
    let mut changed: BTreeSet<_> = before.symmetric_difference(&after).map(|(name, _)| name.to_string()).collect();
    let known = BTreeMap::from_iter(old.objects.iter().map(|(id, version)| (id, version)));
    let objects = new.objects.iter().filter(|(id, version)| known.get(id).is_some_and(|known| *known != version));
    let objects: Vec<_> = objects.map(|(id, _)| id.to_string()).collect();
    if !objects.is_empty() && changed.remove(LOOKUPS) {
        changed.extend(objects);
    }
    changed
}

pub fn of_version((source, version): &(String, String), old: Option<&Versions>, commits: &Commits) -> String {
    let Some(commit) = commits.get(source) else {
        let is_at_hand = !version.contains([':', '@']);
        return if is_at_hand {
            format!("the files of source {source} changed")
        } else {
            format!("{source} is at {version}")
        };
    };
    let hash =
        |version: &str| String::from_iter(version.rsplit('@').next().unwrap_or_default().chars().take(SHORT_COMMIT));
    let Commit { author, subject, parent } = commit;
    match old.into_iter().flatten().find(|(own, _)| own == source).map(|(_, old)| hash(old)) {
        // Only the last is fetched, and the change may be in any of them.
        Some(old) if parent.as_deref().is_some_and(|parent| hash(parent) != old) => {
            format!("commits {old}..{}, the last by {author}: {subject}", hash(version))
        }
        _ => format!("commit {} by {author}: {subject}", hash(version)),
    }
}

/// `None` if there are no names.
pub fn of_changes(names: impl IntoIterator<Item = String>) -> Option<String> {
    Some(abridged(names, MAX_NAMED, "; ")).filter(|names| !names.is_empty()).map(|names| format!("a change to {names}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::Digest;
    use crate::engine::Key;
    use crate::k8s::ObjectId;

    /// The version of the source, then what was read of it, a value, and the version of a ConfigMap that is looked up.
    fn cause(old: Option<&str>, new: &str) -> String {
        let origin = |text: &str| {
            let parts: Vec<_> = text.split(' ').collect();
            let names = ["source app", "spec.values.size", LOOKUPS];
            let digest = |part| Digest::of(&Key::new("test"), [part]);
            let looked_up =
                parts.get(3).map(|version| (ObjectId::new("", "ConfigMap", "a", "b"), Some((*version).into())));
            let basis = Basis {
                settings: Digest::default(),
                questions: Box::default(),
                answers: Digest::default(),
                objects: looked_up.into_iter().collect(),
                guesses: Vec::new(),
                ingredients: names
                    .into_iter()
                    .zip(&parts[1..])
                    .map(|(name, part)| (name.into(), digest(part)))
                    .collect(),
            };
            (vec![("app".to_owned(), format!("main@{}", parts[0].repeat(40)))], basis)
        };
        let commits = [(
            "app".to_owned(),
            Commit { author: "Dev".to_owned(), subject: "Raise it".to_owned(), parent: Some("a".repeat(40)) },
        )]
        .into();
        let (old, new) = (old.map(origin), origin(new));
        let old = old.as_ref().map(|(versions, basis)| Origin { versions, basis: Some(basis) });
        of_render(old, Origin { versions: &new.0, basis: Some(&new.1) }, &commits).join(" + ")
    }

    #[test]
    fn only_what_changed_and_was_read_is_a_cause() {
        let commit = "commit bbbbbbbb by Dev: Raise it";
        let value = "a change to spec.values.size";
        for (old, new, expected, what) in [
            (None, "b 1 1 1", commit, "the first revision"),
            (Some("a 1 1 1"), "b 2 1 1", commit, "a commit"),
            (Some("c 1 1 1"), "b 2 1 1", "commits cccccccc..bbbbbbbb, the last by Dev: Raise it", "several"),
            (Some("a 1 1 1"), "b 1 2 1", value, "a value, after a commit to other files"),
            (Some("b 1 1 1"), "b 2 2 1", value, "a value that has other files read"),
            (Some("a 1 1 1"), "b 2 2 1", &format!("{commit} + {value}"), "both"),
            (Some("b 1 1 1"), "b 1 1 2", "a change to ConfigMap a/b", "a lookup"),
            (Some("a"), "b 1 1 1", commit, "the state of an earlier version"),
            (Some("b 1 1 1"), "b 1 1 1", "", "nothing"),
        ] {
            assert_eq!(cause(old, new), expected, "{what}");
        }
    }
}
