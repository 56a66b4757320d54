//! Sets whose members are the namespaces of other clusters.

use super::fleet;
use crate::support::sets::SET;
use crate::support::*;

/// The tenants of the clusters with the label `fleet`. The canary cluster goes first, but for its `late` tenants.
pub fn tenants(word: &str, more: Value) -> Value {
    let first = json!({
        "clusterSelector": {"matchLabels": {"fleet": "canary"}},
        "selector": {"matchExpressions": [{"key": "late", "operator": "DoesNotExist"}]},
    });
    let mut spec = fleet(word, more);
    spec.as_object_mut().unwrap().remove("namespaceSelector");
    let own = json!({
        "template": {"spec": {"targetNamespace": null}},
        "namespaceValues": [{"selector": {"matchLabels": {"size": "huge"}}, "values": {"size": "huge"}}],
        "overrides": {"configMap": {"name": "own", "key": "key"}, "paths": ["size"]},
        "rollout": {"waves": [first]},
    });
    json_patch::merge(&mut spec, &own);
    spec
}

fn out(tenant: &str) -> String {
    format!("ConfigMap/$NS-{tenant}/out")
}

fn said(spoke: &World, tenant: &str) -> Value {
    spoke.field(&out(tenant), "/data/key")
}

#[test]
fn each_matching_namespace_of_each_cluster_gets_a_release_with_its_own_values() {
    let hub = World::new();
    let [first, second] = [0, 1].map(|index| hub.spoke(index));
    first.tenant("a", json!({}));
    first.tenant("b", json!({"late": "yes"}));
    second.tenant("a", json!({}));
    hub.tenant("at-home", json!({}));
    hub.register("eu", &first.login("deployer"), json!({"fleet": "canary"}));
    hub.register("us", &second.login("deployer"), json!({"fleet": "prod"}));
    hub.apply_set(tenants("one", json!({})));
    let status = hub.until_rolled_out(1, 3);
    assert_eq!([0, 1].map(|wave| &status["waves"][wave]["namespaces"]), [1, 2]);
    assert_eq!([said(&first, "a"), said(&second, "a")], ["one-eu-canary-small", "one-us-prod-large"]);
    assert!(!hub.exists(&out("at-home")));

    second.tenant("b", json!({}));
    hub.until_rolled_out(1, 4);
    second.tenant("b", json!({"size": "huge"}));
    second.until_field(&out("b"), "/data/key", "one-us-prod-huge");
    second.apply(&with(&config("own", "size: tiny"), json!({"metadata": {"namespace": "$NS-a"}})));
    second.until_field(&out("a"), "/data/key", "one-us-prod-tiny");
    assert_eq!(said(&first, "a"), "one-eu-canary-small");

    second.edit("Namespace/$NS-b", json!({"metadata": {"labels": {"tenant-of": null}}}));
    second.until_gone(&out("b"));
    first.delete("Namespace/$NS-b");
    hub.until_rolled_out(1, 2);
    until("the releases to go", || require!(hub.names("TemplateRelease").len() == 2, "there are more"));
}

#[test]
fn a_cluster_that_is_down_or_another_is_not_read_as_empty() {
    let mut hub = World::new();
    let [first, second] = [0, 1].map(|index| hub.spoke(index));
    first.tenant("a", json!({}));
    second.tenant("b", json!({}));
    let login = first.login("deployer");
    hub.register("eu", &login, json!({"fleet": "canary"}));
    hub.apply_set(tenants("one", json!({"template": {"spec": {"health": {"timeout": "5s"}}}})));
    hub.until_rolled_out(1, 1);
    let names = hub.names("TemplateRelease");
    let uid = hub.uid(&format!("TemplateRelease/{}", names[0]));

    let mut expired = login.clone();
    expired["users"][0]["user"]["token"] = "expired".into();
    hub.kill_operator();
    hub.register("eu", &expired, json!({"fleet": "canary"}));
    hub.start_operator();
    let status = hub.until_set("Unhealthy", &["eu/$NS-a: ClusterUnreachable"]);
    assert_eq!([&status["failures"][0]["cluster"], &status["waves"][0]["namespaces"]], [&json!("eu"), &json!(1)]);

    hub.register("eu", &second.login("deployer"), json!({"fleet": "canary"}));
    hub.until_set("Unhealthy", &["eu/$NS-a: ClusterChanged"]);
    hub.register("eu", &login, json!({"fleet": "canary"}));
    hub.until_rolled_out(1, 1);
    assert_eq!(hub.names("TemplateRelease"), names);
    assert_eq!(hub.uid(&format!("TemplateRelease/{}", names[0])), uid);
    assert!(first.exists(&out("a")) && !second.exists(&out("b")));
}

#[test]
fn a_cluster_that_was_never_listed_holds_its_wave_then_fails_it_and_can_be_skipped() {
    let hub = World::new();
    let [first, second] = [0, 1].map(|index| hub.spoke(index));
    first.tenant("a", json!({}));
    second.tenant("a", json!({}));
    super::add_local_account(&first, &["get"]);
    hub.register("eu", &first.login("local"), json!({"fleet": "canary"}));
    hub.register("us", &second.login("deployer"), json!({"fleet": "prod"}));
    hub.apply_set(tenants("one", json!({"template": {"spec": {"health": {"timeout": "5s"}}}})));
    hub.until_set("Halted", &["failed in wave 1: eu: Forbidden: cannot list its namespaces"]);
    assert!(hub.names("TemplateRelease").is_empty());

    hub.annotate("Secret/eu", "trel.dev/rollout", "skip");
    hub.annotate(SET, "trel.dev/reconcile", "again");
    hub.until_set("Healthy", &["skipped: eu"]);
    assert_eq!(said(&second, "a"), "one-us-prod-large");
    hub.register("eu", &first.login("deployer"), json!({"fleet": "canary"}));
    hub.edit("Secret/eu", json!({"metadata": {"annotations": null}}));
    hub.until_rolled_out(1, 2);
}
