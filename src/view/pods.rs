//! A workload's pods, their containers, and the end of a container's log.

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::status::ObjectHealth;
use crate::apply;
use crate::connection::{Error, Resource, Scoped, escaped};
use crate::k8s::ObjectId;

pub const LOG_LINES: usize = 500;
const MAX_LOG_BYTES: usize = 2 << 20;

#[derive(Serialize)]
pub struct Pod {
    pub id: ObjectId,
    pub health: ObjectHealth,
    /// One word, as in the STATUS column of kubectl.
    pub state: String,
    pub trouble: Option<String>,
    pub node: Option<String>,
    pub created: Option<Timestamp>,
    /// Those that run first come first.
    pub containers: Vec<Container>,
    /// The one that `kubectl logs` would take.
    default_container: String,
}

#[derive(Serialize)]
pub struct Container {
    pub name: String,
    pub image: String,
    pub health: ObjectHealth,
    pub state: String,
    pub restarts: u64,
}

pub fn resource() -> Resource {
    Resource::new("v1", "pods", true)
}

/// Those with trouble first, and then the newest.
pub async fn of_workload(client: &Scoped, id: &ObjectId, workload: &Value) -> Result<Vec<Pod>, Error> {
    let mut pods: Vec<_> = apply::pods_of(client, id, workload).await?.iter().map(Pod::of).collect();
    pods.sort_by_key(|pod| (pod.trouble.is_none(), pod.health == ObjectHealth::Healthy));
    Ok(pods)
}

/// It is not masked. With `previous`, it is that of the container's last run.
pub async fn log(client: &Scoped, pod: &ObjectId, container: &str, previous: bool) -> Result<String, Error> {
    let path = resource().path(&pod.namespace, &pod.name)?;
    let query = format!("container={}&previous={previous}&limitBytes={MAX_LOG_BYTES}", escaped(container));
    let mut lines = LOG_LINES;
    loop {
        let text = client.get_text(&format!("{path}/log?{query}&tailLines={lines}")).await?;
        // The limit cuts off the end, which is the part that matters.
        if text.len() < MAX_LOG_BYTES || lines == 1 {
            return Ok(text);
        }
        lines = (lines.min(text.lines().count()) / 2).max(1);
    }
}

impl Pod {
    pub fn of(pod: &Value) -> Self {
        let metadata = &pod["metadata"];
        let mut containers = containers_in(pod, "initContainers", "initContainerStatuses");
        containers.extend(containers_in(pod, "containers", "containerStatuses"));
        let phase = pod["status"]["phase"].as_str().unwrap_or("Pending");
        let with = |health| containers.iter().find(|container| container.health == health);
        let (health, state) = match (with(ObjectHealth::Failed), with(ObjectHealth::Progressing)) {
            _ if !metadata["deletionTimestamp"].is_null() => (ObjectHealth::Progressing, "Terminating"),
            (Some(failed), _) => (ObjectHealth::Failed, &*failed.state),
            _ if phase == "Failed" => (ObjectHealth::Failed, pod["status"]["reason"].as_str().unwrap_or(phase)),
            (None, Some(starting)) => (ObjectHealth::Progressing, &*starting.state),
            (None, None) => (ObjectHealth::Healthy, phase),
        };
        Self {
            id: ObjectId::new("", "Pod", text(&metadata["namespace"]), text(&metadata["name"])),
            health,
            state: state.to_owned(),
            trouble: apply::trouble_in(pod),
            node: pod["spec"]["nodeName"].as_str().map(str::to_owned),
            created: text(&metadata["creationTimestamp"]).parse().ok(),
            containers,
            default_container: metadata["annotations"]["kubectl.kubernetes.io/default-container"]
                .as_str()
                .unwrap_or(text(&pod["spec"]["containers"][0]["name"]))
                .to_owned(),
        }
    }

    /// The one whose log says most: the first that fails, or else the default one if it has started.
    pub fn main_container(&self) -> Option<&Container> {
        let failed = self.containers.iter().find(|container| container.health == ObjectHealth::Failed);
        let mut started = self.containers.iter().filter(|container| container.state != "PodInitializing");
        let default = started.find(|container| container.name == self.default_container);
        let unfinished = self.containers.iter().find(|container| container.state != "Completed");
        failed.or(default).or(unfinished).or(self.containers.last())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn containers_in(pod: &Value, in_spec: &str, in_status: &str) -> Vec<Container> {
    let mut containers = Vec::new();
    for spec in pod["spec"][in_spec].as_array().into_iter().flatten() {
        let mut statuses = pod["status"][in_status].as_array().into_iter().flatten();
        let status = statuses.find(|status| status["name"] == spec["name"]).unwrap_or(&Value::Null);
        let (health, state) = container_state(status);
        containers.push(Container {
            name: text(&spec["name"]).to_owned(),
            image: text(&spec["image"]).to_owned(),
            health,
            state: state.to_owned(),
            restarts: status["restartCount"].as_u64().unwrap_or(0),
        });
    }
    containers
}

fn container_state(status: &Value) -> (ObjectHealth, &str) {
    let state = &status["state"];
    if let Some(code) = state["terminated"]["exitCode"].as_i64() {
        return match code {
            0 => (ObjectHealth::Healthy, "Completed"),
            _ => (ObjectHealth::Failed, state["terminated"]["reason"].as_str().unwrap_or("Error")),
        };
    }
    match state["waiting"]["reason"].as_str() {
        Some(reason) if apply::ORDINARY_WAITS.contains(&reason) => (ObjectHealth::Progressing, reason),
        Some(reason) => (ObjectHealth::Failed, reason),
        None if status["ready"] == true => (ObjectHealth::Healthy, "Running"),
        None if state["running"].is_object() => (ObjectHealth::Progressing, "NotReady"),
        None => (ObjectHealth::Progressing, "Pending"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_as_its_worst_container_whose_log_is_shown_first() {
        let done = json!({"name": "init", "state": {"terminated": {"exitCode": 0}}});
        let killed = json!({"name": "init", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
        let waiting = |reason| json!({"name": "web", "state": {"waiting": {"reason": reason}}});
        let running = |ready| json!({"name": "web", "ready": ready, "state": {"running": {}}});
        for (init, web, health, state, main) in [
            (&done, running(true), ObjectHealth::Healthy, "Running", "web"),
            (&done, running(false), ObjectHealth::Progressing, "NotReady", "web"),
            (&done, waiting("ContainerCreating"), ObjectHealth::Progressing, "ContainerCreating", "web"),
            (&done, waiting("CrashLoopBackOff"), ObjectHealth::Failed, "CrashLoopBackOff", "web"),
            (&killed, waiting("PodInitializing"), ObjectHealth::Failed, "OOMKilled", "init"),
        ] {
            let pod = Pod::of(&json!({
                "spec": {"initContainers": [{"name": "init"}], "containers": [{"name": "web"}]},
                "status": {"phase": "Running", "initContainerStatuses": [init], "containerStatuses": [web]},
            }));
            assert!(pod.health == health, "{state}");
            assert_eq!((&*pod.state, &*pod.main_container().unwrap().name), (state, main));
        }
    }

    #[test]
    fn the_log_of_a_sidecar_is_not_shown_first() {
        let spec =
            json!({"initContainers": [{"name": "native"}], "containers": [{"name": "first"}, {"name": "named"}]});
        for (default, expected) in [(None, "first"), (Some("named"), "named")] {
            let annotations = json!({"kubectl.kubernetes.io/default-container": default});
            let pod = Pod::of(&json!({"metadata": {"annotations": annotations}, "spec": spec}));
            assert_eq!(pod.main_container().unwrap().name, expected);
        }
    }
}
