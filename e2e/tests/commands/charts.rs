//! The commands see a chart as the operator does.

use super::*;

fn looking_up(world: &World, spec: Value) -> Value {
    let found = "{{ dig `data` `key` `` (lookup `v1` `Secret` .Release.Namespace `outside`) | b64dec }}";
    let templates = [
        ("found.yaml", &*config("found", &format!("{found} {{{{ .Values.word }}}} {{{{ .Release.Revision }}}}"))),
        ("db.yaml", &secret("db", json!({"password": "{{ randAlphaNum 20 }}"}))),
    ];
    let mut all = json!({"sources": [chart(&templates)]});
    json_patch::merge(&mut all, &spec);
    world.release_object("app", all)
}

#[test]
fn a_diff_shows_the_next_revision_only_if_there_would_be_one_and_hides_what_was_looked_up() {
    let world = World::new();
    let user = User::tenant(&world);
    world.apply(&secret("outside", json!({"key": "rose-petal"})));
    world.try_apply(&looking_up(&world, json!({}))).unwrap();
    world.until_ready("app");
    user.given(&looking_up(&world, json!({})), "diff -", 0);
    let shown = user.given(&looking_up(&world, json!({"values": {"word": "new"}})), "diff -", 1);
    assert_has(&shown, &["new 2"]);
    assert_lacks(&shown, &["rose-petal", "Secret $NS/db"]);
}

#[test]
fn rbac_grants_what_a_chart_looks_up() {
    let world = World::new();
    world.apply(&secret("outside", json!({"key": "rose-petal"})));
    let file = looking_up(&world, json!({"serviceAccountName": "least"}));
    world.apply(&User::tenant(&world).given(&file, "rbac - --live --by-name", 0));
    let reading = json!({"namespace": world.namespace, "verb": "get", "resource": "secrets", "name": "outside"});
    world.until_allowed(&world.text("$NS:least"), reading, true);
    world.try_apply(&file).unwrap();
    world.until_field("ConfigMap/found", "/data/key", "rose-petal default 1");
}

#[test]
fn test_hooks_run_on_request_and_leave_the_release_as_it_is() {
    let world = World::new();
    let user = User::tenant(&world);
    let hooks = [
        hook(&job("probe", "{{ .Values.word }}"), "test", 0, None),
        hook(&config("fixture", "1"), "test", -1, Some("hook-succeeded")),
    ];
    let source = chart(&[("a.yaml", &config("a", "1")), ("tests.yaml", &hooks.join("\n---\n"))]);
    let file = |word| world.release_object("app", json!({"sources": [source], "values": {"word": word}}));
    world.try_apply(&file("fine")).unwrap();
    world.until_ready("app");
    assert!(!world.exists("Job/probe"));
    assert_has(&user.trel("test --hooks app", 0), &["ok      ConfigMap $NS/fixture\nok      Job $NS/probe\n"]);
    world.until_gone("ConfigMap/fixture");
    user.given(&file("fine"), "diff -", 0);
    assert_lacks(&user.given(&file("fine"), "render -", 0), &["probe"]);

    world.try_apply(&file("failing")).unwrap();
    world.until_revision("app", 2);
    assert_has(&user.trel("test --hooks app", 1), &["FAILED  Job $NS/probe: BackoffLimitExceeded"]);
    world.until_revision("app", 2);
}
