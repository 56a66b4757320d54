//! A cluster that is up, and takes long over some requests.

use super::in_cluster;
use crate::support::fleet::login_at;
use crate::support::web::WebServer;
use crate::support::webhook::Flag;
use crate::support::*;

/// More than there are workers, or places for one namespace's checks.
const RELEASES: usize = 9;

/// Registers the cluster `slow`, which answers no request for a path with `held` in it until the flag is raised.
fn slow_cluster(hub: &World, spoke: &World) -> (WebServer, Flag) {
    let (relay, may_go_on) = (spoke.relay(), Flag::default());
    let flag = may_go_on.clone();
    let server = WebServer::https(move |request| {
        if request.path.contains("/held") {
            flag.until_raised();
        }
        relay(request)
    });
    hub.register("slow", &login_at(&server.url, json!({"token": "any"})), json!({}));
    (server, may_go_on)
}

/// Two releases elsewhere become Ready before the first request that is held has timed out.
fn assert_others_go_on(hub: &World, server: &WebServer) {
    let held = || server.requests().into_iter().filter(|request| request.path.contains("/held"));
    until("a request to be held", || require!(held().count() > 0, "none has come"));
    hub.register("quick", &hub.spoke(1).login("deployer"), json!({}));
    hub.release_with("away", &[&config("a", "1")], in_cluster("quick"));
    hub.release("at-home", &[&config("a", "1")]);
    hub.until_ready("away");
    hub.until_ready("at-home");
    assert!(!json!(hub.list("TemplateRelease")).to_string().contains("timed out"));
}

#[test]
fn renders_that_wait_for_a_cluster_hold_no_worker_and_end_with_its_answers() {
    let hub = World::with_arguments(&["--concurrency=1"]);
    let spoke = hub.spoke(0);
    let (server, may_go_on) = slow_cluster(&hub, &spoke);
    spoke.apply(&config("held-1", "held-2"));
    spoke.apply(&config("held-2", "found"));
    // The second question follows from the answer to the first.
    let template = r#"{{ $next := dig "data" "key" "none" (lookup "v1" "ConfigMap" .Release.Namespace "held-1") }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {key: {{ dig "data" "key" "missing" (lookup "v1" "ConfigMap" .Release.Namespace $next) }}}"#;
    let names: Vec<_> = (0..RELEASES).map(|index| format!("app-{index}")).collect();
    for name in &names {
        let mut spec = in_cluster("slow");
        spec["sources"] = json!([chart(&[("out.yaml", template)])]);
        hub.release_spec(name, spec);
    }
    assert_others_go_on(&hub, &server);
    assert!(!spoke.exists("ConfigMap/app-0"));

    may_go_on.raise();
    for name in &names {
        hub.until_ready(name);
        assert_eq!(spoke.field(&format!("ConfigMap/{name}"), "/data/key"), "found");
        assert_eq!(hub.status(name)["revision"], 1);
    }
}

#[test]
fn writes_that_wait_for_a_cluster_hold_no_turn() {
    let hub = World::with_arguments(&["--concurrency=1"]);
    let spoke = hub.spoke(0);
    let (server, may_go_on) = slow_cluster(&hub, &spoke);
    let names: Vec<_> = (0..2 * RELEASES).map(|index| format!("held-{index}")).collect();
    for name in &names {
        hub.release_with(name, &[&config(name, "1")], in_cluster("slow"));
    }
    assert_others_go_on(&hub, &server);
    may_go_on.raise();
    for name in &names {
        hub.until_ready(name);
    }
}
