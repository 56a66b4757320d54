//! `approval: Manual`.

use crate::support::*;

fn manual() -> Value {
    json!({"approval": "Manual"})
}

#[test]
fn a_change_is_published_as_a_plan_and_waits_for_its_id() {
    let mut world = World::new();
    let secret = |password| {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"password": password}})
            .to_string()
    };
    let kept = annotated(&config("kept", "1"), "trel.dev/prune", "keep");
    world.deploy(&[&config("old", "1"), &kept, &secret("first"), &deployment("web", "web:1")]);
    let mark = world.mark();
    world.release_with("app", &[&config("new", "1"), &secret("second"), &deployment("web", "web:2")], manual());
    world.until_blocked(
        "app",
        "AwaitingApproval",
        &["1 to create, 2 to change, 1 to delete, 1 to restart", "trel.dev/approve="],
    );
    let plan = world.status("app")["plan"].clone();
    let lists = ["creates", "changes", "deletes", "restarts"].map(|list| plan[list].to_string());
    let expected = [
        json!(["ConfigMap $NS/new"]),
        json!([
            "Secret $NS/s: data.password: (masked) -> (masked)",
            r#"Deployment $NS/web: spec.template.spec.containers[name=main].image: "web:1" -> "web:2""#,
        ]),
        json!(["ConfigMap $NS/old"]),
        json!(["Deployment $NS/web"]),
    ];
    assert_eq!(lists, expected.map(|list| world.text(&list.to_string())));

    world.annotate("TemplateRelease/app", "trel.dev/approve", "some-other-plan");
    world.restart_operator();
    world.delete("ConfigMap/old");
    world.until_exists("ConfigMap/old");
    world.reconcile("app");
    assert_eq!(world.writes(mark), ["patch configmaps/old"]);

    let mut approved = world.approve("app");
    assert_eq!(approved["cause"], "the files of source app changed; someone asked for a reconcile");
    approved["cause"] = plan["cause"].clone();
    assert_eq!(approved, plan);
    world.until_ready("app");
    assert_eq!(
        (world.names("ConfigMap"), world.field("Deployment/web", IMAGE)),
        (vec!["kept".into(), "new".into()], "web:2".into())
    );
}

#[test]
fn an_approval_works_once_and_only_for_the_change_that_was_reviewed() {
    let world = World::new();
    let propose = |value| {
        world.release_with("app", &[&config("a", value)], manual());
        world.until_blocked("app", "AwaitingApproval", &[]);
        world.status("app")["plan"]["id"].as_str().unwrap().to_owned()
    };
    world.deploy(&[&config("a", "1")]);
    let (reviewed, swapped) = (propose("2"), propose("3"));
    assert_ne!(reviewed, swapped);
    world.approve("app");
    world.until_ready("app");

    // The same change again, with its old approval still on the release.
    world.deploy(&[&config("a", "1")]);
    assert_ne!(propose("3"), swapped);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "1");
}

#[test]
fn a_waiting_plan_follows_the_objects_and_its_old_id_deletes_nothing_more() {
    let world = World::new();
    let pause = |until| world.annotate("TemplateRelease/app", "trel.dev/pause-drift-until", until);
    world.deploy(&[&config("old", "1"), &config("a", "1")]);
    pause("2100-01-01T00:00:00Z");
    world.until_condition("app", "Drifted", "InSync", &["paused until"]);
    world.delete("ConfigMap/old");
    world.delete("ConfigMap/a");
    world.release_with("app", &[&config("a", "2")], manual());
    world.until_blocked("app", "AwaitingApproval", &["1 to create, 0 to change, 0 to delete"]);
    let reviewed = world.status("app")["plan"]["id"].as_str().unwrap().to_owned();

    pause("2000-01-01T00:00:00Z");
    world.until_blocked("app", "AwaitingApproval", &["0 to create, 1 to change, 1 to delete"]);
    world.annotate("TemplateRelease/app", "trel.dev/approve", &reviewed);
    world.reconcile("app");
    assert_eq!((world.exists("ConfigMap/old"), world.field("ConfigMap/a", "/data/key")), (true, "1".into()));

    world.approve("app");
    world.until_ready("app");
    assert_eq!(world.names("ConfigMap"), ["a"]);
}

#[test]
fn an_approval_does_not_cover_what_would_be_deleted_replaced_or_adopted_since() {
    let world = World::new();
    // Neither a controller's annotation nor a stranger's object has the plan made again before it is approved.
    let mark_old = |value: Value| {
        world.patch_as("controller", "ConfigMap/old", json!({"metadata": {"annotations": {"trel.dev/prune": value}}}));
    };
    let approve_in_vain = |list: &str, news| {
        let reviewed = world.approve("app");
        let status = until("another plan", || {
            let status = world.status("app");
            require!(status["plan"]["id"] != reviewed["id"], "it is the same").map(|()| status)
        });
        assert_eq!(status["revision"], 1);
        assert_has(&status["plan"][list].to_string(), &[news]);
    };
    let frozen = |value| annotated(&config("frozen", value), "trel.dev/recreate", "allow");
    world.deploy(&[&config("old", "1"), &frozen("1")]);
    mark_old("keep".into());
    world.release_with("app", &[&config("new", "1"), &frozen("2")], manual());
    world.until_blocked("app", "AwaitingApproval", &["1 to create, 1 to change, 0 to delete"]);

    mark_old(Value::Null);
    approve_in_vain("deletes", "/old");
    world.apply(&config("new", "other"));
    approve_in_vain("changes", "/new: adopted");
    world.patch_as("controller", "ConfigMap/frozen", json!({"immutable": true}));
    approve_in_vain("changes", "/frozen (deleted and created again)");

    world.approve("app");
    world.until_ready("app");
    assert_eq!(world.names("ConfigMap"), ["frozen", "new"]);
}

#[test]
fn a_strangers_namesake_is_listed_as_adopted_even_for_a_hook_or_an_object_that_was_deleted() {
    let world = World::new();
    let (spec, hook) =
        (json!({"drift": {"mode": "Report"}}), |value| annotated(&config("h", value), "helm.sh/hook", "pre-upgrade"));
    world.deploy_with(&[&config("a", "1")], spec.clone());
    world.delete("ConfigMap/a");
    world.release_with("app", &[&config("a", "2"), &hook("1")], json!({"approval": "Manual", "drift": spec["drift"]}));
    world.until_blocked("app", "AwaitingApproval", &["2 to create, 0 to change"]);

    for (stranger, line) in
        [(config("a", "other"), "/a: adopted"), (hook("other"), "/h (deleted and created again): adopted as a hook")]
    {
        let reviewed = world.status("app")["plan"]["id"].clone();
        world.apply(&stranger);
        world.reconcile("app");
        let plan = world.status("app")["plan"].clone();
        assert_has(&plan["changes"].to_string(), &[line]);
        assert_ne!(plan["id"], reviewed);
    }
}

#[test]
fn an_approved_revision_deletes_and_recreates_only_what_its_plan_listed() {
    let world = World::new();
    let late =
        |value| annotated(&annotated(&config("late", value), "trel.dev/wave", "1"), "trel.dev/recreate", "allow");
    world.deploy(&[&config("old", "1"), &late("1"), &deployment("web", "web:1")]);
    let (late, web) = (late("2"), deployment("web", "slow"));
    world.release_with("app", &[&late, &web], json!({"approval": "Manual", "prune": {"enabled": false}}));
    world.until_blocked("app", "AwaitingApproval", &["2 to change, 0 to delete"]);
    world.approve("app");
    world.until_blocked("app", "Progressing", &["Deployment $NS/web"]);

    world.release_with("app", &[&late, &web], manual());
    world.patch_as("controller", "ConfigMap/late", json!({"immutable": true}));
    let uid = world.uid("ConfigMap/late");
    world.release_pods("web");
    world.until_blocked("app", "ImmutableField", &["ConfigMap $NS/late", "the approved plan did not list"]);
    assert_eq!(world.uid("ConfigMap/late"), uid);

    world.delete("ConfigMap/late");
    assert_has(&world.until_ready("app"), &["/old: the approved plan did not list its deletion"]);
    assert!(world.exists("ConfigMap/old"));
}

#[test]
fn a_plan_that_is_approved_while_the_operator_is_down_is_carried_out() {
    let mut world = World::new();
    world.deploy(&[&config("old", "1"), &config("a", "1")]);
    world.release_with("app", &[&config("a", "2")], manual());
    world.until_blocked("app", "AwaitingApproval", &["1 to delete"]);
    world.kill_operator();
    world.approve("app");
    world.start_operator();
    world.until_ready("app");
    assert_eq!((world.names("ConfigMap"), world.field("ConfigMap/a", "/data/key")), (vec!["a".into()], "2".into()));
}

#[test]
fn a_plan_masks_every_value_once_a_secret_went_into_the_render() {
    const TEMPLATE: &str = "#@ load(\"@ytt:data\", \"data\")\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  url: #@ data.values.password";
    let world = World::new();
    let store = |password| {
        world
            .apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{key: {password}}}}}"))
    };
    let spec = |approval| json!({"approval": approval, "valuesFrom": [{"secret": {"name": "s", "key": "key"}, "toPath": "password"}]});
    store("first");
    world.deploy_with(&[TEMPLATE], spec("Automatic"));
    world.deploy_with(&[TEMPLATE], spec("Manual"));
    store("second");
    world.until_blocked("app", "AwaitingApproval", &[]);
    assert_eq!(
        world.status("app")["plan"]["changes"],
        json!([world.text("ConfigMap $NS/a: data.url: (masked) -> (masked)")])
    );
}
