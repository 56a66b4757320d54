//! Which workloads restart when config changes, inside the release or outside it.

use crate::support::git::GitServer;
use crate::support::{self, *};

fn with_pod(workload: &str, fields: Value) -> String {
    with(workload, json!({"spec": {"template": {"spec": fields}}}))
}

fn secret(value: &str) -> String {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "outside"}, "stringData": {"key": value}})
        .to_string()
}

fn reader(image: &str) -> String {
    reading(&deployment("web", image), &["outside"])
}

/// Each rollout makes a ReplicaSet, and the revision counts those that are used again too.
fn rollouts(world: &World, name: &str) -> u32 {
    let revision =
        world.field(&format!("Deployment/{name}"), "/metadata/annotations/deployment.kubernetes.io~1revision");
    revision.as_str().unwrap().parse().unwrap()
}

#[test]
fn a_change_restarts_exactly_the_workloads_that_use_it() {
    let world = World::new();
    let key = |key| json!([{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "shared", "key": key}}}]);
    let projected = |key| json!([{"name": "v", "projected": {"sources": [{"configMap": {"name": "shared", "items": [{"key": key, "path": "p"}]}}]}}]);
    let binary = json!([{"name": "v", "configMap": {"name": "shared", "items": [{"key": "binary", "path": "p"}]}}]);
    let workloads = [
        with_container(&deployment("env", "a:1"), json!({"env": key("env")})),
        with_pod(
            &deployment("init", "a:1"),
            json!({"initContainers": [{"name": "i", "image": "i:1", "env": key("init")}]}),
        ),
        with_pod(&deployment("projected", "a:1"), json!({"volumes": projected("projected")})),
        with_pod(&deployment("binary", "a:1"), json!({"volumes": binary})),
        with_container(&job("once", "a:1"), json!({"env": key("env")})),
    ]
    .join("\n---\n");
    let mut shared = with(
        &config("shared", "1"),
        json!({"data": {"env": "1", "init": "1", "projected": "1"}, "binaryData": {"binary": "AA=="}}),
    );
    world.deploy(&[&shared, &workloads]);
    assert!(world.field("Job/once", "/spec/template/metadata/annotations").is_null());

    for (change, restarted) in [
        (json!({"metadata": {"labels": {"new": "label"}}}), None),
        (json!({"data": {"key": "unused"}}), None),
        (json!({"data": {"env": "2"}}), Some("env")),
        (json!({"data": {"init": "2"}}), Some("init")),
        (json!({"data": {"projected": "2"}}), Some("projected")),
        (json!({"binaryData": {"binary": "/w=="}}), Some("binary")),
    ] {
        let mark = world.mark();
        shared = with(&shared, change);
        world.deploy(&[&shared, &workloads]);
        assert_eq!(world.writes(mark)[1..], Vec::from_iter(restarted.map(|name| format!("patch deployments/{name}"))));
    }
}

#[test]
fn rotating_an_outside_secret_rolls_its_users_once_whenever_it_happens() {
    let mut world = World::new();
    world.apply(&secret("first"));
    let deploy = |world: &World, image| world.release("app", &[&reader(image), &deployment("other", "other:1")]);
    deploy(&world, "web:1");
    world.until_revision("app", 1);
    world.edit("Secret/outside", json!({"metadata": {"labels": {"new": "label"}}}));
    world.apply(&secret("second"));
    world.until_revision("app", 2);
    assert_eq!(rollouts(&world, "web"), 2);

    world.kill_operator();
    world.apply(&secret("third"));
    world.start_operator();
    world.until_revision("app", 3);
    world.restart_operator();
    world.reconcile("app");
    assert_eq!(rollouts(&world, "web"), 3);

    world.kill_operator();
    world.apply(&secret("fourth"));
    deploy(&world, "web:2");
    world.start_operator();
    world.until_revision("app", 4);
    assert_eq!([rollouts(&world, "web"), rollouts(&world, "other")], [4, 1]);
}

#[test]
fn two_writers_that_flip_a_secret_stop_the_rollouts() {
    let world = World::new();
    world.apply(&secret("mine"));
    world.deploy(&[&reader("web:1")]);
    let (mut values, mut revision) = (["theirs", "mine"].into_iter().cycle(), 0);
    until("the operator to stop", || {
        let status = world.status("app");
        if std::mem::replace(&mut revision, status["revision"].as_u64().unwrap()) < revision {
            world.apply(&secret(values.next().unwrap()));
        }
        require!(status["conditions"][0]["reason"] == "InputsFlapping", "it has {status}")
    });
    world.until_blocked("app", "InputsFlapping", &["Secret $NS/outside"]);
    assert_eq!(revision, 5);

    world.apply(&secret("agreed"));
    world.reconcile("app");
    world.until_condition("app", "Ready", "Healthy", &["revision 6 "]);
}

#[test]
fn a_rotation_needs_no_source_and_runs_no_hook_but_obeys_approval_and_suspension() {
    let (mut world, git) = (World::new(), GitServer::start());
    let hook = annotated(&job("migrate", "hook:1"), "helm.sh/hook", "pre-install,pre-upgrade");
    git.commit(&[("app/web.json", &reader("web:1")), ("app/hook.json", &hook)]);
    world.apply(&secret("first"));
    world.release_spec("app", json!({"sources": [git.source("app")], "interval": "1s"}));
    world.until_ready("app");

    git.set_down(true);
    world.restart_operator();
    world.until_blocked("app", "SourceFailed", &[]);
    let mark = world.mark();
    world.apply(&secret("second"));
    world.until_field("TemplateRelease/app", "/status/history/0/occasion", "Restart");
    git.set_down(false);
    world.until_revision("app", 2);
    assert_eq!(world.writes(mark), ["patch deployments/web"]);

    world.edit("TemplateRelease/app", json!({"spec": {"suspend": true, "approval": "Manual"}}));
    world.until_condition("app", "Ready", "Suspended", &[]);
    world.apply(&secret("third"));
    world.edit("TemplateRelease/app", json!({"spec": {"suspend": false}}));
    world.until_blocked("app", "AwaitingApproval", &["1 to restart"]);
    assert_eq!(world.writes(mark), ["patch deployments/web"]);
    world.approve("app");
    world.until_revision("app", 3);
    assert_eq!(world.writes(mark), ["patch deployments/web"; 2]);
}

#[test]
fn required_config_that_arrives_goes_or_returns_restarts_nothing_and_optional_config_does() {
    let world = World::new();
    let optional = json!({"envFrom": [{"secretRef": {"name": "outside", "optional": true}}]});
    world.deploy(&[&reader("web:1"), &with_container(&deployment("optional", "web:1"), optional)]);
    let steps = [(Some("first"), 1), (None, 1), (Some("first"), 1), (None, 1), (Some("second"), 2)];
    for ((content, expected), revision) in steps.into_iter().zip(2..) {
        match content {
            Some(content) => world.apply(&secret(content)),
            None => world.delete("Secret/outside"),
        }
        world.until_revision("app", revision);
        // Flapping is another test's.
        world.reconcile("app");
        assert_eq!([rollouts(&world, "web"), rollouts(&world, "optional")], [expected, revision], "{content:?}");
    }
}

#[test]
fn adopting_a_workload_restarts_it_only_if_its_config_changes() {
    let world = World::new();
    let own = |name, value| support::secret(name, json!({"key": value}));
    let same = reading(&deployment("same", "web:1"), &["outside", "same"]);
    let changed = reading(&deployment("changed", "web:1"), &["changed"]);
    world.apply(&[&*secret("first"), &own("same", "1"), &own("changed", "1"), &same, &changed].join("\n---\n"));
    world.deploy(&[&own("same", "1"), &own("changed", "2"), &same, &changed]);
    assert_eq!([rollouts(&world, "same"), rollouts(&world, "changed")], [1, 2]);

    // A rollback returns to the very pods that were adopted.
    let template = world.field("Deployment/same", "/spec/template");
    world.deploy(&[&own("same", "1"), &own("changed", "2"), &reading(&same, &["same"]), &changed]);
    world.annotate("TemplateRelease/app", "trel.dev/rollback", "1/2");
    world.until_blocked("app", "RolledBack", &[]);
    assert_eq!(world.field("Deployment/same", "/spec/template"), template);
    world.apply(&secret("second"));
    world.until_field("Deployment/same", "/metadata/annotations/deployment.kubernetes.io~1revision", "4");
    assert_eq!(rollouts(&world, "changed"), 2);
}

#[test]
fn keys_that_others_write_into_the_releases_own_config_count_as_the_pods_read_them() {
    let world = World::new();
    let own = |value| support::secret("own", json!({"key": value, "ignored": value}));
    let web = reading(&deployment("web", "web:1"), &["own"]);
    let ignore = json!({"drift": {"ignore": [{"target": {"kind": "Secret"}, "paths": ["data.ignored"]}]}});
    world.deploy_with(&[&own("1"), &web], ignore.clone());
    world.edit("Secret/own", json!({"stringData": {"ignored": "by hand"}}));
    world.until_revision("app", 2);
    world.patch_as("cert-manager", "Secret/own", json!({"stringData": {"tls.crt": "issued"}}));
    world.until_revision("app", 3);
    assert_eq!(rollouts(&world, "web"), 3);

    // Neither drift that is undone nor a rendered value that is not applied reaches a pod.
    world.edit("Secret/own", json!({"stringData": {"key": "drift"}}));
    world.until_event("DriftRepaired", &["Secret $NS/own"]);
    world.deploy_with(&[&with(&own("1"), json!({"stringData": {"ignored": "2"}})), &web], ignore);
    assert_eq!(rollouts(&world, "web"), 3);
}

#[test]
fn a_common_custom_kind_restarts_for_its_config_and_reloaders_opt_out_restarts_nothing() {
    const CHECKSUM: &str = "/spec/template/metadata/annotations/trel.dev~1config-checksum";
    let world = World::alone();
    world.apply(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clonesets.apps.kruise.io}
spec:
  group: apps.kruise.io
  scope: Namespaced
  names: {kind: CloneSet, plural: clonesets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}",
    );
    world.apply(&secret("first"));
    let custom = with(&reader("web:1"), json!({"apiVersion": "apps.kruise.io/v1", "kind": "CloneSet"}));
    world.deploy(&[&custom, &reader("web:1")]);
    let checksums = || {
        let path = "/apis/apps.kruise.io/v1/namespaces/$NS/clonesets/web";
        let custom = world.request(http::Method::GET, path, "application/json", &Value::Null).unwrap();
        [custom.pointer(CHECKSUM).unwrap().clone(), world.field("Deployment/web", CHECKSUM)]
    };
    let first = checksums();
    world.deploy(&[&custom, &annotated(&reader("web:1"), "reloader.stakater.com/auto", "false")]);
    world.apply(&secret("second"));
    world.until_revision("app", 3);
    let second = checksums();
    assert!(first[0] != second[0] && first[1] == second[1] && first[1].is_string(), "{first:?} {second:?}");
}

#[test]
fn config_that_a_workload_excludes_for_reloader_does_not_restart_it() {
    let world = World::new();
    world.apply(&secret("first"));
    let web = with_pod(&reader("web:1"), json!({"volumes": [{"name": "own", "configMap": {"name": "own"}}]}));
    let other = reading(&deployment("other", "web:1"), &["outside"]);
    world.deploy(&[&config("own", "1"), &web, &other]);

    let excluding = annotated(&web, "secrets.exclude.reloader.stakater.com/reload", "unrelated, outside");
    world.deploy(&[&config("own", "1"), &excluding, &other]);
    world.apply(&secret("second"));
    world.until_revision("app", 3);
    assert_eq!([rollouts(&world, "web"), rollouts(&world, "other")], [1, 2]);

    world.deploy(&[&config("own", "2"), &excluding, &other]);
    assert_eq!(rollouts(&world, "web"), 2);
}
