//! Requests to the API server, as the operator or as a ServiceAccount, in raw JSON.
//!
//! Typed objects would silently drop a misspelt field that the server should reject.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, Request, Uri, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta};
use kube::core::Status;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Live;
use super::discovery::Discovery;
use crate::k8s::ObjectId;
use crate::yaml::Diagnostic;

/// Longer than the 30 seconds that an admission webhook may take.
const DEADLINE: Duration = Duration::from_secs(45);
const THROTTLED_ATTEMPTS: u32 = 4;
const LONGEST_THROTTLE: Duration = Duration::from_secs(5);

const PAGE_SIZE: usize = 500;

const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Api(Box<Status>),
    #[error("the cluster does not serve the kind {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
    #[error("`{0}` is not a valid name")]
    BadName(String),
    #[error("no answer from the API server: {0}")]
    Unreachable(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Api(status) = self { Some(status.code) } else { None }
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// The object itself is absent. A 404 without a name means that the path is not served, which says nothing of it.
    pub fn is_absent(&self) -> bool {
        let named = |status: &Status| status.details.as_ref().is_some_and(|details| !details.name.is_empty());
        matches!(self, Self::Api(status) if status.code == 404 && named(status))
    }

    pub(super) fn is_unserved(&self) -> bool {
        self.code() == Some(404) && !self.is_absent()
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        Self::error(error.to_string())
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Api(status),
            other => Self::Unreachable(other.to_string()),
        }
    }
}

/// Where one version of one kind is served.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub api_version: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    pub fn new(api_version: &str, plural: &str, namespaced: bool) -> Self {
        Self { api_version: api_version.to_owned(), plural: plural.to_owned(), namespaced }
    }

    pub(super) fn collection(&self, namespace: &str) -> Result<String, Error> {
        let scope = if self.namespaced { format!("/namespaces/{}", segment(namespace)?) } else { String::new() };
        Ok(format!("{}{scope}/{}", version_path(&self.api_version)?, segment(&self.plural)?))
    }

    pub fn path(&self, namespace: &str, name: &str) -> Result<String, Error> {
        Ok(format!("{}/{}", self.collection(namespace)?, segment(name)?))
    }
}

pub(super) fn version_path(api_version: &str) -> Result<String, Error> {
    Ok(match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
        None => format!("/api/{}", segment(api_version)?),
    })
}

/// A user's text as exactly one segment of a path.
pub(super) fn segment(text: &str) -> Result<String, Error> {
    if matches!(text, "" | "." | "..") || text.contains(['/', '%']) {
        return Err(Error::BadName(text.to_owned()));
    }
    Ok(escaped(text))
}

pub(super) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, UNRESERVED).to_string()
}

#[derive(Deserialize)]
struct List<T> {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

/// Has a say in each request, and hears how it went.
pub trait Overseer: Send + Sync {
    fn may_write(&self) -> bool;

    fn answered(&self, method: &Method, failure: Option<&Error>, took: Duration);
}

#[derive(Clone)]
pub struct Client {
    pub(super) kube: kube::Client,
    pub(super) discovery: Arc<Discovery>,
    /// Who to impersonate.
    user: Option<Arc<str>>,
    overseer: Option<Arc<dyn Overseer>>,
}

impl Client {
    /// Connects with the pod's credentials, or those of `KUBECONFIG`.
    pub async fn connect() -> Result<Self, Error> {
        Self::new(kube::Config::infer().await.map_err(|error| Error::Unreachable(error.to_string()))?)
    }

    pub fn new(mut config: kube::Config) -> Result<Self, Error> {
        // Its retries can last minutes, and would hold a release up unseen.
        config.default_retry = false;
        Ok(Self { kube: kube::Client::try_from(config)?, discovery: Arc::default(), user: None, overseer: None })
    }

    pub fn overseen_by(self, overseer: impl Overseer + 'static) -> Self {
        Self { overseer: Some(Arc::new(overseer)), ..self }
    }

    /// The same connection, with the rights of that ServiceAccount and no others.
    pub fn acting_as(&self, namespace: &str, service_account: &str) -> Self {
        Self { user: Some(format!("system:serviceaccount:{namespace}:{service_account}").into()), ..self.clone() }
    }

    /// A client for watches, which always has the operator's own rights.
    pub fn for_watching(&self) -> kube::Client {
        self.kube.clone()
    }

    pub fn default_namespace(&self) -> &str {
        self.kube.default_namespace()
    }

    /// One that is still starting refuses what RBAC allows and serves no custom kind, so its answers prove nothing.
    pub async fn is_server_ready(&self) -> bool {
        let mut request = Request::new(Vec::new());
        *request.uri_mut() = Uri::from_static("/readyz");
        matches!(tokio::time::timeout(DEADLINE, self.kube.request_text(request)).await, Ok(Ok(_)))
    }

    pub async fn get(&self, api_version: &str, id: &ObjectId) -> Result<Option<Live>, Error> {
        let resource = self.resource(api_version, &id.kind).await?;
        let found = self.get_at(&resource.path(&id.namespace, &id.name)?).await;
        self.notice_unserved(api_version, &id.kind, found)
    }

    pub async fn get_at<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        match self.get_as(path, JSON).await {
            Err(error) if error.is_absent() => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Error> {
        let list: List<T> = self.get_as(path, JSON).await?;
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
        let resource = Resource { namespaced: namespace.is_some(), ..resource.clone() };
        let collection = resource.collection(namespace.unwrap_or_default())?;
        let query = format!("limit={PAGE_SIZE}&labelSelector={}&continue={}", escaped(labels), escaped(position));
        let list: List<T> = self.get_as(&format!("{collection}?{query}"), JSON).await?;
        Ok((list.items.unwrap_or_default(), list.metadata.continue_.filter(|next| !next.is_empty())))
    }

    pub async fn list_all<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<Vec<T>, Error> {
        let (mut all, mut next) = (Vec::new(), Some(String::new()));
        while let Some(position) = next {
            let page = self.page(resource, namespace, labels, &position).await?;
            all.extend(page.0);
            next = page.1;
        }
        Ok(all)
    }

    pub(super) async fn get_as<T: DeserializeOwned>(&self, path: &str, media_type: &'static str) -> Result<T, Error> {
        self.request(Method::GET, path, (header::ACCEPT, media_type), Vec::new()).await
    }

    pub(super) fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// An object's metadata, asked for in a way that needs no right beyond those of a watch.
    pub async fn metadata(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<ObjectMeta>, Error> {
        let path = format!("{}?fieldSelector=metadata.name%3D{}", resource.collection(namespace)?, segment(name)?);
        Ok(self.list_metadata(&path).await?.into_iter().find(|found| found.name.as_deref() == Some(name)))
    }

    pub async fn list_metadata(&self, path: &str) -> Result<Vec<ObjectMeta>, Error> {
        #[derive(Deserialize)]
        struct Item {
            metadata: ObjectMeta,
        }
        let list: List<Item> = self.get_as(path, METADATA_LIST).await?;
        Ok(list.items.into_iter().flatten().map(|item| item.metadata).collect())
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

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content_type: &'static str,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        self.request(method, path, (header::CONTENT_TYPE, content_type), body).await
    }

    /// The same connection with the operator's own rights, for discovery and metadata.
    pub(super) fn as_operator(&self) -> Self {
        Self { user: None, ..self.clone() }
    }

    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        (name, value): (header::HeaderName, &'static str),
        body: Vec<u8>,
    ) -> Result<T, Error> {
        let mut attempt = 1;
        loop {
            let mut request = Request::builder().method(&method).uri(path).header(&name, value);
            request = request.header(header::USER_AGENT, concat!("trel/", env!("CARGO_PKG_VERSION")));
            if let Some(user) = &self.user {
                request = request.header("Impersonate-User", &**user);
            }
            let request = request.body(body.clone()).map_err(|_| Error::BadName(path.to_owned()))?;
            match self.exchange(request).await {
                // The parser's own message could quote a Secret.
                Ok(text) => {
                    return serde_json::from_str(&text).map_err(|_| Error::Unreachable("unreadable reply".into()));
                }
                Err(Error::Api(status)) if status.code == 429 && attempt < THROTTLED_ATTEMPTS => {
                    let asked = status.details.map_or(0, |details| details.retry_after_seconds);
                    tokio::time::sleep(Duration::from_secs(asked.max(attempt).into()).min(LONGEST_THROTTLE)).await;
                    attempt += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn exchange(&self, request: Request<Vec<u8>>) -> Result<String, Error> {
        let (method, sent) = (request.method().clone(), Instant::now());
        if method != Method::GET && self.overseer.as_ref().is_some_and(|overseer| !overseer.may_write()) {
            return Err(Error::Unreachable("the operator's lease has run out".into()));
        }
        let answer = match tokio::time::timeout(DEADLINE, self.kube.request_text(request)).await {
            Ok(answer) => answer.map_err(Error::from),
            Err(_) => Err(Error::Unreachable(format!("timed out after {DEADLINE:?}"))),
        };
        self.overseer.iter().for_each(|overseer| overseer.answered(&method, answer.as_ref().err(), sent.elapsed()));
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_segment() {
        let roles = Resource::new("rbac.authorization.k8s.io/v1", "roles", true);
        assert_eq!(
            roles.path("shop", "a:b?force=x#y").unwrap(),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/roles/a%3Ab%3Fforce%3Dx%23y"
        );
        for name in ["", "..", "a/status", "%2e%2e"] {
            assert!(roles.path("shop", name).is_err(), "{name}");
            assert!(roles.path(name, "a").is_err(), "{name}");
        }
        assert!(version_path("apps/v1/../../api").is_err());
    }
}
