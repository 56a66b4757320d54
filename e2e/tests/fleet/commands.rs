//! The command line, with releases and sets in other clusters.

use std::process::Command;

use super::fleet;
use super::namespaces::tenants;
use crate::support::git::GitServer;
use crate::support::tools::{Home, run};
use crate::support::*;

/// Runs trel as the administrator of both. The other cluster is the context `spoke`.
fn trel(hub: &World, spoke: &World, arguments: &str) -> String {
    let read = |world: &World| std::fs::read_to_string(world.plane().kubeconfig()).unwrap();
    let other = hub.plane().folder.write(&hub.text("$NS-spoke"), &read(spoke).replace("\"e2e\"", "\"spoke\"")).unwrap();
    let files = std::env::join_paths([hub.plane().kubeconfig(), other]).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_trel"));
    command.args(hub.text(arguments).split(' ')).env("KUBECONFIG", files).env("no_proxy", "*");
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(!said.contains("error"), "trel {arguments}: {said}");
    String::from_utf8(output.stdout).unwrap()
}

fn save(hub: &World, object: &Value) -> String {
    hub.plane().folder.write(&hub.text("$NS-file.json"), &object.to_string()).unwrap().display().to_string()
}

#[test]
fn a_cluster_is_added_and_then_shown_compared_and_explained() {
    let hub = World::new();
    let [first, second] = [0, 1].map(|index| hub.spoke(index));
    trel(&hub, &first, "cluster add spoke --name eu -l fleet=prod --only-namespace $NS --apply -n $NS");
    hub.apply(&trel(&hub, &second, "cluster add spoke --name us-$NS -l fleet=prod"));
    hub.apply_set(fleet("one", json!({})));
    hub.until_set("Healthy", &["2 of 2 clusters"]);
    assert_eq!(first.field("ConfigMap/out", "/data/key"), "one-eu-prod-large");

    let run = |arguments: &str| trel(&hub, &first, arguments);
    assert_has(&run("status base -n $NS"), &["2 clusters, 2 updated, 2 ready", " eu ", " us-"]);
    assert_has(&run("status base.eu -n $NS"), &["ConfigMap", "out"]);
    assert_has(&run("explain release/base.eu -n $NS ConfigMap/out data.key"), &["one-eu-prod-large", "out.yaml:8"]);
    let same = save(&hub, &hub.set_object(fleet("one", json!({}))));
    assert_has(&run(&format!("diff {same} -n $NS")), &["no changes"]);
    let changed = save(&hub, &hub.set_object(fleet("two", json!({}))));
    assert_has(&run(&format!("diff {changed} -n $NS")), &["2 clusters: eu, us-", "one-eu-prod-large", "2 to change"]);
    assert_has(&run(&format!("render {changed} -n $NS --live --for eu")), &["key: two-eu-prod-large"]);
}

#[test]
fn the_rights_that_rbac_prints_for_each_side_are_enough() {
    let (hub, spoke) = super::hub_and_spoke();
    hub.apply(&config("values", "1"));
    let spec = json!({
        "serviceAccountName": "narrow",
        "cluster": {"secretName": "eu", "serviceAccount": {"namespace": "$NS", "name": "narrow"}},
        "interval": "24h",
        "valuesFrom": [{"configMap": {"name": "values", "key": "key"}, "helmSet": "unused"}],
        "sources": [{"name": "app", "inline": {"a.yaml": config("a", "1"), "web.yaml": deployment("web", "web:1")}}],
    });
    let file = save(&hub, &hub.release_object("app", spec.clone()));
    let at_home = trel(&hub, &spoke, &format!("rbac {file} -n $NS --live"));
    assert!(!at_home.contains("deployments"), "{at_home}");
    hub.apply(&at_home);
    spoke.apply(&trel(&hub, &spoke, &format!("rbac {file} -n $NS --live --remote")));
    hub.release_spec("app", spec);
    hub.until_ready("app");
    super::until_drift_is_undone(&spoke, "a", "1");
}

#[test]
fn the_namespaces_of_a_fleet_are_shown_compared_and_given_their_rights() {
    let hub = World::new();
    let spoke = hub.spoke(0);
    spoke.tenant("a", json!({}));
    spoke.tenant("b", json!({"size": "huge"}));
    hub.register("eu", &spoke.login("deployer"), json!({"fleet": "canary"}));
    let narrow = json!({"template": {"spec": {"cluster": {"serviceAccount": {"namespace": "$NS", "name": "narrow"}}}}});
    let run = |arguments: &str| trel(&hub, &spoke, arguments);
    let plain = save(&hub, &hub.set_object(tenants("one", narrow.clone())));
    let stand_ins =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "eu", "labels": {"fleet": "canary"}}});
    let with = hub.plane().folder.write(&hub.text("$NS-with.json"), &stand_ins.to_string()).unwrap();
    spoke.apply(&run(&format!("rbac {plain} -n $NS --remote --for eu/$NS-a --with {}", with.display())));
    hub.apply_set(tenants("one", narrow.clone()));
    hub.until_rolled_out(1, 2);

    assert_has(&run("status base -n $NS"), &["2 namespaces, 2 updated, 2 ready", &hub.text("eu/$NS-b")]);
    let changed = save(&hub, &hub.set_object(tenants("two", narrow)));
    assert_has(&run(&format!("diff {changed} -n $NS")), &["two-eu-canary-huge", "two-eu-canary-small", "2 to change"]);
    let one = run(&format!("render {changed} -n $NS --live --for eu/$NS-b"));
    assert!(one.contains("key: two-eu-canary-huge") && !one.contains("small"), "{one}");
}

#[test]
fn a_kustomization_for_another_cluster_is_compared_there_and_its_import_takes_the_objects_over() {
    let (hub, spoke) = super::hub_and_spoke();
    let kustomization = json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "far", "namespace": "$NS"},
        "spec": {
            "sourceRef": {"kind": "GitRepository", "name": "fleet"},
            "path": "./far",
            "prune": true,
            "targetNamespace": "$NS",
            "wait": true,
            "kubeConfig": {"secretRef": {"name": "eu"}},
        },
    });
    let git = GitServer::start();
    git.commit(&[("cluster/far.yaml", &hub.text(&kustomization.to_string())), ("far/a.yaml", &config("a", "new"))]);
    let clone = hub.plane().folder.join(&hub.text("$NS-clone")).display().to_string();
    run(&mut Home::new().command("git"), &format!("clone -q {} {clone}", git.url));
    let tree = format!("{clone}/cluster");
    let applied = format!("{}?fieldManager=kustomize-controller", spoke.path("ConfigMap/a"));
    let old = config("a", "old").parse().unwrap();
    spoke.request(http::Method::PATCH, &applied, "application/apply-patch+yaml", &old).unwrap();
    let uid = spoke.uid("ConfigMap/a");

    let diff = trel(&hub, &spoke, &format!("diff --tree {tree} -n $NS"));
    assert_has(&diff, &["key: old", "key: new"]);
    let releases = documents(&trel(&hub, &spoke, &format!("import --tree {tree} -n $NS")));
    let mut spec = releases.iter().find(|release| release["metadata"]["name"] == "far").unwrap()["spec"].clone();
    spec["serviceAccountName"] = "deployer".into();
    hub.release_spec("far", spec);
    hub.until_ready("far");
    assert_eq!([spoke.field("ConfigMap/a", "/data/key"), spoke.uid("ConfigMap/a")], [json!("new"), uid]);
    assert!(!hub.exists("ConfigMap/a"));
}
