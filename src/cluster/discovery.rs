//! Which resource serves a kind.
//!
//! It asks about one group version at a time, so an unrelated API that is down is never noticed. Only what was found
//! is remembered: a miss always asks again.

use std::collections::HashMap;
use std::sync::Mutex;

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use super::client::{segment, version_path};
use super::{Client, Error, Resource};
use crate::sync::locked;

#[derive(Default)]
pub struct Discovery {
    by_api_version: Mutex<HashMap<String, HashMap<String, Resource>>>,
    /// Tells watches that wait for their kind to exist.
    pub learned: Notify,
}

impl Client {
    /// What is remembered, without any request.
    pub fn known_resource(&self, api_version: &str, kind: &str) -> Option<Resource> {
        locked(&self.discovery.by_api_version).get(api_version)?.get(kind).cloned()
    }

    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource, Error> {
        if let Some(resource) = self.known_resource(api_version, kind) {
            return Ok(resource);
        }
        let list: Option<APIResourceList> = self.discover(&version_path(api_version)?).await?;
        let served = list.into_iter().flat_map(|list| list.resources).filter(|resource| !resource.name.contains('/'));
        let by_kind: HashMap<_, _> =
            served.map(|found| (found.kind, Resource::new(api_version, &found.name, found.namespaced))).collect();
        let Some(resource) = by_kind.get(kind).cloned() else { return Err(unknown(api_version, kind)) };
        locked(&self.discovery.by_api_version).insert(api_version.to_owned(), by_kind);
        self.discovery.learned.notify_waiters();
        Ok(resource)
    }

    /// The kind in whichever version its group serves it.
    pub(super) async fn resource_in_any_version(&self, group: &str, kind: &str) -> Result<Resource, Error> {
        if group.is_empty() {
            return self.resource("v1", kind).await;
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
    pub(super) fn notice_unserved<T>(
        &self,
        api_version: &str,
        kind: &str,
        answer: Result<T, Error>,
    ) -> Result<T, Error> {
        if answer.as_ref().is_err_and(Error::is_unserved) {
            self.forget_version(api_version);
            return Err(unknown(api_version, kind));
        }
        answer
    }

    pub(super) fn forget_version(&self, api_version: &str) {
        locked(&self.discovery.by_api_version).remove(api_version);
    }

    async fn discover<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        match self.as_operator().send(Method::GET, path, "application/json", Vec::new()).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }
}

fn unknown(api_version: &str, kind: &str) -> Error {
    Error::UnknownKind { api_version: api_version.to_owned(), kind: kind.to_owned() }
}
