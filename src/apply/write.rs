//! Writing an object with server-side apply, in the way that its dry run called for.

use serde_json::json;

use super::applier::{
    ATTEMPTS, Action, Applied, Applier, Claim, Deletion, Desired, names_dead_version, strategy_patch,
};
use super::fields::FieldSet;
use super::ignore;
use super::manifest::Manifest;
use super::marks::MANAGED_LABEL;
use super::ownership::Ownership;
use super::refusal::Refusal;
use super::restart::adopts_old_pods;
use super::summary::Fingerprint;
use crate::connection::{Error, Live};
use crate::yaml::Path;

/// An apply that names a resourceVersion creates an object that is absent, and conflicts with one that has another.
/// No object has this one, so it says "only if absent".
pub(super) const NO_OBJECTS_VERSION: &str = "1";

/// An aggregated API server may refuse any resourceVersion on an object that it is to create.
fn names_version(error: &Error) -> bool {
    matches!(error, Error::Api(status) if status.message.contains("resourceVersion"))
}

impl Applier {
    /// Writes a checked object. `None` means that its old self is still being deleted.
    pub async fn write(&self, manifest: &Manifest, action: Action) -> Result<Option<Applied>, Refusal> {
        let mut live = match action {
            Action::Create => return self.create(manifest).await.map(Some),
            Action::Update => return self.apply_as_it_is(manifest).await.map(Some),
            _ => self.client.get(&manifest.api_version, &manifest.id).await?,
        };
        if let Some(live) = live.as_ref().filter(|_| !matches!(action, Action::TakeOver | Action::Replace)) {
            self.check_no_other_owner(live).await?;
        }
        let mut is_bridged = false;
        if let Some(old) = live.as_ref().filter(|old| action == Action::Replace && !old.is_terminating()) {
            is_bridged = self.open_bridge(manifest, old).await?;
            let keeps_pods = adopts_old_pods(&manifest.id, &old.value, &manifest.value());
            let how = if keeps_pods { Deletion::LeavingDependents } else { Deletion::Plain };
            self.delete(&manifest.api_version, &manifest.id, old, how).await?;
            live = self.client.get(&manifest.api_version, &manifest.id).await?;
        }
        let applied = match live {
            Some(live) if live.is_terminating() => return Ok(None),
            Some(live) => self.merge(manifest, live, Claim::IfAny).await?,
            None => self.create(manifest).await?,
        };
        self.close_bridge(manifest, is_bridged).await?;
        Ok(Some(applied))
    }

    /// Applies the manifest as it is, ignored fields included, unless another release has created the object first.
    pub async fn create(&self, manifest: &Manifest) -> Result<Applied, Refusal> {
        let mut body = manifest.value();
        body["metadata"]["resourceVersion"] = NO_OBJECTS_VERSION.into();
        match self.send_apply(manifest, &body, "").await {
            Err(error) if error.is_conflict() || names_version(&error) => {}
            other => return Ok(self.applied_as_it_is(manifest, other?)),
        }
        if let Some(live) = self.client.get(&manifest.api_version, &manifest.id).await? {
            self.check_no_other_owner(&live).await?;
        }
        self.apply_as_it_is(manifest).await
    }

    async fn apply_as_it_is(&self, manifest: &Manifest) -> Result<Applied, Refusal> {
        let live = self.send_apply(manifest, &manifest.value(), "").await?;
        Ok(self.applied_as_it_is(manifest, live))
    }

    fn applied_as_it_is(&self, manifest: &Manifest, live: Live) -> Applied {
        self.applied(live, &ignore::unclaimed(&manifest.id, &[]))
    }

    /// A release in another shard can take an object between its dry run and its write.
    async fn check_no_other_owner(&self, live: &Live) -> Result<(), Refusal> {
        self.other_owner(live).await?.map_or(Ok(()), |owner| Err(self.owned_by(&owner)))
    }

    /// Brings an existing object to what the manifest says. It never creates one.
    pub async fn merge(&self, manifest: &Manifest, mut live: Live, mut claim: Claim) -> Result<Applied, Refusal> {
        let rivals = Ownership::new(&live, &self.release).other_releases();
        for _ in 1..ATTEMPTS {
            match self.merge_once(manifest, &live, claim).await {
                Err(error) if error.is_conflict() => {
                    let again = self.client.get(&manifest.api_version, &manifest.id).await?;
                    let is_same = |again: &Live| {
                        let owners = Ownership::new(again, &self.release).other_releases();
                        again.uid() == live.uid() && owners.iter().all(|owner| rivals.contains(owner))
                    };
                    live = again.filter(is_same).ok_or(error)?;
                    claim = Claim::IfAny;
                }
                other => return Ok(other?),
            }
        }
        Ok(self.merge_once(manifest, &live, claim).await?)
    }

    async fn merge_once(&self, manifest: &Manifest, live: &Live, claim: Claim) -> Result<Applied, Error> {
        let Manifest { id, api_version, .. } = manifest;
        if manifest.is_created_once() {
            return self.label(manifest, live).await;
        }
        let desired = self.desired(manifest, live).await?;
        let mut prepared = None;
        if let Some(patch) = strategy_patch(id, &desired.body, live) {
            prepared = Some(self.patch(api_version, id, live, patch).await?);
        }
        let latest = prepared.as_ref().unwrap_or(live);
        let in_the_way = self.in_the_way(id, &desired, latest);
        let Desired { mut body, unclaimed, ignored } = desired;
        let mut rests_on_read = !ignored.is_empty() || !Ownership::new(latest, &self.release).has_applied();
        match (Ownership::new(latest, &self.release).claimed(api_version, &in_the_way), claim) {
            (Some(entries), Claim::IfAny) => {
                prepared = Some(self.set_managers(api_version, id, latest, &entries, json!({})).await?);
            }
            (Some(_), Claim::Needless) => rests_on_read = true,
            (None, _) => {}
        }
        let live = prepared.as_ref().unwrap_or(live);
        body["metadata"]["uid"] = live.uid().into();
        if rests_on_read {
            body["metadata"]["resourceVersion"] = live.version().into();
        }
        let result = match self.send_apply(manifest, &body, "").await {
            Err(error) if names_dead_version(&error) => {
                let entries = Ownership::new(live, &self.release).migrated(api_version);
                let migrated = self.set_managers(api_version, id, live, &entries, json!({})).await?;
                body["metadata"]["resourceVersion"] = migrated.version().into();
                self.send_apply(manifest, &body, "").await
            }
            other => other,
        };
        Ok(self.applied(result?, &unclaimed))
    }

    pub(super) fn is_labelled(&self, live: &Live) -> bool {
        let ownership = Ownership::new(live, &self.release);
        let has_label = live.meta.labels.as_ref().is_some_and(|labels| labels.contains_key(MANAGED_LABEL));
        has_label && ownership.has_applied() && ownership.other_releases().is_empty()
    }

    /// Makes an object the release's, and leaves its content as it is. An apply would remove what the release created.
    async fn label(&self, manifest: &Manifest, live: &Live) -> Result<Applied, Error> {
        let label = FieldSet::at(&["f:metadata".to_owned(), "f:labels".to_owned(), format!("f:{MANAGED_LABEL}")]);
        let entries = Ownership::new(live, &self.release).claimed(&manifest.api_version, &label).unwrap_or_default();
        let mut live = live.clone();
        if !self.is_labelled(&live) {
            let labels = json!({"labels": {MANAGED_LABEL: "true"}});
            // A patch that sets a field takes it, so the label has to be there before its owner is named.
            live = self.patch(&manifest.api_version, &manifest.id, &live, json!({"metadata": labels})).await?;
            live = self.set_managers(&manifest.api_version, &manifest.id, &live, &entries, json!({})).await?;
        }
        Ok(Applied { fingerprint: Some(Fingerprint::of(&live.meta)), live })
    }

    fn applied(&self, live: Live, unclaimed: &[Path]) -> Applied {
        let is_clean = Ownership::new(&live, &self.release).claimable(unclaimed).is_empty();
        Applied { fingerprint: is_clean.then(|| Fingerprint::of(&live.meta)), live }
    }
}
