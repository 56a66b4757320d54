//! What a release reads apart from its files, and what can be told of a chart without rendering it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::branch::Release;
use crate::api::set::NamespaceValues;
use crate::api::{Source, TemplateReleaseSpec, ValuesFrom};
use crate::engine::{PLACEHOLDER_ANNOTATION, Renderer};
use crate::files::{self, Files};
use crate::k8s::ObjectId;
use crate::view::load::Loaded;
use crate::yaml::{Node, Origin};

/// The ConfigMaps and Secrets, each with whether the release can do without it.
pub fn objects_read(spec: &TemplateReleaseSpec, of_set: &[NamespaceValues], home: &str) -> BTreeMap<ObjectId, bool> {
    let mut read = BTreeMap::new();
    let mut add = |kind, namespace: &Option<String>, name: &str, is_optional| {
        let id = ObjectId::new("", kind, namespace.as_deref().unwrap_or(home), name);
        *read.entry(id).or_insert(true) &= is_optional;
    };
    for from in values_from(spec).chain(of_set.iter().flat_map(|entry| &entry.values_from)) {
        for (kind, object) in [("ConfigMap", &from.config_map), ("Secret", &from.secret)] {
            if let Some(object) = object {
                add(kind, &object.namespace, &object.name, from.optional);
            }
        }
    }
    for source in &spec.sources {
        for (kind, object) in [("ConfigMap", &source.config_map), ("Secret", &source.secret)] {
            if let Some(object) = object {
                add(kind, &object.namespace, &object.name, false);
            }
        }
    }
    let substitutions = spec.pipeline.overlays.iter().filter_map(|overlay| overlay.substitute.as_ref());
    for from in substitutions.chain(&spec.pipeline.substitute_values).flat_map(|substitute| &substitute.from) {
        for (kind, object) in [("ConfigMap", &from.config_map), ("Secret", &from.secret)] {
            if let Some(object) = object {
                add(kind, &object.namespace, &object.name, from.optional);
            }
        }
    }
    read
}

pub fn read_by(release: &Release, home: &str) -> BTreeMap<ObjectId, bool> {
    let of_set = match &release.reviewed {
        Loaded::Set(set) => [&set.spec.blueprint.cluster_values[..], &set.spec.blueprint.namespace_values].concat(),
        _ => Vec::new(),
    };
    objects_read(release.reviewed.spec(), &of_set, home)
}

fn values_from(spec: &TemplateReleaseSpec) -> impl Iterator<Item = &ValuesFrom> {
    spec.values_from.iter().chain(spec.sources.iter().flat_map(|source| &source.values_from))
}

/// For an object that only the cluster has. What is read from it becomes a placeholder.
pub fn stand_in(id: &ObjectId) -> Node {
    let metadata = json!({"name": id.name, "namespace": id.namespace, "annotations": {PLACEHOLDER_ANNOTATION: ""}});
    Node::from_json(&json!({"apiVersion": "v1", "kind": id.kind, "metadata": metadata}), &Origin::default())
}

/// All that decides a render, apart from files.
pub fn settings(release: &Release, objects: &[Node]) -> String {
    let places: Vec<_> = release.local.iter().map(|(name, place)| (name, &place.shown)).collect();
    let mut text = match &release.reviewed {
        Loaded::Set(set) => json!([set.spec, places]),
        other => json!([other.spec(), places]),
    }
    .to_string();
    text.extend(objects.iter().map(|object| object.value.to_string()));
    text
}

pub fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// If the release is only charts, the text of all the files at hand that it will read.
pub fn files_of_charts(release: &Release) -> Option<String> {
    let Loaded::Release(written) = &release.written else { return None };
    let spec = &written.spec;
    let is_chart = |source: &Source| match source.renderer.unwrap_or_default() {
        Renderer::Helm | Renderer::None => true,
        Renderer::Auto => source.chart.is_some(),
        _ => false,
    };
    let is_self_contained = spec.pipeline.policies.is_empty()
        && spec.pipeline.overlays.iter().all(|overlay| overlay.file.is_none() && overlay.ytt.is_none());
    if !spec.sources.iter().all(is_chart) || !is_self_contained {
        return None;
    }
    let mut text = String::new();
    let mut add = |files: &dyn Files, path: &str| {
        let bytes = files.read(path).unwrap_or_default();
        text += &format!("{path} {} {}", hex::encode(Sha256::digest(&bytes)), String::from_utf8_lossy(&bytes));
    };
    for source in spec.sources.iter().filter(|source| source.renderer != Some(Renderer::None)) {
        let Some(place) = release.local.get(&source.name) else { continue };
        let folder = source.path.as_deref().unwrap_or(".");
        // Such a dependency can be anywhere in the source.
        let description = place.files.read(&files::join(folder, "Chart.yaml")).ok()?;
        if String::from_utf8_lossy(&description).contains("file:") {
            return None;
        }
        for path in place.files.walk_chart(folder).ok()? {
            add(&place.files, &files::join(folder, &path));
        }
    }
    for file in values_from(spec).filter_map(|from| from.file.as_ref()) {
        if let Some(place) = release.local.get(&file.source) {
            add(&place.files, &files::join(".", &file.path));
        }
    }
    Some(text)
}

/// A chart can render a resource that leads on only if its files or its values have one of these keys or kinds.
pub fn may_lead_on(text: &str) -> bool {
    static MARK: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(repoURL|sourceRef|chartRef)\\?"?:|TemplateRelease|kappctrl\.k14s\.io/"#).ok());
    MARK.as_ref().is_none_or(|mark| mark.is_match(text))
}
