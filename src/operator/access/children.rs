//! Writing a set's releases. They are the operator's own, like a Deployment's ReplicaSets, and are in the set's
//! namespace, where they have no rights that the set does not have.

use http::Method;
use kube::core::DynamicObject;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::grant::{Grant, resource_of};
use crate::api::set::SET_LABEL;
use crate::api::{Received, TemplateRelease, TemplateReleaseSet};
use crate::connection::Error;

type Child = Result<Received<TemplateRelease>, Error>;

impl Grant<TemplateReleaseSet> {
    fn child_path(&self, namespace: &str) -> Result<String, Error> {
        resource_of::<TemplateRelease>().path(&self.name().namespace, &format!("{}.{namespace}", self.name().name))
    }

    /// Those with the set's label that match this selector too.
    pub async fn list_children(&self, selector: &str) -> Result<Vec<Received<TemplateRelease>>, Error> {
        let selector = format!("{SET_LABEL}={},{selector}", self.name().name);
        let releases = resource_of::<TemplateRelease>();
        let found = self.own().list_all::<DynamicObject>(&releases, Some(&self.name().namespace), &selector).await?;
        Ok(found.into_iter().map(Received::from).collect())
    }

    pub async fn create_child(&self, release: &TemplateRelease) -> Child {
        let releases = resource_of::<TemplateRelease>();
        self.own().create::<DynamicObject>(&releases, &self.name().namespace, &json!(release)).await.map(Received::from)
    }

    /// The release of this namespace.
    pub async fn json_patch_child(&self, namespace: &str, patch: &Value) -> Child {
        self.own().json_patch::<DynamicObject>(&self.child_path(namespace)?, patch).await.map(Received::from)
    }

    pub async fn merge_patch_child(&self, namespace: &str, patch: &Value) -> Child {
        self.own().merge_patch::<DynamicObject>(&self.child_path(namespace)?, patch).await.map(Received::from)
    }

    pub async fn delete_child(&self, namespace: &str, preconditions: Value) -> Result<(), Error> {
        let options = json!({"preconditions": preconditions});
        self.own().send_json::<IgnoredAny>(Method::DELETE, &self.child_path(namespace)?, &options).await.map(drop)
    }

    /// From the set itself.
    pub async fn remove_annotation(&self, name: &str) -> Result<(), Error> {
        let patch = json!({"metadata": {"annotations": {name: null}}});
        self.own().merge_patch::<IgnoredAny>(&self.path()?, &patch).await.map(drop)
    }
}
