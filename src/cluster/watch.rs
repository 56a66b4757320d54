//! Metadata-only watches, one per kind, shared by all releases and stopped with their last subscriber.
//!
//! A watch only says when to look again. Whatever is acted on is then read as the release's ServiceAccount.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Api;
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use tokio::sync::Notify;

use super::{Client, Error, Fingerprint, MANAGED_LABEL, ReleaseName};
use crate::k8s::ObjectId;
use crate::sync::{Task, locked};

const FIRST_RETRY: Duration = Duration::from_millis(200);
/// Drift goes unseen while a watch is down, so it comes back soon after the API server does.
const LONGEST_RETRY: Duration = Duration::from_secs(3);
const LONGEST_RETRY_IF_REFUSED: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// Objects with trel's label. A few words are kept on each.
    Managed,
    /// Every object of the kind. Nothing is kept on those that no release asked about.
    Any,
}

/// What a watch last saw of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub uid: Box<str>,
    pub version: Box<str>,
    pub fingerprint: Fingerprint,
    pub is_terminating: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Topic {
    group: String,
    kind: String,
    reach: Reach,
}

impl Topic {
    fn of(id: &ObjectId, reach: Reach) -> Self {
        Self { group: id.group.to_string(), kind: id.kind.to_string(), reach }
    }
}

struct Watch {
    _task: Task,
    /// Whether a whole list has been seen, so that an object without a slot is known to be absent.
    listed: bool,
    subscriptions: usize,
    slots: HashMap<ObjectId, Slot>,
}

#[derive(Default)]
struct Slot {
    seen: Option<Seen>,
    in_last_list: bool,
    mailboxes: Vec<Arc<Mailbox>>,
}

impl Slot {
    fn deliver(&self, id: &ObjectId) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.deliver(id, &self.seen));
    }

    fn is_needed(&self, reach: Reach) -> bool {
        !self.mailboxes.is_empty() || (reach == Reach::Managed && self.seen.is_some())
    }
}

struct Mailbox {
    release: ReleaseName,
    wake: Arc<Notify>,
    /// The latest word on each object that changed. `None` means that it is gone, or has lost its label.
    changes: Mutex<HashMap<ObjectId, Option<Seen>>>,
}

impl Mailbox {
    fn deliver(&self, id: &ObjectId, seen: &Option<Seen>) {
        locked(&self.changes).insert(id.clone(), seen.clone());
        self.wake.notify_one();
    }
}

#[derive(Clone)]
pub struct Watches {
    client: Client,
    by_topic: Arc<Mutex<HashMap<Topic, Watch>>>,
}

impl Watches {
    pub fn new(client: Client) -> Self {
        Self { client, by_topic: Arc::default() }
    }

    /// An empty subscription, which notifies `wake` when one of its objects changes.
    pub fn subscribe(&self, release: &ReleaseName, reach: Reach, wake: &Arc<Notify>) -> Subscription {
        let mailbox = Mailbox { release: release.clone(), wake: wake.clone(), changes: Mutex::default() };
        Subscription { watches: self.clone(), reach, mailbox: Arc::new(mailbox), ids: HashSet::new() }
    }

    async fn run(self, topic: Topic) {
        let mut delay = FIRST_RETRY;
        loop {
            let learned = self.client.discovery.learned.notified();
            let error = self.follow(&topic, &mut delay).await;
            // The kind's definition is often in the same render, and not applied yet.
            if !matches!(error, Error::UnknownKind { .. }) {
                tracing::warn!(kind = topic.kind, group = topic.group, %error, "cannot watch");
            }
            let is_refused = matches!(error, Error::UnknownKind { .. }) || matches!(error.code(), Some(403 | 405));
            delay = (delay * 2).min(if is_refused { LONGEST_RETRY_IF_REFUSED } else { LONGEST_RETRY });
            let _ = tokio::time::timeout(delay, learned).await;
        }
    }

    /// Lists and watches until that fails.
    async fn follow(&self, topic: &Topic, delay: &mut Duration) -> Error {
        let resource = match self.client.resource_in_any_version(&topic.group, &topic.kind).await {
            Ok(resource) => resource,
            Err(error) => return error,
        };
        let version = resource.api_version.rsplit('/').next().unwrap_or_default().to_owned();
        let (Topic { group, kind, .. }, api_version) = (topic.clone(), resource.api_version.clone());
        let served = ApiResource { group, version, api_version, kind, plural: resource.plural };
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(self.client.for_watching(), &served);
        let label_selector = (topic.reach == Reach::Managed).then(|| MANAGED_LABEL.to_owned());

        let mut events = watcher::watcher(api, watcher::Config { label_selector, ..Default::default() }).boxed();
        loop {
            let error = match events.next().await {
                Some(Ok(event)) => {
                    if matches!(event, Event::Apply(_) | Event::InitDone) {
                        *delay = FIRST_RETRY;
                    }
                    self.record(topic, event);
                    continue;
                }
                // The watcher lists again by itself when its position has expired.
                Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => continue,
                Some(Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error))) => {
                    error.into()
                }
                Some(Err(error)) => Error::Unreachable(error.to_string()),
                None => Error::Unreachable("the watch ended".to_owned()),
            };
            if error.is_unserved() {
                self.client.forget_version(&resource.api_version);
            }
            return error;
        }
    }

    fn record(&self, topic: &Topic, event: Event<PartialObjectMeta<DynamicObject>>) {
        match event {
            Event::Apply(object) | Event::InitApply(object) => self.record_object(topic, &object.metadata, true),
            Event::Delete(object) => self.record_object(topic, &object.metadata, false),
            Event::Init => self.with_watch(topic, |watch| {
                watch.listed = false;
                watch.slots.values_mut().for_each(|slot| slot.in_last_list = false);
            }),
            Event::InitDone => self.with_watch(topic, |watch| {
                watch.listed = true;
                for (id, slot) in watch.slots.iter_mut().filter(|(_, slot)| !slot.in_last_list) {
                    slot.seen = None;
                    slot.deliver(id);
                }
                watch.slots.retain(|_, slot| slot.is_needed(topic.reach));
            }),
        }
    }

    fn record_object(&self, topic: &Topic, meta: &ObjectMeta, exists: bool) {
        let [namespace, name, uid, version] = [&meta.namespace, &meta.name, &meta.uid, &meta.resource_version]
            .map(|text| text.as_deref().unwrap_or_default());
        let id = ObjectId::new(&topic.group, &topic.kind, namespace, name);
        let seen = exists.then(|| Seen {
            uid: uid.into(),
            version: version.into(),
            fingerprint: if topic.reach == Reach::Managed { Fingerprint::of(meta) } else { Fingerprint::default() },
            is_terminating: meta.deletion_timestamp.is_some(),
        });
        self.with_watch(topic, |watch| {
            let slot = Slot { seen, in_last_list: true, ..watch.slots.remove(&id).unwrap_or_default() };
            slot.deliver(&id);
            if slot.is_needed(topic.reach) {
                watch.slots.insert(id, slot);
            }
        });
    }

    fn with_watch(&self, topic: &Topic, change: impl FnOnce(&mut Watch)) {
        locked(&self.by_topic).get_mut(topic).map(change);
    }
}

/// The objects that one release wants to hear about.
pub struct Subscription {
    watches: Watches,
    reach: Reach,
    mailbox: Arc<Mailbox>,
    ids: HashSet<ObjectId>,
}

impl Subscription {
    /// Starts following these objects. For managed ones, what is known of them already counts as a change.
    pub fn add<'a>(&mut self, ids: impl IntoIterator<Item = &'a ObjectId>) {
        let watches = self.watches.clone();
        self.add_locked(&mut locked(&watches.by_topic), ids);
    }

    /// The same, unless another release follows one of them already. It names that release and adds none.
    /// This settles a race to create one object, which the cluster cannot see coming.
    pub fn claim<'a>(&mut self, ids: &[&'a ObjectId]) -> Result<(), (&'a ObjectId, ReleaseName)> {
        let watches = self.watches.clone();
        let mut by_topic = locked(&watches.by_topic);
        for id in ids.iter().filter(|id| !self.ids.contains(id)) {
            let slot = by_topic.get(&Topic::of(id, self.reach)).and_then(|watch| watch.slots.get(id));
            if let Some(other) = slot.and_then(|slot| slot.mailboxes.first()) {
                return Err((id, other.release.clone()));
            }
        }
        self.add_locked(&mut by_topic, ids.iter().copied());
        Ok(())
    }

    fn add_locked<'a>(&mut self, by_topic: &mut HashMap<Topic, Watch>, ids: impl IntoIterator<Item = &'a ObjectId>) {
        for id in ids {
            if self.ids.contains(id) {
                continue;
            }
            self.ids.insert(id.clone());
            let watch = by_topic.entry(Topic::of(id, self.reach)).or_insert_with_key(|topic| Watch {
                _task: Task::spawn(self.watches.clone().run(topic.clone())),
                listed: false,
                subscriptions: 0,
                slots: HashMap::new(),
            });
            watch.subscriptions += 1;
            let slot = watch.slots.entry(id.clone()).or_default();
            slot.mailboxes.push(self.mailbox.clone());
            if self.reach == Reach::Managed && (watch.listed || slot.in_last_list) {
                self.mailbox.deliver(id, &slot.seen);
            }
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&ObjectId) -> bool) {
        let dropped: Vec<_> = self.ids.extract_if(|id| !keep(id)).collect();
        let mut by_topic = locked(&self.watches.by_topic);
        for id in dropped {
            let topic = Topic::of(&id, self.reach);
            let Some(watch) = by_topic.get_mut(&topic) else { continue };
            if let Some(slot) = watch.slots.get_mut(&id) {
                slot.mailboxes.retain(|mailbox| !Arc::ptr_eq(mailbox, &self.mailbox));
                if !slot.is_needed(self.reach) {
                    watch.slots.remove(&id);
                }
            }
            watch.subscriptions -= 1;
            if watch.subscriptions == 0 {
                by_topic.remove(&topic);
            }
        }
    }

    pub fn take_changes(&self) -> HashMap<ObjectId, Option<Seen>> {
        std::mem::take(&mut locked(&self.mailbox.changes))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}
