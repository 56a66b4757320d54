//! What is deleted when it leaves the render, and what is not.

use crate::support::webhook::{Answer, Flag, Webhook};
use crate::support::*;

fn finalized(manifest: &str) -> String {
    with(manifest, json!({"metadata": {"finalizers": ["example.com/slow"]}}))
}

#[test]
fn an_empty_or_much_smaller_render_holds_the_prune_until_it_is_approved() {
    let world = World::new();
    world.deploy(&[&configs(14)]);
    world.release("app", &[&configs(2)]);
    world.until_blocked("app", "PruneHeld", &["from 14 objects to 2", "ConfigMap $NS/c13", "trel.dev/approve="]);
    // A further change does not make the loss look small.
    world.release("app", &[&configs(3)]);
    world.until_blocked("app", "PruneHeld", &["from 14 objects to 3"]);
    assert_eq!(world.names("ConfigMap").len(), 14);
    assert_eq!(world.approve("app")["deletes"].as_array().unwrap().len(), 11);
    world.until_ready("app");
    assert_eq!(world.names("ConfigMap"), ["c0", "c1", "c2"]);
    assert!(world.status("app")["plan"].is_null());

    // The annotation is still there, and approves nothing.
    world.release("app", &["# nothing"]);
    world.until_blocked("app", "PruneHeld", &["from 3 objects to 0"]);
    world.deploy(&[&configs(2)]);
    assert_eq!(world.names("ConfigMap"), ["c0", "c1"]);
}

#[test]
fn an_object_that_changes_its_version_or_group_is_kept() {
    let world = World::new();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = |version| {
        let spec = json!({"maxReplicas": 3, "scaleTargetRef": target});
        json!({"apiVersion": version, "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec})
            .to_string()
    };
    // Events are the one kind that two groups still serve.
    let event = |version, about: &str| {
        let event = json!({"apiVersion": version, "kind": "Event", "metadata": {"name": "a"}, "reason": "Test"});
        with(&event.to_string(), json!({about: {"kind": "Pod", "name": "a", "namespace": "$NS"}}))
    };
    world.deploy(&[&autoscaler("autoscaling/v1"), &event("v1", "involvedObject")]);
    let (uids, mark) = (|| [world.uid("HorizontalPodAutoscaler/a"), world.uid("Event/a")], world.mark());
    let before = uids();
    world.deploy(&[&autoscaler("autoscaling/v2"), &event("events.k8s.io/v1", "regarding")]);
    assert_eq!(uids(), before);
    assert!(world.writes(mark).iter().all(|write| write.starts_with("patch")), "{:?}", world.writes(mark));
}

#[test]
fn a_delete_carries_the_uid_of_the_object_that_was_judged() {
    let world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    let uid = world.uid("ConfigMap/b");
    let _webhook = Webhook::install(&world, move |request| {
        let is_blind = request["operation"] == "DELETE" && request["options"]["preconditions"]["uid"] != uid;
        if is_blind { Answer::Deny(403) } else { Answer::Allow }
    });
    world.deploy(&[&config("a", "1")]);
    assert_eq!(world.names("ConfigMap"), ["a"]);
}

#[test]
fn a_namesake_that_someone_else_made_is_not_pruned() {
    let mut world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    world.release("app", &[&config("a", "1"), &deployment("web", "slow")]);
    world.until_blocked("app", "Progressing", &["Deployment $NS/web"]);
    world.kill_operator();
    world.delete("ConfigMap/b");
    world.apply(&config("b", "theirs"));
    world.release_pods("web");
    world.start_operator();
    assert_has(&world.until_ready("app"), &["kept ConfigMap", "UID differs"]);
    assert_eq!(world.field("ConfigMap/b", "/data/key"), "theirs");
}

#[test]
fn an_object_moves_to_another_release_in_either_order() {
    let world = World::new();
    let (stays, first, second) = (config("stays", "1"), config("first", "1"), config("second", "1"));
    world.deploy(&[&stays, &first, &annotated(&second, "trel.dev/move-to", "new")]);
    let uids = || [world.uid("ConfigMap/first"), world.uid("ConfigMap/second")];
    let before = uids();

    // The new release takes it while the old one still renders it.
    let first_moved = annotated(&config("first", "2"), "trel.dev/move-to", "new");
    world.release("new", &[&first_moved]);
    world.until_ready("new");
    world.until_event("Moved", &["ConfigMap $NS/first", "$NS/new"]);
    world.reconcile("app");
    assert_eq!(world.field("ConfigMap/first", "/data/key"), "2");

    // The old release drops it before the new one renders it.
    assert_has(&world.deploy(&[&stays]), &["ConfigMap", "moving to the release"]);
    world.release("new", &[&first_moved, &second]);
    world.until_ready("new");
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    assert_eq!(uids(), before);

    world.delete("TemplateRelease/new");
    world.until_gone("TemplateRelease/new");
    assert_eq!(world.names("ConfigMap"), [""; 0]);
}

#[test]
fn a_second_release_that_renders_an_object_is_refused() {
    let world = World::new();
    world.deploy(&[&config("shared", "first"), &config("a", "1")]);
    world.release("second", &[&config("shared", "second"), &config("b", "1")]);
    world.until_blocked("second", "OwnedElsewhere", &["ConfigMap $NS/shared", "release $NS/app"]);
    assert_eq!(world.field("ConfigMap/shared", "/metadata/managedFields/0/manager"), world.text("trel/$NS/app"));
    world.delete("TemplateRelease/second");
    world.until_gone("TemplateRelease/second");
    assert_eq!(world.names("ConfigMap"), ["a", "shared"]);
    assert_eq!(world.field("ConfigMap/shared", "/data/key"), "first");
}

#[test]
fn only_one_of_several_releases_that_start_together_gets_an_object() {
    let mut world = World::new();
    world.kill_operator();
    let names = ["r0", "r1", "r2", "r3"];
    names.iter().for_each(|name| world.release(name, &[&config("shared", name)]));
    world.start_operator();
    let winner = world.until_exists("ConfigMap/shared")["data"]["key"].as_str().unwrap().to_owned();
    for loser in names.iter().filter(|name| **name != winner) {
        world.until_blocked(loser, "OwnedElsewhere", &[&format!("release $NS/{winner}")]);
    }
    world.until_ready(&winner);
}

#[test]
fn an_operator_that_is_killed_mid_apply_orphans_nothing() {
    let mut world = World::new();
    let (reached, killed) = (Flag::default(), Flag::default());
    let flags = (reached.clone(), killed.clone());
    let _webhook = Webhook::install(&world, move |request| {
        if request["name"] == "c5" && request["dryRun"] == false {
            flags.0.raise();
            flags.1.until_raised();
            return Answer::Deny(403);
        }
        Answer::Allow
    });
    world.release("app", &[&configs(6)]);
    reached.until_raised();
    (0..5).for_each(|number| drop(world.until_exists(&format!("ConfigMap/c{number}"))));
    world.kill_operator();
    killed.raise();

    world.release("app", &[&config("other", "1")]);
    world.start_operator();
    world.until_ready("app");
    assert_eq!(world.names("ConfigMap"), ["other"]);
}

#[test]
fn an_object_whose_delete_is_denied_stays_in_the_inventory() {
    let (mut world, relented) = (World::new(), Flag::default());
    let flag = relented.clone();
    let _webhook = Webhook::install(&world, move |request| {
        if request["operation"] == "DELETE" && !flag.is_raised() { Answer::Deny(403) } else { Answer::Allow }
    });
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    world.release("app", &[&config("a", "1")]);
    world.until_blocked("app", "PruneFailed", &["ConfigMap $NS/b", "the test says no"]);
    world.release("app", &[&config("a", "2")]);
    world.until_blocked("app", "PruneFailed", &["ConfigMap $NS/b"]);

    world.kill_operator();
    relented.raise();
    world.start_operator();
    world.until_ready("app");
    assert_eq!(world.names("ConfigMap"), ["a"]);
}

#[test]
fn objects_with_copies_of_its_labels_are_not_touched() {
    let world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    let metadata = world.field("ConfigMap/b", "/metadata");
    assert_eq!(metadata["labels"], json!({"trel.dev/managed": "true"}));
    world.apply(&with(&config("child", "1"), json!({"metadata": {"labels": metadata["labels"]}})));
    let child = world.get("ConfigMap/child");

    world.deploy(&[&config("a", "1")]);
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    assert_eq!(world.names("ConfigMap"), ["child"]);
    assert_eq!(world.get("ConfigMap/child"), child);
}

#[test]
fn what_holds_data_or_asks_to_be_kept_is_kept_unless_allowed() {
    const STORAGE: &str = "accessModes: [ReadWriteOnce]";
    let world = World::new();
    let volume = format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: $NS}}, spec: {{{STORAGE}, capacity: {{storage: 1Gi}}, hostPath: {{path: /data}}}}}}"
    );
    let claim = format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{{STORAGE}, resources: {{requests: {{storage: 1Gi}}}}}}}}"
    );
    let all = [
        ("Namespace/$NS-b", namespace("$NS-b")),
        (WIDGETS, widget_definition(&["v1"])),
        ("PersistentVolume/$NS", volume),
        ("PersistentVolumeClaim/data", claim),
        ("ConfigMap/ours", annotated(&config("ours", "1"), "trel.dev/prune", "keep")),
        ("ConfigMap/helms", annotated(&config("helms", "1"), "helm.sh/resource-policy", "keep")),
        ("ConfigMap/by-hand", config("by-hand", "1")),
    ];
    let (stays, allowed) = (config("stays", "1"), annotated(&namespace("$NS-c"), "trel.dev/prune", "allow"));
    let documents: Vec<&str> =
        all.iter().map(|(_, manifest)| manifest).chain([&stays, &allowed]).map(String::as_str).collect();
    let no_wait = json!({"health": {"wait": false}});
    world.release_with("app", &documents, no_wait.clone());
    world.until_condition("app", "Ready", "Applied", &[]);
    world.annotate("ConfigMap/by-hand", "trel.dev/prune", "keep");
    world.reconcile("app");

    world.release_with("app", &[&stays], no_wait);
    world.until_condition("app", "Ready", "Applied", &["kept Namespace $NS-b", "trel.dev/prune: allow"]);
    world.until_event("Kept", &["PersistentVolumeClaim $NS/data"]);
    assert!(!world.exists("Namespace/$NS-c"));
    for (object, _) in all {
        let metadata = world.field(object, "/metadata");
        assert!(
            metadata["deletionTimestamp"].is_null() && metadata["labels"]["trel.dev/managed"].is_null(),
            "{metadata}"
        );
    }
    // It is free for another release now.
    world.release("other", &[&config("ours", "2")]);
    world.until_ready("other");
}

#[test]
fn a_controller_outlives_its_resources_and_a_finalizer_is_never_stripped() {
    let world = World::new();
    let definition = annotated(&widget_definition(&["v1"]), "trel.dev/prune", "allow");
    world.deploy(&[
        &config("a", "1"),
        &definition,
        &deployment("controller", "controller:1"),
        &finalized(&widget("w")),
    ]);
    let mark = world.mark();
    world.release("app", &[&config("a", "1")]);
    world.until_blocked("app", "Pruning", &["Widget $NS/w", "example.com/slow"]);
    world.reconcile("app");
    assert_eq!(world.field("Widget/w", "/metadata/finalizers"), json!(["example.com/slow"]));
    assert!(world.exists("Deployment/controller"));

    world.patch_as("controller", "Widget/w", json!({"metadata": {"finalizers": null}}));
    world.until_ready("app");
    let last = world.text("delete customresourcedefinitions/widgets.$NS.example.com");
    assert_eq!(world.writes(mark), ["delete widgets/w", "delete deployments/controller", &last]);
}

#[test]
fn a_renamed_config_map_is_pruned_only_once_the_new_pods_are_healthy() {
    let world = World::new();
    let web =
        |image, name| with_container(&deployment("web", image), json!({"envFrom": [{"configMapRef": {"name": name}}]}));
    world.deploy(&[&config("old", "1"), &web("web:1", "old")]);
    world.release("app", &[&config("new", "1"), &web("slow", "new")]);
    world.until_blocked("app", "Progressing", &["Deployment $NS/web"]);
    world.reconcile("app");
    assert_eq!(world.names("ConfigMap"), ["new", "old"]);
    world.release_pods("web");
    world.until_ready("app");
    assert_eq!(world.names("ConfigMap"), ["new"]);
}

#[test]
fn a_clash_with_its_old_self_names_the_setting_that_prunes_first() {
    let world = World::new();
    let exposed = |name| {
        with(&service(name, 80), json!({"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30012}]}}))
    };
    world.deploy(&[&exposed("old")]);
    world.release("app", &[&exposed("new")]);
    world.until_blocked(
        "app",
        "Clash",
        &["Service $NS/new", "30012", "Service $NS/old", "spec.prune.order to BeforeApply"],
    );
    assert_eq!(world.names("Service"), ["old"]);
    world.deploy_with(&[&exposed("new")], json!({"prune": {"order": "BeforeApply"}}));
    assert_eq!(world.names("Service"), ["new"]);
}

#[test]
fn with_pruning_disabled_objects_stay_and_are_no_longer_managed() {
    let world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    assert_has(
        &world.deploy_with(&[&config("a", "1")], json!({"prune": {"enabled": false}})),
        &["pruning is disabled"],
    );
    world.deploy(&[&config("a", "2")]);
    assert_eq!(world.names("ConfigMap"), ["a", "b"]);
}
