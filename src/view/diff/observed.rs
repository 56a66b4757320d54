//! The live objects that a diff has read, as far as the caller's rights reach.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};

use crate::api::{KindStatus, ReleaseName};
use crate::apply;
use crate::connection::{self, Live, Scoped};
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Result};

pub const MAX_IN_FLIGHT: usize = 16;

enum Lookup {
    Present(Box<Live>),
    Absent,
    Forbidden,
}

#[derive(Default)]
pub struct Observed {
    /// What the release has applied.
    owned: BTreeMap<ObjectId, Live>,
    /// What was asked for by name, and is not among those.
    others: BTreeMap<ObjectId, Lookup>,
}

impl Observed {
    /// Returns a warning for each kind that may not be listed.
    pub async fn list_owned(
        &mut self,
        client: &Scoped,
        release: &ReleaseName,
        kinds: &[KindStatus],
    ) -> Result<Vec<Diagnostic>> {
        let mut warnings = Vec::new();
        for KindStatus { api_version, kind, namespaces, .. } in kinds {
            match apply::applied_by(client, release, api_version, kind, namespaces).await {
                Ok(applied) => self.owned.extend(applied),
                Err(error) if error.is_forbidden() => {
                    let message = format!("you may not list the kind {kind}, so none is shown as pruned");
                    warnings.push(Diagnostic::warning(message));
                }
                Err(connection::Error::UnknownKind { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(warnings)
    }

    /// `wanted` holds each object's `apiVersion`.
    pub async fn read(&mut self, client: &Scoped, wanted: Vec<(ObjectId, String)>) -> Result<()> {
        let mut lookups = Vec::new();
        for (id, api_version) in wanted {
            if !self.owned.contains_key(&id) {
                lookups.push(look_up(client, id, api_version));
            }
        }
        let answers: Vec<_> = futures::stream::iter(lookups).buffered(MAX_IN_FLIGHT).try_collect().await?;
        self.others.extend(answers);
        Ok(())
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Live> {
        match self.others.get(id) {
            Some(Lookup::Present(live)) => Some(live),
            _ => self.owned.get(id),
        }
    }

    pub fn owned(&self, id: &ObjectId) -> Option<&Live> {
        self.owned.get(id)
    }

    pub fn is_forbidden(&self, id: &ObjectId) -> bool {
        matches!(self.others.get(id), Some(Lookup::Forbidden))
    }

    /// All that was listed or asked for, whether it exists or not.
    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.owned.keys().chain(self.others.keys())
    }

    /// What the release has applied and no longer wants, unless it is being deleted already.
    pub fn leaving<'a>(&self, wanted: impl Iterator<Item = &'a ObjectId>) -> Vec<(&ObjectId, &Live)> {
        // One object can be served by two groups, and so have two identities.
        let uids: BTreeSet<_> = wanted.filter_map(|id| self.get(id)).map(Live::uid).collect();
        self.owned.iter().filter(|(_, live)| !uids.contains(live.uid()) && !live.is_terminating()).collect()
    }
}

async fn look_up(client: &Scoped, id: ObjectId, api_version: String) -> Result<(ObjectId, Lookup)> {
    let lookup = match client.get(&api_version, &id).await {
        Ok(Some(live)) => Lookup::Present(live.into()),
        Ok(None) | Err(connection::Error::UnknownKind { .. } | connection::Error::BadName(_)) => Lookup::Absent,
        Err(error) if error.is_forbidden() => Lookup::Forbidden,
        Err(error) => return Err(error.into()),
    };
    Ok((id, lookup))
}
