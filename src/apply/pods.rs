//! Why a workload's pods are not ready, and what they still use. The workload's own status gives only counts.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::manifest::Manifest;
use crate::connection::{Error, Resource, Scoped, escaped};
use crate::k8s::{ObjectId, POD_REFERENCES, Scope, Workload, rolls_out};
use crate::yaml::{Node, Origin};

const MAX_PODS: usize = 100;

/// Waiting for one of these is how every container starts.
pub const ORDINARY_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

fn selector_of(workload: &Value) -> Option<String> {
    let selector = Selector::try_from(LabelSelector::deserialize(&workload["spec"]["selector"]).ok()?).ok()?;
    Some(selector.to_string()).filter(|text| !text.is_empty())
}

/// What the pods refer to, each with one of them, if the workload leaves pods on an old template and is healthy so.
pub async fn needed_by_old_pods(client: &Scoped, manifest: &Manifest) -> Result<Vec<(ObjectId, ObjectId)>, Error> {
    let id = &manifest.id;
    if id.group != "apps" || !["DaemonSet", "Deployment", "StatefulSet"].contains(&&*id.kind) {
        return Ok(Vec::new());
    }
    let workload = manifest.value();
    let is_partitioned = workload["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64() > Some(0);
    let Some(selector) = selector_of(&workload).filter(|_| is_partitioned || !rolls_out(id, &workload)) else {
        return Ok(Vec::new());
    };
    let pods = match client.list_all::<Value>(&Resource::new("v1", "pods", true), Some(&id.namespace), &selector).await
    {
        Err(error) if error.is_forbidden() => Vec::new(),
        other => other?,
    };
    let mut needed = Vec::new();
    for pod in pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()) {
        let pod_id = ObjectId::new("", "Pod", &id.namespace, pod["metadata"]["name"].as_str().unwrap_or_default());
        needed.extend(pod_references(&pod_id, pod).into_iter().map(|target| (target, pod_id.clone())));
    }
    Ok(needed)
}

/// What a Pod, or the pods of a workload, refer to.
pub fn pod_references(id: &ObjectId, object: &Value) -> Vec<ObjectId> {
    let Some(workload) = Workload::of(&id.group, &id.kind) else { return Vec::new() };
    let spec =
        Node::from_json(&workload.template.iter().fold(object, |value, key| &value[key])["spec"], &Origin::default());
    let mut targets = Vec::new();
    for reference in POD_REFERENCES.iter() {
        let is_global = Scope::of_built_in(reference.group, reference.kind) == Some(Scope::Cluster);
        let namespace = if is_global { "" } else { &id.namespace };
        let names = reference.holder.select(&spec).into_iter().filter_map(|holder| holder.str_at(&[reference.field]));
        targets.extend(names.map(|name| ObjectId::new(reference.group, reference.kind, namespace, name)));
    }
    targets
}

/// Some of a workload's pods. The newest, which are the current revision's, come first.
pub async fn pods_of(client: &Scoped, id: &ObjectId, workload: &Value) -> Result<Vec<Value>, Error> {
    let Some(selector) = selector_of(workload) else { return Ok(Vec::new()) };
    let pods = Resource::new("v1", "pods", true).collection(&id.namespace)?;
    let path = format!("{pods}?limit={MAX_PODS}&labelSelector={}", escaped(&selector));
    let mut pods: Vec<Value> = client.list(&path).await?;
    pods.sort_by(|a, b| b["metadata"]["creationTimestamp"].as_str().cmp(&a["metadata"]["creationTimestamp"].as_str()));
    Ok(pods)
}

/// The first complaint among the workload's pods. It is only an explanation, so a failed read gives none.
pub async fn pod_trouble(client: &Scoped, id: &ObjectId, workload: &Value) -> Option<String> {
    let mut pods = pods_of(client, id, workload).await.ok()?;
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let (pod, trouble) = pods.iter().find_map(|pod| Some((pod, trouble_in(pod)?)))?;
    let wanted = workload["status"]["updateRevision"].as_str().filter(|_| id.kind == "StatefulSet");
    let is_stuck = wanted.is_some_and(|wanted| pod["metadata"]["labels"]["controller-revision-hash"] != wanted);
    let advice =
        "; it is of an earlier revision, and a StatefulSet does not replace a pod that is not ready: delete it";
    Some(format!("pod {}: {trouble}{}", pod["metadata"]["name"].as_str()?, if is_stuck { advice } else { "" }))
}

pub fn trouble_in(pod: &Value) -> Option<String> {
    let list = |field: &str| pod["status"][field].as_array().into_iter().flatten();
    let in_container = list("initContainerStatuses").chain(list("containerStatuses")).find_map(|container| {
        let waiting = &container["state"]["waiting"];
        let ended = &container["state"]["terminated"];
        let name = container["name"].as_str()?;
        // A termination message is the program's own output, and may hold anything.
        if let Some(code) = ended["exitCode"].as_i64().filter(|code| *code != 0) {
            return Some(format!(
                "container {name} exited with {code} ({})",
                ended["reason"].as_str().unwrap_or("Error")
            ));
        }
        let reason = waiting["reason"].as_str().filter(|reason| !ORDINARY_WAITS.contains(reason))?;
        Some(format!("container {name}: {reason}: {}", waiting["message"].as_str().unwrap_or_default()))
    });
    in_container.or_else(|| {
        let unscheduled =
            list("conditions").find(|found| found["type"] == "PodScheduled" && found["status"] == "False");
        Some(format!("not scheduled: {}", unscheduled?["message"].as_str()?))
    })
}
