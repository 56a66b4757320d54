//! A set's stored state and snapshots while they are in memory.

use std::collections::HashMap;
use std::sync::Arc;

use super::env::Env;
use crate::api::{Masked, Reason};
use crate::fetch::{Commits, Versions};
use crate::operator::report::NotReady;
use crate::operator::runtime::Retry;
use crate::state::set::{Revision, Snapshot, State};
use crate::state::{Head, Loaded, Packed, Store, cause};

const MAX_CAUSE_BYTES: usize = 400;

/// By digest.
pub type Snapshots = HashMap<String, Arc<Snapshot>>;

/// A snapshot that is, or is about to be, a revision.
#[derive(Clone)]
pub struct Taken {
    pub snapshot: Arc<Snapshot>,
    pub digest: String,
    pub sources: Versions,
    /// Empty for one that has been a revision.
    pub commits: Commits,
}

pub struct Ledger {
    state: State,
    snapshots: Snapshots,
    /// Someone else has written the state, so it must be loaded again.
    is_outdated: bool,
    store: Store,
    pub retry: Retry,
}

impl Ledger {
    pub async fn load(env: &Env<'_>) -> Result<Self, NotReady> {
        let mut store = env.grant.store();
        let status = env.set.status.clone().unwrap_or_default();
        let serial = status.revision.unwrap_or(0);
        let mut state = match store.load_head::<State>().await.map_err(NotReady::state)? {
            Ok(state) if state.set_uid == env.grant.uid() && state.serial >= serial => state,
            Err(Loaded::TooNew(format)) => return Err(NotReady::state_too_new(format)),
            _ => {
                if serial > 0 {
                    let message = "the stored state is lost; the current inputs go through the waves as a new revision";
                    env.notices.add(Reason::StateLost, message);
                }
                let set_uid = env.grant.uid().to_owned();
                State { set_uid, serial, request: status.last_handled_reconcile, ..State::default() }
            }
        };
        let mut snapshots = HashMap::new();
        for Revision { number, digest, snapshot, .. } in &state.revisions {
            match store.get(snapshot).await.map_err(NotReady::state)?.and_then(|packed| packed.unpack()) {
                Some(snapshot) => drop(snapshots.insert(digest.clone(), Arc::new(snapshot))),
                None => env.notices.add(Reason::StateLost, format!("the snapshot of revision {number} is lost")),
            }
        }
        state.revisions.retain(|revision| snapshots.contains_key(&revision.digest));
        Ok(Self { state, snapshots, is_outdated: false, store, retry: Retry::default() })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn snapshots(&self) -> &Snapshots {
        &self.snapshots
    }

    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    pub fn taken(&self, revision: Option<&Revision>) -> Option<Taken> {
        let Revision { digest, sources, .. } = revision?.clone();
        Some(Taken { snapshot: self.snapshots.get(&digest)?.clone(), digest, sources, commits: Commits::new() })
    }

    /// Lets the set's releases render from its snapshots.
    pub fn offer(&self, env: &Env<'_>) {
        env.shared.tools.snapshots.offer(env.grant.name(), &self.snapshots, env.grant.wake());
    }

    /// Stores this state, and only then makes it the current one.
    pub async fn save(&mut self, env: &Env<'_>, next: State) -> Result<(), NotReady> {
        let mut retry = std::mem::take(&mut self.retry);
        let result = retry.run(self.write(env, next)).await;
        self.retry = retry;
        result
    }

    /// Makes a snapshot the latest revision.
    pub async fn begin(&mut self, env: &Env<'_>, taken: &Taken) -> Result<(), NotReady> {
        let cause = self.cause_of(env, taken);
        let mut retry = std::mem::take(&mut self.retry);
        let begin = async {
            let blob = self.store.put(&Packed::new(&*taken.snapshot)).await.map_err(NotReady::state)?;
            self.write(env, self.state.intending(&taken.digest, taken.sources.clone(), blob, cause)).await
        };
        let result = retry.run(begin).await;
        self.retry = retry;
        result?;
        self.snapshots.insert(taken.digest.clone(), taken.snapshot.clone());
        // Before any release is pinned to it.
        self.offer(env);
        Ok(())
    }

    fn cause_of(&self, env: &Env<'_>, taken: &Taken) -> Masked {
        let mut causes = Vec::new();
        let old = self.taken(self.state.target());
        if let Some(good) = self.state.good().filter(|good| good.digest == taken.digest) {
            causes.push(format!("the inputs are again those of revision {}", good.number));
        } else {
            let changes = old.as_ref().and_then(|old| cause::of_changes(taken.snapshot.changes_since(&old.snapshot)));
            // A version that was checked before has made no revision by itself.
            let checked = env.set.status.iter().flat_map(|status| &status.sources).filter(|_| changes.is_some());
            let checked: Versions = checked.map(|source| (source.name.clone(), source.revision.clone())).collect();
            let is_cause = |source: &&(String, String)| match &old {
                Some(_) if checked.contains(source) => false,
                Some(old) => taken.snapshot.pins.contains_key(&source.0) && !old.sources.contains(source),
                None => taken.commits.contains_key(&source.0),
            };
            let of_version = |source| cause::of_version(source, old.as_ref().map(|old| &old.sources), &taken.commits);
            causes.extend(taken.sources.iter().filter(is_cause).map(of_version));
            causes.dedup();
            causes.extend(changes);
        }
        if causes.is_empty() {
            causes.push(if old.is_none() { "the first render" } else { "a change to its inputs" }.to_owned());
        }
        env.notices.mask(&causes.join("; ")).shortened(MAX_CAUSE_BYTES)
    }

    async fn write(&mut self, env: &Env<'_>, next: State) -> Result<(), NotReady> {
        if next == self.state {
            return Ok(());
        }
        let result = self.store.save(&next).await;
        self.is_outdated |= result.as_ref().is_err_and(|error| error.is_conflict());
        if result.as_ref().is_err_and(|error| error.is_absent()) {
            env.notices.log_warning("the stored state was deleted; writing it again");
            for Revision { digest, snapshot: blob, .. } in &self.state.revisions {
                let Some(snapshot) = self.snapshots.get(digest) else { continue };
                self.store.put_at(blob, &Packed::new(&**snapshot)).await.map_err(NotReady::state)?;
            }
        }
        result.map_err(NotReady::state)?;
        let has_leftovers = self.state.blobs().any(|old| next.blobs().all(|kept| kept != old));
        if has_leftovers && let Err(error) = self.store.sweep(&next).await {
            env.notices.log_warning(format!("cannot delete old stored snapshots: {error}"));
        }
        self.snapshots.retain(|digest, _| next.revisions.iter().any(|revision| revision.digest == *digest));
        self.state = next;
        Ok(())
    }
}
