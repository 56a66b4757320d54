//! What is stored of a set: its revisions, and how far the latest has come.

use serde::{Deserialize, Serialize};

use super::step::{Progress, Stage};
use crate::api::Masked;
use crate::api::set::Failure;
use crate::fetch::Versions;
use crate::state::packed::Blob;
use crate::state::store::Head;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub set_uid: String,
    /// The number of the latest revision.
    pub serial: i64,
    /// Oldest first: the latest, the good one, and those that some release is still on.
    pub revisions: Vec<Revision>,
    /// The number of the last revision that passed every wave.
    pub good: Option<i64>,
    pub progress: Progress,
    /// A digest of the waves' selectors, since `progress` is about those waves.
    pub layout: String,
    /// Counts the starts from the first wave, so that an approval works once.
    pub starts: u64,
    /// When the removal that needs approval came up, in milliseconds, so that the approval works for no later one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal_since: Option<i64>,
    /// What stopped the rollout.
    pub failures: Vec<Failure>,
    /// The value of the reconcile annotation that was last acted on.
    pub request: Option<String>,
    /// Whether its members are clusters.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fleet: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: i64,
    pub digest: String,
    pub sources: Versions,
    pub snapshot: Blob,
    /// Why it exists. Earlier versions of trel stored none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Masked>,
}

impl Head for State {
    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.revisions.iter().map(|revision| &revision.snapshot)
    }

    fn names_other_clusters(&self) -> bool {
        self.is_fleet
    }
}

impl State {
    pub fn target(&self) -> Option<&Revision> {
        self.revisions.last().filter(|last| last.number == self.serial)
    }

    pub fn good(&self) -> Option<&Revision> {
        self.revisions.iter().find(|revision| Some(revision.number) == self.good)
    }

    pub fn start_over(&mut self) {
        self.progress = Progress::default();
        self.starts += 1;
        self.failures.clear();
    }

    /// The state in which this snapshot is the latest revision.
    pub fn intending(&self, digest: &str, sources: Versions, snapshot: Blob, cause: Masked) -> Self {
        let mut next = self.clone();
        next.start_over();
        next.serial += 1;
        // Inputs that are put back as they were have passed the waves already.
        if self.good().is_some_and(|good| good.digest == digest) {
            next.good = Some(next.serial);
            next.progress.stage = Stage::Complete;
        }
        next.revisions.retain(|old| old.digest != digest);
        let digest = digest.to_owned();
        next.revisions.push(Revision { number: next.serial, digest, sources, snapshot, cause: Some(cause) });
        next
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::state::set::Snapshot;

    /// These files are what the first release wrote. They must stay readable, and must never be regenerated.
    const STATE_1: &str = include_str!("fixtures/state-1.json");
    const SNAPSHOT_1: &str = include_str!("fixtures/snapshot-1.json");

    #[test]
    fn format_1_is_read_and_written_back_unchanged() {
        let state: State = serde_json::from_str(STATE_1).unwrap();
        assert_eq!((state.good().unwrap().number, state.target().unwrap().number), (1, 2));
        assert_eq!(json!(state), STATE_1.parse::<Value>().unwrap());
        let snapshot: Snapshot = serde_json::from_str(SNAPSHOT_1).unwrap();
        assert_eq!(json!(snapshot), SNAPSHOT_1.parse::<Value>().unwrap());
    }
}
