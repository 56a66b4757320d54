//! A release can do what its ServiceAccount can, and no more.

use crate::support::audit::Mark;
use crate::support::git::GitServer;
use crate::support::*;

/// The ServiceAccount `limited`, which may do anything to these core resources of its own namespace.
pub fn limit(world: &World, resources: &[&str]) {
    let rbac = |kind, fields| {
        with(
            &json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "limited"}})
                .to_string(),
            fields,
        )
    };
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: limited}}");
    world.apply(&rbac("Role", json!({"rules": [{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]})));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "limited"});
    world.apply(&rbac(
        "RoleBinding",
        json!({"roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": "limited"}]}),
    ));
    let attributes = json!({"namespace": world.namespace, "verb": "patch", "resource": resources.last()});
    world.until_allowed(&world.text("$NS:limited"), attributes, true);
}

#[test]
fn a_release_that_lacks_rights_applies_nothing_and_recovers_when_they_are_granted() {
    let world = World::new();
    limit(&world, &["configmaps"]);
    // More than a message names, so the Service is not among them.
    let secrets: Vec<_> = (0..30).map(|number| secret(&format!("b{number}"), json!({}))).collect();
    let objects = [&*config("a", "1"), &secrets.join("\n---\n"), &service("c", 80)];
    world.release_with("app", &objects, json!({"serviceAccountName": "limited"}));
    let lacking = "may not get, create, patch secrets in $NS; nor get, create, patch services in $NS";
    world.until_blocked("app", "Forbidden", &[lacking, "Secret $NS/b0", "system:serviceaccount:$NS:limited"]);
    assert_eq!(world.writes(Mark::default()), [""; 0]);

    limit(&world, &["configmaps", "secrets", "services"]);
    world.until_ready("app");
}

#[test]
fn inputs_are_read_with_the_rights_of_the_release() {
    let world = World::new();
    limit(&world, &["configmaps"]);
    let values = json!([{"secret": {"name": "trel-key", "namespace": "$NS-operator", "key": "key"}, "toPath": "key"}]);
    world.release_with("app", &[&config("a", "1")], json!({"serviceAccountName": "limited", "valuesFrom": values}));
    world.until_blocked("app", "ValuesFailed", &["cannot read Secret $NS-operator/trel-key", "forbidden"]);
}

#[test]
fn every_input_that_may_not_be_read_is_named_at_once() {
    let world = World::new();
    limit(&world, &["services"]);
    let git = json!({"url": GitServer::start().url, "secretName": "login"});
    world.release_spec(
        "app",
        json!({
            "serviceAccountName": "limited",
            "sources": [{"name": "a", "git": git}, {"name": "b", "secret": {"name": "files"}}],
            "valuesFrom": [{"configMap": {"name": "values"}}],
            "decryption": {"secretName": "age"},
        }),
    );
    let inputs = ["Secret $NS/login", "Secret $NS/files", "ConfigMap $NS/values", "Secret $NS/age"];
    let message = world.until_blocked("app", "SourceFailed", &inputs);
    assert_eq!(message.matches("is forbidden").count(), inputs.len());
}

#[test]
fn another_namespace_is_read_exactly_while_rbac_allows_it() {
    let world = World::new();
    limit(&world, &["configmaps"]);
    world.apply(&namespace("$NS-b"));
    let publish = |value| {
        let data = json!({"key": null, "a.yaml": config("a", value)});
        world.apply(&with(&config("files", ""), json!({"metadata": {"namespace": "$NS-b"}, "data": data})));
    };
    publish("1");
    let sources = json!([{"name": "app", "configMap": {"name": "files", "namespace": "$NS-b"}}]);
    // This release may read it, and so it is watched and has been read.
    world.release_spec("other", json!({"sources": sources, "targetNamespace": "$NS-b"}));
    world.until_ready("other");
    world.release_spec("app", json!({"sources": sources, "serviceAccountName": "limited"}));
    world.until_blocked("app", "SourceFailed", &["cannot read ConfigMap $NS-b/files", "forbidden"]);

    world
        .kubectl("create --namespace=$NS-b rolebinding guest --clusterrole=cluster-admin --serviceaccount=$NS:limited");
    world.until_ready("app");

    world.delete("RoleBinding/$NS-b/guest");
    let attributes = json!({"namespace": world.text("$NS-b"), "verb": "get", "resource": "configmaps"});
    world.until_allowed(&world.text("$NS:limited"), attributes, false);
    publish("2");
    world.until_field("ConfigMap/$NS-b/a", "/data/key", "2");
    world.until_blocked("app", "SourceFailed", &["forbidden"]);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "1");
}

#[test]
fn the_service_account_must_exist_whatever_is_bound_to_its_name() {
    let world = World::new();
    world.delete("ServiceAccount/deployer");
    world.release("app", &[&config("a", "1")]);
    world.until_blocked("app", "ServiceAccountMissing", &["ServiceAccount $NS/deployer"]);
    assert!(!world.exists("ConfigMap/a"));

    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}");
    world.until_ready("app");
    let requests = world.requests(Mark::default());
    assert!(requests.iter().all(|request| request.code != 403), "the operator tried more than it may: {requests:#?}");
}
