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

    assert_eq!(world.approve("app"), plan);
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
