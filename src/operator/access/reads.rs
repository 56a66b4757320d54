//! Objects that a release depends on: read once, and remembered until a watch says that they changed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::recent::Recent;
use crate::connection::{Error, Live, Resource, Scoped, Subscription};
use crate::k8s::ObjectId;
use crate::sync::locked;

pub struct Reads {
    subscription: Mutex<Subscription<()>>,
    by_id: Mutex<HashMap<ObjectId, Read>>,
    recent: Arc<Recent>,
}

struct Read {
    /// `None` if the object did not exist.
    version: Option<String>,
    content: Option<Arc<Live>>,
}

impl Reads {
    pub(super) fn new(subscription: Subscription<()>, recent: Arc<Recent>) -> Self {
        Self { subscription: Mutex::new(subscription), by_id: Mutex::default(), recent }
    }

    pub async fn get(&self, client: &Scoped, api_version: &str, id: &ObjectId) -> Result<Option<Arc<Live>>, Error> {
        if let Some(content) = self.remembered(id) {
            return Ok(content);
        }
        self.follow(id);
        let content = client.get(api_version, id).await?.map(Arc::new);
        Ok(self.remember(id, content))
    }

    /// The same for a ConfigMap or a Secret, but content with what the same identity has read since that time, if the
    /// object has not changed.
    pub async fn get_shared(&self, client: &Scoped, id: &ObjectId, since: Instant) -> Result<Option<Arc<Live>>, Error> {
        if let Some(content) = self.remembered(id) {
            return Ok(content);
        }
        let watched = self.follow(id);
        let shared = self.recent.get(client, id, since).filter(|live| watched.as_deref() == Some(live.version()));
        if shared.is_some() {
            return Ok(self.remember(id, shared));
        }
        let asked = Instant::now();
        let content = client.get("v1", id).await?.map(|live| self.recent.note(client, id, asked, live));
        if let Some(live) = &content {
            locked(&self.subscription).note_read(id, &live.meta);
        }
        Ok(self.remember(id, content))
    }

    /// Learns no more than a metadata watch would.
    pub(super) async fn exists(&self, client: &Scoped, resource: &Resource, id: &ObjectId) -> Result<bool, Error> {
        if let Some(read) = locked(&self.by_id).get(id) {
            return Ok(read.version.is_some());
        }
        let mut version = self.follow(id);
        if version.is_none()
            && let Some(meta) = client.metadata(resource, &id.namespace, &id.name).await?
        {
            locked(&self.subscription).note_read(id, &meta);
            version = meta.resource_version;
        }
        let exists = version.is_some();
        locked(&self.by_id).insert(id.clone(), Read { version, content: None });
        Ok(exists)
    }

    /// It comes before the read, so that no change falls between the two. Returns the version that the watch knows.
    fn follow(&self, id: &ObjectId) -> Option<String> {
        let mut subscription = locked(&self.subscription);
        subscription.add([id]);
        subscription.version(id)
    }

    fn remembered(&self, id: &ObjectId) -> Option<Option<Arc<Live>>> {
        let by_id = locked(&self.by_id);
        by_id.get(id).filter(|read| read.version.is_some() == read.content.is_some()).map(|read| read.content.clone())
    }

    fn remember(&self, id: &ObjectId, content: Option<Arc<Live>>) -> Option<Arc<Live>> {
        let version = content.as_ref().map(|live| live.version().to_owned());
        locked(&self.by_id).insert(id.clone(), Read { version, content: content.clone() });
        content
    }

    /// Each object that was read, in order, with its version if it existed.
    pub fn versions(&self) -> Vec<(ObjectId, Option<String>)> {
        let mut all: Vec<_> = locked(&self.by_id).iter().map(|(id, read)| (id.clone(), read.version.clone())).collect();
        all.sort();
        all
    }

    /// Forgets the objects that changed since they were read, and returns them.
    pub fn forget_changed(&self) -> Vec<ObjectId> {
        let changes = locked(&self.subscription).take_changes();
        let mut by_id = locked(&self.by_id);
        let changed = by_id.extract_if(|id, read| {
            changes.get(id).is_some_and(|seen| seen.as_ref().map(|seen| &*seen.version) != read.version.as_deref())
        });
        changed.map(|(id, _)| id).collect()
    }

    /// Frees the objects, and goes on noticing changes to them.
    pub fn forget_content(&self) {
        self.keep_content(|_| false);
    }

    /// The same for all but some.
    pub fn keep_content(&self, keep: impl Fn(&ObjectId) -> bool) {
        for (_, read) in locked(&self.by_id).iter_mut().filter(|(id, _)| !keep(id)) {
            read.content = None;
        }
    }

    /// Has the next change to an object that could not be read count as one.
    pub fn note_unread(&self, id: &ObjectId) {
        locked(&self.by_id).insert(id.clone(), Read { version: Some(String::new()), content: None });
    }

    /// Stops following the others.
    pub fn retain(&self, keep: impl Fn(&ObjectId) -> bool) {
        locked(&self.by_id).retain(|id, _| keep(id));
        locked(&self.subscription).retain(keep);
    }
}
