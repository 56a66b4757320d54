//! A Namespace that only has to exist. No release's manager is left on it, so it is free for one that renders it plainly.

use serde_json::{Value, json};

use super::applier::{Action, Applier};
use super::managers::RELEASED;
use super::manifest::Manifest;
use super::marks::MANAGED_LABEL;
use super::ownership::Ownership;
use super::write::NO_OBJECTS_VERSION;
use crate::connection::{Error, Live};

impl Applier {
    /// What [`Self::check`] finds for one that exists.
    pub(super) fn action_for_provided(&self, live: &Live) -> Action {
        if live.is_terminating() || self.has_applied(live) { Action::Provide } else { Action::Yield }
    }

    /// Returns false while its old self is still being deleted.
    pub async fn provide(&self, manifest: &Manifest) -> Result<bool, Error> {
        let Manifest { id, api_version, .. } = manifest;
        let Some(live) = self.client.get(api_version, id).await? else {
            return match self.apply_as(RELEASED, api_version, id, &only_if_absent(manifest), "").await {
                Err(error) if !error.is_conflict() => Err(error),
                _ => Ok(true),
            };
        };
        if self.has_applied(&live) {
            let entries = Ownership::new(&live, &self.release).released();
            self.set_managers(api_version, id, &live, &entries, json!({"labels": {MANAGED_LABEL: null}})).await?;
        }
        Ok(!live.is_terminating())
    }
}

fn only_if_absent(manifest: &Manifest) -> Value {
    let mut body = manifest.value();
    body["metadata"]["resourceVersion"] = NO_OBJECTS_VERSION.into();
    if let Some(labels) = body["metadata"]["labels"].as_object_mut() {
        labels.shift_remove(MANAGED_LABEL);
    }
    body
}
