//! Watches with one identity's own rights, for showing a person what is there now.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, PartialObjectMeta};
use kube::runtime::watcher::{self, Event, ListSemantic};
use serde::de::DeserializeOwned;

use super::error::Error;
use super::resource::{Resource, segment};
use super::scoped::Scoped;
use crate::k8s::split_api_version;

/// The API server checks rights only when a watch starts, so this is how long a revoked right lasts.
const WATCH_SECONDS: u32 = 60;
const RETRY: Duration = Duration::from_secs(2);
/// Whoever may list and not watch is served by asking again.
const RETRY_IF_REFUSED: Duration = Duration::from_secs(10);

/// Some objects of one resource.
#[derive(Clone, PartialEq)]
pub struct Selection {
    pub resource: Resource,
    /// `None` for all, and for a resource without namespaces.
    pub namespace: Option<String>,
    pub labels: String,
    pub fields: String,
}

impl Selection {
    pub fn all(resource: Resource, namespace: Option<&str>) -> Self {
        let namespace = namespace.filter(|name| resource.namespaced && !name.is_empty()).map(str::to_owned);
        Self { resource, namespace, labels: String::new(), fields: String::new() }
    }

    pub fn with_labels(self, labels: &str) -> Self {
        Self { labels: labels.to_owned(), ..self }
    }

    pub fn with_field(mut self, field: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let separator = if self.fields.is_empty() { "" } else { "," };
        self.fields += &format!("{separator}{field}={value}");
        self
    }

    pub fn named(self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }
}

impl Error {
    /// How long to wait before a watch that has failed so is started again.
    pub fn watch_delay(&self) -> Duration {
        if self.is_forbidden() { RETRY_IF_REFUSED } else { RETRY }
    }
}

impl Scoped {
    /// All the objects, and then each change. After an error the stream must be dropped.
    pub fn follow<K>(
        &self,
        selection: &Selection,
    ) -> Result<impl Stream<Item = Result<Event<K>, Error>> + use<K>, Error>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let config = watcher::Config::default().labels(&selection.labels).fields(&selection.fields);
        // The API server's cache answers several times sooner than etcd, and the watch makes up for its lag.
        let config = watcher::Config { page_size: None, ..config.list_semantic(ListSemantic::Any) };
        let events = watcher::watcher(self.api(selection)?, config.timeout(WATCH_SECONDS));
        Ok(events.filter_map(async |event| match event {
            Ok(event) => Some(Ok(event)),
            // The watcher lists again by itself when its position has expired.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => None,
            Err(error) => Some(Err(error.into())),
        }))
    }

    /// Calls `changed` once the watch stands, and whenever the objects may have changed since. It never returns.
    pub async fn on_change(&self, selection: &Selection, changed: impl Fn() + Sync) {
        loop {
            if let Err(error) = self.watch_once(selection, &changed).await {
                changed();
                tokio::time::sleep(error.watch_delay()).await;
            } else {
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    async fn watch_once(&self, selection: &Selection, changed: &(impl Fn() + Sync)) -> Result<(), Error> {
        let api = self.api::<PartialObjectMeta<DynamicObject>>(selection)?;
        let Selection { labels, fields, .. } = selection;
        // Only the list's version is wanted. Without one, the watch would first send every object.
        let list = api.list(&ListParams::default().labels(labels).fields(fields).limit(1)).await?;
        let parameters = WatchParams::default().labels(labels).fields(fields).disable_bookmarks();
        let mut events = pin!(api.watch(&parameters, &list.metadata.resource_version.unwrap_or_default()).await?);
        changed();
        while let Some(event) = events.next().await {
            if let WatchEvent::Error(status) = event? {
                return Err(Error::Api(status));
            }
            changed();
        }
        Ok(())
    }

    fn api<K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(
        &self,
        Selection { resource, namespace, .. }: &Selection,
    ) -> Result<Api<K>, Error> {
        let (group, version) = split_api_version(&resource.api_version);
        let served = ApiResource {
            group: group.to_owned(),
            version: version.to_owned(),
            api_version: resource.api_version.clone(),
            kind: String::new(),
            plural: resource.plural.clone(),
        };
        let client = self.transport().as_user();
        Ok(match namespace {
            Some(namespace) => Api::namespaced_with(client, &segment(namespace)?, &served),
            None => Api::all_with(client, &served),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_a_term_to_a_field_selector() {
        let events = Selection::all(Resource::new("v1", "events", true), Some("shop"));
        assert_eq!(events.with_field("kind", "Pod").named(r"a,b=c\").fields, r"kind=Pod,metadata.name=a\,b\=c\\");
    }
}
