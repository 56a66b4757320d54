//! Deleting a release.

use super::rights::limit;
use crate::support::*;

#[test]
fn deleting_a_release_deletes_its_objects_and_its_state_but_not_a_namespace() {
    let world = World::new();
    world.deploy(&[&namespace("$NS-b"), &config("a", "1"), &deployment("web", "web:1")]);
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    assert!(!world.exists("ConfigMap/a") && !world.exists("Deployment/web"));
    assert_eq!(world.field("Namespace/$NS-b", "/status/phase"), "Active");
    world.until_event("Kept", &["Namespace $NS-b"]);
    assert_eq!(world.stored_secrets(), [""; 0]);
}

#[test]
fn with_the_orphan_policy_objects_stay_for_the_next_release() {
    let world = World::new();
    world.deploy_with(&[&with(&config("a", "1"), json!({"data": {"old": "1"}}))], json!({"deletionPolicy": "Orphan"}));
    let uid = world.uid("ConfigMap/a");
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    world.release("next", &[&config("a", "2")]);
    world.until_ready("next");
    assert_eq!((world.uid("ConfigMap/a"), world.field("ConfigMap/a", "/data")), (uid, json!({"key": "2"})));
}

#[test]
fn a_release_deleted_with_its_account_or_rights_orphans_its_objects_after_a_wait() {
    let world = World::with_arguments(&["--orphan-after=1s"]);
    limit(&world, &["configmaps"]);
    world.release("no-account", &[&config("a", "1")]);
    world.release_with("no-rights", &[&config("b", "1")], json!({"serviceAccountName": "limited"}));
    world.until_ready("no-account");
    world.until_ready("no-rights");
    world.delete("ServiceAccount/deployer");
    world.until_blocked("no-account", "ServiceAccountMissing", &[]);
    world.delete("RoleBinding/limited");
    world.until_allowed(
        &world.text("$NS:limited"),
        json!({"namespace": world.namespace, "verb": "get", "resource": "configmaps"}),
        false,
    );

    let mark = world.mark();
    for release in ["TemplateRelease/no-account", "TemplateRelease/no-rights"] {
        world.delete(release);
        world.until_gone(release);
    }
    world.until_event("Orphaned", &["ConfigMap $NS/a", "ServiceAccount $NS/deployer does not exist"]);
    world.until_event("Orphaned", &["ConfigMap $NS/b", "forbidden"]);
    assert_eq!(world.names("ConfigMap"), ["a", "b"]);
    let as_itself =
        world.requests(mark).into_iter().filter(|request| !request.is_impersonated && request.verb != "watch");
    assert_eq!(as_itself.filter(|request| request.target.starts_with("configmaps/")).count(), 0);
}

#[test]
fn a_release_does_not_keep_its_namespace_from_being_deleted() {
    let world = World::with_arguments(&["--orphan-after=1s"]);
    world.apply(&namespace("$NS-b"));
    // The finalizer keeps the cleanup from ending before the ServiceAccount is gone.
    let stuck = with(&config("a", "1"), json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    world.deploy_with(&[&stuck], json!({"targetNamespace": "$NS-b"}));
    world.delete("Namespace/$NS");
    world.until_gone("Namespace/$NS");
    let events = world.field("Event/$NS-operator/", "/items").to_string();
    assert_has(&events, &["Orphaned", &world.text("ConfigMap $NS-b/a")]);
}

#[test]
fn a_release_whose_finalizer_is_stripped_leaves_its_objects_but_no_stored_secret() {
    let world = World::new();
    world.deploy(&[
        &with(&config("a", "1"), json!({"metadata": {"finalizers": ["example.com/slow"]}})),
        &namespace("$NS-b"),
    ]);
    world.delete("TemplateRelease/app");
    world.until_blocked("app", "Deleting", &["example.com/slow"]);
    world.edit("TemplateRelease/app", json!({"metadata": {"finalizers": null}}));
    until("the state to be deleted", || require!(world.stored_secrets().is_empty(), "it is there"));
    assert!(world.exists("Namespace/$NS-b"));
}

#[test]
fn a_chain_of_releases_in_a_deleted_namespace_does_not_wait_for_what_goes_with_it() {
    let world = World::with_arguments(&["--orphan-after=1h"]);
    world.release("db", &[&config("db", "1")]);
    world.deploy_with(&[&config("a", "1")], json!({"dependsOn": [{"name": "db"}]}));
    world.delete("ServiceAccount/deployer");
    world.delete("Namespace/$NS");
    world.until_gone("Namespace/$NS");
    assert!(!world.operator_log().contains("Orphaned"));
}
