//! An API server that is partly down, restarting or overloaded.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::webhook::{Answer, Webhook};
use crate::support::*;

/// An aggregated API whose Service does not exist.
fn broken_api(group: &str) -> String {
    let service = json!({"name": "nothing", "namespace": "$NS"});
    let spec =
        json!({"group": group, "version": "v1", "service": service, "groupPriorityMinimum": 1, "versionPriority": 1});
    json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": format!("v1.{group}")}, "spec": spec})
        .to_string()
}

#[test]
fn an_unrelated_api_that_is_down_stops_nothing_and_a_needed_one_deletes_nothing() {
    let mut world = World::alone();
    world.apply(&broken_api("unrelated.example.com"));
    world.until_field("APIService/v1.unrelated.example.com", "/status/conditions/0/status", "False");
    world.restart_operator();
    world.apply(&widget_definition(&["v1"]));
    world.deploy(&[&config("a", "1"), &config("b", "1"), &widget("w")]);
    world.deploy(&[&config("a", "2"), &widget("w")]);
    assert_eq!(world.names("ConfigMap"), ["a"]);

    // Discovery now omits the kind, and its objects cannot be read. That does not mean that they are gone.
    let mut unserved: Value = widget_definition(&["v1"]).parse().unwrap();
    unserved["spec"]["versions"][0]["served"] = false.into();
    world.apply(&unserved.to_string());
    world.until_gone("Widget/w");
    world.release("app", &[&config("c", "1")]);
    world.until_blocked("app", "PruneFailed", &["Widget $NS/w"]);
    assert_eq!(world.names("ConfigMap"), ["a", "c"]);

    world.apply(&widget_definition(&["v1"]));
    world.until_ready("app");
    assert_eq!((world.names("ConfigMap"), world.names("Widget")), (vec!["c".to_owned()], vec![]));
}

#[test]
fn drift_during_a_restart_of_the_api_server_is_repaired() {
    let world = World::alone();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    // Without its rights the operator cannot watch, so these changes fall into the gap however fast it reconnects.
    let binding = world.get("ClusterRoleBinding/$NS-operator").unwrap();
    world.edit("ClusterRoleBinding/$NS-operator", json!({"subjects": null}));
    world.restart_api_server();
    world.edit("ConfigMap/a", json!({"data": {"key": "edited"}}));
    world.delete("ConfigMap/b");
    world.edit("ClusterRoleBinding/$NS-operator", json!({"subjects": binding["subjects"]}));

    world.until_field("ConfigMap/a", "/data/key", "1");
    world.until_exists("ConfigMap/b");
    world.deploy(&[&config("a", "2")]);
    assert_eq!(world.names("ConfigMap"), ["a"]);
}

#[test]
fn a_running_operator_outlasts_a_refused_list() {
    let world = World::alone();
    world.deploy(&[&config("a", "1")]);
    let role = world.get("ClusterRole/trel-under-test").unwrap();
    let without_list: Value = role["rules"].to_string().replace(r#""list""#, r#""watch""#).parse().unwrap();
    world.edit("ClusterRole/trel-under-test", json!({"rules": without_list}));
    // A new server knows nothing of the watches' positions, so they have to list again.
    world.restart_api_server();
    let refusals = || world.operator_log().matches(r#"cannot list resource "templatereleases""#).count();
    let before = refusals();
    until("more refusals", || require!(refusals() > before + 3, "{}", world.operator_log()));

    world.edit("ClusterRole/trel-under-test", json!({"rules": role["rules"]}));
    world.deploy(&[&config("a", "2")]);
}

#[test]
fn an_operator_that_starts_while_the_api_server_is_down_waits_for_it() {
    let mut world = World::alone();
    world.kill_operator();
    let operator = world.without_api_server(|| {
        let operator = world.replica("operator", &[]);
        operator.until_logged("waiting for the API server");
        assert_eq!((operator.get("/healthz").0, operator.until_says("starting")), (200, 503));
        operator
    });
    world.deploy(&[&config("a", "1")]);
    assert_eq!(operator.until_says("leader"), 200);
}

#[test]
fn an_outage_that_outlasts_the_lease_does_not_change_the_leader() {
    let mut world = World::alone();
    world.kill_operator();
    let leader = world.replica("operator", &[]);
    leader.until_says("leader");
    let standby = world.replica("standby", &["--log-level=debug"]);
    standby.until_says("standby");
    // Frozen, the leader cannot be the first to reach the new server.
    world.without_api_server(|| {
        leader.until_logged("cannot renew");
        standby.until_logged("cannot take the lease");
        leader.process.signal("STOP").unwrap();
    });
    until("the standby to see the Lease again", || {
        assert!(!standby.log().contains("leading"), "it took the Lease");
        require!(standby.log().matches("standing by").count() > 1, "{}", standby.log())
    });
    leader.process.signal("CONT").unwrap();
    world.deploy(&[&config("a", "1")]);
    assert_eq!((leader.get("/readyz").1, standby.get("/readyz").1), ("leader".into(), "standby".into()));
}

#[test]
fn too_many_requests_is_answered_by_backing_off() {
    let (world, refusals) = (World::new(), AtomicUsize::new(0));
    let _webhook = Webhook::install(&world, move |request| {
        let is_refused = request["dryRun"] == false && refusals.fetch_add(1, Ordering::SeqCst) < 4;
        if is_refused { Answer::Deny(429) } else { Answer::Allow }
    });
    let mark = world.mark();
    world.deploy(&[&config("a", "1")]);
    let writes = world.requests(mark).into_iter().filter(|request| request.is_impersonated && request.is_write());
    assert_eq!(writes.map(|request| request.code).collect::<Vec<_>>(), [429, 429, 429, 429, 201]);
    world.until_event("ApiUnavailable", &["ConfigMap $NS/a"]);
}
