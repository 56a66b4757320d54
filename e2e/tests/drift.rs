//! Changes that others make to managed objects.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use crate::control_plane::free_port;
use crate::support::audit::Mark;
use crate::support::webhook::{Answer, Webhook};
use crate::support::*;

const ENV: &str = "/spec/template/spec/containers/0/env";

#[test]
fn an_edit_a_removal_a_deletion_and_a_stripped_label_are_repaired_and_named() {
    let world = World::new();
    world.deploy(&[&config("a", "1"), &deployment("web", "web:1"), &service("web", 80)]);

    world.kubectl("set image deployment/web main=web:by-hand");
    world.until_field("Deployment/web", IMAGE, "web:1");
    world.until_event(
        "DriftRepaired",
        &["Deployment $NS/web: spec.template.spec.containers[name=main].image changed by kubectl-set"],
    );
    world.kubectl("scale deployment/web --replicas=3");
    world.until_field("Deployment/web", "/spec/replicas", 1);
    world.until_event("DriftRepaired", &["spec.replicas changed by kubectl"]);

    // Put back as it is, the old port would clash with the name of the new one.
    world.edit("Service/web", json!({"spec": {"ports": [{"name": "http", "port": 81}]}}));
    world.until_field(
        "Service/web",
        "/spec/ports",
        json!([{"name": "http", "protocol": "TCP", "port": 80, "targetPort": 80}]),
    );

    world.edit("ConfigMap/a", json!({"data": {"key": null}}));
    world.until_field("ConfigMap/a", "/data/key", "1");
    world.until_event("DriftRepaired", &["ConfigMap $NS/a: data.key removed"]);
    world.edit("ConfigMap/a", json!({"metadata": {"labels": null}}));
    world.until_field("ConfigMap/a", "/metadata/labels/trel.dev~1managed", "true");
    world.delete("ConfigMap/a");
    world.until_exists("ConfigMap/a");
    world.until_event("DriftRepaired", &["ConfigMap $NS/a: deleted"]);
    assert_eq!(world.status("app")["revision"], 1);
}

#[test]
fn fields_added_with_kubectl_are_removed_and_those_of_controllers_stay() {
    let world = World::new();
    world.deploy(&[&config("a", "1"), &deployment("web", "web:1")]);
    world.patch_as("another-controller", "ConfigMap/a", json!({"data": {"theirs": "1"}}));
    world.edit("ConfigMap/a", json!({"data": {"added": "1"}, "metadata": {"finalizers": ["example.com/slow"]}}));
    world.kubectl("set env deployment/web DEBUG=1");

    world.until_field("ConfigMap/a", "/data", json!({"key": "1", "theirs": "1"}));
    world.until_field("Deployment/web", ENV, Value::Null);
    world.until_event("DriftRepaired", &["data.added changed by kubectl-edit"]);
    world.until_event("DriftRepaired", &["env[name=DEBUG] changed by kubectl-set"]);
    assert_eq!(world.field("ConfigMap/a", "/metadata/finalizers"), json!(["example.com/slow"]));
}

#[test]
fn a_changed_value_is_put_back_with_one_write_and_an_added_field_is_claimed_first() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    let repair = |data: Value, count: usize| {
        let mark = world.mark();
        world.edit("ConfigMap/a", json!({"data": data}));
        world.until_field("ConfigMap/a", "/data", json!({"key": "1"}));
        world.reconcile("app");
        assert!(!world.field("ConfigMap/a", "/metadata/managedFields").to_string().contains("kubectl-edit"));
        until("the writes to be logged", || require!(world.writes(mark).len() >= count, "some are not"));
        assert_eq!(world.writes(mark), vec!["patch configmaps/a"; count]);
    };
    repair(json!({"key": "2"}), 1);
    repair(json!({"key": "2", "added": "1"}), 2);
}

#[test]
fn a_rollout_restart_is_not_undone() {
    const RESTARTED: &str = "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt";
    let world = World::new();
    world.deploy(&[&deployment("web", "web:1")]);
    let mark = world.mark();
    world.kubectl("rollout restart deployment/web");
    world.reconcile("app");
    assert_eq!(world.writes(mark), [""; 0]);

    world.deploy(&[&with(&deployment("web", "web:1"), json!({"spec": {"replicas": 2}}))]);
    assert!(world.field("Deployment/web", RESTARTED).is_string());
    assert_eq!(world.names("ReplicaSet").len(), 2);
}

fn autoscaler(name: &str) -> String {
    let spec =
        json!({"maxReplicas": 9, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

/// Does what the autoscaler's controller does, which has no metrics to go by here.
fn autoscale(world: &World, name: &str, replicas: u8) {
    let path = world.path(&format!("Deployment/{name}")) + "/scale";
    world.try_patch("kube-controller-manager", &path, &json!({"spec": {"replicas": replicas}})).unwrap();
}

#[test]
fn an_autoscaler_takes_over_the_replicas_without_a_dip() {
    let world = World::new();
    let web = |image, replicas: Value| with(&deployment("web", image), json!({"spec": {"replicas": replicas}}));
    let count = || ["/spec/replicas", "/metadata/generation"].map(|pointer| world.field("Deployment/web", pointer));
    world.deploy(&[&web("web:1", 3.into())]);
    world.deploy(&[&web("web:1", Value::Null), &autoscaler("web")]);
    // Every change of the count, however brief, would raise the generation.
    assert_eq!(count(), [3, 1]);

    autoscale(&world, "web", 4);
    world.deploy(&[&web("web:2", 1.into()), &autoscaler("web")]);
    assert_eq!(count(), [4, 3]);
}

#[test]
fn an_autoscaler_outside_the_release_is_respected_for_as_long_as_it_exists() {
    let world = World::new();
    world.apply(&autoscaler("web"));
    world.deploy(&[&deployment("web", "web:1")]);
    autoscale(&world, "web", 2);
    world.reconcile("app");
    world.deploy(&[&deployment("web", "web:2")]);
    assert_eq!(world.field("Deployment/web", "/spec/replicas"), 2);

    world.delete("HorizontalPodAutoscaler/web");
    world.deploy(&[&deployment("web", "web:3")]);
    assert_eq!(world.field("Deployment/web", "/spec/replicas"), 1);
}

#[test]
fn injected_ca_bundles_and_aggregated_rules_are_left_to_their_controllers() {
    const CONFIGURATION: &str = "MutatingWebhookConfiguration/$NS";
    let world = World::new();
    let webhook = Webhook::serve(&world, |_| Answer::Allow);
    let role = |name, fields| {
        with(
            &json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}})
                .to_string(),
            fields,
        )
    };
    let rules = json!([{"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]}]);
    let part = role("$NS-part", json!({"metadata": {"labels": {"part-of": "$NS"}}, "rules": rules}));
    let whole = role(
        "$NS",
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part-of": "$NS"}}]}, "rules": []}),
    );
    world.deploy(&[&webhook.configuration, &part, &whole]);
    world.until_field("ClusterRole/$NS", "/rules", rules.clone());
    let mut webhooks = world.field(CONFIGURATION, "/webhooks");
    webhooks[0]["clientConfig"]["caBundle"] = "aW5qZWN0ZWQ=".into();
    world.patch_as("ca-injector", CONFIGURATION, json!({"webhooks": webhooks}));

    world.reconcile("app");
    let changed = |manifest| annotated(manifest, "changed", "yes");
    world.deploy(&[&changed(&webhook.configuration), &part, &changed(&whole)]);
    assert_eq!(world.field(CONFIGURATION, "/webhooks"), webhooks);
    assert_eq!(world.field("ClusterRole/$NS", "/rules"), rules);
    assert_eq!(world.events("DriftRepaired"), [""; 0]);
}

#[test]
fn a_rival_controller_is_named_and_backed_away_from() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    until("trel to back off", || {
        world.patch_as("rival", "ConfigMap/a", json!({"data": {"key": "theirs"}}));
        require!(!world.events("DriftContested").is_empty(), "it has not")
    });
    world.until_event("DriftContested", &["ConfigMap $NS/a: data.key changed by rival"]);
    // Once the rival rests, the next attempt holds.
    world.until_field("ConfigMap/a", "/data/key", "1");
    world.until_condition("app", "Drifted", "InSync", &[]);
}

#[test]
fn a_webhook_that_changes_every_write_causes_no_endless_applies() {
    let (world, count) = (World::new(), AtomicUsize::new(0));
    let _webhook = Webhook::install(&world, move |_| {
        let stamp = count.fetch_add(1, Ordering::SeqCst).to_string();
        Answer::Patch(
            json!([{"op": "add", "path": "/data/stamp", "value": stamp}, {"op": "add", "path": "/data/key", "value": stamp}]),
        )
    });
    world.deploy(&[&config("a", "rendered")]);
    assert_ne!(world.field("ConfigMap/a", "/data/key"), "rendered");
    world.patch_as("another-controller", "ConfigMap/a", json!({"metadata": {"labels": {"seen": "yes"}}}));
    world.reconcile("app");
    world.reconcile("app");
    assert_eq!(world.writes(Mark::default()), ["patch configmaps/a"]);
}

fn metrics(port: u16) -> String {
    replica::ask(port, "GET /metrics", "").unwrap().1
}

#[test]
fn drift_can_be_only_reported_or_not_looked_at() {
    let port = free_port().unwrap();
    let world = World::with_arguments(&[&format!("--metrics-address=127.0.0.1:{port}")]);
    let deploy =
        |mode| world.release_with("app", &[&config("a", "1"), &config("b", "1")], json!({"drift": {"mode": mode}}));
    deploy("Report");
    world.until_ready("app");
    let mark = world.mark();
    world.edit("ConfigMap/a", json!({"data": {"key": "edited"}}));
    world.delete("ConfigMap/b");
    let words = ["ConfigMap $NS/a: data.key changed by kubectl-edit", "ConfigMap $NS/b: deleted"];
    assert_eq!(world.until_condition("app", "Drifted", "DriftDetected", &words)["status"], "True");
    world.until_event("DriftDetected", &words[..1]);
    let gauge = world.text(r#"trel_drifted_objects{shard="default",release_namespace="$NS",release="app"}"#);
    assert_has(
        &metrics(port),
        &[&format!("{gauge} 2"), r#"trel_drift_total{shard="default",reason="DriftDetected"} 2"#],
    );

    // Undone by hand and done again, the edit leaves the same field managers each time.
    world.edit("ConfigMap/a", json!({"data": {"key": "1"}}));
    until("the drift to end", || require!(metrics(port).contains(&format!("{gauge} 1")), "it has not"));
    world.edit("ConfigMap/a", json!({"data": {"key": "again"}}));
    world.until_condition("app", "Drifted", "DriftDetected", &words);

    deploy("Disabled");
    assert_eq!(world.until_condition("app", "Drifted", "NotChecked", &[])["status"], "False");
    world.reconcile("app");
    assert_eq!(world.writes(mark), [""; 0]);

    deploy("Correct");
    world.until_ready("app");
    assert_eq!([world.field("ConfigMap/a", "/data/key"), world.field("ConfigMap/b", "/data/key")], ["1", "1"]);
    assert!(!metrics(port).contains(&gauge));
}

#[test]
fn ignore_rules_govern_both_detection_and_the_apply() {
    let world = World::new();
    let rule = json!({"target": {"kind": "ConfigMap", "name": "a"}, "paths": ["data.key", "data.extra"]});
    let a = |value, other| with(&config("a", value), json!({"data": {"other": other}}));
    world.deploy_with(&[&a("1", "1"), &config("b", "1")], json!({"drift": {"ignore": [rule]}}));
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "1");

    world.edit("ConfigMap/a", json!({"data": {"key": "edited", "extra": "added", "other": "edited"}}));
    world.edit("ConfigMap/b", json!({"data": {"key": "edited"}}));
    world.until_field("ConfigMap/a", "/data", json!({"key": "edited", "extra": "added", "other": "1"}));
    world.until_field("ConfigMap/b", "/data/key", "1");
    world.deploy_with(&[&a("2", "2"), &config("b", "1")], json!({"drift": {"ignore": [rule]}}));
    assert_eq!(world.field("ConfigMap/a", "/data"), json!({"key": "edited", "extra": "added", "other": "2"}));

    world.release_with("app", &[&a("2", "2"), &config("b", "1")], json!({"drift": {"ignore": [{"paths": ["data["]}]}}));
    world.until_blocked("app", "InvalidSpec", &["spec.drift.ignore", "data["]);
    world.deploy(&[&a("2", "2"), &config("b", "1")]);
    assert_eq!(world.field("ConfigMap/a", "/data"), json!({"key": "2", "other": "2"}));
}

#[test]
fn a_pause_expires_by_itself() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    let pause = |duration| {
        let until = humantime::format_rfc3339_millis(SystemTime::now() + duration).to_string();
        world.annotate("TemplateRelease/app", "trel.dev/pause-drift-until", &until);
    };
    pause(Duration::from_secs(3600));
    world.until_condition("app", "Drifted", "InSync", &["paused until"]);
    world.edit("ConfigMap/a", json!({"data": {"key": "hotfix"}}));
    world.until_condition("app", "Drifted", "DriftDetected", &["paused until", "data.key"]);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "hotfix");
    pause(Duration::from_secs(2));
    world.until_field("ConfigMap/a", "/data/key", "1");
}

#[test]
fn a_kind_has_one_watch_for_all_releases_and_none_when_no_release_needs_it() {
    let world = World::new();
    let open_watches = || {
        let watches =
            world.requests(Mark::default()).into_iter().filter(|one| one.verb == "watch" && one.target == "services/");
        let (ended, started): (Vec<_>, Vec<_>) = watches.partition(|watch| watch.is_finished);
        assert!(started.iter().all(|watch| watch.uri.contains("labelSelector=trel.dev%2Fmanaged")), "{started:?}");
        (started.len(), started.len() - ended.len())
    };
    for name in ["one", "two"] {
        world.release(name, &[&service(name, 80), &config(name, "1")]);
        world.until_ready(name);
    }
    world.release("one", &[&config("one", "1")]);
    world.until_ready("one");
    world.delete("Service/two");
    world.until_exists("Service/two");
    assert_eq!(open_watches(), (1, 1));
    world.release("two", &[&config("two", "1")]);
    until("the watch to end", || require!(open_watches() == (1, 0), "it is open"));
}
