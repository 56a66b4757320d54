//! A set of 500 namespaces with four objects each, in three waves. A change alters every object.

use crate::report::{row, seconds};
use crate::support::*;

const NAMESPACES: usize = 500;

const BASELINE: &str = r#"
#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: baseline}
spec:
  hard:
    pods: #@ str(data.values.number)
---
apiVersion: v1
kind: LimitRange
metadata: {name: baseline}
spec:
  limits:
  - type: Container
    default:
      memory: #@ "{}Mi".format(data.values.number)
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: baseline}
spec:
  podSelector: {}
  ingress:
  - ports:
    - port: #@ data.values.number
---
apiVersion: v1
kind: ConfigMap
metadata: {name: baseline}
data:
  number: #@ str(data.values.number)
"#;

pub fn run() {
    let world = World::alone();
    for number in 0..NAMESPACES {
        let stage = ["canary", "early", "late"][usize::from(number >= 5) + usize::from(number >= 50)];
        world.tenant(&number.to_string(), json!({"stage": stage}));
    }
    let wave = |stage: &str| json!({"selector": {"matchLabels": {"stage": stage}}});
    let spec = json!({
        "template": {"spec": {
            "sources": [{"name": "baseline", "inline": {"all.yaml": BASELINE}}],
            "valuesFrom": [{"configMap": {"name": "shared", "key": "key"}}],
        }},
        "rollout": {"waves": [wave("canary"), wave("early"), {"maxConcurrent": "10%"}]},
    });
    world.apply(&config("shared", "number: 100"));
    world.apply_set(spec);
    world.until_rolled_out(1, NAMESPACES);
    let time = seconds(|| {
        world.apply(&config("shared", "number: 200"));
        world.until_rolled_out(2, NAMESPACES);
    });
    row(
        "A set's change to 2,000 objects in 500 namespaces, in three waves",
        format!("{time:.1} s"),
        "under 60 s",
        time < 60.0,
    );
    let changed = "get resourcequotas --all-namespaces --output=jsonpath={.items[*].spec.hard.pods}";
    assert_eq!(world.kubectl(changed).split(' ').filter(|pods| *pods == "200").count(), NAMESPACES);
}
