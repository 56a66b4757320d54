//! A release's own health rules in CEL.

use crate::support::*;

#[test]
fn a_cel_rule_judges_a_kind_without_conditions() {
    let world = World::new();
    let spec = |cel: Value| json!({"health": {"rules": [{"group": "$NS.example.com", "kind": "Widget", "cel": cel}]}});
    let release = |cel| world.release_with("app", &[&widget_definition(&["v1"]), &widget("w")], spec(cel));
    let report = |phase| world.patch_as("controller", "Widget/w", json!({"status": {"phase": phase}}));

    for rule in [json!({"kind": "A"}), json!({"kind": "A", "starlark": "x", "cel": {"current": "true"}})] {
        let spec = json!({"sources": [{"name": "a", "inline": {"a.yaml": ""}}], "health": {"rules": [rule]}});
        let refusal = world.try_apply(&world.release_object("refused", spec)).unwrap_err();
        assert!(format!("{refusal:#}").contains("set exactly one of starlark and cel"), "{refusal:#}");
    }

    release(json!({"current": "status.phase =="}));
    world.until_blocked("app", "InvalidSpec", &["cel.current of the rule for Widget.$NS.example.com does not parse"]);

    release(json!({"current": "status.phase == 'Up'", "failed": "status.phase.startsWith('Broken')"}));
    world.until_blocked("app", "Progressing", &["Widget $NS/w: its health rule failed", "cel.failed", "`status"]);
    report("Starting");
    world.until_blocked("app", "Progressing", &["cel.current of its health rule is false"]);
    report("BrokenDisk");
    world.until_blocked("app", "HealthCheckFailed", &["cel.failed of its health rule is true"]);
    report("Up");
    world.until_ready("app");
}

const ENDLESS_RULE: &str = "
def health(object):
    for a in range(2000000000):
        for b in range(2000000000):
            pass
";

fn rule_for_config_maps(code: &str) -> Value {
    json!({"health": {"rules": [{"kind": "ConfigMap", "starlark": code}]}})
}

/// One after the other, these runs of the rule would take longer than the test waits.
#[test]
fn an_endless_rule_delays_neither_a_repair_nor_its_own_fix() {
    let world = World::with_arguments(&["--time-limit=1h"]);
    world.release_with("app", &[&configs(200)], rule_for_config_maps(ENDLESS_RULE));
    world.until_blocked("app", "Progressing", &["its health rule failed", "time limit of 5s"]);
    world.edit("ConfigMap/c199", json!({"data": {"key": "2"}}));
    world.until_field("ConfigMap/c199", "/data/key", "1");
    world.deploy_with(&[&configs(201)], rule_for_config_maps("def health(object):\n    return 'Healthy'"));
}

#[test]
fn endless_templates_next_door_delay_no_rule_and_a_restart_does_not_take_ready_back() {
    let mut world = World::with_arguments(&["--time-limit=1h"]);
    let rule = "def health(object):\n    return 'Failed' if 'broken' in object['data'] else 'Healthy'";
    world.deploy_with(&[&config("a", "1")], rule_for_config_maps(rule));
    let mark = world.mark();
    world.restart_operator();
    world.reconcile("app");
    let statuses = world.requests(mark).into_iter().filter(|request| request.uri.ends_with("/status"));
    assert!(statuses.count() <= 1 && world.status("app")["conditions"][0]["status"] == "True");

    let endless = "#@ for a in range(2000000000):\n#@ for b in range(2000000000):\n#@ pass\n#@ end\n#@ end\n";
    for name in ["r0", "r1", "r2"] {
        world.release(name, &[endless]);
        world.until_blocked(name, "Progressing", &[]);
    }
    world.edit("ConfigMap/a", json!({"data": {"key": "2"}}));
    world.until_field("ConfigMap/a", "/data/key", "1");
    world.patch_as("controller", "ConfigMap/a", json!({"data": {"broken": ""}}));
    world.until_blocked("app", "HealthCheckFailed", &[]);
}

#[test]
fn a_rule_is_shown_no_object_that_the_release_may_not_read() {
    let world = World::new();
    world.apply(
        "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: blind}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: blind}
rules: [{apiGroups: [''], resources: [configmaps], verbs: [create, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: blind}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: blind}
subjects: [{kind: ServiceAccount, name: blind}]
",
    );
    let may_patch = json!({"namespace": world.namespace, "verb": "patch", "resource": "configmaps"});
    world.until_allowed(&world.text("$NS:blind"), may_patch, true);
    let mut spec = rule_for_config_maps("def health(object):\n    return ('Progressing', 'saw ' + str(object))");
    spec["serviceAccountName"] = "blind".into();
    world.release_with("app", &[&config("a", "1")], spec);
    let message = world.until_blocked("app", "Progressing", &["cannot read it", "cannot get"]);
    assert!(!message.contains("saw "), "{message}");
}

#[test]
fn a_rule_judges_a_dependency() {
    let world = World::new();
    world.apply(&config("gate", "shut"));
    let rule =
        "def health(object):\n    return 'Healthy' if object['data']['key'] != 'shut' else ('Progressing', 'shut')";
    let mut spec = rule_for_config_maps(rule);
    spec["dependsOn"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gate"}]);
    world.release_with("app", &[&config("a", "1")], spec);
    world.until_blocked("app", "DependencyNotReady", &["ConfigMap $NS/gate: shut"]);
    world.apply(&config("gate", "open"));
    world.until_ready("app");
}
