//! The reads that a chart needs: what it looks up, and what helm has stored.

use serde_json::{Value, json};

use super::error::Error;
use super::resource::{Resource, escaped};
use super::scoped::Scoped;
use crate::engine::{HelmRecord, MAX_LOOKUP_BYTES};
use crate::files::Lookup;
use crate::k8s::{ObjectId, split_api_version};

impl Scoped {
    /// The object that a lookup names. `None` for a namespaced kind without a namespace, where helm finds nothing.
    pub async fn named_by(&self, lookup: &Lookup) -> Result<Option<ObjectId>, Error> {
        let is_namespaced = self.resource(&lookup.api_version, &lookup.kind).await?.namespaced;
        let namespace = if is_namespaced { &lookup.namespace } else { "" };
        let id = ObjectId::new(split_api_version(&lookup.api_version).0, &lookup.kind, namespace, &lookup.name);
        Ok((!is_namespaced || !namespace.is_empty()).then_some(id))
    }

    /// The items of the list that a lookup asks for. It stops once they are more than a render may have.
    pub async fn listed_by(&self, lookup: &Lookup) -> Result<Vec<Value>, Error> {
        let resource = self.resource(&lookup.api_version, &lookup.kind).await?;
        let namespace = Some(&*lookup.namespace).filter(|namespace| resource.namespaced && !namespace.is_empty());
        let mut items = Vec::new();
        let mut size = 0;
        let mut next = Some(String::new());
        while let Some(position) = next.filter(|_| size <= MAX_LOOKUP_BYTES) {
            let (page, after) = self.page::<Value>(&resource, namespace, "", &position).await?;
            for mut item in page {
                if let Some(metadata) = item.get_mut("metadata").and_then(Value::as_object_mut) {
                    metadata.shift_remove("managedFields");
                }
                size += item.to_string().len();
                items.push(item);
            }
            next = after;
        }
        Ok(items)
    }

    /// It reads only the labels of helm's Secrets.
    pub async fn helm_record(&self, namespace: &str, name: &str) -> Result<HelmRecord, Error> {
        let secrets = Resource::new("v1", "secrets", true).collection(namespace)?;
        let records = match self
            .list_metadata(&format!("{secrets}?labelSelector={}", escaped(&format!("owner=helm,name={name}"))))
            .await
        {
            Err(error) if error.is_forbidden() => return Ok(HelmRecord::Forbidden),
            // A name that no label can hold is none of helm's.
            Err(error) if error.code() == Some(400) => return Ok(HelmRecord::Absent),
            other => other?,
        };
        let numbers = records.into_iter().filter_map(|record| record.labels?.get("version")?.parse().ok());
        Ok(numbers.max().map_or(HelmRecord::Absent, HelmRecord::Installed))
    }
}

/// As the API server would send it.
pub fn as_list(lookup: &Lookup, items: Vec<Value>) -> Value {
    json!({"apiVersion": lookup.api_version, "kind": format!("{}List", lookup.kind), "metadata": {}, "items": items})
}
