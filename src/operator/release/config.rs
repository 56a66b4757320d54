//! The ConfigMaps and Secrets that a release's workloads read, as the cluster has them. Only digests are kept.

use std::collections::{BTreeSet, HashMap, HashSet};

use tokio::time::Instant;

use super::env::Env;
use crate::apply::keys_held_by_controllers;
use crate::connection::{Error, Live};
use crate::engine::{ConfigDigests, Key};
use crate::k8s::ObjectId;
use crate::operator::access::Reads;
use crate::operator::inputs::{Debounce, Flapping};
use crate::operator::report::NotReady;
use crate::operator::runtime::in_parallel;
use crate::yaml::{Node, Origin};

pub enum LiveConfig {
    Present {
        /// `None` if it opts out.
        digests: Option<ConfigDigests>,
        held_by_controllers: Vec<String>,
    },
    Absent,
    /// The release may not read it, for this reason.
    Forbidden(String),
}

impl LiveConfig {
    fn of(id: &ObjectId, live: &Live, key: &Key) -> Self {
        Self::Present {
            digests: ConfigDigests::of(id, Node::from_json(&live.value, &Origin::default()), key),
            held_by_controllers: keys_held_by_controllers(&live.meta).map(str::to_owned).collect(),
        }
    }
}

#[derive(Default)]
pub struct Config {
    reads: Option<Reads>,
    by_id: HashMap<ObjectId, LiveConfig>,
    /// What changed objects held before, until a revision has taken that up.
    before: HashMap<ObjectId, ConfigDigests>,
    /// Counts the times that something here may have changed.
    generation: u64,
    debounce: Debounce,
    pub flapping: Flapping,
    /// What the release has been told that it may not read.
    pub warned_of: HashSet<ObjectId>,
}

impl Config {
    pub fn get(&self, id: &ObjectId) -> Option<&LiveConfig> {
        self.by_id.get(id)
    }

    /// Empty if the change was not seen, as while the operator was down.
    pub fn changed_keys(&self, id: &ObjectId) -> BTreeSet<&str> {
        let (Some(before), Some(LiveConfig::Present { digests: Some(now), .. })) = (self.before.get(id), self.get(id))
        else {
            return BTreeSet::new();
        };
        let keys = before.0.keys().chain(now.0.keys());
        keys.filter(|key| before.0.get(*key) != now.0.get(*key)).map(String::as_str).collect()
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Has the checksums worked out again.
    pub fn invalidate(&mut self) {
        self.generation += 1;
    }

    /// Forgets what has changed in the cluster, so that it is read again when it is next needed.
    pub fn notice_changes(&mut self, now: Instant) {
        let Some(reads) = &self.reads else { return };
        if self.debounce.not_before().is_some_and(|time| now < time) {
            return;
        }
        let mut changed = reads.forget_changed();
        if changed.is_empty() {
            return;
        }
        for id in &changed {
            if let Some(LiveConfig::Present { digests: Some(digests), .. }) = self.by_id.remove(id) {
                self.before.entry(id.clone()).or_insert(digests);
            }
        }
        changed.sort();
        self.flapping.culprits = changed;
        self.debounce.taken_up(now);
        self.invalidate();
    }

    /// No watch tells of a right that was granted.
    pub fn forget_refusals(&mut self) {
        let before = self.by_id.len();
        self.by_id.retain(|_, config| !matches!(config, LiveConfig::Forbidden(_)));
        if self.by_id.len() < before {
            self.invalidate();
        }
    }

    /// For another spec or a request, which may bring other rights and ends the wait for calm.
    pub fn start_over(&mut self, is_another_account: bool) {
        if is_another_account {
            self.reads = None;
            self.by_id.clear();
        }
        self.warned_of.clear();
        self.forget_refusals();
        self.flapping = Flapping::default();
        self.debounce = Debounce::default();
        self.invalidate();
    }

    /// Reads those that are not known.
    pub async fn read(&mut self, env: &Env<'_>, ids: impl IntoIterator<Item = &ObjectId>) -> Result<(), NotReady> {
        let unknown: Vec<_> = ids.into_iter().filter(|id| !self.by_id.contains_key(id)).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let reads = &*self.reads.get_or_insert_with(|| env.grant.target_reads());
        let found = in_parallel(unknown, |id| async move {
            let config = match reads.get(&env.client, "v1", id).await {
                Ok(Some(live)) => Ok(LiveConfig::of(id, &live, env.key())),
                Ok(None) | Err(Error::BadName(_)) => Ok(LiveConfig::Absent),
                Err(error) if error.is_forbidden() => {
                    reads.note_unread(id);
                    Ok(LiveConfig::Forbidden(error.to_string()))
                }
                Err(error) => Err(NotReady::from(error).context(format_args!("cannot read {id}"))),
            };
            (id, config)
        });
        let found = found.await;
        reads.forget_content();
        for (id, config) in found {
            self.by_id.insert(id.clone(), config?);
        }
        Ok(())
    }

    /// For a new revision. It stops following the others.
    pub fn keep_only(&mut self, ids: &HashSet<ObjectId>) {
        self.before = HashMap::new();
        self.by_id.retain(|id, _| ids.contains(id));
        if let Some(reads) = &self.reads {
            reads.retain(|id| ids.contains(id));
        }
    }

    pub fn timers(&self) -> impl Iterator<Item = Instant> {
        self.debounce.not_before().into_iter().chain(self.flapping.ends())
    }
}
