//! Small manifests, in YAML's flow style.

use super::{Value, json};

pub const IMAGE: &str = "/spec/template/spec/containers/0/image";

pub fn config(name: &str, value: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}}).to_string()
}

pub fn secret(name: &str, data: Value) -> String {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}).to_string()
}

/// The ConfigMaps `c0`, `c1` and so on.
pub fn configs(count: usize) -> String {
    (0..count).map(|number| config(&format!("c{number}"), "1")).collect::<Vec<_>>().join("\n---\n")
}

fn pods(name: &str, image: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}})
}

pub fn deployment(name: &str, image: &str) -> String {
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": pods(name, image)});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}).to_string()
}

pub fn job(name: &str, image: &str) -> String {
    let mut template = pods(name, image);
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"backoffLimit": 0, "template": template});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}).to_string()
}

/// A source of a Helm chart with these templates, and the value `word`.
pub fn chart(templates: &[(&str, &str)]) -> Value {
    let mut files =
        json!({"Chart.yaml": "{apiVersion: v2, name: test, version: 1.0.0}", "values.yaml": "word: default"});
    for (name, text) in templates {
        files[format!("templates/{name}")] = (*text).into();
    }
    json!({"name": "chart", "inline": files})
}

/// A workload that reads all of each of these Secrets.
pub fn reading(workload: &str, secrets: &[&str]) -> String {
    let sources: Vec<_> = secrets.iter().map(|name| json!({"secretRef": {"name": name}})).collect();
    with_container(workload, json!({"envFrom": sources}))
}

pub fn service(name: &str, port: u16) -> String {
    let spec = json!({"selector": {"app": name}, "ports": [{"name": "http", "port": port}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}).to_string()
}

pub fn namespace(name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}).to_string()
}

pub const WIDGETS: &str = "CustomResourceDefinition/widgets.$NS.example.com";

/// Defines Widget, which can hold anything, in these versions. The first is stored.
pub fn widget_definition(versions: &[&str]) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.$NS.example.com"},
        "spec": {
            "group": "$NS.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": versions.iter().map(version).collect::<Vec<_>>(),
        },
    })
    .to_string()
}

pub fn widget(name: &str) -> String {
    json!({"apiVersion": "$NS.example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"size": 1}})
        .to_string()
}

/// A manifest with a JSON merge patch on it.
pub fn with(manifest: &str, patch: Value) -> String {
    let mut object = manifest.parse().unwrap();
    json_patch::merge(&mut object, &patch);
    object.to_string()
}

pub fn annotated(manifest: &str, name: &str, value: &str) -> String {
    with(manifest, json!({"metadata": {"annotations": {name: value}}}))
}

/// A manifest as one of Helm's hooks.
pub fn hook(manifest: &str, events: &str, weight: i32, policy: Option<&str>) -> String {
    let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string(), "helm.sh/hook-delete-policy": policy});
    with(manifest, json!({"metadata": {"annotations": annotations}}))
}

/// A workload whose container has these further fields.
pub fn with_container(workload: &str, fields: Value) -> String {
    let mut object: Value = workload.parse().unwrap();
    json_patch::merge(&mut object["spec"]["template"]["spec"]["containers"][0], &fields);
    object.to_string()
}
