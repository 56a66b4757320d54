//! Objects with Helm's hook annotations.

use crate::support::audit::Mark;
use crate::support::*;

#[test]
fn hooks_run_in_their_phase_and_weight_once_per_change_and_never_on_drift() {
    let mut world = World::new();
    let hooks = [
        hook(&job("migrate", "migrate:1"), "pre-install,pre-upgrade", 5, None),
        hook(&config("settings", "1"), "pre-install,pre-upgrade", -5, Some("hook-succeeded")),
        hook(&job("seed", "seed:1"), "post-install", 0, None),
        hook(&job("notify", "notify:1"), "post-upgrade", 0, Some("before-hook-creation,hook-succeeded")),
        hook(&job("goodbye", "goodbye:1"), "pre-delete", 0, None),
    ]
    .join("\n---\n");
    world.deploy(&[&hooks, &config("a", "1")]);
    assert_eq!(world.applies(Mark::default()), ["configmaps/settings", "jobs/migrate", "configmaps/a", "jobs/seed"]);
    assert_eq!(world.names("ConfigMap"), ["a"]);

    let (mark, first_run) = (world.mark(), world.uid("Job/migrate"));
    world.deploy(&[&hooks, &config("a", "2")]);
    assert_eq!(world.applies(mark), ["configmaps/settings", "jobs/migrate", "configmaps/a", "jobs/notify"]);
    assert_ne!(world.uid("Job/migrate"), first_run);
    assert_eq!(world.names("Job"), ["migrate", "seed"]);

    let mark = world.mark();
    world.kill_operator();
    world.delete("Job/migrate");
    world.delete("ConfigMap/a");
    world.start_operator();
    world.until_exists("ConfigMap/a");
    world.reconcile("app");
    assert_eq!(world.applies(mark), ["configmaps/a"]);
}

#[test]
fn a_running_hook_holds_the_change_back_and_survives_a_restart() {
    let mut world = World::new();
    world.release("app", &[&hook(&job("migrate", "slow"), "pre-install", 0, None), &config("a", "1")]);
    world.until_blocked("app", "Progressing", &["Job $NS/migrate"]);
    let uid = world.uid("Job/migrate");
    world.restart_operator();
    world.reconcile("app");
    assert!(!world.exists("ConfigMap/a"));
    world.release_pods("migrate");
    world.until_ready("app");
    assert_eq!(world.uid("Job/migrate"), uid);
}

#[test]
fn a_failed_hook_stops_the_change_and_runs_again_only_when_asked() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    let mark = world.mark();
    world
        .release("app", &[&hook(&job("migrate", "failing"), "pre-upgrade", 0, Some("hook-failed")), &config("a", "2")]);
    world.until_blocked("app", "HealthCheckFailed", &["Job $NS/migrate: BackoffLimitExceeded"]);
    world.until_gone("Job/migrate");
    world.edit("ConfigMap/a", json!({"data": {"key": "edited"}}));
    world.until_field("ConfigMap/a", "/data/key", "1");
    let runs = || world.applies(mark).iter().filter(|write| *write == "jobs/migrate").count();
    assert_eq!(runs(), 1);

    world.reconcile("app");
    world.until_blocked("app", "HealthCheckFailed", &[]);
    assert_eq!(runs(), 2);
}

#[test]
fn hooks_of_one_weight_run_one_at_a_time_and_stop_at_a_failure() {
    let world = World::new();
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "a-unbound"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let hooks = [
        hook(&job("d-migrate", "migrate:1"), "Pre-Install", 0, None),
        hook(&job("c-backup", "failing"), "pre-install,test", 0, None),
        hook(&config("b-scratch", "1"), "pre-install", 0, Some("hook-succeeded")),
        hook(&claim.to_string(), "pre-install", 0, None),
    ];
    world.release_spec("app", json!({"sources": [chart(&[("hooks.yaml", &hooks.join("\n---\n"))])]}));
    world.until_blocked("app", "HealthCheckFailed", &["Job $NS/c-backup"]);
    let expected = ["persistentvolumeclaims/a-unbound", "configmaps/b-scratch", "jobs/c-backup"];
    assert_eq!(world.applies(Mark::default()), expected);
    world.until_gone("ConfigMap/b-scratch");
}

#[test]
fn a_hook_can_share_its_name_or_have_none() {
    let world = World::new();
    let unnamed = with(&job("x", "notify:1"), json!({"metadata": {"name": null, "generateName": "notify-"}}));
    let shared = [
        hook(&job("migrate", "seed:1"), "post-install", 0, None),
        hook(&job("migrate", "migrate:1"), "pre-upgrade", 0, None),
        hook(&config("settings", "early"), "pre-install,pre-upgrade", 0, Some("hook-succeeded")),
        config("settings", "lasting"),
        hook(&unnamed, "post-install,post-upgrade", 1, None),
    ]
    .join("\n---\n");
    let notifiers = || world.names("Job").into_iter().filter(|name| name.starts_with("notify-")).collect::<Vec<_>>();
    world.deploy(&[&shared, &config("a", "1")]);
    assert_eq!(world.field("Job/migrate", IMAGE), "seed:1");
    let (settings, first) = (world.uid("ConfigMap/settings"), notifiers());

    world.deploy(&[&shared, &config("a", "2")]);
    assert_eq!(world.field("Job/migrate", IMAGE), "migrate:1");
    assert_eq!(world.applies(Mark::default()).iter().filter(|it| *it == "configmaps/settings").count(), 4);
    assert_eq!(world.uid("ConfigMap/settings"), settings);
    assert_eq!(world.field("ConfigMap/settings", "/data/key"), "lasting");
    assert!(first.len() == 1 && notifiers().len() == 1 && notifiers() != first, "{first:?} {:?}", notifiers());
    world.delete("ConfigMap/settings");
    world.until_field("ConfigMap/settings", "/data/key", "lasting");
}

#[test]
fn definitions_and_namespaces_come_before_hooks() {
    let world = World::new();
    let elsewhere = with(&config("early", "1"), json!({"metadata": {"namespace": "$NS-new"}}));
    let hooks = [hook(&widget("first"), "pre-install", -9, None), hook(&elsewhere, "pre-install", -9, None)];
    world.deploy(&[&hooks[0], &hooks[1], &widget_definition(&["v1"]), &namespace("$NS-new")]);
    assert!(world.exists("Widget/first") && world.exists("ConfigMap/$NS-new/early"));
}

#[test]
fn what_a_running_hook_does_is_no_drift_and_what_it_fills_in_stays() {
    let mut world = World::new();
    let objects = [deployment("web", "web:1"), config("gone", "1"), secret("certs", json!({"blank": "", "own": "1"}))];
    let objects = objects.join("\n---\n");
    world.deploy(&[&objects, &config("a", "1")]);
    world.release("app", &[&objects, &config("a", "2"), &hook(&job("migrate", "slow"), "pre-upgrade", 0, None)]);
    world.until_blocked("app", "Progressing", &["Job $NS/migrate"]);
    world.edit("Deployment/web", json!({"spec": {"replicas": 0}}));
    world.delete("ConfigMap/gone");
    world.edit("Secret/certs", json!({"stringData": {"blank": "filled", "added": "new", "own": "2"}}));
    world.restart_operator();
    world.reconcile("app");
    assert_eq!(world.field("Deployment/web", "/spec/replicas"), 0);
    assert!(!world.exists("ConfigMap/gone"));

    world.release_pods("migrate");
    world.until_ready("app");
    assert_eq!(world.field("Deployment/web", "/spec/replicas"), 1);
    assert!(world.exists("ConfigMap/gone"));
    let kept = json!({"added": "bmV3", "blank": "ZmlsbGVk", "own": "MQ=="});
    assert_eq!(world.field("Secret/certs", "/data"), kept);
    world.edit("Secret/certs", json!({"stringData": {"later": "by hand"}}));
    world.until_field("Secret/certs", "/data", kept);
}

#[test]
fn a_lasting_hook_that_a_workload_reads_is_repaired() {
    let world = World::new();
    let objects = [
        hook(&secret("each", json!({"key": "1"})), "pre-install,pre-upgrade", 0, None),
        hook(&secret("once", json!({"key": "1"})), "pre-install", 0, None),
        reading(&deployment("web", "web:1"), &["each", "once"]),
    ]
    .join("\n---\n");
    world.deploy(&[&objects, &config("a", "1")]);
    world.edit("Secret/once", json!({"stringData": {"key": "2"}}));
    world.edit("Secret/each", json!({"stringData": {"key": "2"}}));
    world.until_field("Secret/each", "/data/key", "MQ==");
    world.deploy(&[&objects, &config("a", "2")]);
    assert_eq!(world.field("Secret/once", "/data/key"), "Mg==", "no upgrade touches what only an install makes");
    for name in ["Secret/each", "Secret/once"] {
        world.delete(name);
        world.until_field(name, "/data/key", "MQ==");
    }
}

#[test]
fn a_rollback_runs_the_rollback_hooks_of_the_revision_that_it_returns_to() {
    let world = World::new();
    let undo = hook(&job("undo", "undo:{{ .Values.word }}"), "pre-rollback", 0, None);
    let source = chart(&[("undo.yaml", &undo), ("web.yaml", &deployment("web", "{{ .Values.word }}"))]);
    let spec = |word| json!({"sources": [source], "values": {"word": word}, "onFailure": "Rollback", "health": {"timeout": "8s"}});
    world.release_spec("app", spec("good"));
    world.until_ready("app");
    assert!(!world.exists("Job/undo"));
    world.release_spec("app", spec("failing"));
    world.until_blocked("app", "RolledBack", &[]);
    assert_eq!(world.field("Job/undo", IMAGE), "undo:good");
}

#[test]
fn a_secret_that_only_the_install_renders_as_a_hook_outlasts_upgrades_and_the_release() {
    let world = World::new();
    let hooks = [
        hook(&secret("once", json!({"key": "1"})), "pre-install", 0, None),
        hook(&job("seed", "seed:1"), "pre-install", 0, None),
    ];
    let install = format!("{{{{ if .Release.IsInstall }}}}\n{}\n{{{{ end }}}}", hooks.join("\n---\n"));
    let source = chart(&[("install.yaml", &install), ("a.yaml", &config("a", "{{ .Values.word }}"))]);
    for word in ["one", "two"] {
        world.release_spec("app", json!({"sources": [source], "values": {"word": word}}));
        world.until_ready("app");
    }
    assert!(world.exists("Secret/once") && !world.exists("Job/seed"));
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    assert!(world.exists("Secret/once"));
}
