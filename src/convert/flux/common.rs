//! The fields that a Kustomization and a HelmRelease share.

use serde_json::{Value, json};

use crate::convert::names::deployer;
use crate::convert::remainder::{Remainder, without_blanks};
use crate::k8s::split_api_version;

/// The release for one source. `overlays` run before the common labels and annotations are set.
pub fn release(spec: &mut Remainder, mut source: Value, mut overlays: Vec<Value>) -> Value {
    // Flux follows no rename after the build, and leaves selectors as they are.
    let is_edited = !overlays.is_empty();
    let labels = spec.take("commonMetadata.labels");
    overlays.extend(kustomize_overlay(json!({"labels": [{"pairs": labels}]})));
    // A kustomization's annotations would reach pod templates too, and restart them.
    if let Value::Object(annotations) = spec.take("commonMetadata.annotations") {
        let script = format!(
            "load(\"@trel:k8s\", \"k8s\")\ndef transform(objects, values):\n    return [k8s.merge(one, {}) for one in objects]\n",
            json!({"metadata": {"annotations": annotations}}),
        );
        overlays.push(json!({"starlark": script}));
    }
    let mut dependencies = Vec::new();
    for entry in spec.items("dependsOn") {
        let [name, namespace] = ["name", "namespace"].map(|field| spec.take(&format!("{entry}.{field}")));
        dependencies.push(json!({"name": name, "namespace": namespace}));
    }
    // Flux's own interval is for drift, which trel finds by watching. The source's is for fetching.
    let own_interval = spec.take_duration("interval");
    let interval =
        source.as_object_mut().and_then(|source| source.shift_remove("interval")).filter(|own| !own.is_null());
    let rules: Vec<_> = spec.items("healthCheckExprs").iter().filter_map(|entry| health_rule(spec, entry)).collect();
    let mut account = spec.take_text("serviceAccountName").filter(|name| !name.is_empty());
    let mut cluster = cluster(spec);
    // Flux impersonates it in the cluster that the objects go to.
    if let Some(cluster) = &mut cluster
        && let Some(name) = account.take()
    {
        if spec.namespace.is_none() {
            let difference = "it has no namespace, so its ServiceAccount is taken to be in `default`";
            spec.caution(difference, "set cluster.serviceAccount.namespace to that of the resource");
        }
        let namespace = spec.namespace.as_deref().unwrap_or("default");
        cluster["serviceAccount"] = json!({"namespace": namespace, "name": name});
    }
    json!({
        "serviceAccountName": account.unwrap_or_else(|| deployer(&spec.name)),
        "cluster": cluster,
        "targetNamespace": spec.take_text("targetNamespace").filter(|name| !name.is_empty()),
        "interval": interval.unwrap_or(json!(own_interval)),
        "sources": [source],
        "overlays": overlays,
        "references": {"follow": is_edited.then_some(false)},
        "dependsOn": dependencies,
        "health": {"timeout": spec.take_duration("timeout"), "rules": rules},
        "suspend": spec.take_if("suspend", true).then_some(true),
    })
}

fn cluster(spec: &mut Remainder) -> Option<Value> {
    let name = spec.take_text("kubeConfig.secretRef.name");
    let key = spec.take_text("kubeConfig.secretRef.key").filter(|key| !key.is_empty());
    if name.is_none() && !spec.take("kubeConfig").is_null() {
        spec.lack_login("it logs in to another cluster with Flux's cloud identity, and not with a Secret".to_owned());
    }
    Some(json!({"secretName": name?, "key": key}))
}

/// `None` if no field is set. As in Flux, a patch may match nothing.
pub fn kustomize_overlay(fields: Value) -> Option<Value> {
    let fields = without_blanks(fields);
    (fields != json!({})).then(|| json!({"kustomize": fields, "optional": true}))
}

/// Flux, too, matches by the group and ignores the version.
fn health_rule(spec: &mut Remainder, entry: &str) -> Option<Value> {
    if spec.peek(&format!("{entry}.kind")).as_str().is_none_or(str::is_empty) {
        spec.give_up(entry, "a rule judges one kind: add one to health.rules for each kind of the group");
        return None;
    }
    let mut take = |field: &str| spec.take_text(&format!("{entry}.{field}")).filter(|text| !text.is_empty());
    let api_version = take("apiVersion").unwrap_or_default();
    let (group, _) = split_api_version(&api_version);
    Some(json!({
        "group": (!group.is_empty()).then_some(group),
        "kind": take("kind"),
        "cel": {"current": take("current"), "inProgress": take("inProgress"), "failed": take("failed")},
    }))
}

/// The `patches` at `prefix`, among those that Flux's beta APIs have in two more fields.
pub fn patches(spec: &mut Remainder, prefix: &str) -> Vec<Value> {
    let is_beta = spec.api_version.contains("beta");
    let mut take = |field: &str| spec.take(&format!("{prefix}{field}")).as_array().cloned().unwrap_or_default();
    let own = take("patches");
    if !is_beta {
        return own;
    }
    let merges = take("patchesStrategicMerge").into_iter().map(|patch| json!({"patch": patch.to_string()}));
    let operations = take("patchesJson6902").into_iter();
    let operations = operations.map(|one| json!({"patch": one["patch"].to_string(), "target": one["target"]}));
    merges.chain(own).chain(operations).collect()
}
