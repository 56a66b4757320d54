//! Which resource serves a kind.
//!
//! It asks about one group version at a time, so an unrelated API that is down is never noticed. Only what was found
//! is remembered: a miss always asks again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use super::error::Error;
use super::resource::{Resource, segment, version_path};
use super::transport::{JSON, List, Transport};
use crate::engine::Capabilities;
use crate::k8s::split_api_version;
use crate::sync::locked;

pub struct Discovery {
    /// Has the rights of the credentials, and asks only what the cluster offers to everyone.
    own: Transport,
    by_api_version: Mutex<HashMap<String, HashMap<String, Resource>>>,
    /// Tells watches that wait for their kind to exist.
    pub(super) learned: Notify,
}

/// One version of one kind.
pub struct Served {
    pub kind: String,
    pub resource: Resource,
    pub is_listable: bool,
    /// The kinds that its subresources answer with.
    pub subresource_kinds: Vec<String>,
}

impl Discovery {
    pub(super) fn new(own: Transport) -> Self {
        Self { own, by_api_version: Mutex::default(), learned: Notify::new() }
    }

    /// Whether a CustomResourceDefinition exists, which the lists of served kinds can lag behind.
    pub async fn is_defined(&self, plural: &str, group: &str) -> Result<bool, Error> {
        Ok(self.own.metadata(&Resource::definitions(), "", &format!("{plural}.{group}")).await?.is_some())
    }

    /// Whether claims of this StorageClass stay unbound until a pod uses them.
    pub async fn waits_for_first_consumer(&self, class: &str) -> Result<bool, Error> {
        let path = format!("/apis/storage.k8s.io/v1/storageclasses?fieldSelector=metadata.name%3D{}", segment(class)?);
        let found: List<serde_json::Value> = self.own.get(&path, JSON).await?;
        Ok(found.items.iter().flatten().any(|class| class["volumeBindingMode"] == "WaitForFirstConsumer"))
    }

    /// Everything that the cluster serves now, each group's preferred version first.
    pub async fn served(&self) -> Result<Vec<Served>, Error> {
        let mut served = Vec::new();
        for path in ["/api", "/apis"] {
            let list: APIGroupDiscoveryList = self.own.get(path, ACCEPT_AGGREGATED_DISCOVERY_V2).await?;
            for group in list.items {
                let name = group.metadata.and_then(|meta| meta.name).filter(|name| !name.is_empty());
                for version in group.versions {
                    let api_version = name.iter().cloned().chain(version.version).collect::<Vec<_>>().join("/");
                    served.extend(version.resources.into_iter().filter_map(|found| {
                        let resource = Resource::new(&api_version, &found.resource?, found.scope? == "Namespaced");
                        let is_listable = found.verbs.iter().any(|verb| verb == "list");
                        let subresource_kinds =
                            found.subresources.into_iter().filter_map(|it| it.response_kind?.kind).collect();
                        Some(Served { kind: found.response_kind?.kind?, resource, is_listable, subresource_kinds })
                    }));
                }
            }
        }
        Ok(served)
    }

    /// What a chart is told about the cluster.
    pub async fn capabilities(&self) -> Result<Capabilities, Error> {
        let (version, served) = futures::try_join!(self.own.get::<Info>("/version", JSON), self.served())?;
        let subresources = served.iter().flat_map(|Served { resource, subresource_kinds, .. }| {
            subresource_kinds.iter().map(|kind| format!("{}/{kind}", resource.api_version))
        });
        let subresources = subresources.collect::<BTreeSet<_>>().into_iter().collect();
        let names = served.into_iter().flat_map(|Served { kind, resource, .. }| {
            [format!("{}/{kind}", resource.api_version), resource.api_version]
        });
        let api_versions = names.collect::<BTreeSet<_>>().into_iter().collect();
        Ok(Capabilities {
            kube_version: Some(version.git_version),
            api_versions,
            is_exact: true,
            minor_version: Some(version.minor),
            subresources,
            given_kinds: Vec::new(),
        })
    }

    /// What is remembered, without any request.
    pub fn known_resource(&self, api_version: &str, kind: &str) -> Option<Resource> {
        locked(&self.by_api_version).get(api_version)?.get(kind).cloned()
    }

    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource, Error> {
        if let Some(resource) = self.known_resource(api_version, kind) {
            return Ok(resource);
        }
        let list: Option<APIResourceList> = self.discover(&version_path(api_version)?).await?;
        let served = list.map(|list| list.resources).unwrap_or_default();
        let with_status: BTreeSet<_> = served.iter().filter_map(|found| found.name.strip_suffix("/status")).collect();
        let mut by_kind = HashMap::new();
        for found in served.iter().filter(|found| !found.name.contains('/')) {
            let resource = Resource::new(api_version, &found.name, found.namespaced);
            by_kind.insert(found.kind.clone(), Resource { has_status: with_status.contains(&*found.name), ..resource });
        }
        let Some(resource) = by_kind.get(kind).cloned() else { return Err(unknown(api_version, kind)) };
        locked(&self.by_api_version).insert(api_version.to_owned(), by_kind);
        self.learned.notify_waiters();
        Ok(resource)
    }

    /// The kind in whichever version its group serves it.
    pub async fn resource_in_any_version(&self, group: &str, kind: &str) -> Result<Resource, Error> {
        if group.is_empty() {
            return self.resource("v1", kind).await;
        }
        let is_of_group = |resource: &&Resource| split_api_version(&resource.api_version).0 == group;
        let known =
            locked(&self.by_api_version).values().find_map(|by_kind| by_kind.get(kind).filter(is_of_group).cloned());
        if let Some(resource) = known {
            return Ok(resource);
        }
        let found: Option<APIGroup> = self.discover(&format!("/apis/{}", segment(group)?)).await?;
        for version in found.into_iter().flat_map(|found| found.versions) {
            match self.resource(&version.group_version, kind).await {
                Err(Error::UnknownKind { .. }) => {}
                other => return other,
            }
        }
        Err(unknown(group, kind))
    }

    /// Turns the answer for a path that is no longer served into an unknown kind, and forgets the path.
    pub fn notice_unserved<T>(&self, api_version: &str, kind: &str, answer: Result<T, Error>) -> Result<T, Error> {
        if answer.as_ref().is_err_and(Error::is_unserved) {
            self.forget_version(api_version);
            return Err(unknown(api_version, kind));
        }
        answer
    }

    pub(super) fn forget_version(&self, api_version: &str) {
        locked(&self.by_api_version).remove(api_version);
    }

    async fn discover<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        match self.own.get(path, JSON).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }
}

fn unknown(api_version: &str, kind: &str) -> Error {
    Error::UnknownKind { api_version: api_version.to_owned(), kind: kind.to_owned() }
}
