//! Releases that come and go with their namespaces, and with their set.

use super::*;

fn rolled_out() -> World {
    let world = World::with_tenants();
    world.share("word: one");
    world.set_with(json!({"template": {"metadata": {"labels": {"team": "platform"}}}}));
    world.until_rolled_out(1, 2);
    world
}

#[test]
fn releases_follow_the_namespaces_and_rest_when_nothing_changes() {
    let world = rolled_out();
    let labels = json!({"team": "platform", "test": world.namespace, "trel.dev/set": "base", "trel.dev/set-wave": "2"});
    assert_eq!(world.field(&child("b"), "/metadata/labels"), labels);
    world.tenant("b", json!({"stage": "canary"}));
    world.until_field(&child("b"), "/metadata/labels/trel.dev~1set-wave", "1");
    world.tenant("c", json!({}));
    world.until_rolled_out(1, 3);

    world.kubectl("label namespace $NS-b tenant-of-");
    world.until_gone(&child("b"));
    assert!(!world.exists("ConfigMap/$NS-b/out"));
    world.until_event("Pruned", &["the release of $NS-b"]);
    let uid = world.uid(&child("c"));
    world.delete(&child("c"));
    until("the release to be made again", || {
        require!(world.until_exists(&child("c"))["metadata"]["uid"] != uid, "it is not")
    });
    world.until_rolled_out(1, 2);
    world.delete("Namespace/$NS-c");
    world.until_rolled_out(1, 1);
    world.until_gone(&child("c"));

    // Another release's whole life is the time that the set gets to do something needless.
    let mark = world.mark();
    world.annotate("Namespace/$NS-a", "note", "unread");
    world.until_gone("Namespace/$NS-c");
    world.deploy(&[&config("other", "1")]);
    let is_the_sets =
        |uri: &str| uri.contains("/base") || uri.starts_with("/api/v1/namespaces?") || uri == "/api/v1/namespaces";
    let mut needless = world.requests(mark);
    needless.retain(|request| request.verb != "watch" && is_the_sets(&request.uri));
    assert!(needless.is_empty(), "{needless:#?}");
}

#[test]
fn a_selector_that_matches_nothing_removes_nothing_without_approval() {
    let world = rolled_out();
    world.set_with(json!({"namespaceSelector": {"matchLabels": {"mistyped": "label"}}}));
    let earlier = world.until_set("PruneHeld", &["2 of 2 namespaces"])["plan"]["id"].clone();
    // No namespace has proven this revision, so it still has the waves before it.
    assert_eq!(world.field(SET, "/status/goodRevision"), 1);
    world.set_with(json!({}));
    world.until_rolled_out(2, 2);
    assert_eq!(world.field(&child("a"), "/metadata/labels/team"), Value::Null);

    world.kubectl("label namespace $NS-a $NS-b tenant-of-");
    let status = world.until_set("PruneHeld", &["2 of 2 namespaces"]);
    assert_ne!(status["plan"]["id"], earlier, "an approval of the earlier removal would do for this one");
    assert_eq!((world.word("a"), world.word("b")), (json!("one"), json!("one")));
    assert_eq!(world.approve_set()["deletes"].as_array().unwrap().len(), 2);
    ["a", "b"].iter().for_each(|tenant| world.until_gone(&format!("ConfigMap/$NS-{tenant}/out")));
    world.until_set("Healthy", &["no namespace matches"]);
}

#[test]
fn a_held_release_goes_with_its_namespace() {
    let world = rolled_out();
    world.kubectl("label namespace $NS-a $NS-b tenant-of-");
    world.until_set("PruneHeld", &["2 of 2 namespaces"]);
    world.delete("Namespace/$NS-b");
    world.until_gone(&child("b"));
    world.until_set("PruneHeld", &["1 of 1 namespaces"]);
}

#[test]
fn a_failed_list_of_namespaces_removes_nothing() {
    let world = rolled_out();
    let binding = world.get("ClusterRoleBinding/$NS-deployer").unwrap();
    world.edit("ClusterRoleBinding/$NS-deployer", json!({"subjects": []}));
    world.until_allowed(&world.text("$NS:deployer"), json!({"verb": "list", "resource": "namespaces"}), false);
    world.kubectl("label namespace $NS-b tenant-of-");
    world.until_set("Forbidden", &["cannot list namespaces"]);
    assert!(["a", "b"].iter().all(|tenant| world.field(&child(tenant), "/metadata/deletionTimestamp").is_null()));

    world.edit("ClusterRoleBinding/$NS-deployer", json!({"subjects": binding["subjects"]}));
    world.until_gone(&child("b"));
}

#[test]
fn deleting_a_set_deletes_its_releases_and_state_unless_they_are_orphaned() {
    let world = rolled_out();
    let uid = world.uid("ConfigMap/$NS-a/out");
    world.kubectl("delete trelset base --cascade=orphan");
    world.share("word: two");
    world.set_with(json!({}));
    world.until_rolled_out(1, 2);
    assert_eq!((world.uid("ConfigMap/$NS-a/out"), world.word("a")), (uid, json!("two")));

    world.delete(SET);
    world.until_gone(SET);
    assert!(world.list("TemplateRelease").is_empty() && !world.exists("ConfigMap/$NS-a/out"));
    assert_eq!(world.kubectl("get secrets --namespace=$NS-operator --output=name").trim(), "secret/trel-key");
}

#[test]
fn orphan_in_the_template_or_in_a_release_counts_ahead_of_any_wave() {
    let world = World::with_tenants();
    world.gated_set(json!({}));
    world.edit(&child("a"), json!({"spec": {"deletionPolicy": "Orphan"}}));
    world.share("word: two");
    world.until_set("AwaitingApproval", &["revision 2"]);
    world.edit("Namespace/$NS-a", json!({"metadata": {"labels": {"tenant-of": null}}}));
    world.until_gone(&child("a"));
    assert_eq!(world.word("a"), "two");

    world.edit(SET, json!({"spec": {"template": {"spec": {"deletionPolicy": "Orphan"}}}}));
    world.delete(SET);
    world.until_gone(SET);
    assert_eq!(world.word("b"), "one");
}
