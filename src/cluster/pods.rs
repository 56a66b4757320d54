//! Why a workload's pods are not ready. The workload's own status gives only counts.

use serde_json::Value;

use super::client::escaped;
use super::{Client, Resource};
use crate::k8s::ObjectId;

const MOST_PODS: usize = 100;

/// Waiting for one of these is how every container starts.
const ORDINARY: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// The first complaint among the workload's pods. It is only an explanation, so a failed read gives none.
pub async fn pod_trouble(client: &Client, id: &ObjectId, workload: &Value) -> Option<String> {
    let labels = workload["spec"]["selector"]["matchLabels"].as_object()?;
    let terms = labels.iter().map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default()));
    let selector = escaped(&terms.collect::<Vec<_>>().join(","));
    let pods = Resource::new("v1", "pods", true).collection(&id.namespace).ok()?;
    let pods: Vec<Value> = client.list(&format!("{pods}?limit={MOST_PODS}&labelSelector={selector}")).await.ok()?;
    pods.iter().find_map(|pod| Some(format!("pod {}: {}", pod["metadata"]["name"].as_str()?, trouble_in(pod)?)))
}

pub(super) fn trouble_in(pod: &Value) -> Option<String> {
    let list = |field: &str| pod["status"][field].as_array().into_iter().flatten();
    let in_container = list("initContainerStatuses").chain(list("containerStatuses")).find_map(|container| {
        let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
        let name = container["name"].as_str()?;
        // A termination message is the program's own output, and may hold anything.
        if let Some(code) = ended["exitCode"].as_i64().filter(|code| *code != 0) {
            return Some(format!(
                "container {name} exited with {code} ({})",
                ended["reason"].as_str().unwrap_or("Error")
            ));
        }
        let reason = waiting["reason"].as_str().filter(|reason| !ORDINARY.contains(reason))?;
        Some(format!("container {name}: {reason}: {}", waiting["message"].as_str().unwrap_or_default()))
    });
    in_container.or_else(|| {
        let unscheduled =
            list("conditions").find(|found| found["type"] == "PodScheduled" && found["status"] == "False");
        Some(format!("not scheduled: {}", unscheduled?["message"].as_str()?))
    })
}
