//! The hooks around a release's deletion.

use crate::support::*;

fn install(world: &World, before: &str, mut spec: Value) {
    let objects = [
        config("a", "1"),
        hook(&config("left", "1"), "pre-install", 0, None),
        hook(&job("before", before), "pre-delete", 0, None),
        hook(&job("after", "after:1"), "post-delete", 0, None),
    ];
    spec["sources"] = json!([chart(&[("all.yaml", &objects.join("\n---\n"))])]);
    world.release_spec("app", spec);
    world.until_ready("app");
}

#[test]
fn delete_hooks_run_once_before_and_after_the_objects_go() {
    let mut world = World::new();
    install(&world, "slow", json!({}));
    let mark = world.mark();
    world.delete("TemplateRelease/app");
    world.until_blocked("app", "Deleting", &["Job $NS/before"]);
    world.restart_operator();
    assert!(world.exists("ConfigMap/a"));
    world.release_pods("before");
    world.until_gone("TemplateRelease/app");
    let writes = world.writes(mark);
    assert_eq!(writes[..3], ["patch jobs/before", "delete configmaps/a", "patch jobs/after"]);
    assert_eq!(writes.len(), 6, "{writes:?}");
    assert!(world.names("Job").is_empty() && !world.exists("ConfigMap/left"));
}

#[test]
fn a_failed_delete_hook_holds_the_deletion_until_it_is_skipped() {
    let world = World::new();
    install(&world, "failing", json!({}));
    world.delete("TemplateRelease/app");
    world.until_blocked("app", "DeleteHookFailed", &["Job $NS/before", "trel.dev/skip-delete-hooks=true"]);
    let first = world.uid("Job/before");
    world.annotate("TemplateRelease/app", "trel.dev/reconcile", "again");
    until("another run", || {
        require!(world.get("Job/before").is_some_and(|job| job["metadata"]["uid"] != first), "none")
    });
    assert!(world.exists("ConfigMap/a"));

    let mark = world.mark();
    world.annotate("TemplateRelease/app", "trel.dev/skip-delete-hooks", "true");
    world.until_gone("TemplateRelease/app");
    assert!(!world.exists("ConfigMap/a") && world.applies(mark).is_empty());
}

#[test]
fn no_delete_hook_runs_while_the_objects_go_on() {
    let world = World::new();
    install(&world, "wipe:1", json!({"deletionPolicy": "Orphan"}));
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");

    install(&world, "wipe:1", json!({}));
    world.kubectl("delete templaterelease app --cascade=orphan");

    install(&world, "wipe:1", json!({}));
    world.release("heir", &[&annotated(&config("a", "1"), "trel.dev/move-to", "heir")]);
    world.until_event("Moved", &["ConfigMap $NS/a"]);
    world.delete("TemplateRelease/app");
    world.until_event("HooksSkipped", &["ConfigMap $NS/a"]);
    world.until_gone("TemplateRelease/app");
    assert!(!world.applies(Default::default()).iter().any(|write| write.starts_with("jobs/")));
}

#[test]
fn a_namespace_that_is_being_deleted_does_not_wait_for_hooks() {
    let world = World::new();
    world.apply(&namespace("$NS-apps"));
    install(&world, "wipe:1", json!({"targetNamespace": "$NS-apps"}));
    world.delete("Namespace/$NS-apps");
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    world.until_event("HooksSkipped", &["namespace"]);
}

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/recordings/08daa9c-hooks.jsonl");
const RECORDED_NAMESPACE: &str = "hooks";

#[test]
#[ignore = "makes a recording: see CONTRIBUTING.md"]
fn record() {
    let mut world = World::named(RECORDED_NAMESPACE);
    world.program = std::env::var_os("TREL_RECORD_PROGRAM").expect("TREL_RECORD_PROGRAM").into();
    world.start_operator();
    let wipe = |name| hook(&job(name, "wipe:1"), "pre-delete", 0, None);
    world.release("plain", &[&config("plain", "1"), &wipe("wipe-plain")]);
    let once = hook(&secret("once", json!({"key": "1"})), "pre-install", 0, None);
    let templates = [
        ("a.yaml", &*config("chart", "{{ .Values.word }} {{ .Release.IsUpgrade }}")),
        ("once.yaml", &format!("{{{{ if .Release.IsInstall }}}}\n{once}\n{{{{ end }}}}")),
        ("wipe.yaml", &wipe("wipe-chart")),
    ];
    world.release_spec("chart", json!({"sources": [chart(&templates)]}));
    for name in ["plain", "chart"] {
        world.until_ready(name);
    }
    world.kill_operator();
    std::fs::write(RECORDING, world.record()).unwrap();
}

#[test]
fn the_delete_hooks_of_what_the_first_release_stored_run_only_after_a_new_revision() {
    let mut world = World::named(RECORDED_NAMESPACE);
    world.replay(&std::fs::read_to_string(RECORDING).unwrap());
    world.start_operator();
    for name in ["plain", "chart"] {
        world.reconcile(name);
        world.until_revision(name, 1);
    }
    world.delete("TemplateRelease/plain");
    world.until_gone("TemplateRelease/plain");
    assert_eq!(world.writes(Default::default()), ["delete configmaps/plain"]);

    world.edit("TemplateRelease/chart", json!({"spec": {"values": {"word": "new"}}}));
    world.until_revision("chart", 2);
    assert_eq!(world.field("ConfigMap/chart", "/data/key"), "new true");
    assert!(world.exists("Secret/once"));
    world.delete("TemplateRelease/chart");
    world.until_gone("TemplateRelease/chart");
    assert_eq!(world.applies(Default::default()), ["configmaps/chart", "jobs/wipe-chart"]);
}
