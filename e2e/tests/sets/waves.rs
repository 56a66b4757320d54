//! The order and the pace of a rollout.

use super::*;

#[test]
fn a_change_crosses_fifty_namespaces_in_three_waves_and_a_bad_one_only_the_canary() {
    let world = World::new();
    let stages = |number| ["canary", "early", "late"][usize::from(number >= 2) + usize::from(number >= 12)];
    let tenants: Vec<_> = (0..50).map(|number| (format!("n{:02}", 49 - number), stages(number))).collect();
    tenants.iter().for_each(|(name, stage)| world.tenant(name, json!({"stage": stage})));
    let waves = json!([{"selector": stage("canary"), "soak": "1s"}, {"selector": stage("early"), "maxConcurrent": 4}, {"maxConcurrent": "50%"}]);
    world.share("word: one");
    world.set_with(json!({"template": {"spec": {"health": {"timeout": "2m"}}}, "rollout": {"waves": waves, "onFailure": "Rollback"}}));
    world.until_rolled_out(1, 50);
    // The stage of each namespace that was written to, in order.
    let written = |mark| -> Vec<_> {
        let writes =
            world.requests(mark).into_iter().filter(|request| request.is_impersonated && request.verb != "get");
        let stage_of = |uri: &str| Some(tenants.iter().find(|(name, _)| uri.contains(&format!("-{name}/")))?.1);
        writes.filter_map(|request| stage_of(&request.uri)).collect()
    };

    let mark = world.mark();
    world.share("word: two");
    let status = world.until_rolled_out(2, 50);
    assert!(tenants.iter().all(|(name, _)| world.word(name) == "two"));
    assert!(written(mark).is_sorted() && written(mark).len() >= 50, "{:?}", written(mark));
    assert_eq!([0, 1, 2].map(|wave| status["waves"][wave]["ready"].as_u64().unwrap()), [2, 10, 38]);
    assert!(status.to_string().len() < 2000, "{status}");
    let table = world.kubectl("get trelset");
    let words: Vec<_> = table.split_whitespace().collect();
    assert_eq!(
        words[..9],
        ["NAME", "READY", "REASON", "REVISION", "WAVE", "NAMESPACES", "UPDATED", "HEALTHY", "FAILED"]
    );
    assert_eq!(words[10..19], ["base", "True", "Healthy", "2", "3/3", "50", "50", "50", "0"]);

    // Its Job fails, after the ConfigMap has been changed.
    let (mark, others) =
        (world.mark(), || tenants[2..].iter().map(|(name, _)| world.field(&child(name), "/metadata/resourceVersion")));
    let before: Vec<_> = others().collect();
    let files = json!({"all.yaml": TEMPLATE, "job.yaml": job("check", "failing")});
    world.edit(SET, json!({"spec": {"template": {"spec": {"sources": [{"name": "app", "inline": files}], "values": {"word": "bad"}}}}}));
    let status =
        world.until_set("RolledBack", &["revision 3 failed in wave 1", "rolled back to revision 2", "Job $NS-n4"]);
    assert_eq!((&status["updated"], &status["failures"][0]["reason"]), (&json!(0), &json!("HealthCheckFailed")));
    assert!(
        tenants.iter().all(|(name, _)| world.word(name) == "two" && !world.exists(&format!("Job/$NS-{name}/check")))
    );
    assert!(!written(mark).is_empty() && written(mark).iter().all(|stage| *stage == "canary"), "{:?}", written(mark));
    assert_eq!(others().collect::<Vec<_>>(), before);
}

#[test]
fn a_wave_passes_only_on_the_new_revision_and_keeps_to_its_limit() {
    let world = World::with_tenants();
    world.tenant("c", json!({}));
    world.share("{word: one, image: web:1}");
    world.set_with(json!({"rollout": {"waves": [{"selector": stage("canary")}, {"maxConcurrent": 1}]}}));
    world.until_rolled_out(1, 3);

    // The old pod stays available all the while.
    world.share("{word: two, image: web:slow}");
    for (done, tenant) in ["a", "b", "c"].into_iter().enumerate() {
        let status = world.until_set("Progressing", &[&format!("Deployment $NS-{tenant}/web"), "revision 2"]);
        assert_eq!((&status["updated"], &status["ready"]), (&json!(done + 1), &json!(done)));
        assert!(["a", "b", "c"][done + 1..].iter().all(|later| world.word(later) == "one"));
        world.start_pod(tenant);
    }
    world.until_rolled_out(2, 3);
}

#[test]
fn a_restart_resumes_the_wave_and_its_soak() {
    let mut world = World::with_tenants();
    world.gated_set(json!({}));
    let soak = |time: &str| json!({"spec": {"rollout": {"waves": [{"selector": stage("canary"), "soak": time}, {}]}}});
    world.edit(SET, soak("1h"));
    world.share("word: two");
    let until_before = world.until_set("Soaking", &["wave 1"])["waves"][0]["soakUntil"].clone();
    let end: k8s_openapi::jiff::Timestamp = until_before.as_str().unwrap().parse().unwrap();
    until("a soak that began again to end later", || {
        require!(end.as_second() - k8s_openapi::jiff::Timestamp::now().as_second() < 3598, "not yet")
    });

    let mark = world.mark();
    world.restart_operator();
    world.annotate(SET, "trel.dev/reconcile", "now");
    world.until_field(SET, "/status/lastHandledReconcile", "now");
    let status = world.until_set("Soaking", &[]);
    assert_eq!((&status["waves"][0]["soakUntil"], &status["revision"]), (&until_before, &json!(2)));
    assert_eq!((world.writes(mark), world.word("b")), (vec![], json!("one")));

    world.edit(SET, soak("1s"));
    world.until_rolled_out(2, 2);
}

#[test]
fn a_gate_opens_once_and_a_pause_holds_the_rollout() {
    let world = World::with_tenants();
    world.gated_set(json!({}));
    world.share("word: two");
    world.until_set("AwaitingApproval", &["wave 2 would bring revision 2 to 1 namespace;"]);
    world.edit(SET, json!({"spec": {"suspend": true}}));
    world.until_set("Suspended", &[]);
    assert_eq!(world.approve_set()["changes"], json!([world.text("Namespace $NS-b")]));
    world.until_field(SET, "/status/plan", Value::Null);
    assert_eq!((world.word("a"), world.word("b")), (json!("two"), json!("one")));
    world.edit(SET, json!({"spec": {"suspend": false}}));
    world.until_rolled_out(2, 2);

    world.share("word: three");
    let reviewed = world.until_set("AwaitingApproval", &["revision 3"])["plan"]["id"].clone();
    assert_eq!(world.word("b"), "two");
    world.tenant("c", json!({}));
    assert_ne!(world.until_set("AwaitingApproval", &["to 2 namespaces"])["plan"]["id"], reviewed);
}

#[test]
fn a_suspended_release_holds_its_wave_until_it_is_skipped() {
    let world = World::with_tenants();
    world.share("word: one");
    world.set_with(json!({}));
    world.until_rolled_out(1, 2);
    world.edit(&child("a"), json!({"spec": {"suspend": true}}));
    world.share("word: two");
    world.until_set("Progressing", &["revision 2", "$NS-a: Suspended"]);
    assert_eq!(world.word("b"), "one");

    world.annotate(&child("a"), "trel.dev/rollout", "skip");
    world.until_set("Healthy", &["revision 2; skipped: $NS-a"]);
    assert_eq!((world.word("a"), world.word("b")), (json!("one"), json!("two")));
}

#[test]
fn a_malformed_set_is_refused_by_the_api_server() {
    let world = World::new();
    let wave = |wave: Value| json!({"rollout": {"waves": [wave]}});
    for (mut spec, word) in [
        (wave(json!({"maxConcurrent": 0})), "maxConcurrent"),
        (wave(json!({"maxConcurrent": "150%"})), "maxConcurrent"),
        (wave(json!({"selector": {"matchExpressions": [{"key": "a", "operator": "NotIn"}]}})), "need values"),
        (json!({"template": {"spec": {"targetNamespace": "a"}}}), "the set fills in"),
    ] {
        spec["template"]["spec"]["sources"] = json!([{"name": "app", "inline": {}}]);
        assert_has(&format!("{:#}", world.try_apply(&world.set_object(spec)).unwrap_err()), &[word]);
    }
}

#[test]
fn a_wave_that_matches_no_namespace_is_named_until_it_has_one() {
    let world = World::with_tenants();
    world.share("word: one");
    world.set_with(json!({"rollout": {"waves": [{"name": "first", "selector": stage("carany")}]}}));
    world.until_set("Healthy", &["no namespace is in wave 1 (first)"]);
    world.until_event("EmptyWave", &["wave 1 (first)"]);
    assert_eq!(world.events("EmptyWave").len(), 1);

    world.tenant("c", json!({"stage": "carany"}));
    assert!(!world.until_rolled_out(1, 3).to_string().contains("no namespace is in"));
}
