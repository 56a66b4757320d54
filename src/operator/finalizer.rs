//! The finalizer that keeps a release or a set until the operator has cleaned up after it.

use kube::ResourceExt;
use serde::de::IgnoredAny;
use serde_json::json;

use super::problem::{Problem, Reason};
use crate::cluster::{Client, Resource};

pub const NAME: &str = "trel.dev/cleanup";

pub fn is_on(object: &impl ResourceExt) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == NAME)
}

/// Whether the definition of this resource is being deleted. The API server then deletes all of its objects, which
/// means that trel is being uninstalled, and not that anyone wants their workloads gone.
pub async fn is_uninstalling(client: &Client, resource: &Resource) -> Result<bool, Problem> {
    let definitions = Resource::new("apiextensions.k8s.io/v1", "customresourcedefinitions", false);
    let found = client.metadata(&definitions, "", &format!("{}.trel.dev", resource.plural)).await;
    let found =
        found.map_err(|error| Problem::new(Reason::ApiUnavailable, format!("cannot read its definition: {error}")))?;
    Ok(found.is_none_or(|definition| definition.deletion_timestamp.is_some()))
}

pub async fn set(
    client: &Client,
    resource: &Resource,
    object: &impl ResourceExt,
    is_wanted: bool,
) -> Result<(), Problem> {
    let others = object.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != NAME);
    let wanted: Vec<_> = others.chain(is_wanted.then_some(NAME)).collect();
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": object.uid()},
        {"op": "test", "path": "/metadata/finalizers", "value": object.meta().finalizers},
        {"op": "add", "path": "/metadata/finalizers", "value": wanted},
    ]);
    let path = resource.path(&object.namespace().unwrap_or_default(), &object.name_any())?;
    let result = client.json_patch::<IgnoredAny>(&path, &patch).await;
    result
        .map(drop)
        .map_err(|error| Problem::new(Reason::ApiUnavailable, format!("cannot change its finalizers: {error}")))
}
