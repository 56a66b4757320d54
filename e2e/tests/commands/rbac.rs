//! What `trel rbac` prints is enough, and no more than that.

use super::*;

const ROLES: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [''], resources: [endpoints], verbs: [watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: User, name: reader}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: User, name: viewer}]";

fn least_rights_suffice(flags: &str) -> World {
    let world = World::new();
    let elsewhere = with(&config("far", "1"), json!({"metadata": {"namespace": "$NS-extra"}}));
    let web = reading(&deployment("web", "shop:1"), "configMapKeyRef", "outside");
    let documents = [
        &namespace("$NS-extra"),
        &elsewhere,
        &web,
        &service("web", 80),
        &widget_definition(&["v1"]),
        &widget("w"),
        ROLES,
    ];
    let spec =
        json!({"serviceAccountName": "least", "valuesFrom": [{"secret": {"name": "db", "key": "key"}, "toPath": "a"}]});
    let file = release(&world, &documents, spec);
    world.apply(&config("outside", "1"));
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {key: rose-petal}}");

    world.apply(&User::tenant(&world).given(&file, &format!("rbac - --live{flags}"), 0));
    world.try_apply(&file).unwrap();
    world.until_ready("app");
    assert!(world.field("Deployment/web", "/spec/template/metadata/annotations/trel.dev~1config-checksum").is_string());
    for (verb, resource, name) in [
        ("get", "secrets", "other"),
        ("list", "secrets", ""),
        ("patch", "configmaps", "outside"),
        ("patch", "namespaces", "default"),
    ] {
        let attributes = json!({"namespace": world.namespace, "verb": verb, "resource": resource, "name": name});
        world.until_allowed(&world.text("$NS:least"), attributes, false);
    }
    world
}

#[test]
fn a_release_goes_ready_and_is_cleaned_up_with_them() {
    for flags in ["", " --by-name"] {
        let world = least_rights_suffice(flags);
        world.delete("TemplateRelease/app");
        world.until_gone("TemplateRelease/app");
        assert!(!world.exists("Deployment/web") && !world.exists("ConfigMap/$NS-extra/far"));
    }
}

#[test]
fn a_set_reaches_a_namespace_that_comes_later() {
    let world = World::new();
    world.tenant("a", json!({}));
    let sources = json!([{"name": "app", "inline": {"all.yaml": config("base", "1")}}]);
    let spec = json!({"template": {"spec": {"serviceAccountName": "least", "sources": sources}}});
    world.apply(&User::with(&world, "admin", "ClusterRole", EVERYTHING).given(
        &world.set_object(spec.clone()),
        "rbac - --live",
        0,
    ));
    world.tenant("b", json!({}));
    world.apply_set(spec);
    world.until_rolled_out(1, 2);
}
