//! Finds and deletes stored state whose release or set is gone. It holds decrypted renders, so none may stay.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::IgnoredAny;
use serde_json::json;

use super::store::{FORMAT_ANNOTATION, FORMAT_WITH_CLUSTER, OWNER_ANNOTATION, RELEASE_LABEL, secrets};
use crate::api::ReleaseName;
use crate::connection::{Error, Scoped};

/// One Secret of stored state, as it was listed.
pub struct StoredSecret {
    /// The name that its [`super::Store`] was made with.
    pub owner: ReleaseName,
    name: String,
    version: String,
}

impl StoredSecret {
    /// Those of the owners that are `wanted`. State of a later format is left out, since it must be left alone.
    pub async fn list(client: &Scoped, is_wanted: impl Fn(&ReleaseName) -> bool + Sync) -> Result<Vec<Self>, Error> {
        let pick = |meta| Self::of(meta).filter(|secret| is_wanted(&secret.owner));
        client.pick_metadata(&secrets(), Some(client.default_namespace()), RELEASE_LABEL, pick).await
    }

    fn of(meta: ObjectMeta) -> Option<Self> {
        let annotations = meta.annotations?;
        annotations.get(FORMAT_ANNOTATION)?.parse().ok().filter(|format: &u32| *format <= FORMAT_WITH_CLUSTER)?;
        let (namespace, name) = annotations.get(OWNER_ANNOTATION)?.split_once('/')?;
        Some(Self { owner: ReleaseName::new(namespace, name), name: meta.name?, version: meta.resource_version? })
    }

    /// Unless it has changed since it was listed: a new release of the same name writes over the same head.
    pub async fn delete(&self, client: &Scoped) -> Result<(), Error> {
        let path = secrets().path(client.default_namespace(), &self.name)?;
        let options = json!({"preconditions": {"resourceVersion": self.version}});
        match client.send_json::<IgnoredAny>(Method::DELETE, &path, &options).await {
            Err(error) if !error.is_absent() && !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }
}
