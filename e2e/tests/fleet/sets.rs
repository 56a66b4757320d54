//! Sets whose members are clusters.

use super::fleet;
use crate::support::sets::SET;
use crate::support::*;

fn said(spoke: &World) -> Value {
    spoke.field("ConfigMap/out", "/data/key")
}

fn canary_first(rest: Value) -> Value {
    json!({"waves": [{"name": "canary", "clusterSelector": {"matchLabels": {"fleet": "canary"}}}, rest]})
}

#[test]
fn clusters_join_change_in_waves_are_relabelled_and_leave() {
    let hub = World::new();
    let [first, second] = [0, 1].map(|index| hub.spoke(index));
    let logins = [&first, &second].map(|spoke| spoke.login("deployer"));
    hub.register("eu", &logins[0], json!({"fleet": "canary"}));
    hub.apply_set(fleet("one", json!({"rollout": canary_first(json!({}))})));
    hub.until_set("Healthy", &["1 of 1 cluster are ready"]);
    hub.register("us.east", &logins[1], json!({"fleet": "prod"}));
    hub.until_set("Healthy", &["2 of 2 clusters"]);
    assert_eq!([said(&first), said(&second)], ["one-eu-canary-small", "one-us.east-prod-large"]);
    assert!(!hub.exists("ConfigMap/out"));

    hub.apply_set(fleet("two", json!({"rollout": canary_first(json!({"approval": "Manual"}))})));
    hub.until_set("AwaitingApproval", &["to 1 cluster"]);
    assert_eq!([said(&first), said(&second)], ["two-eu-canary-small", "one-us.east-prod-large"]);
    assert_eq!(hub.approve_set()["changes"], json!(["Cluster us.east"]));
    hub.until_set("Healthy", &["2 of 2 clusters", "revision 2"]);

    // The snapshot holds secrets, which a member must not be able to send elsewhere.
    hub.edit("TemplateRelease/base.eu", json!({"spec": {"cluster": {"secretName": "us.east"}}}));
    hub.until_field("TemplateRelease/base.eu", "/spec/cluster/secretName", "eu");
    hub.register("eu", &logins[0], json!({"fleet": "prod"}));
    first.until_field("ConfigMap/out", "/data/key", "two-eu-prod-large");
    assert_eq!(said(&second), "two-us.east-prod-large");

    hub.register("us.east", &logins[1], json!({}));
    second.until_gone("ConfigMap/out");
    hub.until_set("Healthy", &["1 of 1 cluster"]);
    hub.delete("Secret/eu");
    hub.until_set("PruneHeld", &["1 of 1 clusters would be deleted"]);
    hub.approve_set();
    hub.until_gone("TemplateRelease/base.eu");
    assert_eq!(said(&first), "two-eu-prod-large");
}

#[test]
fn an_unreachable_cluster_holds_its_wave_then_fails_it_and_can_be_skipped() {
    let hub = World::new();
    let [first, second] = [0, 1].map(|index| hub.spoke(index));
    let mut login = first.login("deployer");
    hub.register("eu", &login, json!({"fleet": "canary"}));
    hub.register("us", &second.login("deployer"), json!({"fleet": "prod"}));
    hub.apply_set(fleet("one", json!({"rollout": canary_first(json!({}))})));
    hub.until_set("Healthy", &["2 of 2 clusters"]);

    let token = std::mem::replace(&mut login["users"][0]["user"]["token"], "expired".into());
    hub.register("eu", &login, json!({"fleet": "canary"}));
    hub.until_blocked("base.eu", "ClusterUnreachable", &["does not accept the credentials"]);
    let hasty = json!({"rollout": canary_first(json!({})), "template": {"spec": {"health": {"timeout": "5s"}}}});
    hub.apply_set(fleet("two", hasty));
    let status = hub.until_set("Halted", &["failed in wave 1 (canary): eu: ClusterUnreachable"]);
    assert_eq!(status["failures"][0]["cluster"], "eu");
    assert_eq!(said(&second), "one-us-prod-large");

    hub.annotate("TemplateRelease/base.eu", "trel.dev/rollout", "skip");
    hub.annotate(SET, "trel.dev/reconcile", "again");
    hub.until_set("Healthy", &["skipped: eu"]);
    assert_eq!([said(&first), said(&second)], ["one-eu-canary-small", "two-us-prod-large"]);
    login["users"][0]["user"]["token"] = token;
    hub.register("eu", &login, json!({"fleet": "canary"}));
    first.until_field("ConfigMap/out", "/data/key", "two-eu-canary-small");
}

#[test]
fn a_failure_in_one_cluster_rolls_the_others_back() {
    let hub = World::new();
    let [first, second] = [0, 1].map(|index| hub.spoke(index));
    hub.register("eu", &first.login("deployer"), json!({"fleet": "canary"}));
    hub.register("us", &second.login("deployer"), json!({"fleet": "prod"}));
    let mut rollout = canary_first(json!({}));
    rollout["onFailure"] = "Rollback".into();
    hub.apply_set(fleet("one", json!({"rollout": rollout})));
    hub.until_set("Healthy", &["2 of 2 clusters"]);
    let broken = json!([{"selector": {"matchLabels": {"fleet": "prod"}}, "values": {"size": 7}}]);
    hub.apply_set(fleet("two", json!({"rollout": rollout, "clusterValues": broken})));
    hub.until_set("RolledBack", &["failed in wave 2", "us: RenderFailed"]);
    assert_eq!([said(&first), said(&second)], ["one-eu-canary-small", "one-us-prod-large"]);
    assert_eq!(hub.status("base.eu")["revision"], 3);
}

#[test]
fn the_api_server_refuses_a_set_whose_fields_do_not_fit_its_selectors() {
    let hub = World::without_operator();
    for (change, words) in [
        (json!({"namespaceSelector": {}}), "the set fills in spec.targetNamespace"),
        (json!({"clusterSelector": {"matchExpressions": null}}), "every Secret would be taken"),
        (json!({"rollout": {"waves": [{"selector": {}}]}}), "need spec.namespaceSelector"),
        (json!({"template": {"spec": {"cluster": {"secretName": "eu"}}}}), "fills in spec.cluster.secretName"),
    ] {
        assert_has(&hub.try_apply(&hub.set_object(fleet("one", change))).unwrap_err().to_string(), &[words]);
    }
}
