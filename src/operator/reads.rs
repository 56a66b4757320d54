//! Objects that a release depends on: read once, and remembered until a watch says that they changed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::Context;
use super::problem::{Problem, Reason};
use crate::cluster::{Client, Error, Live, Reach, ReleaseName, Resource, Subscription};
use crate::k8s::ObjectId;
use crate::sync::locked;

pub struct Reads {
    subscription: Mutex<Subscription>,
    by_id: Mutex<HashMap<ObjectId, Read>>,
}

struct Read {
    /// `None` if the object did not exist.
    version: Option<String>,
    content: Option<Arc<Live>>,
}

impl Reads {
    pub fn new(context: &Context, release: &ReleaseName, wake: &Arc<Notify>) -> Self {
        Self { subscription: Mutex::new(context.watches.subscribe(release, Reach::Any, wake)), by_id: Mutex::default() }
    }

    pub async fn get(&self, client: &Client, api_version: &str, id: &ObjectId) -> Result<Option<Arc<Live>>, Error> {
        if let Some(read) = locked(&self.by_id).get(id).filter(|read| read.version.is_some() == read.content.is_some())
        {
            return Ok(read.content.clone());
        }
        // Before the read, so that no change falls between the two.
        locked(&self.subscription).add([id]);
        let content = client.get(api_version, id).await?.map(Arc::new);
        let version = content.as_ref().map(|live| live.version().to_owned());
        locked(&self.by_id).insert(id.clone(), Read { version, content: content.clone() });
        Ok(content)
    }

    /// The inner result says whether the ServiceAccount exists. RBAC would honour bindings to one that is gone.
    pub async fn service_account(
        &self,
        client: &Client,
        namespace: &str,
        name: &str,
    ) -> Result<Result<(), Problem>, Problem> {
        self.forget_changed();
        let id = ObjectId::new("", "ServiceAccount", namespace, name);
        let exists = self.exists(client, &Resource::new("v1", "serviceaccounts", true), &id).await?;
        Ok(if exists {
            Ok(())
        } else {
            Err(Problem::new(Reason::ServiceAccountMissing, format!("{id} does not exist")))
        })
    }

    /// Learns no more than a metadata watch would.
    async fn exists(&self, client: &Client, resource: &Resource, id: &ObjectId) -> Result<bool, Error> {
        if let Some(read) = locked(&self.by_id).get(id) {
            return Ok(read.version.is_some());
        }
        locked(&self.subscription).add([id]);
        let version = client.metadata(resource, &id.namespace, &id.name).await?.and_then(|meta| meta.resource_version);
        let exists = version.is_some();
        locked(&self.by_id).insert(id.clone(), Read { version, content: None });
        Ok(exists)
    }

    /// Forgets the objects that changed since they were read, and returns them.
    pub fn forget_changed(&self) -> Vec<ObjectId> {
        let (changes, mut by_id) = (locked(&self.subscription).take_changes(), locked(&self.by_id));
        let changed = by_id.extract_if(|id, read| {
            changes.get(id).is_some_and(|seen| seen.as_ref().map(|seen| &*seen.version) != read.version.as_deref())
        });
        changed.map(|(id, _)| id).collect()
    }

    /// Frees the objects, and goes on noticing changes to them.
    pub fn forget_content(&self) {
        locked(&self.by_id).values_mut().for_each(|read| read.content = None);
    }
}
