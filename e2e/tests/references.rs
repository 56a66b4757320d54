//! References to renamed objects, and to objects that are not there.

use crate::support::*;

fn rbac(kind: &str, name: &str, fields: Value) -> String {
    with(
        &json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}}).to_string(),
        fields,
    )
}

fn binding(name: &str, kind: &str, role: &str, account: &str) -> String {
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role});
    rbac(
        "RoleBinding",
        name,
        json!({"roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": "$NS"}]}),
    )
}

fn rename_roles() -> Value {
    json!([{"snipper": "'metadata:name+': -v2", "target": {"kind": "Role"}}])
}

#[test]
fn a_binding_is_replaced_when_its_role_is_renamed_even_if_the_release_depends_on_it() {
    let world = World::new();
    let role = rbac("Role", "own", json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}));
    let own = binding("own", "Role", "own", "self");
    [&*role, &own, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: self}}"]
        .iter()
        .for_each(|one| world.apply(one));
    world.until_allowed(
        &world.text("$NS:self"),
        json!({"namespace": world.namespace, "verb": "patch", "resource": "configmaps"}),
        true,
    );
    world.deploy_with(&[&role, &own, &config("a", "1")], json!({"serviceAccountName": "self"}));

    world.deploy_with(
        &[&role, &own, &config("a", "2")],
        json!({"serviceAccountName": "self", "overlays": rename_roles()}),
    );
    assert_eq!(world.field("RoleBinding/own", "/roleRef/name"), "own-v2");
    assert_eq!([world.names("Role"), world.names("RoleBinding")], [["own-v2"], ["own"]]);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "2");
}

#[test]
fn a_binding_is_not_deleted_unless_the_release_may_create_its_replacement() {
    let world = World::new();
    let rules = json!([{"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["rolebindings"], "verbs": ["get", "patch", "delete"]}]);
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: limited}}");
    ["old", "new"].iter().for_each(|name| world.apply(&rbac("Role", name, json!({}))));
    world.deploy(&[&binding("b", "Role", "old", "deployer")]);
    world.apply(&rbac("Role", "limited", json!({"rules": rules})));
    world.apply(&binding("limited", "Role", "limited", "limited"));

    let uid = world.uid("RoleBinding/b");
    world.release_with("app", &[&binding("b", "Role", "new", "deployer")], json!({"serviceAccountName": "limited"}));
    world.until_blocked("app", "Forbidden", &["RoleBinding $NS/b", "cannot create"]);
    assert_eq!(world.uid("RoleBinding/b"), uid);
}

#[test]
fn a_rename_is_followed_by_group_kind_and_namespace() {
    let world = World::new();
    world.apply(&namespace("$NS-b"));
    let elsewhere = |manifest: &str| with(manifest, json!({"metadata": {"namespace": "$NS-b"}}));
    world.apply(&elsewhere(&rbac("Role", "$NS", json!({}))));
    let to_role = binding("role", "Role", "$NS", "deployer");
    let documents = [
        rbac("Role", "$NS", json!({})),
        rbac("ClusterRole", "$NS", json!({})),
        elsewhere(&to_role),
        to_role,
        binding("cluster", "ClusterRole", "$NS", "deployer"),
    ];
    world.deploy_with(&[&documents.join("\n---\n")], json!({"overlays": rename_roles()}));
    let targets = ["RoleBinding/role", "RoleBinding/cluster", "RoleBinding/$NS-b/role"]
        .map(|one| world.field(one, "/roleRef/name"));
    assert_eq!(targets, ["$NS-v2", "$NS", "$NS"].map(|name| json!(world.text(name))));
}

#[test]
fn a_dangling_reference_warns_or_fails_until_its_target_appears() {
    let world = World::new();
    let web =
        |name| with_container(&deployment("web", "web:1"), json!({"envFrom": [{"configMapRef": {"name": name}}]}));
    world.deploy(&[&web("absent")]);
    world.until_event(
        "RenderWarning",
        &["app/all.yaml:1", "ConfigMap $NS/absent", "neither in the release nor in the cluster"],
    );

    let strict = json!({"references": {"dangling": "Fail"}, "checksums": {"external": false}, "interval": "24h"});
    world.release_with("app", &[&web("later")], strict);
    world.until_blocked("app", "RenderFailed", &["ConfigMap $NS/later"]);
    world.apply(&config("later", "1"));
    world.until_ready("app");
}
