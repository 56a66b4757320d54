//! Decides which commits get a status, from what each was last given. It is pure.

use std::collections::BTreeMap;

use sha2::{Digest as _, Sha256};

use super::message::{CommitStatus, Outcome};
use super::situation::Situation;
use crate::api::Reason;

/// The name and the address of a source whose commits get a status.
pub type GitSource<'a> = (&'a str, &'a str);

/// What `status.notified.commits` has for a source.
#[derive(Default, PartialEq)]
struct Given<'a> {
    /// A digest of the address.
    repository: &'a str,
    commit: &'a str,
    outcome: &'a str,
    /// Only of a pending one, which gets another status when this changes.
    description: &'a str,
}

impl<'a> Given<'a> {
    fn parse(text: &'a str) -> Self {
        let mut words = text.splitn(4, ' ');
        let [repository, commit, outcome, description] = [(); 4].map(|()| words.next().unwrap_or_default());
        Self { repository, commit, outcome, description }
    }

    fn text(&self) -> String {
        [self.repository, self.commit, self.outcome, self.description].join(" ").trim_end().to_owned()
    }
}

pub fn short_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..4])
}

/// The commit of a version. After a change to the spec, the status can still have the version of another kind of source.
pub fn commit_of(version: &str) -> Option<&str> {
    let commit = version.rsplit('@').next()?;
    (matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(commit)
}

fn verdict(situation: &Situation, reason: Reason, has_failed: bool) -> (Outcome, String) {
    let wave = situation.wave.map(|wave| format!("wave {wave}: ")).unwrap_or_default();
    let (outcome, said) = match reason {
        _ if reason.is_ready() => (Outcome::Success, situation.message("Ready")),
        _ if has_failed || reason == Reason::RollingBack => (Outcome::Failure, situation.message("Ready")),
        _ if situation.plan.is_some() => (Outcome::Pending, "waiting for approval"),
        Reason::DependencyNotReady => (Outcome::Pending, "waiting for a dependency"),
        _ => (Outcome::Pending, "rolling out"),
    };
    (outcome, format!("{wave}{said}"))
}

/// Brings `given` up to date. With `repeats`, a status that has been given is among the result too.
pub fn statuses(
    situation: &Situation,
    given: &mut BTreeMap<String, String>,
    sources: &[GitSource],
    (reason, has_failed, repeats): (Reason, bool, bool),
) -> Vec<CommitStatus> {
    let (outcome, description) = verdict(situation, reason, has_failed);
    let known = std::mem::take(given);
    let mut statuses = Vec::new();
    for (name, url) in sources {
        let version = situation.sources.iter().find(|source| source.name == *name);
        let Some(commit) = version.and_then(|source| commit_of(&source.revision)) else { continue };
        let (repository, word) = (short_digest(url), format!("{outcome:?}"));
        let pending = if outcome == Outcome::Pending { &*description } else { "" };
        let now = Given { repository: &repository, commit, outcome: &word, description: pending };
        let before = known.get(*name).map(|text| Given::parse(text)).unwrap_or_default();
        let mut give = |commit: &str, outcome, description: &str| {
            let (url, commit, description) = ((*url).to_owned(), commit.to_owned(), description.to_owned());
            let status = CommitStatus { url, commit, outcome, description };
            if !statuses.contains(&status) {
                statuses.push(status);
            }
        };
        let stands = match (before.commit == commit, before.repository == repository) {
            (false, _) => false,
            // Until the new address has been fetched, the commit is that of the old one.
            (true, false) => outcome != Outcome::Success,
            // What goes wrong later is not the commit's doing, and a retry is no news.
            (true, true) if before.outcome == word => now == before && !repeats,
            (true, true) => before.outcome == "Success" || (before.outcome == "Failure" && outcome == Outcome::Pending),
        };
        if !stands {
            if before.commit != commit && before.repository == repository && before.outcome == "Pending" {
                give(before.commit, Outcome::Superseded, "a later commit has come");
            }
            give(commit, outcome, &description);
        }
        given.insert((*name).to_owned(), if stands { before } else { now }.text());
    }
    statuses
}

/// For one that is being deleted: its pending commits will never be decided.
pub fn abandoned(given: &mut BTreeMap<String, String>, sources: &[GitSource]) -> Vec<CommitStatus> {
    let known = std::mem::take(given);
    let status = |(name, url): &GitSource| {
        let before = Given::parse(known.get(*name)?);
        (before.outcome == "Pending" && before.repository == short_digest(url)).then(|| CommitStatus {
            url: (*url).to_owned(),
            commit: before.commit.to_owned(),
            outcome: Outcome::Superseded,
            description: "it was deleted".to_owned(),
        })
    };
    sources.iter().filter_map(status).collect()
}
