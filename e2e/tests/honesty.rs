//! A release says only what is known to be so.

use crate::support::git::GitServer;
use crate::support::*;

fn in_wave(manifest: &str, wave: &str) -> String {
    annotated(manifest, "trel.dev/wave", wave)
}

#[test]
fn what_a_person_paused_is_unfinished_and_what_the_render_paused_blocks_nothing() {
    let world = World::new();
    world.deploy(&[&deployment("web", "web:1"), &config("old", "1")]);
    world.kubectl("rollout pause deployment/web");
    world.release("app", &[&deployment("web", "web:2")]);
    world.until_blocked("app", "Progressing", &["it is paused"]);
    let ignore = json!({"drift": {"ignore": [{"paths": ["spec.paused"]}]}});
    world.release_with("app", &[&deployment("web", "web:2.1")], ignore);
    world.until_blocked("app", "Progressing", &["it is paused"]);
    assert!(world.exists("ConfigMap/old"));

    let suspended = with(&job("later", "a:1"), json!({"spec": {"suspend": true}}));
    world.deploy(&[&with(&deployment("web", "web:3"), json!({"spec": {"paused": true}})), &suspended]);
    world.release("hooked", &[&annotated(&suspended.replace("later", "hook"), "helm.sh/hook", "pre-install")]);
    world.until_blocked("hooked", "Progressing", &["Job $NS/hook: it is suspended"]);
    world.release("queued", &[&job("queued", "slow")]);
    world.until_exists("Job/queued");
    world.patch_as("queue", "Job/queued", json!({"spec": {"suspend": true}}));
    world.until_blocked("queued", "Progressing", &["it is suspended"]);
}

#[test]
fn a_job_with_a_ttl_counts_only_if_it_is_known_to_have_succeeded() {
    let mut world = World::new();
    let expiring =
        |name, image| in_wave(&with(&job(name, image), json!({"spec": {"ttlSecondsAfterFinished": 0}})), "-1");
    world.release("failed", &[&expiring("failed", "failing"), &config("failed", "1")]);
    world.until_blocked("failed", "HealthCheckFailed", &["Job $NS/failed"]);
    for name in ["unseen", "done"] {
        world.release(name, &[&expiring(name, "slow"), &config(name, "1")]);
        world.until_blocked(name, "Progressing", &["it has not finished"]);
    }
    let first = world.uid("Job/unseen");
    world.delete("Job/unseen");
    assert_ne!(world.until_exists("Job/unseen")["metadata"]["uid"], first);
    world.reconcile("unseen");

    world.kill_operator();
    world.delete("Job/unseen");
    world.release_pods("done");
    world.until_gone("Job/done");
    world.until_event("Completed", &[]);
    world.start_operator();
    world.until_ready("done");
    world.until_blocked("unseen", "HealthCheckFailed", &["had not been seen to succeed"]);
    assert_eq!(world.names("ConfigMap"), ["done"]);
    world.reconcile("unseen");
    world.until_exists("Job/unseen");
}

#[test]
fn a_custom_resource_with_a_status_gets_time_to_report_on_each_change() {
    let world = World::new();
    let mut definition: Value = widget_definition(&["v1"]).parse().unwrap();
    definition["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    let release = |size: u8| {
        let database = in_wave(&with(&widget("w"), json!({"spec": {"size": size}})), "1");
        world.release("app", &[&definition.to_string(), &database, &in_wave(&config("a", &size.to_string()), "2")]);
        world.until_blocked("app", "Progressing", &["Widget $NS/w: its controller has not reported"]);
    };
    let report = |status| {
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": status, "reason": "Said"}]}});
        world.try_patch("controller", &format!("{}/status", world.path("Widget/w")), &status).unwrap();
    };
    release(1);
    report("False");
    world.until_blocked("app", "Progressing", &["Said"]);
    assert!(!world.exists("ConfigMap/a"));
    report("True");
    world.until_ready("app");

    // Its Ready is about the size before, and is believed only once nothing else has been said.
    release(2);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "1");
    world.until_ready("app");
}

#[test]
fn a_dependant_waits_for_its_dependency_to_check_the_same_commit() {
    let (world, git) = (World::new(), GitServer::start());
    git.commit(&[("db/a.json", &job("one", "a:1")), ("app/a.json", &config("a", "1"))]);
    world.release_spec("db", json!({"sources": [git.source("db")], "interval": "1h"}));
    world.release_spec("app", json!({"sources": [git.source("app")], "interval": "1s", "dependsOn": [{"name": "db"}]}));
    world.until_ready("app");
    git.commit(&[("db/a.json", &job("two", "slow")), ("app/a.json", &config("a", "2"))]);
    world.until_blocked("db", "Progressing", &["Job $NS/two"]);
    world.until_blocked("app", "DependencyNotReady", &["it is not Ready"]);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "1");
    world.release_pods("two");
    world.until_revision("app", 2);

    git.commit(&[("app/a.json", &config("a", "3"))]);
    world.until_revision("app", 3);
}

#[test]
fn a_fix_is_not_failed_by_the_progress_deadline_of_the_revision_before_it() {
    let world = World::new();
    let web = |image| {
        with(
            &deployment("web", image),
            json!({"spec": {"progressDeadlineSeconds": 3, "strategy": {"type": "Recreate"}}}),
        )
    };
    world.release("app", &[&web("missing")]);
    world.until_blocked("app", "HealthCheckFailed", &["ProgressDeadlineExceeded"]);
    // The old pod holds up the new ReplicaSet, as a slow shutdown would.
    let pod = format!("Pod/{}", world.names("Pod")[0]);
    world.edit(&pod, json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    world.release("app", &[&web("web:2")]);
    world.until_blocked("app", "Progressing", &["0 of 1 pods are updated"]);
    world.edit(&pod, json!({"metadata": {"finalizers": null}}));
    world.until_revision("app", 2);
}

#[test]
fn a_stateful_set_that_is_stuck_on_an_old_pod_says_what_to_do() {
    let world = World::new();
    let database =
        |image| with(&deployment("db", image), json!({"kind": "StatefulSet", "spec": {"serviceName": "db"}}));
    world.release("app", &[&database("failing")]);
    world.until_exists("Pod/db-0");
    world.release("app", &[&database("db:2")]);
    world.until_blocked("app", "Progressing", &["pod db-0", "earlier revision", "delete it"]);
    world.delete("Pod/db-0");
    world.until_ready("app");
}

#[test]
fn an_operator_that_was_frozen_over_the_deadline_rolls_nothing_back() {
    let world = World::without_operator();
    let operator = world.replica("operator", &[]);
    let spec = json!({"onFailure": "Rollback", "health": {"timeout": "6s"}});
    let later = |image| in_wave(&deployment("later", image), "1");
    world.deploy_with(&[&deployment("web", "web:1"), &later("web:1")], spec.clone());
    world.release_with("app", &[&deployment("web", "slow"), &later("web:2")], spec);
    world.until_field("Deployment/web", IMAGE, "slow");
    operator.process.signal("STOP").unwrap();
    world.release_pods("web");
    std::thread::sleep(std::time::Duration::from_secs(7));
    operator.process.signal("CONT").unwrap();
    world.until_revision("app", 2);
}

#[test]
fn a_watch_that_is_refused_shows_in_the_releases_that_it_blinds_and_in_a_metric() {
    let world = World::named("blind");
    let rules = world.field("ClusterRole/trel-under-test", "/rules");
    let mut narrowed = rules.clone();
    let wide = narrowed.as_array_mut().unwrap().iter_mut().find(|rule| rule["resources"] == json!(["*"])).unwrap();
    wide["apiGroups"] = json!(["", "trel.dev", "apiextensions.k8s.io"]);
    world.edit("ClusterRole/trel-under-test", json!({"rules": narrowed}));
    let operator = world.replica("operator", &[]);
    world.release("other", &[&config("a", "1")]);
    world.deploy(&[&deployment("web", "web:1")]);
    world.until_condition("app", "Watching", "WatchFailed", &["Deployment", "forbidden"]);
    assert_eq!(world.until_condition("app", "Drifted", "WatchFailed", &[])["status"], "Unknown");
    operator.until_metric(r#"trel_failing_watches{shard="default"} 1"#);
    assert!(!world.status("other").to_string().contains("WatchFailed"));

    world.edit("ClusterRole/trel-under-test", json!({"rules": rules}));
    world.until_condition("app", "Drifted", "InSync", &[]);
    assert!(!world.status("app").to_string().contains("Watching"));
}

#[test]
fn a_status_that_someone_overwrote_is_put_right() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    let status = world.status("app");
    let path = format!("{}/status", world.path("TemplateRelease/app"));
    for forged in [json!({"conditions": null, "revision": 9}), Value::Null] {
        world.try_patch("someone", &path, &json!({"status": forged})).unwrap();
        world.until_field("TemplateRelease/app", "/status", status.clone());
    }
}

#[test]
fn an_object_that_the_server_cannot_decode_is_invalid_and_no_outage() {
    let world = World::new();
    let limits = json!({"resources": {"limits": {"cpu": "much"}}});
    for manifest in [
        with(&service("a", 80), json!({"spec": {"ports": [{"port": 80.5}]}})),
        with(&service("a", 80), json!({"spec": {"ports": [{"port": 80, "targetPort": 1.5}]}})),
        with_container(&deployment("a", "a:1"), limits),
        with(&secret("a", Value::Null), json!({"data": {"key": "not base64"}})),
        with(&config("a", "1"), json!({"metadata": {"deletionTimestamp": "soon"}})),
    ] {
        world.release("app", &[&manifest]);
        world.until_blocked("app", "Invalid", &[]);
    }
}
