//! Releases whose objects are in other clusters.

mod commands;
mod identity;
mod logins;
mod namespaces;
mod objects;
mod outages;
mod sets;
mod slow;

use crate::support::*;

/// A hub, and another cluster that it knows as `eu`.
fn hub_and_spoke() -> (World, World) {
    let hub = World::new();
    let spoke = hub.spoke(0);
    hub.register("eu", &spoke.login("deployer"), json!({}));
    (hub, spoke)
}

fn in_cluster(name: &str) -> Value {
    json!({"cluster": {"secretName": name}, "interval": "24h"})
}

/// A set of the clusters with the label `fleet`, whose ConfigMap says `word`, the cluster's name and its size.
fn fleet(word: &str, more: Value) -> Value {
    let template = "#@ load('@ytt:data', 'data')\n#@ load('@trel:release', 'release')\n---\napiVersion: v1\n\
        kind: ConfigMap\nmetadata: {name: out}\ndata:\n  \
        key: #@ '-'.join([data.values.word, release.cluster.name, release.cluster.labels.fleet, data.values.size])";
    let mut spec = json!({
        "namespaceSelector": null,
        "clusterSelector": {"matchExpressions": [{"key": "fleet", "operator": "Exists"}]},
        "clusterValues": [{"selector": {"matchLabels": {"fleet": "prod"}}, "values": {"size": "large"}}],
        "template": {"spec": {
            "targetNamespace": "$NS",
            "sources": [{"name": "app", "inline": {"out.yaml": template}}],
            "values": {"word": word, "size": "small"},
        }},
    });
    for (field, value) in more.as_object().unwrap() {
        json_patch::merge(&mut spec[field], value);
    }
    spec
}

/// The ServiceAccount `local`, which may do these things to ConfigMaps and Deployments in the namespace, and no more.
fn add_local_account(spoke: &World, verbs: &[&str]) {
    let rules = json!([{"apiGroups": ["", "apps"], "resources": ["configmaps", "deployments"], "verbs": verbs}]);
    spoke.apply(&format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: local}}}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: local}}, rules: {rules}}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: local}},\n \
           roleRef: {{kind: Role, name: local}}, subjects: [{{kind: ServiceAccount, name: local, namespace: $NS}}]}}"
    ));
    let reading = json!({"namespace": spoke.namespace, "verb": "get", "resource": "configmaps"});
    spoke.until_allowed(&spoke.text("$NS:local"), reading, true);
}

/// Makes a manual edit, and waits until it is undone.
#[track_caller]
fn until_drift_is_undone(spoke: &World, name: &str, value: &str) {
    spoke.edit(&format!("ConfigMap/{name}"), json!({"data": {"key": "edited"}}));
    spoke.until_field(&format!("ConfigMap/{name}"), "/data/key", value);
}
