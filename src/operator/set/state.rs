//! What is stored of a set: its revisions, and how far the latest has come.

use std::collections::HashMap;
use std::sync::Arc;

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::snapshot::{Snapshot, Taken};
use super::step::{Progress, Stage};
use crate::api::TemplateReleaseSet;
use crate::api::set::Failure;
use crate::cluster::{Blob, Head, Loaded, Packed, ReleaseName, Store};
use crate::operator::Context;
use crate::operator::controller::name_of;
use crate::operator::events::Events;
use crate::operator::problem::{Problem, Reason};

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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: i64,
    pub digest: String,
    pub sources: Vec<(String, String)>,
    pub snapshot: Blob,
}

impl Head for State {
    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.revisions.iter().map(|revision| &revision.snapshot)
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
        (self.progress, self.starts, self.failures) = (Progress::default(), self.starts + 1, Vec::new());
    }
}

pub struct Stored {
    pub state: State,
    /// By digest.
    pub snapshots: HashMap<String, Arc<Snapshot>>,
    /// Someone else has written the state, so it must be loaded again.
    pub is_outdated: bool,
    store: Store,
}

pub fn store(context: &Context, set: &TemplateReleaseSet) -> Store {
    // No release has a slash in its name.
    let ReleaseName { namespace, name } = name_of(set);
    let name = ReleaseName { namespace, name: format!("sets/{name}") };
    Store::new(&context.client, &context.key, &name, &set.uid().unwrap_or_default())
}

impl Stored {
    pub async fn load(context: &Context, set: &TemplateReleaseSet, events: &mut Events) -> Result<Self, Problem> {
        let (mut store, set_uid) = (store(context, set), set.uid().unwrap_or_default());
        let status = set.status.clone().unwrap_or_default();
        let serial = status.revision.unwrap_or(0);
        let mut state = match store.load_head::<State>().await.map_err(Problem::state)? {
            Ok(state) if state.set_uid == set_uid && state.serial >= serial => state,
            Err(Loaded::TooNew(format)) => {
                let message = format!("the stored state has format {format}, which needs a later version of trel");
                return Err(Problem::new(Reason::StateTooNew, message));
            }
            _ => {
                if serial > 0 {
                    let message = "the stored state is lost; the current inputs go through the waves as a new revision";
                    events.add(Reason::StateLost, message.to_owned());
                }
                State { set_uid, serial, request: status.last_handled_reconcile, ..State::default() }
            }
        };
        let mut snapshots = HashMap::new();
        for Revision { number, digest, snapshot, .. } in &state.revisions {
            match store.get(snapshot).await.map_err(Problem::state)?.and_then(|packed| packed.unpack()) {
                Some(snapshot) => drop(snapshots.insert(digest.clone(), Arc::new(snapshot))),
                None => events.add(Reason::StateLost, format!("the snapshot of revision {number} is lost")),
            }
        }
        state.revisions.retain(|revision| snapshots.contains_key(&revision.digest));
        Ok(Self { state, snapshots, is_outdated: false, store })
    }

    pub fn latest(&self) -> Option<Taken> {
        let Revision { digest, sources, .. } = self.state.target()?.clone();
        Some(Taken { snapshot: self.snapshots.get(&digest)?.clone(), digest, sources })
    }

    /// Stores this state, and only then makes it the current one.
    pub async fn save(&mut self, next: State) -> Result<(), Problem> {
        if next == self.state {
            return Ok(());
        }
        let result = self.store.save(&next).await;
        self.is_outdated |= result.as_ref().is_err_and(|error| error.is_conflict());
        if result.as_ref().is_err_and(|error| error.is_absent()) {
            tracing::warn!("the stored state was deleted; writing it again");
            for snapshot in self.snapshots.values() {
                self.store.put(&Packed::new(&**snapshot)).await.map_err(Problem::state)?;
            }
        }
        result.map_err(Problem::state)?;
        if self.state.blobs().any(|old| next.blobs().all(|kept| kept != old)) {
            self.store.sweep(&next).await;
        }
        self.snapshots.retain(|digest, _| next.revisions.iter().any(|revision| revision.digest == *digest));
        self.state = next;
        Ok(())
    }

    /// Makes a snapshot the latest revision.
    pub async fn begin(&mut self, taken: &Taken) -> Result<(), Problem> {
        let snapshot = self.store.put(&Packed::new(&*taken.snapshot)).await.map_err(Problem::state)?;
        let (mut next, digest) = (self.state.clone(), taken.digest.clone());
        next.start_over();
        next.serial += 1;
        // Inputs that are put back as they were have passed the waves already.
        if next.good().is_some_and(|good| good.digest == digest) {
            (next.good, next.progress.stage) = (Some(next.serial), Stage::Complete);
        }
        next.revisions.retain(|old| old.digest != digest);
        next.revisions.push(Revision { number: next.serial, digest, sources: taken.sources.clone(), snapshot });
        self.save(next).await?;
        self.snapshots.insert(taken.digest.clone(), taken.snapshot.clone());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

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
