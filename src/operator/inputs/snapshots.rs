//! Where a set and its releases meet: the set offers its snapshots, and the releases say what they read of them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};

use crate::api::ReleaseName;
use crate::fetch::Question;
use crate::state::set::Snapshot;
use crate::sync::locked;

/// How long a release waits for its set to load its state after a start.
const MAX_LOAD_TIME: Duration = Duration::from_secs(30);

/// By digest.
type Offered = HashMap<String, Arc<Snapshot>>;

/// All that one set's releases have asked of each snapshot's files.
#[derive(Default)]
struct Asked {
    by_digest: HashMap<String, BTreeSet<Question>>,
    /// Of the set.
    wake: Arc<Notify>,
}

#[derive(Default)]
pub struct Snapshots {
    /// Of each set whose state is loaded.
    offered: watch::Sender<HashMap<ReleaseName, Offered>>,
    asked: Mutex<HashMap<ReleaseName, Asked>>,
    /// The releases that this process has found to be Ready. After a restart, a status says how a release was doing
    /// before: it may have broken since, while its soak ran out.
    confirmed: Mutex<HashSet<ReleaseName>>,
}

impl Snapshots {
    pub fn offer(&self, set: &ReleaseName, snapshots: &Offered, wake: &Arc<Notify>) {
        let mut by_set = locked(&self.asked);
        let asked = by_set.entry(set.clone()).or_default();
        asked.by_digest.retain(|digest, _| snapshots.contains_key(digest));
        asked.wake = wake.clone();
        drop(by_set);
        self.offered.send_modify(|by_set| {
            by_set.insert(set.clone(), snapshots.clone());
        });
    }

    pub fn withdraw(&self, set: &ReleaseName) {
        self.offered.send_modify(|by_set| {
            by_set.remove(set);
        });
        locked(&self.asked).remove(set);
    }

    pub(super) async fn get(&self, set: &ReleaseName, digest: &str) -> Result<Arc<Snapshot>, String> {
        let mut offers = self.offered.subscribe();
        let loaded = tokio::time::timeout(MAX_LOAD_TIME, offers.wait_for(|by_set| by_set.contains_key(set))).await;
        let Ok(Ok(by_set)) = loaded else {
            return Err(format!(
                "the set {set} does not exist, or cannot load its state; without spec.pin the release stands alone"
            ));
        };
        by_set[set].get(digest).cloned().ok_or(format!("the set {set} no longer has the revision {digest}"))
    }

    pub fn note_read(&self, set: &ReleaseName, digest: &str, questions: &[Question]) {
        let mut by_set = locked(&self.asked);
        let Some(asked) = by_set.get_mut(set) else { return };
        let known = asked.by_digest.entry(digest.to_owned()).or_default();
        if !questions.iter().all(|question| known.contains(question)) {
            known.extend(questions.iter().cloned());
            asked.wake.notify_one();
        }
    }

    pub fn questions(&self, set: &ReleaseName, digest: &str) -> BTreeSet<Question> {
        locked(&self.asked).get(set).and_then(|asked| asked.by_digest.get(digest)).cloned().unwrap_or_default()
    }

    /// It only grows while the snapshot is offered.
    pub fn count_questions(&self, set: &ReleaseName, digest: &str) -> usize {
        locked(&self.asked).get(set).and_then(|asked| asked.by_digest.get(digest)).map_or(0, BTreeSet::len)
    }

    pub fn confirm(&self, release: &ReleaseName) {
        locked(&self.confirmed).insert(release.clone());
    }

    pub fn forget(&self, release: &ReleaseName) {
        locked(&self.confirmed).remove(release);
    }

    pub fn is_confirmed(&self, release: &ReleaseName) -> bool {
        locked(&self.confirmed).contains(release)
    }
}
