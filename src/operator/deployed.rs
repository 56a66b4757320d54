//! What a release has in the cluster: its stored state, and what has been seen of its objects since it was loaded.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Context;
use super::controller::name_of;
use super::plan::Review;
use super::problem::{Problem, Reason, Retry};
use crate::api::{Plan, TemplateRelease};
use crate::cluster::{self, Drift, Entry, Fingerprint, Finished, Health, Loaded, Packed, Reach, Revision, Role};
use crate::cluster::{State, Store, Subscription};
use crate::k8s::ObjectId;

pub struct Deployed {
    pub state: State,
    pub store: Store,
    /// The current revision's render.
    pub packed: Option<Packed>,
    is_dirty: bool,
    /// The state intends a write that is not stored yet.
    pub has_new_intent: bool,
    /// Someone else has written the stored state, so all of this must be loaded again.
    pub is_outdated: bool,
    /// Set until the first revision after the stored state was lost.
    pub loss: Option<Loss>,
    pub subscription: Subscription,
    pub observed: HashMap<ObjectId, Observed>,
    /// When the current revision's time to become healthy began. A restart begins it again.
    pub started: Instant,
    /// Since when a revision that was healthy has not been.
    pub unhealthy_since: Option<Instant>,
    /// When next to look at the pods of unhealthy workloads, and how long the last wait was.
    pub diagnosis: Option<(Instant, Duration)>,
    /// The change that waits for approval.
    pub plan: Option<Plan>,
    /// The plan of the latest render, with `approval: Manual`. It stays while an approved change waits for its turn.
    pub review: Option<Review>,
    pub admit_retry: Retry,
    pub write_retry: Retry,
    pub prune_retry: Retry,
    pub rollback_retry: Retry,
}

pub struct Loss {
    pub message: String,
    /// The digest that the release's status said was deployed.
    pub digest: Option<String>,
}

/// What is known of one live object.
#[derive(Default)]
pub struct Observed {
    /// The resourceVersion that all this is about.
    pub version: String,
    pub health: Option<Health>,
    /// What is wrong with its pods.
    pub pod_trouble: Option<String>,
    pub needs_reading: bool,
    /// Its fingerprint does not vouch for it, so every change to it is examined.
    pub is_doubted: bool,
    /// Drift that has not been repaired.
    pub drift: Option<Drift>,
    /// Why it could not be read or repaired, when to try again, and how long that wait is.
    pub failure: Option<(String, Instant, Duration)>,
    /// How many repairs have come in quick succession, and when the last was.
    pub repairs: Option<(u32, Instant)>,
    pub is_being_deleted: bool,
}

/// The little that is kept of a live object.
pub struct Sighting {
    pub uid: String,
    pub version: String,
    pub fingerprint: Option<Fingerprint>,
    pub health: Health,
    /// Whether a Job or Pod has run to its end.
    pub has_ended: bool,
}

impl Deployed {
    pub async fn load(context: &Context, release: &TemplateRelease, wake: &Arc<Notify>) -> Result<Self, Problem> {
        let (name, uid) = (name_of(release), release.uid().unwrap_or_default());
        let mut store = Store::new(&context.client, &context.key, &name, &uid);
        let status = release.status.clone().unwrap_or_default();
        let reported = status.revision.and_then(|number| u64::try_from(number).ok()).unwrap_or(0);
        let found = match store.load().await.map_err(Problem::state)? {
            Loaded::TooNew(format) => {
                let message = format!("the stored state has format {format}, which needs a later version of trel");
                return Err(Problem::new(Reason::StateTooNew, message));
            }
            Loaded::Found(state, _) if state.release_uid != uid => {
                Err(Some("belongs to an earlier release of this name"))
            }
            Loaded::Found(state, _) if state.serial < reported => Err(Some("is older than the release's status")),
            Loaded::Found(state, packed) => Ok((*state, packed)),
            Loaded::Damaged => Err(Some("is damaged")),
            Loaded::Absent => Err((reported > 0).then_some("is missing")),
        };
        let loss = found.as_ref().err().copied().flatten().map(|what| Loss {
            message: format!(
                "the stored state {what}; trel starts it over, adopts what is rendered and deletes nothing else"
            ),
            digest: status.digest,
        });
        let (state, packed) = found.unwrap_or_else(|_| {
            let epoch = hex::encode(cluster::random_bytes::<8>());
            (State { release_uid: uid, epoch, serial: reported, ..State::default() }, None)
        });
        let mut subscription = context.watches.subscribe(&name, Reach::Managed, wake);
        subscription.add(state.inventory.iter().filter(|(_, entry)| entry.role != Role::Moved).map(|(id, _)| id));
        Ok(Self {
            state,
            store,
            packed,
            is_dirty: false,
            has_new_intent: false,
            is_outdated: false,
            loss,
            subscription,
            observed: HashMap::new(),
            started: Instant::now(),
            unhealthy_since: None,
            diagnosis: None,
            plan: None,
            review: None,
            admit_retry: Retry::default(),
            write_retry: Retry::default(),
            prune_retry: Retry::default(),
            rollback_retry: Retry::default(),
        })
    }

    /// Stores the state if it has changed.
    pub async fn save(&mut self) -> Result<(), Problem> {
        if self.is_dirty {
            let result = write(&mut self.store, &self.state, self.packed.as_ref()).await;
            self.saved(result)?;
        }
        Ok(())
    }

    pub async fn save_intent(&mut self) -> Result<(), Problem> {
        if self.has_new_intent {
            self.save().await?;
        }
        self.has_new_intent = false;
        Ok(())
    }

    pub async fn erase(&mut self) -> Result<(), Problem> {
        self.store.erase().await.map_err(Problem::state)?;
        self.is_dirty = false;
        Ok(())
    }

    /// Has every object read and examined again, and forgives its past.
    pub fn doubt_all(&mut self) {
        for id in self.state.inventory.iter().filter(|(_, entry)| entry.is_active()).map(|(id, _)| id) {
            let observed = self.observed.entry(id.clone()).or_default();
            (observed.needs_reading, observed.is_doubted, observed.failure, observed.repairs) =
                (true, true, None, None);
        }
    }

    /// Stores a new revision, and only then makes it the current one.
    pub async fn begin(&mut self, next: State, packed: Packed) -> Result<(), Problem> {
        self.store.put(&packed).await.map_err(Problem::state)?;
        let result = write(&mut self.store, &next, Some(&packed)).await;
        self.saved(result)?;
        if self.loss.take().is_some() || next.revisions.len() <= self.state.revisions.len() {
            self.store.sweep(&next).await;
        }
        (self.state, self.packed, self.started) = (next, Some(packed), Instant::now());
        (self.plan, self.review, self.diagnosis) = (None, None, None);
        (self.write_retry, self.prune_retry) = Default::default();
        Ok(())
    }

    fn saved(&mut self, result: Result<(), cluster::Error>) -> Result<(), Problem> {
        self.is_outdated |= result.as_ref().is_err_and(cluster::Error::is_conflict);
        self.is_dirty &= result.is_err();
        result.map_err(Problem::state)
    }

    pub fn change_state(&mut self, change: impl FnOnce(&mut State)) {
        change(&mut self.state);
        self.is_dirty = true;
    }

    pub fn change_revision(&mut self, change: impl FnOnce(&mut Revision)) {
        self.is_dirty |= self.state.revisions.last_mut().is_some_and(|revision| changes(revision, change));
    }

    pub fn change_entry(&mut self, id: &ObjectId, change: impl FnOnce(&mut Entry)) {
        self.is_dirty |= self.state.inventory.get_mut(id).is_some_and(|entry| changes(entry, change));
    }

    /// Takes objects out of the inventory.
    pub fn forget(&mut self, ids: &[ObjectId]) {
        for id in ids {
            self.is_dirty |= self.state.inventory.remove(id).is_some();
            self.observed.remove(id);
        }
        self.unsubscribe();
    }

    /// Stops following what is not in the inventory, or is another release's.
    pub fn unsubscribe(&mut self) {
        self.subscription.retain(|id| self.state.inventory.get(id).is_some_and(|entry| entry.role != Role::Moved));
    }

    pub fn observed(&mut self, id: &ObjectId) -> &mut Observed {
        self.observed.entry(id.clone()).or_default()
    }

    /// Notes an object's health.
    pub fn sighted(&mut self, id: &ObjectId, sighting: &Sighting) {
        let observed = self.observed(id);
        observed.version.clone_from(&sighting.version);
        observed.health = Some(sighting.health.clone());
        observed.pod_trouble.take_if(|_| sighting.health == Health::Healthy);
        self.change_entry(id, |entry| {
            if sighting.has_ended && (entry.expires || entry.role == Role::Hook) {
                entry.finished = match &sighting.health {
                    Health::Healthy => Some(Finished::Succeeded),
                    Health::Failed(why) => Some(Finished::Failed(why.clone())),
                    Health::Progressing(_) => None,
                };
            }
        });
    }

    /// Notes that an object is as the release wants it.
    pub fn confirmed(&mut self, id: &ObjectId, sighting: &Sighting) {
        self.change_entry(id, |entry| {
            (entry.uid, entry.fingerprint) = (Some(sighting.uid.clone()), sighting.fingerprint);
            entry.writing = entry.pending;
        });
        self.review.iter_mut().for_each(|review| review.is_outdated = true);
        self.sighted(id, sighting);
        let observed = self.observed(id);
        (observed.drift, observed.failure) = (None, None);
        observed.is_doubted = sighting.fingerprint.is_none();
        observed.needs_reading = observed.is_doubted;
    }
}

fn changes<T: Clone + PartialEq>(value: &mut T, change: impl FnOnce(&mut T)) -> bool {
    let before = value.clone();
    change(value);
    *value != before
}

/// If the Secrets were deleted while the operator ran, they are written again from memory.
async fn write(store: &mut Store, state: &State, packed: Option<&Packed>) -> Result<(), cluster::Error> {
    match store.save(state).await {
        Err(error) if error.is_absent() => {
            tracing::warn!("the stored state was deleted; writing it again");
            if let Some(packed) = packed {
                store.put(packed).await?;
            }
            store.save(state).await
        }
        other => other,
    }
}
