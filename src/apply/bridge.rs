//! Replacing a binding that may be the release's own source of rights.
//!
//! `roleRef` is immutable, so the binding must be deleted and created again, and in between the release might not be
//! allowed to create it. A second binding to the old role, for its ServiceAccount alone, bridges that gap.

use serde_json::{Value, json};

use super::applier::{Applier, Deletion};
use super::manifest::Manifest;
use super::ownership::Ownership;
use crate::connection::{Error, Live};
use crate::k8s::ObjectId;

pub(super) fn is_binding(id: &ObjectId) -> bool {
    id.group == "rbac.authorization.k8s.io" && id.kind.ends_with("Binding")
}

const SUFFIX: &str = ":trel-bridge";

fn bridge_of(id: &ObjectId) -> ObjectId {
    id.with_name(&format!("{}{SUFFIX}", id.name))
}

pub(super) fn is_bridge(id: &ObjectId) -> bool {
    is_binding(id) && id.name.ends_with(SUFFIX)
}

/// The binding that replacing this object may make for a moment.
pub fn possible_bridge(id: &ObjectId) -> Option<ObjectId> {
    is_binding(id).then(|| bridge_of(id))
}

impl Applier {
    fn is_bound_by(&self, id: &ObjectId, binding: &Value) -> bool {
        let user = self.client.user().unwrap_or_default();
        let namespace = &self.release.namespace;
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        let is_this_release = |subject: &Value| {
            let name = subject["name"].as_str().unwrap_or_default();
            match subject["kind"].as_str() {
                Some("Group") => groups.contains(&name),
                Some("User") => name == user,
                _ => {
                    user == format!(
                        "system:serviceaccount:{}:{name}",
                        subject["namespace"].as_str().unwrap_or(&id.namespace)
                    )
                }
            }
        };
        is_binding(id) && binding["subjects"].as_array().into_iter().flatten().any(is_this_release)
    }

    /// Builds the bridge if the old binding needs one, and returns whether it did.
    pub(super) async fn open_bridge(&self, manifest: &Manifest, old: &Live) -> Result<bool, Error> {
        if !self.is_bound_by(&manifest.id, &old.value) {
            return Ok(false);
        }
        let id = bridge_of(&manifest.id);
        let bridge = json!({
            "apiVersion": manifest.api_version,
            "kind": id.kind,
            "metadata": {"name": id.name},
            "roleRef": old.value["roleRef"],
            "subjects": [{"apiGroup": id.group, "kind": "User", "name": self.client.user()}],
        });
        self.apply_body(&manifest.api_version, &id, &bridge, "").await.map(|_| true)
    }

    /// Removes the bridge, also one that a write which was cut short left behind.
    pub(super) async fn close_bridge(&self, manifest: &Manifest, was_opened: bool) -> Result<(), Error> {
        let may_have_one =
            was_opened || (is_binding(&manifest.id) && self.is_bound_by(&manifest.id, &manifest.value()));
        if !may_have_one {
            return Ok(());
        }
        let id = bridge_of(&manifest.id);
        match self.client.get(&manifest.api_version, &id).await {
            Ok(Some(bridge)) if Ownership::new(&bridge, &self.release).has_applied() => {
                self.delete(&manifest.api_version, &id, &bridge, Deletion::Plain).await.map(drop)
            }
            // Rights that are limited to certain names could not have built one.
            Err(error) if was_opened || !error.is_forbidden() => Err(error),
            _ => Ok(()),
        }
    }
}
