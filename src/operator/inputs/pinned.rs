//! The inputs of a set's release: a snapshot, and what the release's namespace has now.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::Value;

use super::attempt::Attempt;
use super::render::Subject;
use crate::api::set::{Labels, Place};
use crate::api::{Reason, ReleaseName, TemplateRelease};
use crate::connection::Scoped;
use crate::fetch::{self, Objects, Tenant};
use crate::k8s::ObjectId;
use crate::operator::access::Reads;
use crate::operator::report::NotReady;
use crate::state::set::{Snapshot, pin};
use crate::yaml::Result as Read;

impl Attempt {
    /// The inputs of a release that has a pin. What its namespace has in another cluster is read into `questions`.
    pub async fn resolve_pinned(&self, release: &TemplateRelease, questions: &Reads) -> Result<Subject, NotReady> {
        let refused = |message| NotReady::new(Reason::InvalidSpec, message);
        let pin = pin::sealed(&self.tools.keys, release)
            .ok_or(refused("spec.pin was not made for this release; only a set can write it"))?;
        let set = ReleaseName::new(&self.name.namespace, &pin.set);
        let snapshot = self.tools.snapshots.get(&set, &pin.digest).await;
        let snapshot = snapshot.map_err(|message| NotReady::new(Reason::SourceFailed, message))?;
        if !pin::is_intact(release, &snapshot) {
            return Err(refused("the spec differs from the revision in spec.pin; change the set instead"));
        }
        self.resolve_member(&snapshot, &pin.set, &Place::of(release), questions).await
    }

    /// What this place gets from this snapshot of a set.
    pub async fn resolve_member(
        &self,
        snapshot: &Snapshot,
        set: &str,
        place: &Place,
        questions: &Reads,
    ) -> Result<Subject, NotReady> {
        let blueprint = &snapshot.blueprint;
        let mut labels = Labels::default();
        if let Some(cluster) = place.cluster().filter(|_| !blueprint.cluster_values.is_empty()) {
            let id = ObjectId::new("", "Secret", &self.name.namespace, cluster);
            labels.cluster = labels_of(&id, &self.reads, &self.client).await?;
        }
        let reads = if place.cluster().is_some() { questions } else { &self.reads };
        if let Some(namespace) = place.namespace().filter(|_| !blueprint.namespace_values.is_empty()) {
            labels.namespace = labels_of(&ObjectId::new("", "Namespace", "", namespace), reads, &self.target).await?;
        }
        let mut overrides = None;
        if let Some((own, namespace)) = blueprint.overrides.as_ref().zip(place.namespace()) {
            let id = ObjectId::new("", "ConfigMap", namespace, &own.config_map.name);
            overrides = self.read_with(reads, &self.target, &id).await.map_err(fetch::Error::Values)?;
        }
        let set_namespace = &self.name.namespace;
        let tenant = Tenant { blueprint, set_namespace, set_name: set, place, labels: Some(&labels), overrides };
        self.replay(snapshot, tenant).await
    }

    /// Only credentials are read from the cluster, so that they can be rotated.
    pub async fn replay(&self, snapshot: &Snapshot, tenant: Tenant<'_>) -> Result<Subject, NotReady> {
        let key = self.tools.keys.root();
        let objects = Replay { snapshot, live: self };
        let resolved = fetch::resolve_member(tenant, &objects, &self.fetcher, key, &snapshot.pins).await?;
        Ok(Subject { resolved, pinned_bases: Some(snapshot.bases.clone()) })
    }
}

async fn labels_of(id: &ObjectId, reads: &Reads, client: &Scoped) -> Result<BTreeMap<String, String>, NotReady> {
    let found = reads.get(client, "v1", id).await?;
    let found = found.ok_or_else(|| NotReady::new(Reason::ValuesFailed, format!("{id} does not exist")))?;
    Ok(found.meta.labels.clone().unwrap_or_default())
}

struct Replay<'a> {
    snapshot: &'a Snapshot,
    live: &'a Attempt,
}

impl Objects for Replay<'_> {
    async fn config_map(&self, namespace: &str, name: &str) -> Read<Option<ConfigMap>> {
        let data = self.snapshot.objects.get("ConfigMap", namespace, name);
        Ok(data.map(|data| ConfigMap { binary_data: Some(data), ..Default::default() }))
    }

    async fn secret(&self, namespace: &str, name: &str) -> Read<Option<Secret>> {
        let data = self.snapshot.objects.get("Secret", namespace, name);
        Ok(data.map(|data| Secret { data: Some(data), ..Default::default() }))
    }

    async fn credentials(&self, namespace: &str, name: &str) -> Read<Option<Secret>> {
        self.live.credentials(namespace, name).await
    }

    async fn provided(&self, url: &str, given: fetch::Credentials) -> Read<fetch::Credentials> {
        self.live.provided(url, given).await
    }

    /// Its artifact is among the pins.
    async fn flux(&self, _: &str, _: &str, _: &str) -> Read<Option<Value>> {
        Ok(None)
    }
}
