//! The ConfigMaps and Secrets that a spec names as inputs of its render.

use futures::future::join_all;
use serde_json::{Value, json};

use super::target::Target;
use crate::connection::Scoped;
use crate::k8s::ObjectId;

/// Each costs a request.
const MAX_READ: usize = 32;

fn named(target: &Target) -> Vec<ObjectId> {
    let spec = json!(target.spec());
    let items = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
    let substitutions = items(&spec["overlays"]).into_iter().flat_map(|overlay| items(&overlay["substitute"]["from"]));
    let mut ids = Vec::new();
    for entry in items(&spec["valuesFrom"]).into_iter().chain(items(&spec["sources"])).chain(substitutions) {
        for (field, kind) in [("configMap", "ConfigMap"), ("secret", "Secret")] {
            let namespace = entry[field]["namespace"].as_str().unwrap_or(target.namespace());
            ids.extend(entry[field]["name"].as_str().map(|name| ObjectId::new("", kind, namespace, name)));
        }
    }
    ids.truncate(MAX_READ);
    ids
}

/// They differ once one of them has changed. One that cannot be read has none.
pub async fn versions(client: &Scoped, target: &Target) -> Vec<Option<String>> {
    let ids = named(target);
    let reads: Vec<_> = ids.iter().map(|id| client.get("v1", id)).collect();
    join_all(reads).await.into_iter().map(|read| read.ok().flatten()?.meta.resource_version).collect()
}
