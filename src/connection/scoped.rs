//! A cluster as one identity. Nothing here leads back to another identity, or to the credentials' own rights.

use std::sync::Arc;

use http::{Method, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::discovery::Discovery;
use super::error::Error;
use super::live::Live;
use super::resource::{Resource, escaped};
use super::transport::{JSON, List, Transport};
use crate::fetch::Guard;
use crate::k8s::ObjectId;

const PAGE_SIZE: usize = 500;

#[derive(Clone)]
pub struct Scoped {
    transport: Transport,
    discovery: Arc<Discovery>,
    guard: Option<Arc<Guard>>,
}

impl Scoped {
    pub(super) fn new(transport: Transport, discovery: Arc<Discovery>) -> Self {
        Self { transport, discovery, guard: None }
    }

    pub(super) fn guarded_by(self, guard: Option<Arc<Guard>>) -> Self {
        Self { guard, ..self }
    }

    /// The rules for the sources and clusters that are reached for this identity, if it is not this machine's owner.
    pub fn guard(&self) -> Option<&Arc<Guard>> {
        self.guard.as_ref()
    }

    pub(super) fn transport(&self) -> &Transport {
        &self.transport
    }

    /// Which kinds the cluster serves, which is the same for everyone.
    pub fn discovery(&self) -> &Discovery {
        &self.discovery
    }

    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource, Error> {
        self.discovery.resource(api_version, kind).await
    }

    /// Who it impersonates.
    pub fn user(&self) -> Option<&str> {
        self.transport.user.as_deref()
    }

    pub fn default_namespace(&self) -> &str {
        self.transport.kube.default_namespace()
    }

    pub async fn get(&self, api_version: &str, id: &ObjectId) -> Result<Option<Live>, Error> {
        let resource = self.resource(api_version, &id.kind).await?;
        let found = self.get_at(&resource.path(&id.namespace, &id.name)?).await;
        self.discovery.notice_unserved(api_version, &id.kind, found)
    }

    pub async fn get_at<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        match self.transport.get(path, JSON).await {
            Err(error) if error.is_absent() => Ok(None),
            other => other.map(Some),
        }
    }

    /// For what is not JSON, such as a log.
    pub async fn get_text(&self, path: &str) -> Result<String, Error> {
        self.transport.get_text(path).await
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Error> {
        let list: List<T> = self.transport.get(path, JSON).await?;
        Ok(list.items.unwrap_or_default())
    }

    /// Some objects of one namespace or of all, and the position of the next page. The first position is "".
    pub async fn page<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        labels: &str,
        position: &str,
    ) -> Result<(Vec<T>, Option<String>), Error> {
        let list: List<T> = self.transport.get(&page_path(resource, namespace, labels, position)?, JSON).await?;
        Ok((list.items.unwrap_or_default(), list.metadata.continue_.filter(|next| !next.is_empty())))
    }

    pub async fn list_all<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        let mut next = Some(String::new());
        while let Some(position) = next {
            let page = self.page(resource, namespace, labels, &position).await?;
            all.extend(page.0);
            next = page.1;
        }
        Ok(all)
    }

    /// An object's metadata, asked for in a way that needs no right beyond those of a watch.
    pub async fn metadata(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<ObjectMeta>, Error> {
        self.transport.metadata(resource, namespace, name).await
    }

    /// Goes through the metadata of all these objects a page at a time, and keeps only what `pick` makes of it.
    pub async fn pick_metadata<T>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        labels: &str,
        pick: impl Fn(ObjectMeta) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let mut picked = Vec::new();
        let mut next = Some(String::new());
        while let Some(position) = next {
            let page = self.transport.metadata_page(&page_path(resource, namespace, labels, &position)?).await?;
            picked.extend(page.0.into_iter().filter_map(&pick));
            next = page.1;
        }
        Ok(picked)
    }

    pub async fn list_metadata(&self, path: &str) -> Result<Vec<ObjectMeta>, Error> {
        self.transport.list_metadata(path).await
    }

    /// Who the API server takes the caller for. `None` for one who has not logged in.
    pub async fn user_name(&self) -> Result<Option<String>, Error> {
        let reviews = Resource::new("authentication.k8s.io/v1", "selfsubjectreviews", false);
        let question = serde_json::json!({"apiVersion": reviews.api_version, "kind": "SelfSubjectReview"});
        let review: Value = self.create(&reviews, "", &question).await?;
        let user = review["status"]["userInfo"]["username"].as_str().filter(|user| *user != "system:anonymous");
        Ok(user.map(str::to_owned))
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        body: &Value,
    ) -> Result<T, Error> {
        self.send_json(Method::POST, &resource.collection(namespace)?, body).await
    }

    pub async fn merge_patch<T: DeserializeOwned>(&self, path: &str, patch: &Value) -> Result<T, Error> {
        self.send(Method::PATCH, path, "application/merge-patch+json", patch.to_string().into()).await
    }

    pub async fn json_patch<T: DeserializeOwned>(&self, path: &str, patch: &Value) -> Result<T, Error> {
        self.send(Method::PATCH, path, "application/json-patch+json", patch.to_string().into()).await
    }

    pub async fn send_json<T: DeserializeOwned>(&self, method: Method, path: &str, body: &Value) -> Result<T, Error> {
        self.send(method, path, JSON, body.to_string().into()).await
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content_type: &'static str,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        self.transport.request(method, path, (header::CONTENT_TYPE, content_type), body).await
    }
}

fn page_path(resource: &Resource, namespace: Option<&str>, labels: &str, position: &str) -> Result<String, Error> {
    let resource = Resource { namespaced: namespace.is_some(), ..resource.clone() };
    let collection = resource.collection(namespace.unwrap_or_default())?;
    Ok(format!("{collection}?limit={PAGE_SIZE}&labelSelector={}&continue={}", escaped(labels), escaped(position)))
}
