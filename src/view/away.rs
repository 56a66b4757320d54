//! Reaches the other cluster of a release, with the credentials that the operator would use.

use crate::api::{ReleaseName, TemplateRelease};
use crate::connection::{Login, Scoped, log_in};
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Result};

/// The cluster that the release's objects are in. Its Secret is read with the caller's rights.
pub async fn client(home: &Scoped, release: &TemplateRelease) -> Result<Scoped> {
    let Some(cluster) = &release.spec.cluster else { return Ok(home.clone()) };
    let id = ObjectId::new("", "Secret", &ReleaseName::of(release).namespace, &cluster.secret_name);
    let connect = async {
        let secret = home.get("v1", &id).await.map_err(|error| error.to_string())?.ok_or("it does not exist")?;
        log_in(&Login::read(&secret, cluster.key.as_deref(), cluster.user())?, home.guard().cloned())
    };
    connect.await.map_err(|why| Diagnostic::error(format!("spec.cluster: {id}: {why}")))
}

/// The name that the release has there. Only the status of the `deployed` one tells the hub's.
pub fn owner(release: &TemplateRelease, deployed: Option<&TemplateRelease>) -> ReleaseName {
    let known = deployed.and_then(|deployed| Some(&*deployed.status.as_ref()?.cluster.as_ref()?.hub));
    ReleaseName::of(release).of_hub(release.spec.cluster.as_ref().map(|_| known.unwrap_or("this-hub")))
}
