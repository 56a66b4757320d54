//! Sets whose members are the namespaces of other clusters.

use super::fleet;
use crate::support::fleet::login_at;
use crate::support::sets::SET;
use crate::support::web::{Reply, WebServer};
use crate::support::webhook::Flag;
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
    let status = hub.until_set("Unhealthy", &["eu: ClusterUnreachable"]);
    assert_eq!([&status["failures"][0]["cluster"], &status["waves"][0]["namespaces"]], [&json!("eu"), &json!(1)]);

    hub.register("eu", &second.login("deployer"), json!({"fleet": "canary"}));
    hub.until_set("Unhealthy", &["eu: ClusterChanged"]);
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

fn with_token(mut login: Value, token: &str) -> Value {
    login["users"][0]["user"]["token"] = token.into();
    login
}

#[test]
fn a_mistyped_selector_is_held_also_while_a_cluster_is_down() {
    let hub = World::new();
    let [first, second] = [0, 1].map(|index| hub.spoke(index));
    first.tenant("a", json!({}));
    second.tenant("a", json!({}));
    let login = second.login("deployer");
    hub.register("eu", &first.login("deployer"), json!({"fleet": "prod"}));
    hub.register(
        "us",
        &with_token(login.clone(), &format!("{}\n", second.token("deployer"))),
        json!({"fleet": "prod"}),
    );
    let mut spec = tenants("one", json!({}));
    hub.apply_set(spec.clone());
    hub.until_rolled_out(1, 2);
    hub.register("us", &with_token(login, "not\na token"), json!({"fleet": "prod"}));
    hub.until_set("Progressing", &["its token is not one word"]);
    spec["namespaceSelector"] = json!({"matchLabels": {"tenant-of": "typo"}});
    hub.apply_set(spec);
    hub.until_set("PruneHeld", &["1 of 1 namespaces"]);
    assert!(first.exists(&out("a")) && second.exists(&out("a")));
}

#[test]
fn a_cluster_that_lists_late_or_not_at_all_passes_no_gate_and_fails_none_that_is_shut() {
    let mut hub = World::new();
    let [first, second] = [0, 1].map(|index| hub.spoke(index));
    first.tenant("a", json!({}));
    second.tenant("a", json!({}));
    let (relay, is_failing) = (second.relay(), Flag::default());
    let flag = is_failing.clone();
    let server = WebServer::https(move |request| {
        if !request.path.starts_with("/api/v1/namespaces?") || !flag.is_raised() {
            return relay(request);
        }
        std::thread::sleep(std::time::Duration::from_secs(3));
        Reply { status: 500, ..Reply::ok("") }
    });
    hub.register("eu", &first.login("deployer"), json!({"fleet": "canary"}));
    hub.register("us", &login_at(&server.url, json!({"token": "any"})), json!({"fleet": "prod"}));
    let spec = |word, waves| {
        let mut spec = tenants(word, json!({"template": {"spec": {"health": {"timeout": "3s"}}}}));
        spec["rollout"] = json!({"waves": waves, "onFailure": "Rollback"});
        spec
    };
    hub.apply_set(spec("one", json!([{}])));
    hub.until_rolled_out(1, 2);

    hub.kill_operator();
    is_failing.raise();
    let waves = json!([{"clusterSelector": {"matchLabels": {"fleet": "canary"}}}, {"approval": "Manual"}]);
    hub.apply_set(spec("two", waves));
    hub.start_operator();
    hub.until_field(SET, "/status/failures/0/cluster", "us");
    let status = hub.until_set("AwaitingApproval", &[]);
    assert_has(&status["failures"].to_string(), &["cannot list its namespaces"]);
    assert_eq!([said(&first, "a"), said(&second, "a")], ["two-eu-canary-small", "one-us-prod-large"]);
}
