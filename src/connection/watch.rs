//! Metadata-only watches, one per kind, shared by all subscribers and stopped with the last of them.
//!
//! A watch only says when to look again. Whatever is acted on is then read with the subscriber's own rights.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Api;
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use smallvec::SmallVec;
use smol_str::SmolStr;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::cluster::Cluster;
use super::error::Error;
use super::resource::escaped;
use crate::k8s::ObjectId;
use crate::sync::{Backoff, Task, locked};

/// Drift goes unseen while a watch is down, so it comes back soon after the API server does.
const RECONNECT: Backoff = Backoff::new(Duration::from_millis(400), Duration::from_secs(3));
const RECONNECT_IF_REFUSED: Backoff = Backoff::new(Duration::from_millis(400), Duration::from_secs(60));

/// An API server that has just started refuses some watches for a moment.
const MAX_PASSING_FAILURE: Duration = Duration::from_secs(5);
/// A list can succeed where the watch after it is refused.
const TIME_TO_BE_REFUSED: Duration = Duration::from_secs(2);

/// A page of metadata is held whole, with its `managedFields`, by every watch that is listing.
const PAGE_SIZE: u32 = 250;

/// A watch that the API server has been refusing for a while.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchFailure {
    pub group: String,
    pub kind: String,
    pub why: String,
}

/// What a watch keeps of an object's metadata, and which objects it is about.
pub trait Summary: Clone + Send + Sync + 'static {
    /// With a label, the watch sees only the objects that have it and remembers them all. Without one it sees every
    /// object, and remembers only those that somebody asked about.
    const LABEL: Option<&str>;

    fn of(meta: &ObjectMeta) -> Self;
}

impl Summary for () {
    const LABEL: Option<&str> = None;

    fn of(_: &ObjectMeta) {}
}

/// What a watch last saw of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Seen<S> {
    pub uid: Box<str>,
    pub version: SmolStr,
    pub is_terminating: bool,
    pub summary: S,
}

impl<S: Summary> Seen<S> {
    fn of(meta: &ObjectMeta) -> Self {
        let [uid, version] = [&meta.uid, &meta.resource_version].map(|text| text.as_deref().unwrap_or_default());
        Self {
            uid: uid.into(),
            version: version.into(),
            is_terminating: meta.deletion_timestamp.is_some(),
            summary: S::of(meta),
        }
    }
}

/// The latest word on each object that changed. `None` means that it is gone, or has lost the label.
pub type Changes<S> = HashMap<ObjectId, Option<Seen<S>>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Watched {
    group: SmolStr,
    kind: SmolStr,
    /// Empty for all of them.
    namespace: SmolStr,
}

struct Watch<S> {
    _task: Task,
    /// Whether a whole list has been seen, so that an object without a slot is known to be absent.
    is_listed: bool,
    /// Whether it is listed, and has not failed since.
    is_current: bool,
    /// Who follows how many objects, by the address of what wakes them.
    subscribers: HashMap<usize, (Arc<Notify>, usize)>,
    refused_since: Option<Instant>,
    failure: Option<String>,
    slots: HashMap<ObjectId, Slot<S>>,
}

impl<S> Watch<S> {
    fn set_failure(&mut self, failure: Option<String>) {
        if self.failure.is_some() != failure.is_some() {
            self.failure = failure;
            for (wake, _) in self.subscribers.values() {
                wake.notify_one();
            }
        }
    }
}

fn address(wake: &Arc<Notify>) -> usize {
    Arc::as_ptr(wake).addr()
}

struct Slot<S> {
    seen: Option<Seen<S>>,
    in_last_list: bool,
    mailboxes: SmallVec<[Arc<Mailbox<S>>; 1]>,
}

impl<S: Summary> Slot<S> {
    fn empty() -> Self {
        Self { seen: None, in_last_list: false, mailboxes: SmallVec::new() }
    }

    fn deliver(&self, id: &ObjectId) {
        for mailbox in &self.mailboxes {
            mailbox.deliver(id, &self.seen);
        }
    }

    fn is_needed(&self) -> bool {
        !self.mailboxes.is_empty() || (S::LABEL.is_some() && self.seen.is_some())
    }
}

struct Mailbox<S> {
    wake: Arc<Notify>,
    changes: Mutex<Changes<S>>,
    last_seen: Mutex<HashMap<ObjectId, Seen<S>>>,
}

impl<S: Summary> Mailbox<S> {
    fn deliver(&self, id: &ObjectId, seen: &Option<Seen<S>>) {
        locked(&self.changes).insert(id.clone(), seen.clone());
        self.wake.notify_one();
    }
}

pub struct Watches<S> {
    cluster: Cluster,
    by_kind: Mutex<HashMap<Watched, Watch<S>>>,
    /// For credentials that may not watch the whole cluster.
    is_by_namespace: bool,
    /// Hears of a watch that failed, with its group and kind.
    on_error: fn(&str, &str, &Error),
}

impl<S: Summary> Watches<S> {
    pub fn new(cluster: Cluster, on_error: fn(&str, &str, &Error)) -> Arc<Self> {
        Arc::new(Self { cluster, by_kind: Mutex::default(), is_by_namespace: false, on_error })
    }

    /// One for each kind in each namespace.
    pub fn by_namespace(cluster: Cluster, on_error: fn(&str, &str, &Error)) -> Arc<Self> {
        Arc::new(Self { cluster, by_kind: Mutex::default(), is_by_namespace: true, on_error })
    }

    fn covering(&self, id: &ObjectId) -> Watched {
        let namespace = if self.is_by_namespace { id.namespace.clone() } else { SmolStr::default() };
        Watched { group: id.group.clone(), kind: id.kind.clone(), namespace }
    }

    /// Tells the subscriptions that notify `wake` that whatever a failing watch is about may have changed.
    pub fn doubt_unwatched(&self, wake: &Arc<Notify>) {
        let unknown =
            Some(Seen::of(&ObjectMeta { resource_version: Some("unknown".to_owned()), ..Default::default() }));
        let by_kind = locked(&self.by_kind);
        for (id, slot) in by_kind.values().filter(|watch| watch.failure.is_some()).flat_map(|watch| &watch.slots) {
            for mailbox in slot.mailboxes.iter().filter(|mailbox| Arc::ptr_eq(&mailbox.wake, wake)) {
                mailbox.deliver(id, &unknown);
            }
        }
    }

    /// An empty subscription, which notifies `wake` when one of its objects changes.
    pub fn subscribe(self: &Arc<Self>, wake: &Arc<Notify>) -> Subscription<S> {
        let mailbox = Arc::new(Mailbox { wake: wake.clone(), changes: Mutex::default(), last_seen: Mutex::default() });
        Subscription { watches: self.clone(), mailbox, ids: HashSet::new() }
    }

    /// Those that fail, of all or of the subscriptions that notify `wake`.
    pub fn failures(&self, wake: Option<&Arc<Notify>>) -> Vec<WatchFailure> {
        let mut failures = Vec::new();
        for (Watched { group, kind, .. }, watch) in &*locked(&self.by_kind) {
            if let Some(why) = &watch.failure
                && wake.is_none_or(|wake| watch.subscribers.contains_key(&address(wake)))
            {
                failures.push(WatchFailure { group: group.to_string(), kind: kind.to_string(), why: why.clone() });
            }
        }
        failures
    }

    async fn run(self: Arc<Self>, kind: Watched) {
        let mut failures = 0;
        loop {
            let learned = self.cluster.discovery().learned.notified();
            let error = self.follow(&kind, &mut failures).await;
            // The kind's definition is often in the same render, and not applied yet.
            let is_unknown = matches!(error, Error::UnknownKind { .. });
            if !is_unknown {
                (self.on_error)(&kind.group, &kind.kind, &error);
            }
            // While the server is out of reach, no status could say so.
            self.with_watch(&kind, |watch| {
                watch.is_current = false;
                if !matches!(error, Error::Api(_) | Error::Unreadable) {
                    watch.refused_since = None;
                } else if watch.refused_since.get_or_insert_with(Instant::now).elapsed() >= MAX_PASSING_FAILURE {
                    watch.set_failure(Some(error.to_string()));
                }
            });
            let is_refused = is_unknown || matches!(error.code(), Some(403 | 405));
            let backoff = if is_refused { RECONNECT_IF_REFUSED } else { RECONNECT };
            let _ = tokio::time::timeout(backoff.delay(failures), learned).await;
            failures += 1;
        }
    }

    /// Lists and watches until that fails.
    async fn follow(&self, kind: &Watched, failures: &mut u32) -> Error {
        let resource = match self.cluster.discovery().resource_in_any_version(&kind.group, &kind.kind).await {
            Ok(resource) => resource,
            Err(error) => return error,
        };
        let served = ApiResource {
            group: kind.group.to_string(),
            version: resource.api_version.rsplit('/').next().unwrap_or_default().to_owned(),
            api_version: resource.api_version.clone(),
            kind: kind.kind.to_string(),
            plural: resource.plural,
        };
        let api: Api<PartialObjectMeta<DynamicObject>> = if resource.namespaced && !kind.namespace.is_empty() {
            Api::namespaced_with(self.cluster.kube(), &escaped(&kind.namespace), &served)
        } else {
            Api::all_with(self.cluster.kube(), &served)
        };
        let label_selector = S::LABEL.map(str::to_owned);
        let config = watcher::Config { label_selector, page_size: Some(PAGE_SIZE), ..Default::default() };

        let mut events = watcher::watcher(api, config).boxed();
        let mut is_working_at = None;
        loop {
            let next = tokio::select! {
                biased;
                () = tokio::time::sleep_until(is_working_at.unwrap_or_else(Instant::now)), if is_working_at.is_some() => {
                    is_working_at = None;
                    *failures = 0;
                    self.with_watch(kind, |watch| {
                        watch.refused_since = None;
                        watch.set_failure(None);
                    });
                    continue;
                }
                next = events.next() => next,
            };
            let error = match next {
                Some(Ok(event)) => {
                    if matches!(event, Event::InitDone) {
                        is_working_at = Some(Instant::now() + TIME_TO_BE_REFUSED);
                    }
                    self.record(kind, event);
                    continue;
                }
                // The watcher lists again by itself when its position has expired.
                Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => continue,
                Some(Err(error)) => error.into(),
                None => Error::Unreachable("the watch ended".to_owned()),
            };
            if error.is_unserved() {
                self.cluster.discovery().forget_version(&resource.api_version);
            }
            return error;
        }
    }

    fn record(&self, kind: &Watched, event: Event<PartialObjectMeta<DynamicObject>>) {
        match event {
            Event::Apply(object) | Event::InitApply(object) => self.record_object(kind, &object.metadata, true),
            Event::Delete(object) => self.record_object(kind, &object.metadata, false),
            Event::Init => self.with_watch(kind, |watch| {
                watch.is_listed = false;
                watch.is_current = false;
                for slot in watch.slots.values_mut() {
                    slot.in_last_list = false;
                }
            }),
            Event::InitDone => self.with_watch(kind, |watch| {
                watch.is_listed = true;
                watch.is_current = true;
                for (id, slot) in watch.slots.iter_mut().filter(|(_, slot)| !slot.in_last_list) {
                    slot.seen = None;
                    slot.deliver(id);
                }
                watch.slots.retain(|_, slot| slot.is_needed());
            }),
        }
    }

    fn record_object(&self, kind: &Watched, meta: &ObjectMeta, exists: bool) {
        let [namespace, name] = [&meta.namespace, &meta.name].map(|text| text.as_deref().unwrap_or_default());
        let id = ObjectId::new(&kind.group, &kind.kind, namespace, name);
        let seen = Seen::of(meta);
        self.with_watch(kind, |watch| {
            let (id, mut slot) = watch.slots.remove_entry(&id).unwrap_or_else(|| (id, Slot::empty()));
            slot.in_last_list = true;
            for mailbox in slot.mailboxes.iter().filter(|_| !exists && S::LABEL.is_some()) {
                locked(&mailbox.last_seen).insert(id.clone(), seen.clone());
            }
            slot.seen = exists.then_some(seen);
            slot.deliver(&id);
            if slot.is_needed() {
                watch.slots.insert(id, slot);
            }
        });
    }

    fn with_watch(&self, kind: &Watched, change: impl FnOnce(&mut Watch<S>)) {
        if let Some(watch) = locked(&self.by_kind).get_mut(kind) {
            change(watch);
        }
    }
}

/// The objects that one subscriber wants to hear about.
pub struct Subscription<S: Summary> {
    watches: Arc<Watches<S>>,
    mailbox: Arc<Mailbox<S>>,
    ids: HashSet<ObjectId>,
}

impl<S: Summary> Subscription<S> {
    /// Starts following these objects. Where the watch remembers all, what it knows of them counts as a change.
    pub fn add<'a>(&mut self, ids: impl IntoIterator<Item = &'a ObjectId>) {
        let mut by_kind = locked(&self.watches.by_kind);
        for id in ids {
            if self.ids.contains(id) {
                continue;
            }
            self.ids.insert(id.clone());
            let watch = by_kind.entry(self.watches.covering(id)).or_insert_with_key(|kind| Watch {
                _task: Task::spawn(self.watches.clone().run(kind.clone())),
                is_listed: false,
                is_current: false,
                subscribers: HashMap::new(),
                refused_since: None,
                failure: None,
                slots: HashMap::new(),
            });
            let wake = &self.mailbox.wake;
            watch.subscribers.entry(address(wake)).or_insert_with(|| (wake.clone(), 0)).1 += 1;
            let mut slot = watch.slots.remove(id).unwrap_or_else(Slot::empty);
            slot.mailboxes.push(self.mailbox.clone());
            if S::LABEL.is_some() && (watch.is_listed || slot.in_last_list) {
                self.mailbox.deliver(id, &slot.seen);
            }
            // Under the subscriber's copy of the name, so that the watch keeps none of its own.
            watch.slots.insert(id.clone(), slot);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&ObjectId) -> bool) {
        let dropped: Vec<_> = self.ids.extract_if(|id| !keep(id)).collect();
        let mut by_kind = locked(&self.watches.by_kind);
        for id in dropped {
            let kind = self.watches.covering(&id);
            let Some(watch) = by_kind.get_mut(&kind) else { continue };
            if let Some(slot) = watch.slots.get_mut(&id) {
                slot.mailboxes.retain(|mailbox| !Arc::ptr_eq(mailbox, &self.mailbox));
                if !slot.is_needed() {
                    watch.slots.remove(&id);
                }
            }
            if let Entry::Occupied(mut subscriber) = watch.subscribers.entry(address(&self.mailbox.wake)) {
                subscriber.get_mut().1 -= 1;
                if subscriber.get().1 == 0 {
                    subscriber.remove();
                }
            }
            if watch.subscribers.is_empty() {
                by_kind.remove(&kind);
            }
        }
    }

    /// The version that a followed object is known to have. Any change from it is delivered.
    pub fn version(&self, id: &ObjectId) -> Option<String> {
        let by_kind = locked(&self.watches.by_kind);
        let watch = by_kind.get(&self.watches.covering(id)).filter(|watch| watch.is_current)?;
        Some(watch.slots.get(id)?.seen.as_ref()?.version.to_string())
    }

    /// Tells the watch what a read has found since the object was followed, unless the watch has had word of it.
    pub fn note_read(&self, id: &ObjectId, meta: &ObjectMeta) {
        self.watches.with_watch(&self.watches.covering(id), |watch| {
            if let Some(slot) = watch.slots.get_mut(id).filter(|slot| slot.seen.is_none() && !slot.in_last_list) {
                slot.seen = Some(Seen::of(meta));
            }
        });
    }

    pub fn take_changes(&self) -> Changes<S> {
        std::mem::take(&mut locked(&self.mailbox.changes))
    }

    /// The labelled objects that the watch saw go, as they were then. Ask after taking the changes.
    pub fn take_last_seen(&self) -> HashMap<ObjectId, Seen<S>> {
        std::mem::take(&mut locked(&self.mailbox.last_seen))
    }
}

impl<S: Summary> Drop for Subscription<S> {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}
