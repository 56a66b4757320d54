//! A snapshot serves the releases that the set made, and no others.

use super::*;
use crate::support::tools::Home;

#[test]
fn a_copied_pin_renders_nothing() {
    let world = World::with_tenants();
    world.share("word: private");
    world.set_with(json!({}));
    world.until_rolled_out(1, 2);
    world.apply(&namespace("$NS-other"));
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer, namespace: $NS-other}}");

    let original = world.get(&child("a")).unwrap();
    for (home, name, target) in
        [("$NS-other", "base.$NS-a", "$NS-a"), ("$NS", "copy", "$NS-a"), ("$NS", "base.$NS-other", "$NS-other")]
    {
        let mut copy = world.release_object(name, original["spec"].clone());
        (copy["metadata"]["namespace"], copy["spec"]["targetNamespace"]) =
            (world.text(home).into(), world.text(target).into());
        world.try_apply(&copy).unwrap();
        world.until_blocked(&format!("{home}/{name}"), "InvalidSpec", &["spec.pin was not made for this release"]);
    }
    assert!(!world.exists("ConfigMap/$NS-other/out"));
}

#[test]
fn an_edit_to_a_release_is_never_rendered_and_is_undone() {
    let world = World::with_tenants();
    world.share("word: one");
    world.set_with(json!({}));
    world.until_rolled_out(1, 2);

    let (spec, mark) = (world.field(&child("a"), "/spec"), world.mark());
    for edit in [json!({"values": {"word": "mine"}}), json!({"targetNamespace": world.namespace})] {
        world.edit(&child("a"), json!({"spec": edit}));
        world.until_field(&child("a"), "/spec", spec.clone());
        world.until_ready("base.$NS-a");
    }
    assert_eq!(world.writes(mark), [""; 0]);
}

#[test]
fn a_set_without_rights_learns_of_no_namespace_and_leaves_a_namesake_alone() {
    let world = World::with_tenants();
    world.share("word: one");
    world.set_with(json!({"template": {"spec": {"serviceAccountName": "default"}}}));
    world.until_set("Forbidden", &["cannot list namespaces"]);
    assert!(world.list("TemplateRelease").is_empty());

    world.release("base.$NS-a", &[&config("mine", "1")]);
    world.set_with(json!({}));
    world.until_set("ApplyFailed", &["cannot write the release of $NS-a", "already exists"]);
    assert_eq!(world.field(&child("a"), "/spec/pin"), Value::Null);
}

#[test]
fn a_tenant_cannot_pass_an_encrypted_file_into_a_secret_as_a_value() {
    let (world, home) = (World::with_tenants(), Home::new());
    world.apply(&secret("age", json!({"key": home.age_key()})));
    world.share("word: common");
    let template = TEMPLATE.replace("kind: ConfigMap", "kind: Secret").replace("\ndata:", "\nstringData:");
    let spec =
        json!({"sources": [{"name": "app", "inline": {"all.yaml": template}}], "decryption": {"secretName": "age"}});
    world.set_with(json!({
        "template": {"spec": spec},
        "overrides": {"configMap": {"name": "own", "key": "key"}, "paths": ["word"]},
    }));
    world.until_rolled_out(1, 2);

    let copied = json!({"word": home.encrypt("other.yaml", "word: for-another-team", "")});
    world.apply(&with(&config("own", &copied.to_string()), json!({"metadata": {"namespace": "$NS-b"}})));
    world.until_blocked("base.$NS-b", "RenderFailed", &["not from the release's own files"]);
}

#[test]
fn a_tenant_cannot_have_the_set_decrypt_a_file_for_it() {
    let (world, home) = (World::with_tenants(), Home::new());
    world.apply(&secret("age", json!({"key": home.age_key()})));
    world.share(&home.encrypt("shared.yaml", "word: common", ""));
    world.set_with(json!({
        "template": {"spec": {"decryption": {"secretName": "age"}}},
        "overrides": {"configMap": {"name": "own", "key": "key"}, "paths": ["word"]},
    }));
    world.until_rolled_out(1, 2);

    let copied = config("own", &home.encrypt("other.yaml", "word: for-another-team", ""));
    world.apply(&with(&copied, json!({"metadata": {"namespace": "$NS-b"}})));
    world.until_blocked("base.$NS-b", "RenderFailed", &["ConfigMap $NS-b/own", "cannot be encrypted"]);
    assert_eq!(world.word("b"), "common");
}
