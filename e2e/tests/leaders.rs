//! Several replicas, of which one writes.

use crate::control_plane::free_port;
use crate::support::replica::ask;
use crate::support::webhook::Webhook;
use crate::support::*;

/// No test outlasts it, so only a handover can change the leader.
const FOREVER: &str = "--lease-duration=1h";
const BRIEF: &str = "--lease-duration=4s";

fn web() -> String {
    with_container(&deployment("web", "web:1"), json!({"envFrom": [{"configMapRef": {"name": "a"}}]}))
}

#[test]
fn sigterm_finishes_the_pass_and_hands_over_and_nothing_is_applied_again() {
    let world = World::without_operator();
    let old = world.replica("old", &[FOREVER]);
    world.deploy(&[&config("a", "1"), &web()]);
    let new = world.replica("new", &[FOREVER]);
    assert_eq!((old.until_says("leader"), new.until_says("standby")), (200, 200));

    let (_webhook, is_writing, may_go_on) = Webhook::holding(&world, "b");
    let mark = world.mark();
    world.release("app", &[&config("a", "1"), &config("b", "1"), &web(), &deployment("late", "late:1")]);
    is_writing.until_raised();
    old.process.signal("TERM").unwrap();
    assert_eq!((old.until_says("stopping"), old.get("/healthz").0), (503, 200));
    assert_eq!(new.get("/readyz").1, "standby");

    may_go_on.raise();
    old.until_logged("exited with status 0");
    new.until_says("leader");
    world.until_ready("app");
    world.reconcile("app");
    assert_eq!(world.writes(mark), ["patch configmaps/b", "patch deployments/late"]);
    assert!(!new.get("/metrics").1.contains(r#"stage="apply""#), "the old leader left work undone");
    assert_eq!(world.field("Lease/$NS-operator/trel", "/spec/leaseTransitions"), 1);
}

#[test]
fn a_drain_that_runs_out_of_time_does_not_free_the_lease() {
    let world = World::without_operator();
    let leader = world.replica("leader", &[FOREVER, "--drain-timeout=100ms"]);
    let (_webhook, is_writing, may_go_on) = Webhook::holding(&world, "b");
    world.release("app", &[&config("b", "1")]);
    is_writing.until_raised();
    leader.process.signal("TERM").unwrap();
    leader.until_logged("exited with status 0");
    may_go_on.raise();
    assert_has(&world.field("Lease/$NS-operator/trel", "/spec/holderIdentity").to_string(), &["leader_"]);
}

#[test]
fn bad_flags_and_missing_rights_end_the_start_with_the_cause() {
    let world = World::without_operator();
    for (flag, cause) in [
        ("--lease-duration=1500ms", "expected whole seconds"),
        ("--shard=Blue,x", "lower-case letters"),
        ("--shard=default", "leave the flag out"),
    ] {
        world.replica("operator", &[flag]).until_logged(cause);
    }
    world.delete("ClusterRoleBinding/$NS-operator");
    world.until_allowed(&world.text("$NS-operator:trel"), json!({"verb": "watch", "resource": "nodes"}), false);
    let operator = world.replica("blind", &[]);
    operator.until_logged("exited with status 1");
    assert_has(&operator.log(), &["error: cannot list releases", "forbidden"]);

    world.delete("RoleBinding/$NS-operator/trel");
    let right = json!({"namespace": world.operator_namespace(), "verb": "get", "resource": "secrets"});
    world.until_allowed(&world.text("$NS-operator:trel"), right, false);
    let operator = world.replica("refused", &[]);
    operator.until_logged("exited with status 1");
    assert_has(&operator.log(), &[&world.text("cannot get the Lease $NS-operator/trel"), "forbidden"]);
}

#[test]
fn a_killed_leader_is_replaced_and_no_workload_restarts() {
    let world = World::without_operator();
    let old = world.replica("old", &[BRIEF]);
    world.deploy(&[&config("a", "1"), &config("b", "1"), &web()]);
    let (mark, new) = (world.mark(), world.replica("new", &[]));
    drop(old);
    world.edit("ConfigMap/b", json!({"data": {"key": "edited"}}));

    new.until_says("leader");
    world.until_field("ConfigMap/b", "/data/key", "1");
    world.reconcile("app");
    assert!(world.writes(mark).iter().all(|write| write == "patch configmaps/b"), "{:?}", world.writes(mark));
    assert_eq!((world.status("app")["revision"].as_i64(), world.names("ReplicaSet").len()), (Some(1), 1));
}

#[test]
fn a_leader_that_wakes_from_a_freeze_writes_nothing() {
    let world = World::without_operator();
    let old = world.replica("old", &[BRIEF]);
    world.deploy(&[&config("a", "1")]);
    old.process.signal("STOP").unwrap();
    let new = world.replica("new", &[FOREVER]);
    world.deploy(&[&config("a", "2")]);

    new.process.signal("STOP").unwrap();
    world.delete("ConfigMap/a");
    let mark = world.mark();
    old.process.signal("CONT").unwrap();
    old.until_logged("exited with status 1");
    assert_has(&old.log(), &["lost the lease trel, which new_"]);
    assert_eq!((world.writes(mark).len(), world.exists("ConfigMap/a")), (0, false));
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_until_it_can() {
    let world = World::without_operator();
    let leader = world.replica("leader", &[BRIEF]);
    world.deploy(&[&config("a", "1")]);
    let rules = world.field("Role/$NS-operator/trel", "/rules");
    world.edit("Role/$NS-operator/trel", json!({"rules": [rules[0]]}));
    let right = json!({"namespace": world.operator_namespace(), "verb": "update", "group": "coordination.k8s.io", "resource": "leases", "name": "trel"});
    world.until_allowed(&world.text("$NS-operator:trel"), right, false);
    leader.until_logged("cannot renew");
    assert_eq!((leader.until_says("cannot renew the lease"), leader.get("/healthz").0), (503, 200));

    world.delete("ConfigMap/a");
    leader.until_logged("the operator's lease has run out");
    assert!(!world.exists("ConfigMap/a"));
    world.edit("Role/$NS-operator/trel", json!({"rules": rules}));
    world.until_exists("ConfigMap/a");
}

#[test]
fn a_deleted_lease_is_made_again_and_a_taken_one_ends_the_leader() {
    let world = World::without_operator();
    let leader = world.replica("leader", &[FOREVER]);
    leader.until_says("leader");
    let holder = world.field("Lease/$NS-operator/trel", "/spec/holderIdentity");
    world.delete("Lease/$NS-operator/trel");
    world.until_field("Lease/$NS-operator/trel", "/spec/holderIdentity", holder);

    world.edit("Lease/$NS-operator/trel", json!({"spec": {"holderIdentity": "someone"}}));
    leader.until_logged("exited with status 1");
    assert_has(&leader.log(), &["which someone holds now"]);
}

#[test]
fn a_standby_passes_a_push_on_to_the_leader() {
    let (world, [first, second]) = (World::without_operator(), [(); 2].map(|()| free_port().unwrap()));
    let _leader = world.replica("leader", &[FOREVER, &format!("--webhook-address=127.0.0.1:{first}")]);
    world.apply(&secret("hook", json!({"token": "shared"})));
    world.deploy_with(&[&config("a", "1")], json!({"webhook": {"secretName": "hook"}}));
    let standby = world.replica("standby", &[&format!("--webhook-address=127.0.0.1:{second}")]);
    standby.until_says("standby");

    let push = |token| ask(second, &world.text("POST /hooks/$NS"), &format!("X-Gitlab-Token: {token}\r\n")).unwrap().0;
    assert_eq!([push("shared"), push("wrong")], [202, 401]);
}
