//! The fields that trel leaves to others.
//!
//! An ignored field is set when its object is created. After that every apply repeats the live value, under a
//! resourceVersion precondition. Leaving the field out instead would reset it whenever trel was its only owner.

use serde_json::{Map, Value};

use super::fields::picks;
use super::ownership::Ownership;
use crate::api;
use crate::k8s::{ObjectId, Quantity, mark_names};
use crate::yaml::{Path, Result, Segment};

/// Paths to ignore in the objects that match every part of the identity that is given.
#[derive(Clone, Default, PartialEq)]
pub struct IgnoreRule {
    pub group: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub paths: Vec<Path>,
}

impl IgnoreRule {
    pub fn of(drift: &api::Drift) -> Result<Vec<Self>> {
        let rules = drift.ignore.iter().map(|rule| {
            let (paths, target) =
                (rule.paths.iter().map(|path| path.parse()).collect::<Result<_>>()?, rule.target.clone());
            Ok(Self { group: target.group, kind: target.kind, namespace: target.namespace, name: target.name, paths })
        });
        rules.collect::<Result<_>>().map_err(|error| error.context("spec.drift.ignore"))
    }

    /// Whether it leaves this key of a ConfigMap or Secret to others. `None` asks about any key.
    pub fn covers_data(&self, id: &ObjectId, key: Option<&str>) -> bool {
        let covers = |path: &Path| match path.keys().as_deref() {
            Some(["data" | "binaryData"]) => true,
            Some(["data" | "binaryData", name]) => key.is_none_or(|key| key == *name),
            _ => false,
        };
        self.applies_to(id) && self.paths.iter().any(covers)
    }

    fn applies_to(&self, id: &ObjectId) -> bool {
        let parts = [
            (&self.group, &id.group),
            (&self.kind, &id.kind),
            (&self.namespace, &id.namespace),
            (&self.name, &id.name),
        ];
        parts.iter().all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == *actual))
    }
}

/// Fields that a controller is expected to fill in. They are its own once it has written them.
const INJECTED: &[(&str, &str)] = &[
    ("MutatingWebhookConfiguration", "webhooks[].clientConfig.caBundle"),
    ("ValidatingWebhookConfiguration", "webhooks[].clientConfig.caBundle"),
    ("CustomResourceDefinition", "spec.conversion.webhook.clientConfig.caBundle"),
    ("APIService", "spec.caBundle"),
    ("ServiceAccount", "secrets"),
];

/// What is not removed when it was set by hand or by an earlier owner, by kind ("" for any).
const UNCLAIMED: &[(&str, &str)] = &[
    ("", "metadata.finalizers"),
    ("", "metadata.ownerReferences"),
    ("", r#"metadata.annotations["trel.dev/prune"]"#),
    ("", r#"metadata.annotations["trel.dev/recreate"]"#),
    ("", r#"metadata.annotations["trel.dev/move-to"]"#),
    ("", r#"metadata.annotations["trel.dev/checksum"]"#),
    ("", r#"spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]"#),
    ("", "spec.replicas"),
    ("", "status"),
    ("TemplateRelease", "metadata.annotations"),
    ("TemplateRelease", "spec.suspend"),
    // Assigned by the cluster, but owned by whoever created the object from an export.
    ("Deployment", r#"metadata.annotations["deployment.kubernetes.io/revision"]"#),
    ("Job", "spec.selector"),
    ("Job", "spec.template.metadata.labels"),
    ("PersistentVolume", "spec.claimRef"),
    ("PersistentVolumeClaim", "metadata.annotations"),
    ("PersistentVolumeClaim", "spec.storageClassName"),
    ("PersistentVolumeClaim", "spec.volumeName"),
    ("Pod", "spec.nodeName"),
    ("Service", "spec.clusterIP"),
    ("Service", "spec.clusterIPs"),
    ("Service", "spec.healthCheckNodePort"),
];

fn listed(table: &'static [(&str, &str)], id: &ObjectId) -> impl Iterator<Item = Path> {
    let rows = table.iter().filter(|(kind, _)| kind.is_empty() || id.kind == *kind);
    rows.filter_map(|(_, path)| path.parse().ok())
}

fn keys(keys: &[&str]) -> Path {
    Path(keys.iter().map(|key| Segment::Key((*key).to_owned())).collect())
}

pub(super) fn replicas() -> Path {
    keys(&["spec", "replicas"])
}

pub(super) fn is_pause(path: &Path) -> bool {
    matches!(path.keys().as_deref(), Some(["spec", "paused" | "suspend"]))
}

/// The size of a claim that someone else has made larger than it is rendered. It cannot shrink.
fn grown_size(id: &ObjectId, desired: &Value, live: &Value, ownership: &Ownership) -> Option<Path> {
    if id.kind != "PersistentVolumeClaim" || !id.group.is_empty() {
        return None;
    }
    let size = |claim: &Value| {
        let size = &claim["spec"]["resources"]["requests"]["storage"];
        size.as_str().map_or_else(|| size.to_string(), str::to_owned).parse::<Quantity>().ok()
    };
    let path = keys(&["spec", "resources", "requests", "storage"]);
    (size(live)? > size(desired)? && ownership.others_hold(&path)).then_some(path)
}

/// The paths to ignore in one object, apart from an autoscaled count.
pub(super) fn ignored(
    id: &ObjectId,
    desired: &Value,
    live: &Value,
    ownership: &Ownership,
    rules: &[IgnoreRule],
) -> Vec<Path> {
    let rules = rules.iter().filter(|rule| rule.applies_to(id));
    let injected = listed(INJECTED, id).filter(|path| ownership.controller_holds(path, ""));
    let is_aggregated = id.kind == "ClusterRole" && !desired["aggregationRule"].is_null();
    let aggregated = is_aggregated.then(|| keys(&["rules"]));
    let grown = grown_size(id, desired, live, ownership);
    let own = injected.chain(aggregated).chain(grown).chain(ownership.filled_blanks(desired));
    rules.flat_map(|rule| rule.paths.iter().cloned()).chain(own).collect()
}

/// The paths that stay with their present owners.
pub(super) fn unclaimed(id: &ObjectId, ignored: &[Path]) -> Vec<Path> {
    // People put marks on live objects to keep them, or to stop the tool that they are leaving.
    let marks = mark_names().map(|(map, name)| keys(&["metadata", map, name]));
    listed(UNCLAIMED, id).chain(marks).chain(ignored.iter().cloned()).collect()
}

/// Makes `desired` say at this path whatever `live` says, which may be nothing.
pub(super) fn carry(desired: &mut Value, live: Option<&Value>, path: &[Segment]) {
    match (path, desired) {
        ([], desired) => *desired = live.cloned().unwrap_or_default(),
        ([Segment::Key(key), rest @ ..], Value::Object(fields)) => {
            let live = live.and_then(|live| live.get(key));
            let mut value = fields.get_mut(key).map(Value::take).unwrap_or_default();
            let is_new_map = value.is_null() && matches!(rest.first(), Some(Segment::Key(_)));
            if is_new_map {
                value = Value::Object(Map::new());
            }
            carry(&mut value, live, rest);
            if value.is_null() || (is_new_map && value.as_object().is_some_and(Map::is_empty)) {
                fields.shift_remove(key);
            } else {
                fields.insert(key.clone(), value);
            }
        }
        ([segment, rest @ ..], Value::Array(items)) => {
            let live_items = live.and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
            for (index, item) in items.iter_mut().enumerate().filter(|(index, item)| picks(segment, *index, item)) {
                let counterpart = match item.get("name") {
                    Some(name) => live_items.iter().find(|live| live.get("name") == Some(name)),
                    None => live_items.get(index),
                };
                // An item that is new in the render is being created, with all its fields.
                if counterpart.is_some() || rest.is_empty() {
                    carry(item, counterpart, rest);
                }
            }
            items.retain(|item| !item.is_null());
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn carried(mut desired: Value, live: Value, path: &str) -> Value {
        carry(&mut desired, Some(&live), &path.parse::<Path>().unwrap().0);
        desired
    }

    #[test]
    fn every_path_in_the_tables_parses() {
        for (_, path) in INJECTED.iter().chain(UNCLAIMED) {
            path.parse::<Path>().unwrap();
        }
    }

    #[test]
    fn the_live_value_or_its_absence_replaces_the_rendered_one() {
        let spec = |replicas: u8| json!({"spec": {"replicas": replicas}});
        assert_eq!(carried(spec(1), spec(7), "spec.replicas"), spec(7));
        assert_eq!(carried(json!({}), spec(7), "spec.replicas"), spec(7));
        assert_eq!(carried(spec(1), json!({}), "spec.replicas"), json!({"spec": {}}));
        assert_eq!(carried(json!({}), json!({}), "spec.replicas"), json!({}));
    }

    #[test]
    fn list_items_are_paired_by_name_and_new_ones_keep_their_values() {
        let desired = json!({"hooks": [{"name": "new", "ca": "mine"}, {"name": "old", "ca": "mine"}]});
        let live = json!({"hooks": [{"name": "old", "ca": "injected"}]});
        let expected = json!({"hooks": [{"name": "new", "ca": "mine"}, {"name": "old", "ca": "injected"}]});
        assert_eq!(carried(desired, live, "hooks[].ca"), expected);
    }
}
