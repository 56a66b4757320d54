//! Looks into a Namespace or a definition that is about to be deleted, for an object that must not go with it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::applier::Applier;
use super::keep::{Record, is_marked_to_stay};
use super::managers::has_other_keeper;
use super::needs::{is_definition, is_namespace};
use crate::connection::{Error, Live, Served};
use crate::k8s::{ObjectId, split_api_version};

enum Search {
    Found(ObjectId),
    Nothing,
    /// Some kinds could not be listed.
    Incomplete,
}

impl Applier {
    /// Why `holder` must stay for the sake of what is in it. Where the release may not look, its `record` decides.
    pub(super) async fn reason_in_contents(
        &self,
        id: &ObjectId,
        holder: &Live,
        record: Record<'_>,
    ) -> Result<Option<String>, Error> {
        let found = match self.search(id, holder, |group, meta| self.stays(group, meta)).await? {
            Search::Found(held) => Some(held),
            Search::Incomplete => record.serves.cloned(),
            Search::Nothing => None,
        };
        Ok(found.map(|held| format!("it holds {held}, which stays")))
    }

    /// Why creating `holder` again would lose something.
    pub(super) async fn reason_not_to_empty(&self, id: &ObjectId, holder: &Live) -> Result<Option<String>, Error> {
        Ok(match self.search(id, holder, |_, _| true).await? {
            Search::Found(held) => Some(format!("it holds {held}")),
            Search::Incomplete => Some("the ServiceAccount may not list what it holds".to_owned()),
            Search::Nothing => None,
        })
    }

    async fn search(
        &self,
        id: &ObjectId,
        holder: &Live,
        is_it: impl Fn(&str, &ObjectMeta) -> bool,
    ) -> Result<Search, Error> {
        if !is_namespace(id) && !is_definition(id) {
            return Ok(Search::Nothing);
        }
        let spec = &holder.value["spec"];
        let mut kinds = self.client.discovery().served().await?;
        kinds.retain(|Served { kind, resource, is_listable, .. }| {
            let is_defined =
                spec["group"] == split_api_version(&resource.api_version).0 && spec["names"]["kind"] == *kind;
            *is_listable && if is_namespace(id) { resource.namespaced && kind != "Event" } else { is_defined }
        });
        let mut has_seen_all = true;
        for Served { kind, mut resource, .. } in kinds {
            resource.namespaced = is_namespace(id);
            let found = match self.client.list_metadata(&resource.collection(&id.name)?).await {
                Ok(found) => found,
                // An API that is down would hold up the namespace's own deletion too.
                Err(error) if matches!(error.code(), Some(403..=405 | 503)) => {
                    has_seen_all = false;
                    continue;
                }
                Err(error) => return Err(error),
            };
            let group = split_api_version(&resource.api_version).0;
            if let Some(meta) = found.iter().find(|meta| is_it(group, meta)) {
                let [namespace, name] = [&meta.namespace, &meta.name].map(|text| text.as_deref().unwrap_or_default());
                return Ok(Search::Found(ObjectId::new(group, &kind, namespace, name)));
            }
        }
        Ok(if has_seen_all { Search::Nothing } else { Search::Incomplete })
    }

    fn stays(&self, group: &str, meta: &ObjectMeta) -> bool {
        // Controllers copy annotations to what they make.
        let is_dependent = meta.owner_references.iter().flatten().any(|owner| owner.controller == Some(true));
        meta.deletion_timestamp.is_none()
            && (group == "trel.dev"
                || has_other_keeper(meta, &self.release)
                || (is_marked_to_stay(meta) && !is_dependent))
    }
}
