//! An Application as a release.

use serde_json::{Value, json};

use super::nodes::{FINALIZER, GROUP};
use super::{differences, overrides, project, secrets, sources, sync};
use crate::convert::{Remainder, Tree};
use crate::k8s::ObjectId;
use crate::yaml::{Node, Result};

/// Annotations that other programs act on: the start of the key, the program, and what to do instead.
const COMPANIONS: &[(&str, &str, &str)] = &[
    ("argocd-image-updater.argoproj.io/", "Argo CD Image Updater", "have new images committed to the repository"),
    ("notifications.argoproj.io/subscribe", "Argo CD's notifications", "alert on the release's Events or metrics"),
];

pub fn application(spec: &mut Remainder, tree: &dyn Tree) -> Result<Value> {
    let id = ObjectId::new(GROUP, "Application", spec.namespace.as_deref().unwrap_or_default(), &spec.name);
    let document = tree.find(&id).unwrap_or_default();
    overrides::apply(spec, &document, tree)?;

    let mut release = json!({
        "serviceAccountName": format!("{}-deployer", spec.name),
        "targetNamespace": spec.peek("destination.namespace").as_str().filter(|name| !name.is_empty()),
        "argoHooks": true,
    });
    sources::convert(spec, tree, &mut release)?;
    destination(spec, tree);
    project::check(spec, tree);
    metadata(spec, &document, &mut release);
    differences::convert(spec, &mut release);
    sync::convert(spec, &mut release);
    spec.take("info");
    spec.take("revisionHistoryLimit");
    Ok(release)
}

fn destination(spec: &mut Remainder, tree: &dyn Tree) {
    spec.take("destination.namespace");
    let server = spec.take_text("destination.server").unwrap_or_default();
    let name = spec.take_text("destination.name").unwrap_or_default();
    let is_local = if server.is_empty() {
        let named = secrets::of_type(tree, "cluster").into_iter().find(|secret| secret.get("name") == name);
        named.map_or(name.is_empty() || name == secrets::LOCAL_NAME, |secret| secrets::is_local(secret.get("server")))
    } else {
        secrets::is_local(&server)
    };
    if !is_local {
        let cluster = if server.is_empty() { name } else { server };
        spec.note_other_cluster(Some(&cluster));
    }
}

fn metadata(spec: &mut Remainder, document: &Node, release: &mut Value) {
    let finalizers = document.at(&["metadata", "finalizers"]).map_or(&[][..], |list| list.items());
    if !finalizers.iter().any(|name| name.as_str().is_some_and(|name| name.starts_with(FINALIZER))) {
        release["deletionPolicy"] = "Orphan".into();
    }
    let Some(annotations) = document.at(&["metadata", "annotations"]) else { return };
    if annotations.str_at(&["argocd.argoproj.io/skip-reconcile"]) == Some("true") {
        release["suspend"] = true.into();
    }
    for (start, program, advice) in COMPANIONS {
        if annotations.entries().any(|(key, _)| key.to_string().starts_with(start)) {
            spec.caution(&format!("its annotations for {program} are not carried over"), advice);
        }
    }
}
