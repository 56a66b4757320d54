//! Flux's Kustomization.

use serde_json::{Value, json};

use super::{common, source};
use crate::convert::Tree;
use crate::convert::remainder::Remainder;
use crate::k8s::{ObjectId, split_api_version};
use crate::wording::abridged;
use crate::yaml::{Node, Result};

pub fn kustomization(spec: &mut Remainder, tree: &dyn Tree) -> Result<Value> {
    let path = spec.take_text("path").unwrap_or_default();
    let mut source = source::of_path(spec, "sourceRef", &path, tree)?;
    source["renderer"] = "Flux".into();
    source["kustomize"] = json!({
        "namespace": spec.peek("targetNamespace").as_str().filter(|name| !name.is_empty()),
        "namePrefix": spec.take("namePrefix"),
        "nameSuffix": spec.take("nameSuffix"),
        "patches": common::patches(spec, ""),
        "images": spec.take("images"),
        "buildMetadata": spec.take("buildMetadata"),
    });
    if spec.take_if("ignoreMissingComponents", true) {
        source["optionalComponents"] = spec.take("components");
    } else {
        source["kustomize"]["components"] = spec.take("components");
    }
    let overlays = substitution(spec).into_iter().collect();

    let mut release = common::release(spec, source, overlays);
    // Flux neither prunes nor deletes unless it is told to, and trel does both.
    let prunes = spec.take("prune") == true;
    let policy = spec.take_text("deletionPolicy").filter(|policy| policy != "MirrorPrune");
    release["prune"] = json!({"enabled": (!prunes).then_some(false)});
    release["deletionPolicy"] = json!(policy.map_or(!prunes, |policy| policy == "Orphan").then_some("Orphan"));
    release["health"]["wait"] = json!((!waits(spec, tree)).then_some(false));
    release["force"] = json!(spec.take_if("force", true).then_some(true));
    release["decryption"] = json!({"secretName": decryption_secret(spec)});
    spec.take("retryInterval");
    Ok(release)
}

fn substitution(spec: &mut Remainder) -> Option<Value> {
    let mut from = Vec::new();
    for entry in spec.items("postBuild.substituteFrom") {
        let holder = if spec.take(&format!("{entry}.kind")) == "Secret" { "secret" } else { "configMap" };
        let name = spec.take(&format!("{entry}.name"));
        let is_optional = spec.take_if(&format!("{entry}.optional"), true);
        from.push(json!({holder: {"name": name}, "optional": is_optional.then_some(true)}));
    }
    let values = spec.take("postBuild.substitute");
    let has_values = values.as_object().is_some_and(|values| !values.is_empty());
    (has_values || !from.is_empty()).then(|| json!({"substitute": {"from": from, "values": values}}))
}

fn decryption_secret(spec: &mut Remainder) -> Option<String> {
    if !spec.take_if("decryption.provider", "sops") {
        return None;
    }
    let name = spec.take_text("decryption.secretRef.name");
    if name.is_none() {
        let advice = "if it has SOPS files, put their keys in a Secret and name it in spec.decryption.secretName";
        spec.caution("Flux decrypted with its controller's own keys", advice);
    }
    name
}

/// Whether the release is to wait for its objects. It cannot wait for only some of them.
fn waits(spec: &mut Remainder, tree: &dyn Tree) -> bool {
    let checks = spec.take("healthChecks");
    if spec.take("wait") == true {
        return true;
    }
    let checks = checks.as_array().map_or(&[][..], Vec::as_slice);
    if !checks.is_empty() && !tree.is_whole() {
        let text = |check: &Value, field: &str| check[field].as_str().unwrap_or_default().to_owned();
        let names = checks.iter().map(|check| format!("{} {}", text(check, "kind"), text(check, "name")));
        spec.caution(
            &format!("the release waits for its own objects, and not for healthChecks: {}", abridged(names, 4, ", ")),
            "add those that it does not render to `dependsOn` of the releases that depend on it",
        );
    }
    checks.iter().any(|check| !check["apiVersion"].as_str().is_some_and(|it| it.contains(".toolkit.fluxcd.io/")))
}

/// What must be healthy before those that depend on a resource go ahead.
pub enum Awaited {
    Everything,
    /// Each with its `apiVersion`.
    Only(Vec<(ObjectId, String)>),
}

pub fn awaited(document: &Node) -> Awaited {
    let is_kustomization = document.str_at(&["kind"]) == Some("Kustomization");
    if !is_kustomization || document.at(&["spec", "wait"]).is_some_and(|wait| wait.as_bool() == Some(true)) {
        return Awaited::Everything;
    }
    let checks = document.at(&["spec", "healthChecks"]).map_or(&[][..], |checks| checks.items());
    let named = |check: &Node| {
        let text = |field| check.str_at(&[field]).unwrap_or_default();
        // Flux takes a check without an apiVersion to be of a workload.
        let api_version = check.str_at(&["apiVersion"]).unwrap_or("apps/v1");
        let id = ObjectId::new(split_api_version(api_version).0, text("kind"), text("namespace"), text("name"));
        (id, api_version.to_owned())
    };
    Awaited::Only(checks.iter().map(named).collect())
}
