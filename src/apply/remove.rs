//! Deleting objects, or letting them go. Each delete carries the UID of the object that was judged.

use std::collections::HashSet;

use serde_json::json;

use super::applier::{ATTEMPTS, Applier, Deletion};
use super::bridge::is_bridge;
use super::keep::{Fate, Record, Removal, fate, terminating};
use super::marks::MANAGED_LABEL;
use super::ownership::Ownership;
use super::pods::pod_references;
use crate::connection::{Error, Live};
use crate::k8s::ObjectId;

impl Applier {
    /// Deletes an object of the inventory, unless something says that it should stay. With `keep_because`, it stays.
    pub async fn remove(
        &self,
        id: &ObjectId,
        record: Record<'_>,
        wanted: &HashSet<String>,
        keep_because: Option<&str>,
    ) -> Result<Removal, Error> {
        for _ in 1..ATTEMPTS {
            match self.remove_once(id, record, wanted, keep_because, Deletion::IfUnchanged).await {
                Err(error) if error.is_conflict() => {}
                other => return other,
            }
        }
        // An object whose status never rests would otherwise never go.
        self.remove_once(id, record, wanted, keep_because, Deletion::Plain).await
    }

    async fn remove_once(
        &self,
        id: &ObjectId,
        record: Record<'_>,
        wanted: &HashSet<String>,
        keep_because: Option<&str>,
        how: Deletion,
    ) -> Result<Removal, Error> {
        let (api_version, live) = match self.find(id, record).await {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(Removal::Absent),
            // Rights that are limited to certain names could not have built one.
            Err(error) if error.is_forbidden() && is_bridge(id) => return Ok(Removal::Absent),
            Err(error) => return Err(error),
        };
        let decided = match (fate(id, record, &live, &self.release, wanted), keep_because) {
            (Fate::Delete, Some(reason)) => Fate::LetGo(reason.to_owned()),
            (Fate::Leave(Removal::Terminating(_)), Some(_)) => Fate::Leave(Removal::Absent),
            (Fate::Delete, None) => self.reason_in_contents(id, &live, record).await?.map_or(Fate::Delete, Fate::LetGo),
            (decided, _) => decided,
        };
        match decided {
            Fate::Leave(removal) => Ok(removal),
            Fate::LetGo(reason) => {
                let entries = Ownership::new(&live, &self.release).released();
                self.set_managers(&api_version, id, &live, &entries, json!({"labels": {MANAGED_LABEL: null}})).await?;
                Ok(Removal::Kept { reason, needs: pod_references(id, &live.value) })
            }
            Fate::Delete => {
                let remains = self.delete(&api_version, id, &live, how).await?;
                Ok(remains.map_or(Removal::Deleted, |live| terminating(&live)))
            }
        }
    }

    /// Deletes what one run of a hook left, unless something says that it should stay.
    pub async fn clear_hook(&self, id: &ObjectId, record: Record<'_>) -> Result<(), Error> {
        match self.find(id, record).await? {
            Some((api_version, live)) if self.deletes(id, record, &live) => {
                self.delete(&api_version, id, &live, Deletion::Plain).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    fn deletes(&self, id: &ObjectId, record: Record<'_>, live: &Live) -> bool {
        fate(id, record, live, &self.release, &HashSet::new()) == Fate::Delete
    }

    /// Whether `remove` would delete it now.
    pub async fn would_delete(&self, id: &ObjectId, record: Record<'_>) -> Result<bool, Error> {
        Ok(self.find(id, record).await?.is_some_and(|(_, live)| self.deletes(id, record, &live)))
    }
}
