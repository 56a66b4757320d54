//! Stands in for the node that the control plane does not have. It runs nothing, and reports each pod by its image:
//!
//! | The image contains | The pod |
//! |---|---|
//! | `missing` | waits with ImagePullBackOff |
//! | `failing` | fails, or in a workload crashes in a loop |
//! | `slow` | stays pending until it gets the annotation `stand-in/go` |
//! | anything else | is ready, or in a Job succeeds |

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

const RETRY: Duration = Duration::from_millis(250);

pub async fn run(client: Client) {
    let mut pods = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default()).applied_objects().boxed();
    while let Some(event) = pods.next().await {
        match event {
            Ok(pod) => report(&client, &pod).await,
            Err(_) => tokio::time::sleep(RETRY).await,
        }
    }
}

async fn report(client: &Client, pod: &Pod) {
    let reported = pod.status.as_ref().is_some_and(|status| status.container_statuses.is_some());
    let Some(status) = status_of(pod).filter(|_| !reported) else { return };
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let patch = Patch::Merge(json!({"status": status}));
    // The API server may be restarting; a pod that is gone needs no report.
    while let Err(error) = pods.patch_status(&pod.name_any(), &PatchParams::default(), &patch).await {
        if matches!(error, kube::Error::Api(status) if status.is_not_found() || status.is_invalid()) {
            return;
        }
        tokio::time::sleep(RETRY).await;
    }
}

fn status_of(pod: &Pod) -> Option<Value> {
    let spec = pod.spec.as_ref()?;
    let container = spec.containers.first()?;
    let image = container.image.as_deref()?;
    if image.contains("slow") && !pod.annotations().contains_key("stand-in/go") {
        return None;
    }
    let waiting = |reason, message: String| json!({"waiting": {"reason": reason, "message": message}});
    let runs_once = spec.restart_policy.as_deref() != Some("Always");
    let (phase, state) = match (image.contains("missing"), image.contains("failing"), runs_once) {
        (true, ..) => ("Pending", waiting("ImagePullBackOff", format!("Back-off pulling image \"{image}\""))),
        (_, true, true) => ("Failed", json!({"terminated": {"exitCode": 1, "reason": "Error"}})),
        (_, true, false) => ("Running", waiting("CrashLoopBackOff", "back-off restarting failed container".into())),
        (_, _, true) => ("Succeeded", json!({"terminated": {"exitCode": 0, "reason": "Completed"}})),
        (_, _, false) => ("Running", json!({"running": {}})),
    };
    // Without it, `minReadySeconds` never passes.
    let since = Time(Timestamp::now());
    let ready = state.get("running").is_some();
    Some(json!({
        "phase": phase,
        "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": since}],
        "containerStatuses": [
            {"name": container.name, "image": image, "imageID": "", "ready": ready, "restartCount": 0, "state": state},
        ],
    }))
}
