//! Folds releases that differ only by namespace, or only by cluster, into one TemplateReleaseSet.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::generators::kind_of;
use crate::api::{Source, TemplateRelease, TemplateReleaseSet, TemplateReleaseSpec};
use crate::convert::argo::nodes::to_json;
use crate::convert::argo::secrets::TYPE_LABEL;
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
    if !fits_a_set(&template)
        || template.pipeline.create_namespace
        || template.cluster.is_some()
        || releases.iter().any(needs_sibling)
    {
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
    let spec = json!({
        "namespaceSelector": {"matchExpressions": [{"key": NAME_LABEL, "operator": "In", "values": targets}]},
        "namespaceValues": by_namespace,
    });
    set_of(name, first, template, spec)
}

/// The set that does what an ApplicationSet does, also for the clusters that are yet to come. That takes a lone
/// `clusters` generator whose parameters say only where an Application goes, and what it is called.
pub fn as_fleet(application_set: &Node, releases: &[TemplateRelease]) -> Option<TemplateReleaseSet> {
    let name = application_set.str_at(&["metadata", "name"]).filter(|name| name.len() <= LONGEST_NAME)?;
    let [generator] = application_set.at(&["spec", "generators"])?.items() else { return None };
    let ("clusters", settings) = kind_of(generator).ok()? else { return None };
    let mut shared = application_set.at(&["spec", "template", "spec"])?.clone();
    let mut destination = shared.remove("destination")?;
    let namespace = destination.remove("namespace").unwrap_or_default();
    let shared = json!([to_json(&shared), to_json(&namespace)]);
    let is_own_parameter =
        |field: &str, value: &Node| value.to_string().replace([' ', '.'], "") == format!("{{{{{field}}}}}");
    let is_plain = generator.get("selector").is_none()
        && settings.entries().all(|(key, _)| key.as_str() == Some("selector"))
        && destination.entries().all(|(field, value)| is_own_parameter(&field.to_string(), value))
        && application_set.at(&["spec", "templatePatch"]).is_none()
        // Any other would never have deleted an Application.
        && application_set.str_at(&["spec", "syncPolicy", "applicationsSync"]).is_none_or(|policy| policy == "sync")
        && !shared.to_string().contains("{{");

    let anywhere = |release: &TemplateRelease| {
        let spec = TemplateReleaseSpec { service_account_name: None, cluster: None, ..release.spec.clone() };
        release.spec.cluster.as_ref().map(|_| (spec, release.metadata.annotations.clone()))
    };
    let first = releases.first()?;
    let (mut template, _) = anywhere(first)?;
    if !is_plain || !fits_a_set(&template) || releases.iter().any(|release| anywhere(release) != anywhere(first)) {
        return None;
    }
    template.service_account_name = Some(format!("{name}-deployer"));
    let mut selector = settings.get("selector").map(to_json).unwrap_or_default();
    json_patch::merge(&mut selector, &json!({"matchLabels": {TYPE_LABEL: "cluster"}}));
    set_of(name, first, template, json!({"clusterSelector": selector}))
}

fn set_of(
    name: &str,
    first: &TemplateRelease,
    template: TemplateReleaseSpec,
    mut spec: Value,
) -> Option<TemplateReleaseSet> {
    let metadata = json!({"labels": first.metadata.labels, "annotations": first.metadata.annotations});
    spec["template"] = json!({"metadata": metadata, "spec": template});
    let set = json!({
        "apiVersion": "trel.dev/v1alpha1",
        "kind": "TemplateReleaseSet",
        "metadata": {"name": name, "namespace": first.metadata.namespace},
        "spec": spec,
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
        && !spec.suspend
}

fn own_values(spec: &TemplateReleaseSpec, shares_files: bool) -> Option<Value> {
    let files = if shares_files { &[][..] } else { &spec.values_from };
    let selector = json!({"matchLabels": {NAME_LABEL: spec.target_namespace}});
    (spec.values.is_some() || !files.is_empty())
        .then(|| json!({"selector": selector, "valuesFrom": files, "values": spec.values}))
}
