//! A release's stored state while it is in memory, and the objects that it claims and watches because of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::{Reason, TemplateRelease};
use crate::apply::{Action, Managers, Manifest, Render};
use crate::connection::{self, Changes, Seen, Subscription};
use crate::k8s::{ObjectId, Phase};
use crate::operator::access::{Grant, Holder};
use crate::operator::inputs::{Allowance, Held};
use crate::operator::report::{NotReady, Notices};
use crate::state::{
    Blob, Entry, Loaded, OtherCluster, Outcome, Packed, Revision, Role, Sequence, State, Store, random_bytes,
};

/// How long the results of a rollout may wait to be stored together with its outcome.
const MAX_DEFERRAL: Duration = Duration::from_secs(5);
const MAX_DEFERRAL_IN_BACKLOG: Duration = Duration::from_secs(60);

pub struct Ledger {
    state: State,
    store: Store,
    /// The current revision's render.
    render: Option<Held>,
    unsaved: Unsaved,
    /// Since when results have been left unsaved on purpose.
    deferred_since: Option<Instant>,
    /// Something may be stored that the state does not name.
    has_leftovers: bool,
    /// Someone else has written the stored state, so all of this must be loaded again.
    is_outdated: bool,
    /// Set until the first revision after the stored state was lost.
    loss: Option<Loss>,
    subscription: Subscription<Managers>,
    claims: Holder,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unsaved {
    Nothing,
    /// It can wait until the end of the pass.
    Results,
    /// It must be stored before the next write.
    Intent,
}

pub struct Loss {
    pub message: String,
    /// The digest that the release's status said was deployed.
    pub digest: Option<String>,
}

/// The objects that are this release's to follow.
fn held(state: &State) -> impl Iterator<Item = &ObjectId> {
    state.inventory.iter().filter(|(_, entry)| entry.role != Role::Moved).map(|(id, _)| id)
}

/// The state as it was loaded, before anything is watched or claimed for it.
pub struct Stored {
    pub state: State,
    store: Store,
    packed: Option<Packed>,
    loss: Option<Loss>,
    /// It differs from what is stored.
    pub is_changed: bool,
}

fn fresh_state(release_uid: &str, serial: u64) -> State {
    State { release_uid: release_uid.to_owned(), epoch: hex::encode(random_bytes::<8>()), serial, ..State::default() }
}

impl Stored {
    /// A release that `is_new` is taken to have no state. If it has, its first write conflicts, and it is loaded again.
    pub async fn load(
        grant: &Grant<TemplateRelease>,
        release: &TemplateRelease,
        is_new: bool,
    ) -> Result<Self, NotReady> {
        let mut store = grant.store();
        let status = release.status.as_ref();
        let reported = status.and_then(|status| u64::try_from(status.revision?).ok()).unwrap_or(0);
        let loaded = if is_new { Loaded::Absent } else { store.load().await.map_err(NotReady::state)? };
        let found = match loaded {
            Loaded::TooNew(format) => return Err(NotReady::state_too_new(format)),
            Loaded::Found(state, _) if state.release_uid != grant.uid() => {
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
            digest: status.and_then(|status| status.digest.clone()),
        });
        let (state, packed) = found.unwrap_or_else(|_| (fresh_state(grant.uid(), reported), None));
        Ok(Self { state, store, packed, loss, is_changed: false })
    }

    /// Stores an empty state for a cluster that has never answered, unless there is one.
    pub async fn mark_as_remote(grant: &Grant<TemplateRelease>) -> Result<(), NotReady> {
        let mut store = grant.store();
        if let Err(Loaded::Absent) = store.load_head::<State>().await.map_err(NotReady::state)? {
            let cluster = OtherCluster { identity: Default::default(), hub: grant.hub().to_owned() };
            let state = State { cluster: Some(Box::new(cluster)), ..fresh_state(grant.uid(), 0) };
            store.save(&state).await.map_err(NotReady::state)?;
        }
        Ok(())
    }

    /// Whether the release had a revision, of which only its status tells now.
    pub fn is_lost(&self) -> bool {
        self.loss.is_some()
    }

    /// Forgets all objects and revisions.
    pub fn start_over(&mut self) {
        self.state = fresh_state(&self.state.release_uid, self.state.serial);
        self.packed = None;
        self.is_changed = true;
    }
}

impl Ledger {
    /// The grant must lead to the cluster that the state is about.
    pub fn open(stored: Stored, grant: &Grant<TemplateRelease>, allowance: &Allowance) -> Self {
        let Stored { state, store, packed, loss, is_changed } = stored;
        let mut subscription = grant.watch_managed();
        subscription.add(held(&state));
        let mut claims = grant.claims();
        claims.add(held(&state).filter(|id| state.inventory[id].uid.is_some()));
        Self {
            render: packed.map(|packed| allowance.hold(&grant.name().namespace, packed, state.inventory.len())),
            state,
            store,
            unsaved: if is_changed { Unsaved::Intent } else { Unsaved::Nothing },
            deferred_since: None,
            has_leftovers: loss.is_some() || is_changed,
            is_outdated: false,
            loss,
            subscription,
            claims,
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn entry(&self, id: &ObjectId) -> Option<&Entry> {
        self.state.entry(id)
    }

    pub fn loss(&self) -> Option<&Loss> {
        self.loss.as_ref()
    }

    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    pub fn is_large(&self) -> bool {
        self.render.as_ref().is_some_and(|render| render.packed().is_large())
    }

    pub fn is_sensitive(&self) -> bool {
        self.state.current().is_some_and(|current| current.is_sensitive)
    }

    /// The current revision's. Whoever uses it may be told its secrets, so they are hidden from here on.
    pub fn render(&self, notices: &Notices) -> Arc<Render> {
        let render = self.render.as_ref().map(Held::open).unwrap_or_default();
        notices.hide(&render.secrets);
        render
    }

    /// Hides the secrets that an object's name may hold. What has yet to be pruned has those of an earlier render.
    pub async fn hide_secrets(&self, notices: &Notices) -> Result<(), NotReady> {
        if self.state.with_role(Role::Stale).next().is_some() {
            let earlier = self.state.revisions.iter().rev().skip(1).filter(|revision| revision.is_sensitive);
            for revision in earlier.collect::<Vec<_>>().into_iter().rev() {
                if let Some(render) = self.stored_render(revision).await? {
                    notices.hide(&render.secrets);
                }
            }
        }
        if let Some(render) = &self.render {
            notices.hide(&render.look().secrets);
        }
        Ok(())
    }

    /// `None` if it is lost.
    pub async fn stored_render(&self, revision: &Revision) -> Result<Option<Render>, NotReady> {
        let packed = self.store.get(&revision.render).await.map_err(NotReady::state)?;
        Ok(packed.and_then(|packed| packed.render()))
    }

    /// Where a render will be stored.
    pub fn place(&self, packed: &Packed) -> Blob {
        self.store.place(packed)
    }

    /// The version that a working watch knows the object to have.
    pub fn watched_version(&self, id: &ObjectId) -> Option<String> {
        self.subscription.version(id)
    }

    pub fn take_changes(&self) -> Changes<Managers> {
        self.subscription.take_changes()
    }

    /// Ask after taking the changes.
    pub fn take_last_seen(&self) -> HashMap<ObjectId, Seen<Managers>> {
        self.subscription.take_last_seen()
    }

    pub fn change_state(&mut self, change: impl FnOnce(&mut State)) {
        if changes(&mut self.state, change) {
            self.unsaved = self.unsaved.max(Unsaved::Results);
        }
    }

    pub fn change_revision(&mut self, change: impl FnOnce(&mut Revision)) {
        let Some(revision) = self.state.revisions.last_mut() else { return };
        if changes(revision, change) {
            self.unsaved = self.unsaved.max(Unsaved::Results);
        }
    }

    pub fn change_entry(&mut self, id: &ObjectId, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.state.inventory.get_mut(id) else { return };
        if changes(&mut **entry, change) {
            self.unsaved = self.unsaved.max(Unsaved::Results);
        }
    }

    /// Ends these objects' turns, which may start their next.
    pub fn move_on(&mut self, ids: &[ObjectId]) {
        for id in ids {
            self.change_entry(id, Entry::move_on);
        }
        self.unsaved = Unsaved::Intent;
    }

    /// A hook that can do anything is about to be started.
    pub fn expect_hooks_work(&mut self) {
        if !std::mem::replace(&mut self.state.hooks_are_at_work, true) {
            self.unsaved = Unsaved::Intent;
        }
    }

    pub fn set_sequence(&mut self, sequence: &Sequence) {
        if self.state.sequence(sequence.event) != Some(sequence) {
            self.state.sequences.retain(|other| other.event != sequence.event);
            self.state.sequences.push(sequence.clone());
            self.unsaved = Unsaved::Intent;
        }
    }

    /// Notes a hook that is about to be written outside a revision, so that it is watched, and removed in the end.
    pub fn intend_hook(&mut self, hook: &Manifest) {
        let entry = self.state.inventory.entry(hook.id.clone()).or_insert_with(|| {
            let entry = Entry { role: Role::Dormant, step: hook.step(Phase::Main), ..Entry::default() };
            Box::new(Entry {
                lasts: Some(false),
                api_version: hook.api_version.clone(),
                keep: hook.asks_to_be_kept(),
                ..entry
            })
        });
        entry.writing = true;
        self.subscription.add([&hook.id]);
        self.unsaved = Unsaved::Intent;
    }

    /// Notes an object that a write may make for a moment, so that it is pruned if that write is cut short.
    pub fn intend_temporary(&mut self, id: ObjectId, beside: &ObjectId) {
        let Some(Entry { api_version, step, .. }) = self.entry(beside).cloned() else { return };
        let entry = Entry { api_version, step, role: Role::Stale, writing: true, ..Entry::default() };
        self.state.inventory.entry(id).or_insert(entry.into());
        self.unsaved = Unsaved::Intent;
    }

    /// The object is another release's now.
    pub fn hand_over(&mut self, id: &ObjectId) {
        self.change_entry(id, |entry| {
            entry.retire(Role::Moved);
            entry.writing = false;
        });
        self.let_go();
    }

    /// Takes objects out of the inventory.
    pub fn forget(&mut self, ids: &[ObjectId]) {
        for id in ids {
            if self.state.inventory.remove(id).is_some() {
                self.unsaved = self.unsaved.max(Unsaved::Results);
            }
        }
        self.let_go();
    }

    /// Of what is not in the inventory, or is another release's.
    fn let_go(&mut self) {
        self.subscription.retain(|id| self.state.inventory.get(id).is_some_and(|entry| entry.role != Role::Moved));
        self.claims.keep_only(held(&self.state));
    }

    /// Takes the names of objects that have passed their dry run, which shows the right to them.
    pub fn claim<'a>(&mut self, checked: impl Iterator<Item = (&'a ObjectId, Action)> + Clone) -> Result<(), NotReady> {
        let checked = checked.filter(|(_, action)| *action != Action::Provide);
        // Another release may have these too, since it is handing them over.
        let is_shared = |action: &Action| matches!(action, Action::TakeOver | Action::Yield | Action::Replace);
        let own: Vec<_> = checked.clone().filter(|(_, action)| !is_shared(action)).map(|(id, _)| id).collect();
        self.claims.claim(&own).map_err(|(id, other)| {
            NotReady::new(Reason::OwnedElsewhere, format!("{id}: it belongs to the release {other}"))
        })?;
        self.claims.add(checked.map(|(id, _)| id));
        Ok(())
    }

    /// Stores a new revision, and only then makes it the current one.
    pub async fn begin(&mut self, next: State, render: Held, notices: &Notices) -> Result<(), NotReady> {
        self.subscription.add(next.pending().map(|(id, _)| id));
        let stored = match self.store.put(render.packed()).await {
            Ok(_) => write(&mut self.store, &next, Some(render.packed()), notices).await,
            Err(error) => Err(error),
        };
        if let Err(cause) = self.saved(stored) {
            self.has_leftovers = true;
            self.let_go();
            return Err(cause);
        }
        let trimmed =
            if self.has_leftovers { self.store.sweep(&next).await } else { self.store.trim(&self.state, &next).await };
        self.has_leftovers = trimmed.is_err();
        if let Err(error) = trimmed {
            notices.log_warning(format!("cannot delete old stored renders: {error}"));
        }
        self.loss = None;
        self.state = next;
        self.render = Some(render);
        Ok(())
    }

    /// Stores the state if it has changed.
    pub async fn save(&mut self, notices: &Notices) -> Result<(), NotReady> {
        if self.unsaved == Unsaved::Nothing {
            return Ok(());
        }
        let result = write(&mut self.store, &self.state, self.render.as_ref().map(Held::packed), notices).await;
        self.saved(result)
    }

    /// Whether what is unsaved can wait a little for the revision's outcome, which saves a write. If it is lost, the
    /// same objects are applied once more. How a hook or an expiring Job ended could not be found out again.
    pub fn defers(&mut self, now: Instant, has_backlog: bool) -> bool {
        let longest = if has_backlog { MAX_DEFERRAL_IN_BACKLOG } else { MAX_DEFERRAL };
        self.unsaved == Unsaved::Results
            && !self.is_outdated
            && self.state.current().is_some_and(|current| current.outcome == Outcome::Pending)
            && self.state.inventory.values().all(|entry| entry.role == Role::Managed && !entry.expires)
            && now < *self.deferred_since.get_or_insert(now) + longest
    }

    /// Whether it is about to store what it has put off.
    pub fn is_deferring(&self) -> bool {
        self.deferred_since.is_some_and(|since| since.elapsed() < MAX_DEFERRAL)
    }

    pub async fn save_intent(&mut self, notices: &Notices) -> Result<(), NotReady> {
        if self.unsaved == Unsaved::Intent { self.save(notices).await } else { Ok(()) }
    }

    fn saved(&mut self, result: Result<(), connection::Error>) -> Result<(), NotReady> {
        match &result {
            Ok(()) => {
                self.unsaved = Unsaved::Nothing;
                self.deferred_since = None;
            }
            Err(error) => self.is_outdated |= error.is_conflict(),
        }
        result.map_err(NotReady::state)
    }

    pub async fn erase(&mut self) -> Result<(), NotReady> {
        if self.has_leftovers {
            self.store.erase().await.map_err(NotReady::state)?;
        }
        self.store.remove(&self.state).await.map_err(NotReady::state)?;
        self.unsaved = Unsaved::Nothing;
        Ok(())
    }

    pub fn end_pass(&mut self) {
        if let Some(render) = &mut self.render {
            render.put_away();
        }
    }
}

fn changes<T: Clone + PartialEq>(value: &mut T, change: impl FnOnce(&mut T)) -> bool {
    let before = value.clone();
    change(value);
    *value != before
}

/// If the Secrets were deleted while the operator ran, they are written again from memory.
async fn write(
    store: &mut Store,
    state: &State,
    packed: Option<&Packed>,
    notices: &Notices,
) -> Result<(), connection::Error> {
    match store.save(state).await {
        Err(error) if error.is_absent() => {
            notices.log_warning("the stored state was deleted; writing it again");
            if let Some((packed, current)) = packed.zip(state.current()) {
                store.put_at(&current.render, packed).await?;
            }
            store.save(state).await
        }
        other => other,
    }
}
