//! A release can do what its ServiceAccount can, and no more.

use crate::support::audit::Mark;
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
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: b}}";
    world.release_with(
        "app",
        &[&config("a", "1"), secret, &service("c", 80)],
        json!({"serviceAccountName": "limited"}),
    );
    world.until_blocked("app", "Forbidden", &["Secret $NS/b", "Service $NS/c", "system:serviceaccount:$NS:limited"]);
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
