//! What a set does when a revision fails.

use super::*;

#[test]
fn while_halted_drift_and_new_namespaces_get_the_last_good_revision() {
    let mut world = World::with_tenants();
    world.share("word: one");
    world.set_with(json!({}));
    world.until_rolled_out(1, 2);
    world.share("word: [not, text]");
    let status = world.until_set("Halted", &["revision 2 failed in wave 1 (canary)", "$NS-a: "]);
    assert_eq!(
        (&status["goodRevision"], &status["failed"], &status["waves"][0]["state"]),
        (&json!(1), &json!(1), &json!("Halted"))
    );
    assert_eq!(
        status["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Stalled").unwrap()["status"],
        "True"
    );

    world.restart_operator();
    world.edit("ConfigMap/$NS-b/out", json!({"data": {"key": "by hand"}}));
    world.until_word("b", "one");
    world.tenant("c", json!({}));
    world.until_word("c", "one");
    world.until_set("Halted", &[]);

    world.share("word: three");
    world.until_rolled_out(3, 3);
    assert_eq!(world.field(SET, "/status/failures"), Value::Null);
}

#[test]
fn a_failure_during_the_soak_halts_until_a_person_asks_for_another_try() {
    let world = World::with_tenants();
    let spec = |soak: &str| {
        let waves = json!([{"selector": stage("canary"), "soak": soak}]);
        json!({"template": {"spec": {"health": {"timeout": "30s"}}}, "rollout": {"waves": waves}})
    };
    world.share("{word: one, image: web:1}");
    world.set_with(spec("0s"));
    world.until_rolled_out(1, 2);
    world.set_with(spec("1h"));
    world.until_rolled_out(1, 2);
    world.share("{word: two, image: web:slow}");
    world.start_pod("a");
    world.until_set("Soaking", &[]);

    world.kubectl("delete pods --all --namespace=$NS-a --wait=false");
    world.until_set("Halted", &["$NS-a: Unhealthy"]);
    world.start_pod("a");
    world.until_ready("base.$NS-a");
    world.set_with(spec("0s"));
    world.until_set("Halted", &[]);
    assert_eq!(world.word("b"), "one");

    world.annotate(SET, "trel.dev/reconcile", "again");
    world.start_pod("b");
    world.until_rolled_out(2, 2);
}

#[test]
fn a_canary_that_broke_while_the_operator_was_down_does_not_pass_its_soak() {
    let mut world = World::with_tenants();
    let soak = |time: &str| json!({"rollout": {"waves": [{"selector": stage("canary"), "soak": time}]}});
    world.share("word: one");
    world.set_with(soak("0s"));
    world.until_rolled_out(1, 2);
    world.set_with(soak("1h"));
    world.until_rolled_out(1, 2);
    world.share("{word: two, image: web:slow}");
    world.start_pod("a");
    world.until_set("Soaking", &[]);

    world.kill_operator();
    world.kubectl("delete pods --all --namespace=$NS-a --wait=false");
    world.until_field("Deployment/$NS-a/web", "/status/availableReplicas", Value::Null);
    world.set_with(soak("0s"));
    let pin = world.field(&child("b"), "/spec/pin");
    world.start_operator();
    world.until_set("Progressing", &["Deployment $NS-a/web"]);
    assert_eq!((world.field(&child("b"), "/spec/pin"), world.field(SET, "/status/wave")), (pin, json!("1/2")));
}

#[test]
fn a_rollback_returns_earlier_waves_too_and_a_lasting_error_is_a_failure() {
    let world = World::with_tenants();
    world.share("word: one");
    let overrides = json!({"configMap": {"name": "own", "key": "absent"}, "paths": ["word"]});
    world.set_with(json!({"rollout": {"onFailure": "Rollback"}}));
    world.until_rolled_out(1, 2);

    world.apply(&with(&config("own", "word: mine"), json!({"metadata": {"namespace": "$NS-b"}})));
    let template = json!({"spec": {"health": {"timeout": "10s"}, "values": {"word": "two"}}});
    world.set_with(json!({"rollout": {"onFailure": "Rollback"}, "overrides": overrides, "template": template}));
    world.until_word("a", "two");
    world.until_set("RolledBack", &["failed in wave 2", "$NS-b: ValuesFailed", "has no key `absent`"]);
    assert_eq!((world.word("a"), world.word("b")), (json!("one"), json!("one")));

    world.delete("ConfigMap/$NS-b/own");
    world.annotate(SET, "trel.dev/reconcile", "again");
    world.until_rolled_out(2, 2);
    assert_eq!(world.word("b"), "two");
}

#[test]
fn inputs_that_are_put_back_need_no_waves_and_lost_state_changes_nothing() {
    let mut world = World::with_tenants();
    world.gated_set(json!({}));
    world.share("word: two");
    world.until_set("AwaitingApproval", &[]);
    world.share("word: one");
    world.until_rolled_out(3, 2);
    assert_eq!(world.word("a"), "one");
    let stored = |world: &World| {
        let mut all = world.get("Secret/$NS-operator/").unwrap();
        let mut all: Vec<Value> = serde_json::from_value(all["items"].take()).unwrap();
        all.retain(|secret| secret["metadata"]["annotations"]["trel.dev/release"] == world.text("$NS/sets/base"));
        all
    };
    until("the head and one snapshot to be left", || require!(stored(&world).len() == 2, "there are more"));

    world.kill_operator();
    stored(&world)
        .iter()
        .for_each(|it| world.delete(&format!("Secret/$NS-operator/{}", it["metadata"]["name"].as_str().unwrap())));
    let mark = world.mark();
    world.start_operator();
    world.until_rolled_out(4, 2);
    world.until_event("StateLost", &[]);
    assert_eq!(world.writes(mark), [""; 0]);
}

#[test]
fn a_person_can_roll_back_a_rollout_and_try_it_again() {
    let world = World::with_tenants();
    world.gated_set(json!({}));
    world.share("word: two");
    for attempt in ["first", "second"] {
        world.until_set("AwaitingApproval", &["revision 2"]);
        assert_eq!(world.word("a"), "two");
        world.annotate(SET, "trel.dev/rollback", "1/2");
        world.until_set("RolledBack", &["revision 2 was rolled back by hand to revision 1"]);
        assert_eq!(world.word("a"), "one");
        world.annotate(SET, "trel.dev/reconcile", attempt);
    }
}
