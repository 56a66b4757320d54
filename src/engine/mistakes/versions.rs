//! API versions that the cluster no longer serves, and kinds that no built-in version has.

use std::collections::HashSet;

use crate::engine::cluster::Capabilities;
use crate::engine::object::Draft;
use crate::k8s::{Removal, SCHEMA_MINOR, built_in_kinds, fields_of, split_api_version};
use crate::yaml::{Diagnostic, Result};

/// The most wrong letters in a misspelt kind. The names of different kinds can be four apart.
const MAX_SLIPS: usize = 2;

/// The cluster is asked only about a version that some Kubernetes has removed.
pub fn removed(
    objects: &[Draft],
    has_charts: bool,
    capabilities: impl Fn() -> Result<Capabilities>,
) -> Result<Vec<Diagnostic>> {
    let mut reported = HashSet::new();
    let mut warnings = Vec::new();
    for Draft { id, root } in objects {
        let Some(node) = root.get("apiVersion") else { continue };
        let api_version = node.as_str().unwrap_or_default();
        let Some(Removal { minor, successor }) = Removal::of(api_version, &id.kind) else { continue };
        let Capabilities { kube_version: version, api_versions, .. } = capabilities()?;
        let target = version.as_deref().and_then(|version| version.split('.').nth(1)?.parse().ok());
        if target.unwrap_or(SCHEMA_MINOR) >= minor && reported.insert((api_version, &id.kind)) {
            let message = format!("{id}: Kubernetes 1.{minor} has removed this kind from {api_version}");
            let help = match successor {
                None => "no version has it now".to_owned(),
                Some(successor) if has_charts && api_versions.is_empty() => format!(
                    "use {successor}; a chart may choose that with --live, or --api-versions {successor},{successor}/{}",
                    id.kind
                ),
                Some(successor) => format!("use {successor}"),
            };
            warnings.push(Diagnostic::warning(message).at(&node.origin).help(help));
        }
    }
    Ok(warnings)
}

/// A misspelt kind, or a wrong version, in a group that no definition can add to.
pub fn never_served(objects: &[Draft], capabilities: impl Fn() -> Result<Capabilities>) -> Result<Vec<Diagnostic>> {
    let mut seen = HashSet::new();
    let mut warnings = Vec::new();
    for Draft { id, root } in objects {
        let Some(node) = root.get("apiVersion") else { continue };
        let api_version = node.as_str().unwrap_or_default();
        if !seen.insert((api_version, &id.kind)) {
            continue;
        }
        let name = format!("{api_version}/{}", id.kind);
        // What is alpha or beta is behind a feature gate, and not in the table.
        let is_gated = ["alpha", "beta"].iter().any(|stage| api_version.contains(stage));
        let is_built_in =
            || !id.group.contains('.') || built_in_kinds().any(|(own, _)| split_api_version(own).0 == id.group);
        if is_gated || fields_of(&name).is_some() || !is_built_in() || capabilities()?.api_versions.contains(&name) {
            continue;
        }
        let warning = Diagnostic::warning(format!("Kubernetes 1.{SCHEMA_MINOR} has no {} in {api_version}", id.kind));
        let elsewhere = built_in_kinds().filter(|(_, kind)| *kind == id.kind).map(|(own, _)| own).max();
        let beside = built_in_kinds().filter(|(own, _)| *own == api_version).map(|(_, kind)| kind);
        let alike = beside.filter(|kind| strsim::osa_distance(kind, &id.kind) <= MAX_SLIPS).min();
        match (elsewhere, alike, root.get("kind")) {
            (Some(own), ..) => warnings.push(warning.at(&node.origin).help(format!("use {own}"))),
            (_, Some(alike), Some(kind)) => {
                warnings.push(warning.at(&kind.origin).help(format!("did you mean `{alike}`?")))
            }
            // A later Kubernetes may have it.
            _ => {}
        }
    }
    Ok(warnings)
}
