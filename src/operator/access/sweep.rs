//! Deletes the stored state that releases and sets have left behind, as when a finalizer was stripped while no
//! operator ran.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::grant::{Access, resource_of, stored_name};
use crate::api::{Kind, ReleaseName, TemplateRelease, TemplateReleaseSet};
use crate::connection::Error;
use crate::state::StoredSecret;

impl Access {
    /// Waits for a [`Self::sweep_soon`].
    pub async fn until_sweep_is_wanted(&self) {
        self.sweep_wanted.notified().await;
    }

    pub fn sweep_soon(&self) {
        self.sweep_wanted.notify_one();
    }

    /// Returns how many Secrets it deleted. `exists` knows some of the releases, which saves asking.
    pub async fn sweep(&self, exists: impl Fn(&ReleaseName) -> bool + Sync) -> Result<usize, Error> {
        let client = self.cluster.as_self();
        let mut secrets = StoredSecret::list(&client, |owner| !exists(owner)).await?;
        if secrets.is_empty() {
            return Ok(0);
        }
        // After the Secrets, so that whoever wrote one is in these lists. They cover all shards.
        let mut owners = self.owners::<TemplateRelease>().await?;
        owners.extend(self.owners::<TemplateReleaseSet>().await?);
        secrets.retain(|secret| !owners.contains(&secret.owner));
        for secret in &secrets {
            secret.delete(&client).await?;
        }
        Ok(secrets.len())
    }

    async fn owners<K: Kind>(&self) -> Result<HashSet<ReleaseName>, Error> {
        let name =
            |meta: ObjectMeta| Some(stored_name::<K>(ReleaseName { namespace: meta.namespace?, name: meta.name? }));
        Ok(self.cluster.as_self().pick_metadata(&resource_of::<K>(), None, "", name).await?.into_iter().collect())
    }
}
