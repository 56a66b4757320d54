//! Clusters that stop, freeze, return, or are gone for good.

use super::{in_cluster, until_drift_is_undone};
use crate::support::*;

#[test]
fn a_cluster_that_stops_or_freezes_holds_up_no_other_and_catches_up_by_itself() {
    let hub = World::with_arguments(&["--concurrency=1"]);
    let (spoke, other) = (hub.own_spoke(), hub.spoke(0));
    hub.register("eu", &spoke.login("deployer"), json!({}));
    hub.register("us", &other.login("deployer"), json!({}));
    hub.deploy_with(&[&config("a", "1"), &config("b", "1")], in_cluster("eu"));
    let uid = spoke.uid("ConfigMap/a");
    let change_both = |value: &str| {
        hub.release_with("app", &[&config("a", value)], in_cluster("eu"));
        hub.release_with("other", &[&config("a", value)], in_cluster("us"));
        hub.until_blocked("app", "ClusterUnreachable", &["cannot reach the cluster eu at https://"]);
        hub.until_condition("app", "Drifted", "ClusterUnreachable", &[]);
        hub.until_ready("other");
        until_drift_is_undone(&other, "a", value);
    };
    let until_caught_up = |value: &str| {
        hub.until_ready("app");
        assert_eq!(spoke.field("ConfigMap/a", "/data/key"), value);
        assert_eq!(spoke.uid("ConfigMap/a"), uid);
        until_drift_is_undone(&spoke, "a", value);
    };
    spoke.without_api_server(|| change_both("2"));
    until_caught_up("2");
    spoke.until_gone("ConfigMap/b");
    spoke.while_frozen(|| change_both("3"));
    until_caught_up("3");

    for name in ["patient", "given-up"] {
        hub.release_with(name, &[&config(name, "1")], in_cluster("eu"));
        hub.until_ready(name);
    }
    spoke.without_api_server(|| {
        for name in ["patient", "given-up"] {
            hub.delete(&format!("TemplateRelease/{name}"));
            hub.until_blocked(name, "ClusterUnreachable", &["set deletionPolicy to Orphan"]);
        }
        hub.edit("TemplateRelease/given-up", json!({"spec": {"deletionPolicy": "Orphan"}}));
        hub.until_gone("TemplateRelease/given-up");
        hub.until_event("Orphaned", &["left ConfigMap", "given-up"]);
    });
    hub.until_gone("TemplateRelease/patient");
    assert!(!spoke.exists("ConfigMap/patient") && spoke.exists("ConfigMap/given-up"));
}

#[test]
fn a_release_whose_secret_is_gone_keeps_its_objects_and_can_be_deleted() {
    let hub = World::without_operator();
    let operator = hub.replica("operator", &["--orphan-after=1s"]);
    let spoke = hub.spoke(0);
    hub.register("eu", &spoke.login("deployer"), json!({}));
    hub.deploy_with(&[&config("a", "1")], in_cluster("eu"));
    operator.until_metric(&hub.text(r#"trel_cluster_up{shard="default",release_namespace="$NS",secret="eu"} 1"#));
    hub.delete("Secret/eu");
    operator.until_metric(&hub.text(r#"trel_cluster_up{shard="default",release_namespace="$NS",secret="eu"} 0"#));
    hub.until_blocked("app", "ClusterUnreachable", &["eu: it does not exist"]);
    hub.until_condition("app", "Drifted", "ClusterUnreachable", &[]);
    hub.delete("TemplateRelease/app");
    hub.until_gone("TemplateRelease/app");
    assert!(spoke.exists("ConfigMap/a"));
    assert_eq!(hub.kubectl("get secrets -n $NS-operator -l trel.dev/state-of -o name"), "");
}

#[test]
fn a_release_that_has_never_reached_its_cluster_is_marked_for_an_older_operator_to_leave_alone() {
    let hub = World::new();
    hub.release_with("app", &[&config("a", "1")], in_cluster("eu"));
    hub.until_blocked("app", "ClusterUnreachable", &["it does not exist"]);
    let stored = hub.kubectl("get secrets -n $NS-operator -l trel.dev/state-of -o yaml");
    assert_has(&stored, &["trel.dev/format: \"2\""]);
    let spoke = hub.spoke(0);
    hub.register("eu", &spoke.login("deployer"), json!({}));
    hub.until_ready("app");
    assert!(spoke.exists("ConfigMap/a"));
}
