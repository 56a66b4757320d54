//! Argo CD's hooks and sync waves, with `spec.argoHooks`.

use crate::support::audit::Mark;
use crate::support::*;

fn argo(manifest: &str, hook: Option<&str>, wave: i32) -> String {
    let annotations = json!({"argocd.argoproj.io/hook": hook, "argocd.argoproj.io/sync-wave": wave.to_string()});
    with(manifest, json!({"metadata": {"annotations": annotations}}))
}

#[test]
fn hooks_and_objects_go_by_phase_and_wave() {
    let world = World::new();
    let migrate = argo(&job("migrate", "migrate:1"), Some("Sync"), 1);
    let objects = [
        argo(&job("smoke", "smoke:1"), Some("PostSync"), -5),
        argo(&config("app", "1"), None, 2),
        annotated(&migrate, "argocd.argoproj.io/hook-delete-policy", "HookSucceeded"),
        argo(&config("db", "1"), None, -1),
        argo(&job("backup", "backup:1"), Some("PreSync"), 9),
        argo(&job("alarm", "alarm:1"), Some("SyncFail"), 0),
    ];
    world.deploy_with(&[&objects.join("\n---\n")], json!({"argoHooks": true}));
    let expected = ["jobs/backup", "configmaps/db", "jobs/migrate", "configmaps/app", "jobs/smoke"];
    assert_eq!(world.applies(Mark::default()), expected);
    assert_eq!(world.names("Job"), ["backup", "smoke"]);
    assert_eq!(world.events("RenderWarning"), [""; 0]);
}

#[test]
fn a_sync_fail_hook_runs_once_and_before_the_rollback() {
    let world = World::new();
    let spec = json!({"argoHooks": true, "onFailure": "Rollback"});
    let alarm = argo(&job("alarm", "slow"), Some("SyncFail"), 0);
    world.deploy_with(&[&alarm, &config("a", "1")], spec.clone());
    let smoke = argo(&job("smoke", "failing"), Some("PostSync"), 0);
    world.release_with("app", &[&alarm, &config("a", "2"), &smoke], spec);
    let run = world.until_exists("Job/alarm")["metadata"]["uid"].clone();
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "2");
    world.release_pods("alarm");
    world.until_blocked("app", "RolledBack", &[]);
    assert_eq!([world.field("ConfigMap/a", "/data/key"), world.uid("Job/alarm")], ["1".into(), run]);
}
