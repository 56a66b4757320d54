//! API versions that the cluster no longer serves.

use std::collections::HashSet;

use crate::engine::cluster::Capabilities;
use crate::engine::object::Draft;
use crate::k8s::{Removal, SCHEMA_MINOR};
use crate::yaml::{Diagnostic, Result};

/// The cluster is asked only about a version that some Kubernetes has removed.
pub fn removed(objects: &[Draft], capabilities: impl Fn() -> Result<Capabilities>) -> Result<Vec<Diagnostic>> {
    let mut reported = HashSet::new();
    let mut warnings = Vec::new();
    for Draft { id, root } in objects {
        let Some(node) = root.get("apiVersion") else { continue };
        let api_version = node.as_str().unwrap_or_default();
        let Some(Removal { minor, successor }) = Removal::of(api_version, &id.kind) else { continue };
        let version = capabilities()?.kube_version;
        let target = version.as_deref().and_then(|version| version.split('.').nth(1)?.parse().ok());
        if target.unwrap_or(SCHEMA_MINOR) >= minor && reported.insert((api_version, &id.kind)) {
            let message = format!("{id}: Kubernetes 1.{minor} has removed this kind from {api_version}");
            let help = successor.map_or("no version has it now".to_owned(), |successor| format!("use {successor}"));
            warnings.push(Diagnostic::warning(message).at(&node.origin).help(help));
        }
    }
    Ok(warnings)
}
