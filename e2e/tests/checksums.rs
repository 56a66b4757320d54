//! Which workloads restart when config changes, inside the release or outside it.

use crate::support::*;

fn with_pod(workload: &str, fields: Value) -> String {
    with(workload, json!({"spec": {"template": {"spec": fields}}}))
}

fn secret(value: &str) -> String {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "outside"}, "stringData": {"key": value}})
        .to_string()
}

fn reader(image: &str) -> String {
    with_container(&deployment("web", image), json!({"envFrom": [{"secretRef": {"name": "outside"}}]}))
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
    let until_revision =
        |world: &World, number: u8| world.until_condition("app", "Ready", "Healthy", &[&format!("revision {number} ")]);
    deploy(&world, "web:1");
    until_revision(&world, 1);
    world.edit("Secret/outside", json!({"metadata": {"labels": {"new": "label"}}}));
    world.apply(&secret("second"));
    until_revision(&world, 2);
    assert_eq!(rollouts(&world, "web"), 2);

    world.kill_operator();
    world.apply(&secret("third"));
    world.start_operator();
    until_revision(&world, 3);
    world.restart_operator();
    world.reconcile("app");
    assert_eq!(rollouts(&world, "web"), 3);

    world.kill_operator();
    world.apply(&secret("fourth"));
    deploy(&world, "web:2");
    world.start_operator();
    until_revision(&world, 4);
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
