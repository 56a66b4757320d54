//! Sends one request in raw JSON. Typed objects would silently drop a misspelt field that the server should reject.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::AsyncReadExt;
use http::{Method, Request, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tower::{BoxError, service_fn};

use super::error::Error;
use super::resource::{Resource, segment};
use crate::sync::{Backoff, Shares};

/// Longer than the 30 seconds that an admission webhook may take.
pub const DEADLINE: Duration = Duration::from_secs(45);
const THROTTLED_RETRIES: u32 = 3;
const MAX_THROTTLE: Duration = Duration::from_secs(5);
const THROTTLE: Backoff = Backoff::new(Duration::from_secs(1), MAX_THROTTLE);

const IMPERSONATE_USER: &str = "impersonate-user";

pub const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Deserialize)]
pub struct List<T> {
    #[serde(default)]
    pub metadata: ListMeta,
    pub items: Option<Vec<T>>,
}

#[derive(Clone)]
pub struct Transport {
    pub kube: kube::Client,
    /// Who to impersonate.
    pub user: Option<Arc<str>>,
    /// The namespace whose share of the requests it uses.
    pub tenant: Arc<str>,
    pub in_flight: Arc<Shares>,
}

impl Transport {
    pub async fn get<T: DeserializeOwned>(&self, path: &str, media_type: &'static str) -> Result<T, Error> {
        self.request(Method::GET, path, (header::ACCEPT, media_type), Vec::new()).await
    }

    /// A log can hold any bytes, and its limit can cut a character in two.
    pub async fn get_text(&self, path: &str) -> Result<String, Error> {
        let request = Request::get(path).body(Vec::new()).map_err(|_| Error::BadName(path.to_owned()))?;
        let read = async {
            let mut bytes = Vec::new();
            let mut body = pin!(self.as_user().request_stream(request).await?);
            body.read_to_end(&mut bytes).await.map_err(|error| Error::Unreachable(error.to_string()))?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        tokio::time::timeout(DEADLINE, read).await.unwrap_or_else(|_| Err(timed_out()))
    }

    /// For kube's own watchers, with this identity's rights.
    pub fn as_user(&self) -> kube::Client {
        let Self { kube, user, .. } = self.clone();
        let send = service_fn(move |mut request: Request<Body>| {
            let (kube, user) = (kube.clone(), user.clone());
            async move {
                if let Some(user) = user {
                    request.headers_mut().insert(IMPERSONATE_USER, user.parse()?);
                }
                Ok::<_, BoxError>(kube.send(request).await?)
            }
        });
        kube::Client::new(send, self.kube.default_namespace())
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
        Ok(self.metadata_page(path).await?.0)
    }

    /// With the position of the next page.
    pub async fn metadata_page(&self, path: &str) -> Result<(Vec<ObjectMeta>, Option<String>), Error> {
        #[derive(Deserialize)]
        struct Item {
            metadata: ObjectMeta,
        }
        let list: List<Item> = self.get(path, METADATA_LIST).await?;
        let next = list.metadata.continue_.filter(|next| !next.is_empty());
        Ok((list.items.into_iter().flatten().map(|item| item.metadata).collect(), next))
    }

    pub async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        (name, value): (header::HeaderName, &'static str),
        body: Vec<u8>,
    ) -> Result<T, Error> {
        let mut retries = 0;
        loop {
            let mut request = Request::builder().method(&method).uri(path).header(&name, value);
            request = request.header(header::USER_AGENT, concat!("trel/", env!("CARGO_PKG_VERSION")));
            if let Some(user) = &self.user {
                request = request.header(IMPERSONATE_USER, &**user);
            }
            let request = request.body(body.clone()).map_err(|_| Error::BadName(path.to_owned()))?;
            match self.exchange(request).await {
                Ok(text) => return serde_json::from_str(&text).map_err(|_| Error::Unreadable),
                Err(Error::Api(status)) if status.code == 429 && retries < THROTTLED_RETRIES => {
                    let asked = status.details.map_or(0, |details| details.retry_after_seconds);
                    let delay = THROTTLE.delay(retries).max(Duration::from_secs(asked.into()));
                    tokio::time::sleep(delay.min(MAX_THROTTLE)).await;
                    retries += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub async fn exchange(&self, request: Request<Vec<u8>>) -> Result<String, Error> {
        let _share = self.in_flight.take(&self.tenant).await;
        // Boxed, so that a request which waits for its share takes little memory.
        match tokio::time::timeout(DEADLINE, Box::pin(self.kube.request_text(request))).await {
            Ok(answer) => answer.map_err(Error::from),
            Err(_) => Err(timed_out()),
        }
    }
}

fn timed_out() -> Error {
    Error::Unreachable(format!("timed out after {DEADLINE:?}"))
}
