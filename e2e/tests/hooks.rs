//! Objects with Helm's hook annotations.

use crate::support::audit::Mark;
use crate::support::*;

fn hook(manifest: &str, events: &str, weight: i32, policy: Option<&str>) -> String {
    let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string(), "helm.sh/hook-delete-policy": policy});
    with(manifest, json!({"metadata": {"annotations": annotations}}))
}

/// The writes that create or change something.
fn applies(world: &World, since: Mark) -> Vec<String> {
    world.writes(since).iter().filter_map(|write| Some(write.strip_prefix("patch ")?.to_owned())).collect()
}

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
    assert_eq!(applies(&world, Mark::default()), ["configmaps/settings", "jobs/migrate", "configmaps/a", "jobs/seed"]);
    assert_eq!(world.names("ConfigMap"), ["a"]);
    world.until_event("RenderWarning", &["Job $NS/goodbye", "not run"]);

    let (mark, first_run) = (world.mark(), world.uid("Job/migrate"));
    world.deploy(&[&hooks, &config("a", "2")]);
    assert_eq!(applies(&world, mark), ["configmaps/settings", "jobs/migrate", "configmaps/a", "jobs/notify"]);
    assert_ne!(world.uid("Job/migrate"), first_run);
    assert_eq!(world.names("Job"), ["migrate", "seed"]);

    let mark = world.mark();
    world.kill_operator();
    world.delete("Job/migrate");
    world.delete("ConfigMap/a");
    world.start_operator();
    world.until_exists("ConfigMap/a");
    world.reconcile("app");
    assert_eq!(applies(&world, mark), ["configmaps/a"]);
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
    let runs = || applies(&world, mark).iter().filter(|write| *write == "jobs/migrate").count();
    assert_eq!(runs(), 1);

    world.reconcile("app");
    world.until_blocked("app", "HealthCheckFailed", &[]);
    assert_eq!(runs(), 2);
}
