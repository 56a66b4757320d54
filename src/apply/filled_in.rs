//! Keeps what a hook has filled in. A hook that runs kubectl looks like a person, whose additions would be removed.

use serde_json::json;

use super::applier::Applier;
use super::manifest::Manifest;
use super::ownership::Ownership;
use super::summary::Fingerprint;
use crate::connection::Error;

impl Applier {
    /// Gives what was set by hand to the field manager of hooks. Returns the object's fingerprint, if it exists.
    pub async fn keep_filled_in(
        &self,
        manifest: &Manifest,
        written: Option<Fingerprint>,
    ) -> Result<Option<Fingerprint>, Error> {
        let Manifest { id, api_version, .. } = manifest;
        let mut live = match self.client.get(api_version, id).await {
            Ok(Some(live)) if !live.is_terminating() => live,
            Ok(_) | Err(Error::UnknownKind { .. }) => return Ok(None),
            Err(error) => return Err(error),
        };
        if written != Some(Fingerprint::of(&live.meta))
            && let Some(entries) = Ownership::new(&live, &self.release).left_to_hooks(api_version, &manifest.value())
        {
            live = self.set_managers(api_version, id, &live, &entries, json!({})).await?;
        }
        Ok(Some(Fingerprint::of(&live.meta)))
    }
}
