//! Carries objects from one control plane to another with their UIDs and managed fields, which the API would not take.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Value, World, json};

/// Each kind, with where etcd has it. Owners come first, so that the garbage collector finds no orphans.
const KINDS: &[(&str, &str)] = &[
    ("Namespace", "namespaces"),
    ("TemplateReleaseSet", "trel.dev/templatereleasesets"),
    ("TemplateRelease", "trel.dev/templatereleases"),
    ("ConfigMap", "configmaps"),
    ("Secret", "secrets"),
    ("Job", "jobs"),
    ("Deployment", "deployments"),
    ("ReplicaSet", "replicasets"),
    ("Pod", "pods"),
];

impl World {
    /// The objects of the test and of its operator, one on each line.
    pub fn record(&self) -> String {
        let mut lines = String::new();
        for (kind, _) in KINDS {
            let list: Value = self.kubectl(&format!("get {kind} -A -o json --show-managed-fields")).parse().unwrap();
            for object in list["items"].as_array().unwrap() {
                let metadata = &object["metadata"];
                if metadata.get("namespace").unwrap_or(&metadata["name"]).as_str().unwrap().starts_with(&self.namespace)
                {
                    let mut object = object.clone();
                    object["metadata"].as_object_mut().unwrap().remove("resourceVersion");
                    lines += &format!("{object}\n");
                }
            }
        }
        lines
    }

    /// Puts a recording straight into etcd.
    pub fn replay(&self, recording: &str) {
        // Controllers must see all of it or none.
        let puts: Vec<_> = recording.lines().map(put).collect();
        let url = format!("{}/v3/kv/txn", self.plane().etcd_url);
        let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        client.post(url).body(json!({"success": puts}).to_string()).send().unwrap().error_for_status().unwrap();
    }
}

fn put(line: &str) -> Value {
    let mut object: Value = line.parse().unwrap();
    // Otherwise a rollout that was under way would be past its progress deadline.
    let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten();
    for time in conditions.filter_map(|condition| condition.get_mut("lastUpdateTime")) {
        *time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().into();
    }
    let (_, prefix) = KINDS.iter().find(|(kind, _)| object["kind"] == *kind).unwrap();
    let names = ["namespace", "name"].into_iter().filter_map(|field| object["metadata"][field].as_str());
    let key = format!("/registry/{prefix}/{}", names.collect::<Vec<_>>().join("/"));
    json!({"requestPut": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(object.to_string())}})
}
