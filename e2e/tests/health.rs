//! Health, failure and rollback.

use crate::support::*;

#[test]
fn a_failure_names_the_object_and_its_cause() {
    let world = World::new();
    let deadline = with(&deployment("stuck", "failing"), json!({"spec": {"progressDeadlineSeconds": 1}}));
    world.release_with("pull", &[&deployment("web", "missing:1")], json!({"health": {"timeout": "1s"}}));
    world.release("deadline", &[&deadline]);
    world.release("job", &[&job("once", "failing")]);
    world.until_blocked(
        "pull",
        "HealthTimeout",
        &["Deployment $NS/web: 0 of 1 pods are available", "ImagePullBackOff", "missing:1"],
    );
    world.until_blocked(
        "deadline",
        "HealthCheckFailed",
        &["Deployment $NS/stuck: ProgressDeadlineExceeded", "CrashLoopBackOff"],
    );
    world.until_blocked("job", "HealthCheckFailed", &["Job $NS/once: BackoffLimitExceeded", "exited with 1"]);
    assert_eq!(world.until_condition("job", "Stalled", "HealthCheckFailed", &[])["status"], "True");
}

#[test]
fn a_workload_is_healthy_only_once_its_pods_have_been_ready_for_long_enough() {
    let world = World::new();
    world.deploy(&[&with(&deployment("web", "web:1"), json!({"spec": {"minReadySeconds": 2}}))]);
    assert_eq!(world.field("Deployment/web", "/status/availableReplicas"), 1);
}

#[test]
fn health_is_tracked_after_a_timeout_and_after_the_rollout() {
    let world = World::new();
    world.release_with(
        "app",
        &[&deployment("web", "slow")],
        json!({"health": {"timeout": "1s"}, "onFailure": "Rollback"}),
    );
    world.until_blocked("app", "HealthTimeout", &[]);
    world.release_pods("web");
    world.until_ready("app");

    world.delete(&format!("Pod/{}", world.names("Pod")[0]));
    world.until_blocked("app", "Unhealthy", &["Deployment $NS/web: 0 of 1 pods are available"]);
    world.release_pods("web");
    world.until_ready("app");
    assert_eq!(world.status("app")["revision"], 1);
}

#[test]
fn a_custom_resource_is_judged_by_its_conditions() {
    let world = World::new();
    world.deploy_with(&[&widget_definition(&["v1"]), &widget("w")], json!({"health": {"timeout": "1s"}}));
    let report = |kind, status| {
        let condition = json!({"type": kind, "status": status, "reason": "NoDisk", "message": "out of disks"});
        world.patch_as("controller", "Widget/w", json!({"status": {"conditions": [condition]}}));
    };
    report("Ready", "False");
    world.until_blocked("app", "Unhealthy", &["Widget $NS/w: NoDisk: out of disks"]);
    report("Stalled", "True");
    world.until_blocked("app", "HealthCheckFailed", &["out of disks"]);
    report("Ready", "True");
    world.until_ready("app");
}

#[test]
fn a_starlark_rule_judges_a_kind_without_conditions() {
    const RULE: &str = r#"
def health(object):
    phase = object["status"]["phase"]
    if phase == "Up":
        return "Healthy"
    return ("Failed" if phase == "Broken" else "Progressing", "the phase is " + phase)
"#;
    let world = World::new();
    let rules = json!({"health": {"rules": [{"group": "$NS.example.com", "kind": "Widget", "starlark": RULE}]}});
    world.release_with("app", &[&widget_definition(&["v1"]), &widget("w")], rules);
    world.until_blocked("app", "Progressing", &["Widget $NS/w: its health rule failed", ":3"]);
    let report = |phase| world.patch_as("controller", "Widget/w", json!({"status": {"phase": phase}}));
    report("Starting");
    world.until_blocked("app", "Progressing", &["the phase is Starting"]);
    report("Broken");
    world.until_blocked("app", "HealthCheckFailed", &["the phase is Broken"]);
    report("Up");
    world.until_ready("app");
}

#[test]
fn a_failed_revision_is_rolled_back_and_not_tried_again_until_its_inputs_change() {
    let (mut world, rollback) = (World::new(), json!({"onFailure": "Rollback"}));
    world.deploy_with(&[&config("a", "1"), &config("dropped", "1")], rollback.clone());
    let (digest, uid) = (world.status("app")["digest"].clone(), world.uid("ConfigMap/dropped"));
    world.release_with("app", &[&config("a", "2"), &job("check", "failing")], rollback.clone());
    world.until_blocked("app", "RolledBack", &["revision 2", "to revision 1", "Job $NS/check: BackoffLimitExceeded"]);
    assert_eq!((world.field("ConfigMap/a", "/data/key"), world.uid("ConfigMap/dropped")), ("1".into(), uid));
    assert!(!world.exists("Job/check"));
    let status = world.status("app");
    let history = status["history"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| format!("{} {}", one["occasion"], one["outcome"]).replace('"', ""));
    assert_eq!(history.collect::<Vec<_>>(), ["Rollback Healthy", "Upgrade Failed", "Install Healthy"]);
    assert_eq!(status["digest"], digest);

    let mark = world.mark();
    world.restart_operator();
    world.reconcile("app");
    world.until_blocked("app", "RolledBack", &[]);
    assert_eq!(world.writes(mark), [""; 0]);
    world.deploy_with(&[&config("a", "2"), &job("check", "check:2")], rollback);
    assert_eq!(world.names("ConfigMap"), ["a"]);
}
