//! A release that comes to lead to another cluster than the one with its objects.

use super::{add_local_account, hub_and_spoke, in_cluster, until_drift_is_undone};
use crate::support::*;

#[test]
fn a_repointed_secret_changes_neither_cluster_until_it_is_approved() {
    let (mut hub, spoke) = hub_and_spoke();
    let other = hub.spoke(1);
    hub.deploy_with(&[&config("a", "1")], in_cluster("eu"));
    assert_eq!(hub.field(&hub.stored(0), "/metadata/annotations/trel.dev~1format"), "2");

    hub.register("eu", &other.login("deployer"), json!({}));
    hub.until_blocked("app", "ClusterChanged", &["now leads to the cluster at"]);
    hub.register("eu", &spoke.login("deployer"), json!({}));
    hub.until_ready("app");
    until_drift_is_undone(&spoke, "a", "1");

    hub.kill_operator();
    hub.register("eu", &other.login("deployer"), json!({}));
    hub.start_operator();
    hub.until_blocked("app", "ClusterChanged", &[]);
    assert!(!other.exists("ConfigMap/a"));
    assert_has(hub.approve("app")["summary"].as_str().unwrap(), &["leave 1 object in"]);
    other.until_exists("ConfigMap/a");
    hub.until_ready("app");
    hub.delete("TemplateRelease/app");
    hub.until_gone("TemplateRelease/app");
    assert!(spoke.exists("ConfigMap/a") && !other.exists("ConfigMap/a"));
}

#[test]
fn credentials_that_cannot_ask_which_cluster_it_is_notice_another_by_its_objects() {
    let hub = World::new();
    let [spoke, other] = [0, 1].map(|index| hub.spoke(index));
    add_local_account(&spoke, &["*"]);
    add_local_account(&other, &["*"]);
    other.apply(&config("a", "theirs"));
    hub.register("eu", &spoke.login("local"), json!({}));
    hub.deploy_with(&[&config("a", "1")], in_cluster("eu"));
    hub.register("eu", &other.login("local"), json!({}));
    hub.until_blocked("app", "ClusterChanged", &[]);
    assert_eq!(other.field("ConfigMap/a", "/data/key"), "theirs");

    let mut moved = spoke.login("local");
    let cluster = &mut moved["clusters"][0]["cluster"];
    cluster["server"] = cluster["server"].as_str().unwrap().replace("127.0.0.1", "localhost").into();
    cluster["tls-server-name"] = "127.0.0.1".into();
    hub.register("eu", &moved, json!({}));
    hub.until_ready("app");
    assert_has(hub.status("app")["cluster"]["server"].as_str().unwrap(), &["localhost"]);
}

#[test]
fn adding_or_removing_the_field_moves_nothing_and_deletes_nothing() {
    let (hub, spoke) = hub_and_spoke();
    hub.deploy(&[&config("home", "1")]);
    hub.release_with("app", &[&config("home", "1")], in_cluster("eu"));
    hub.until_blocked("app", "ClusterChanged", &["its objects are in the operator's own cluster"]);
    assert!(hub.exists("ConfigMap/home") && !spoke.exists("ConfigMap/home"));

    hub.release_with("away", &[&config("a", "1")], in_cluster("eu"));
    hub.until_ready("away");
    hub.release("away", &[&config("a", "1")]);
    hub.until_blocked("away", "ClusterChanged", &["leads to the operator's own cluster"]);
    hub.delete("TemplateRelease/away");
    hub.until_blocked("away", "ClusterChanged", &["set deletionPolicy to Orphan"]);
    assert!(!hub.exists("ConfigMap/a"));
    hub.edit("TemplateRelease/away", json!({"spec": {"cluster": {"secretName": "eu"}}}));
    hub.until_gone("TemplateRelease/away");
    assert!(!spoke.exists("ConfigMap/a"));
}

#[test]
fn after_its_state_is_lost_the_status_still_tells_the_cluster_and_the_hub() {
    let (mut hub, spoke) = hub_and_spoke();
    let other = hub.spoke(1);
    hub.deploy_with(&[&config("a", "1")], in_cluster("eu"));
    hub.kill_operator();
    hub.kubectl("delete secrets --all -n $NS-operator");
    hub.register("eu", &other.login("deployer"), json!({}));
    hub.start_operator();
    hub.until_blocked("app", "ClusterChanged", &[]);
    hub.register("eu", &spoke.login("deployer"), json!({}));
    hub.until_revision("app", 2);
    until_drift_is_undone(&spoke, "a", "1");
    assert!(!other.exists("ConfigMap/a"));
}
