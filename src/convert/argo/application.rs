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
    ("notifications.argoproj.io/subscribe", "Argo CD's notifications", "set the release's `notify`"),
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
    release["cluster"] = destination(spec, tree).map(|name| json!({"secretName": name})).into();
    project::check(spec, tree);
    metadata(spec, &document, &mut release);
    differences::convert(spec, &mut release);
    sync::convert(spec, &mut release);
    spec.take("info");
    spec.take("revisionHistoryLimit");
    Ok(release)
}

/// The name of its Secret, if it is another cluster.
fn destination(spec: &mut Remainder, tree: &dyn Tree) -> Option<String> {
    spec.take("destination.namespace");
    let server = spec.take_text("destination.server").unwrap_or_default();
    let name = spec.take_text("destination.name").unwrap_or_default();
    if secrets::is_local(&server) || (server.is_empty() && name.is_empty()) {
        return None;
    }
    let is_named = |secret: &secrets::Secret| match &*server {
        "" => secret.get("name") == name,
        server => secret.get("server").trim_end_matches('/') == server.trim_end_matches('/'),
    };
    let Some(secret) = secrets::of_type(tree, "cluster").into_iter().find(is_named) else {
        if !server.is_empty() || name != secrets::LOCAL_NAME {
            let cluster = if server.is_empty() { name } else { server };
            spec.lack_login(format!("the Secret of its cluster {cluster} is not among the files"));
        }
        return None;
    };
    (!secrets::is_local(secret.get("server"))).then(|| secrets::cluster_login(spec, &secret))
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
