//! Folds releases that differ only by namespace into one TemplateReleaseSet.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::{Source, TemplateRelease, TemplateReleaseSet, TemplateReleaseSpec};
use crate::engine::Renderer;
use crate::yaml::{Node, Origin};

/// The API server puts it on every namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// A set's name is the value of a label.
const LONGEST_NAME: usize = 63;

/// The set that gives the same objects as these releases, if there is one.
///
/// A set reaches only namespaces that exist. That a release renders its own Namespace does not show in its spec, so
/// the caller must rule that out.
pub fn as_set(name: &str, releases: &[TemplateRelease]) -> Option<TemplateReleaseSet> {
    let [first, _, ..] = releases else { return None };
    let targets: BTreeSet<_> = releases.iter().filter_map(|release| release.spec.target_namespace.as_ref()).collect();
    let mut template = shared_part(first);
    let is_alike = |release: &TemplateRelease| {
        let (own, other) = (&release.metadata, &first.metadata);
        shared_part(release) == template
            && (&own.namespace, &own.labels, &own.annotations) == (&other.namespace, &other.labels, &other.annotations)
    };
    if targets.len() != releases.len() || !releases.iter().all(is_alike) || name.len() > LONGEST_NAME {
        return None;
    }
    let needs_sibling = |release: &TemplateRelease| {
        template.depends_on.iter().any(|needed| Some(&needed.name) == release.metadata.name.as_ref())
    };
    if !fits_a_set(&template) || releases.iter().any(needs_sibling) {
        return None;
    }

    // A namespace's `valuesFrom` wins over the template's `values`, so those are shared only if the files are too.
    let shares_files = releases.iter().all(|release| release.spec.values_from == first.spec.values_from);
    let shares_values = shares_files && releases.iter().all(|release| release.spec.values == first.spec.values);
    template.service_account_name = Some(format!("{name}-deployer"));
    if shares_files {
        template.values_from = first.spec.values_from.clone();
    }
    let mut by_namespace = Vec::new();
    if shares_values {
        template.values = first.spec.values.clone();
    } else {
        by_namespace.extend(releases.iter().filter_map(|release| own_values(&release.spec, shares_files)));
    }
    let set = json!({
        "apiVersion": "trel.dev/v1alpha1",
        "kind": "TemplateReleaseSet",
        "metadata": {"name": name, "namespace": first.metadata.namespace},
        "spec": {
            "namespaceSelector": {"matchExpressions": [{"key": NAME_LABEL, "operator": "In", "values": targets}]},
            "template": {
                "metadata": {"labels": first.metadata.labels, "annotations": first.metadata.annotations},
                "spec": template,
            },
            "namespaceValues": by_namespace,
        },
    });
    // It also holds the lists to their limits.
    TemplateReleaseSet::from_document(&Node::from_json(&set, &Origin::default())).ok()
}

fn shared_part(release: &TemplateRelease) -> TemplateReleaseSpec {
    TemplateReleaseSpec {
        service_account_name: None,
        target_namespace: None,
        values_from: Vec::new(),
        values: None,
        ..release.spec.clone()
    }
}

/// A set gives its releases other names, so nothing may read the name.
fn fits_a_set(spec: &TemplateReleaseSpec) -> bool {
    let ignores_name = |source: &Source| match source.renderer.unwrap_or_default() {
        Renderer::Helm => source.release_name.is_some(),
        Renderer::Kustomize | Renderer::Flux | Renderer::Plain | Renderer::None => true,
        Renderer::Auto | Renderer::Ytt | Renderer::OpenShift => false,
    };
    let pipeline = &spec.pipeline;
    spec.sources.iter().all(ignores_name)
        && pipeline.overlays.iter().all(|overlay| overlay.kustomize.is_some() || overlay.remove)
        && pipeline.substitute_values.is_none()
        && !pipeline.create_namespace
        && !spec.suspend
}

fn own_values(spec: &TemplateReleaseSpec, shares_files: bool) -> Option<Value> {
    let files = if shares_files { &[][..] } else { &spec.values_from };
    let selector = json!({"matchLabels": {NAME_LABEL: spec.target_namespace}});
    (spec.values.is_some() || !files.is_empty())
        .then(|| json!({"selector": selector, "valuesFrom": files, "values": spec.values}))
}
