//! Sets: one release for each namespace, changed in waves.

mod failures;
mod inputs;
mod members;
mod rights;
mod waves;

use crate::support::sets::{SET, child};
use crate::support::*;

/// A ConfigMap `out` with the value `word`, and a Deployment `web` if there is a value `image`.
const TEMPLATE: &str = r#"
#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: out}
data:
  key: #@ data.values.word
#@ if/end hasattr(data.values, "image"):
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: #@ data.values.image
"#;

fn stage(name: &str) -> Value {
    json!({"matchLabels": {"stage": name}})
}

impl World {
    /// The tenant `a`, which is the canary, and the tenant `b`.
    fn with_tenants() -> Self {
        Self::new().and_tenants()
    }

    fn and_tenants(self) -> Self {
        self.tenant("a", json!({"stage": "canary"}));
        self.tenant("b", json!({}));
        self
    }

    /// Sets the values that all namespaces share.
    fn share(&self, values: &str) {
        self.apply(&config("shared", values));
    }

    /// A set of [`TEMPLATE`] on the shared values, whose first wave is the canaries, unless the spec says otherwise.
    fn set_with(&self, spec: Value) {
        let mut whole = json!({
            "template": {"spec": {
                "sources": [{"name": "app", "inline": {"all.yaml": TEMPLATE}}],
                "valuesFrom": [{"configMap": {"name": "shared", "key": "key"}}],
            }},
            "rollout": {"waves": [{"name": "canary", "selector": stage("canary")}]},
        });
        json_patch::merge(&mut whole, &spec);
        self.apply_set(whole);
    }

    /// Rolls out the word `one` to both tenants, and then puts a gate before the second wave.
    fn gated_set(&self, mut spec: Value) {
        self.share("word: one");
        self.set_with(spec.clone());
        self.until_rolled_out(1, 2);
        spec["rollout"]["waves"] = json!([{"selector": stage("canary")}, {"approval": "Manual"}]);
        self.set_with(spec);
        self.until_rolled_out(1, 2);
    }

    #[track_caller]
    fn word(&self, tenant: &str) -> Value {
        self.field(&format!("ConfigMap/$NS-{tenant}/out"), "/data/key")
    }

    #[track_caller]
    fn until_word(&self, tenant: &str, word: &str) {
        self.until_field(&format!("ConfigMap/$NS-{tenant}/out"), "/data/key", word);
    }

    /// Has a tenant's release resolve and render again, and waits for that.
    fn rerender(&self, tenant: &str) {
        self.reconcile(&format!("base.$NS-{tenant}"));
    }

    fn pods_of(&self, tenant: &str) -> Vec<Value> {
        let mut list = self.get(&format!("Pod/$NS-{tenant}/")).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// Lets a tenant's slow pod start, once there is one.
    fn start_pod(&self, tenant: &str) {
        let is_held = |pod: &Value| {
            pod["status"]["containerStatuses"].is_null()
                && pod["spec"]["containers"][0]["image"].as_str().unwrap().contains("slow")
        };
        let pod = until("a slow pod", || {
            self.pods_of(tenant).into_iter().find(is_held).ok_or(anyhow::anyhow!("there is none"))
        });
        self.annotate(&format!("Pod/$NS-{tenant}/{}", pod["metadata"]["name"].as_str().unwrap()), "stand-in/go", "");
    }
}
