//! A field that has left the render is gone after the apply, whoever else had a hand in it.

use crate::support::*;

const POD: &str = "/spec/template/spec";

fn with_pod(fields: Value) -> String {
    with(&deployment("web", "web:1"), json!({"spec": {"template": {"spec": fields}}}))
}

#[test]
fn what_the_server_copied_or_defaulted_goes_with_its_field_in_one_rollout() {
    let world = World::new();
    world.kubectl("create serviceaccount one");
    world.kubectl("create serviceaccount two");
    let latest = json!([{"name": "main", "image": "web:latest"}]);
    let config_map = json!([{"name": "v", "configMap": {"name": "c", "optional": true}}]);
    for (generation, (fields, pointer, expected)) in (1..).zip([
        (json!({"serviceAccountName": "one"}), "serviceAccount", json!("one")),
        (json!({}), "serviceAccountName", Value::Null),
        (json!({"serviceAccount": "one"}), "serviceAccountName", json!("one")),
        (json!({"serviceAccount": "two"}), "serviceAccountName", json!("two")),
        (json!({"serviceAccountName": ""}), "serviceAccountName", Value::Null),
        (json!({"containers": latest}), "containers/0/imagePullPolicy", json!("Always")),
        (json!({"volumes": [{"name": "v"}]}), "containers/0/imagePullPolicy", json!("IfNotPresent")),
        (json!({"volumes": config_map}), "volumes/0/emptyDir", Value::Null),
    ]) {
        world.deploy(&[&with_pod(fields.clone())]);
        assert_eq!(world.field("Deployment/web", &format!("{POD}/{pointer}")), expected, "{fields}");
        assert_eq!(world.field("Deployment/web", "/metadata/generation"), generation, "{fields}");
    }
}

#[test]
fn a_field_that_any_earlier_deployer_set_too_is_removed() {
    let world = World::new();
    let web = |name, fields: &Value| with_container(&deployment(name, "web:1"), fields.clone());
    let before = json!({"env": [{"name": "DEBUG", "value": "on"}], "livenessProbe": {"tcpSocket": {"port": 80}}});
    let after = json!({"livenessProbe": {"httpGet": {"port": 80}}});
    let names = ["argocd-controller", "created", "applied"];
    for name in &names[..2] {
        let path = format!("{}?fieldManager={name}", world.path("Deployment/"));
        world.request(http::Method::POST, &path, "application/json", &web(name, &before).parse().unwrap()).unwrap();
    }
    world.apply(&web("applied", &before));
    for fields in [&before, &after] {
        world.deploy(&[&names.map(|name| web(name, fields)).join("\n---\n")]);
    }
    for name in names {
        let container = world.field(&format!("Deployment/{name}"), &format!("{POD}/containers/0"));
        assert!(container["env"].is_null() && container["livenessProbe"]["tcpSocket"].is_null(), "{container}");
    }
}

#[test]
fn an_edit_to_the_key_of_a_list_is_repaired_whoever_made_it() {
    let world = World::new();
    let web = with_container(
        &deployment("web", "web:1"),
        json!({"ports": [{"containerPort": 80}], "env": [{"name": "A", "value": "1"}]}),
    );
    world.deploy(&[&service("web", 80), &web]);
    for (object, list, key, value) in [
        ("Service/web", "/spec/ports".to_owned(), "port", json!(1234)),
        ("Deployment/web", format!("{POD}/containers/0/ports"), "containerPort", json!(1234)),
        ("Deployment/web", format!("{POD}/containers/0/env"), "name", json!("B")),
    ] {
        let before = world.field(object, &list);
        let patch = json!([{"op": "replace", "path": format!("{list}/0/{key}"), "value": value}]);
        let path = format!("{}?fieldManager=Mozilla", world.path(object));
        world.request(http::Method::PATCH, &path, "application/json-patch+json", &patch).unwrap();
        world.until_field(object, &list, before);
    }
    world.until_event("DriftRepaired", &["Service $NS/web", "Mozilla"]);
}

#[test]
fn a_controllers_own_items_and_settings_outlast_a_repair_and_the_list_that_leaves() {
    let world = World::new();
    let variable = |name, value| json!({"name": name, "value": value});
    let container = format!("{POD}/containers/0");
    world.deploy(&[&with_container(&deployment("web", "web:latest"), json!({"env": [variable("A", "1")]}))]);
    let theirs = json!({"name": "main", "imagePullPolicy": "Always", "env": [variable("A", "1"), variable("B", "2")]});
    let spec = json!({"template": {"spec": {"containers": [theirs]}}});
    world.apply(
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}).to_string(),
    );
    world.kubectl("set env deployment/web A-");
    world.until_event("DriftRepaired", &[]);
    assert_eq!(world.field("Deployment/web", &format!("{container}/env")).as_array().unwrap().len(), 2);

    world.apply(
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}).to_string(),
    );
    world.deploy(&[&deployment("web", "web:1")]);
    let container = world.field("Deployment/web", &container);
    assert_eq!([&container["env"], &container["imagePullPolicy"]], [&json!([variable("B", "2")]), &json!("Always")]);
}
