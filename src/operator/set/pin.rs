//! What ties a release to a snapshot.
//!
//! A snapshot holds secrets, so naming one is not enough. The pin carries a seal that only the operator can make, for
//! one release and one target namespace, and the release must be exactly what the snapshot says it is.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;

use super::snapshot::Snapshot;
use crate::api::{Pin, TemplateRelease};
use crate::cluster::{Digest, ReleaseName};
use crate::engine::Key;
use crate::fetch::{self, Objects, RemoteBase, Resolved, Tenant};
use crate::k8s::ObjectId;
use crate::operator::controller::name_of;
use crate::operator::job::Work;
use crate::operator::problem::{Problem, Reason};

/// How long a release waits for its set to load its state after a start.
const LONGEST_LOAD: Duration = Duration::from_secs(30);

type ByDigest = HashMap<String, Arc<Snapshot>>;

/// The snapshots of each set whose state is loaded.
#[derive(Default)]
pub struct Snapshots(watch::Sender<HashMap<ReleaseName, ByDigest>>);

impl Snapshots {
    pub(super) fn offer(&self, set: &ReleaseName, snapshots: &ByDigest) {
        self.0.send_modify(|by_set| drop(by_set.insert(set.clone(), snapshots.clone())));
    }

    pub(super) fn withdraw(&self, set: &ReleaseName) {
        self.0.send_modify(|by_set| drop(by_set.remove(set)));
    }

    async fn get(&self, set: &ReleaseName, digest: &str) -> Result<Arc<Snapshot>, String> {
        let mut offers = self.0.subscribe();
        let loaded = tokio::time::timeout(LONGEST_LOAD, offers.wait_for(|by_set| by_set.contains_key(set))).await;
        let Ok(Ok(by_set)) = loaded else {
            return Err(format!(
                "the set {set} does not exist, or cannot load its state; without spec.pin the release stands alone"
            ));
        };
        by_set[set].get(digest).cloned().ok_or(format!("the set {set} no longer has the revision {digest}"))
    }
}

pub fn seal(key: &Key, release: &TemplateRelease, set: &str, digest: &str) -> Pin {
    let (name, target) = (name_of(release), release.spec.target_namespace.as_deref().unwrap_or_default());
    let seal = Digest::of(key, ["pin", &name.namespace, &name.name, target, set, digest]).to_string();
    Pin { set: set.to_owned(), digest: digest.to_owned(), seal }
}

/// The release's pin, if the operator made it for this release.
pub fn sealed<'a>(key: &Key, release: &'a TemplateRelease) -> Option<&'a Pin> {
    // Digests of the seals are compared, so that the time it takes says nothing about the right one.
    let blinded = |pin: &Pin| key.digest([&pin.seal]);
    release.spec.pin.as_ref().filter(|pin| blinded(pin) == blinded(&seal(key, release, &pin.set, &pin.digest)))
}

/// Whether the spec is the snapshot's template, apart from what is each release's own.
pub fn is_intact(release: &TemplateRelease, snapshot: &Snapshot) -> bool {
    let mut spec = release.spec.clone();
    (spec.target_namespace, spec.pin, spec.suspend) = (None, None, false);
    spec == snapshot.blueprint.template.spec
}

/// The inputs of a pinned release: its snapshot, and what its namespace has now. With them, the remote bases.
pub async fn resolve(work: &Work) -> Result<(Resolved, Vec<RemoteBase>), Problem> {
    let (release, name) = (&*work.release, name_of(&*work.release));
    let refused = |message| Problem::new(Reason::InvalidSpec, message);
    let pin = sealed(&work.context.key, release)
        .ok_or(refused("spec.pin was not made for this release; only a set can write it"))?;
    let set = ReleaseName::new(&name.namespace, &pin.set);
    let snapshot = work.context.snapshots.get(&set, &pin.digest).await;
    let snapshot = snapshot.map_err(|message| Problem::new(Reason::SourceFailed, message))?;
    if !is_intact(release, &snapshot) {
        return Err(refused("the spec differs from the revision in spec.pin; change the set instead"));
    }

    let (blueprint, namespace) = (&snapshot.blueprint, release.spec.target_namespace.as_deref().unwrap_or_default());
    let mut labels = Default::default();
    if !blueprint.namespace_values.is_empty() {
        let id = ObjectId::new("", "Namespace", "", namespace);
        let found = work.reads.get(&work.client, "v1", &id).await?;
        let found = found.ok_or_else(|| Problem::new(Reason::ValuesFailed, format!("{id} does not exist")))?;
        labels = found.meta.labels.clone().unwrap_or_default();
    }
    let overrides = match &blueprint.overrides {
        Some(overrides) => {
            work.config_map(namespace, &overrides.config_map.name).await.map_err(fetch::Error::Values)?
        }
        None => None,
    };
    let tenant = Tenant {
        blueprint,
        set_namespace: &set.namespace,
        set_name: &set.name,
        namespace,
        labels: Some(&labels),
        overrides,
    };
    let mut resolved = snapshot.resolve(tenant, work).await?;
    resolved.digest = work.context.key.digest([resolved.digest.as_ref(), json!(snapshot.bases).to_string().as_bytes()]);
    Ok((resolved, snapshot.bases.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::set::Blueprint;

    /// A change to it would break every pin at an upgrade. It must never be regenerated.
    #[test]
    fn a_pin_has_the_seal_that_the_first_release_gave_it() {
        let release = Blueprint::default().release("platform", "base", "shop");
        assert_eq!(seal(&Key::new("test"), &release, "base", "0a1b").seal, "4cbd61f551ef3465664e57b7");
    }
}
