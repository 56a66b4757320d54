//! `dependsOn`.

use crate::support::*;

fn needs(name: &str) -> Value {
    json!({"dependsOn": [{"name": name}]})
}

#[test]
fn a_release_waits_until_another_is_ready_at_its_current_generation() {
    let world = World::new();
    world.release_with("app", &[&config("a", "1")], needs("db"));
    world.until_blocked("app", "DependencyNotReady", &["TemplateRelease $NS/db: it does not exist"]);
    world.release("db", &[&deployment("db", "db:1")]);
    world.until_ready("app");

    world.release("db", &[&deployment("db", "slow")]);
    world.release_with("app", &[&config("a", "2")], needs("db"));
    world.until_blocked("app", "DependencyNotReady", &["TemplateRelease $NS/db: it is not Ready"]);
    world.delete("ConfigMap/a");
    assert_eq!(world.until_exists("ConfigMap/a")["data"]["key"], "1");
    world.release_pods("db");
    world.until_ready("app");
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "2");
}

#[test]
fn a_release_waits_until_any_named_object_is_healthy() {
    let world = World::new();
    world.apply(&deployment("db", "slow"));
    let needs = json!({"dependsOn": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "db"}]});
    world.release_with("app", &[&config("a", "1")], needs);
    world.until_blocked("app", "DependencyNotReady", &["Deployment $NS/db: 0 of 1 pods are available"]);
    assert!(!world.exists("ConfigMap/a"));
    world.release_pods("db");
    world.until_ready("app");
}

#[test]
fn a_cycle_is_reported_and_does_not_block_deletion() {
    let world = World::new();
    world.release_with("one", &[&config("a", "1")], needs("two"));
    world.release_with("two", &[&config("b", "1")], needs("one"));
    world.until_blocked("one", "DependencyCycle", &["$NS/one -> $NS/two -> $NS/one"]);
    world.until_blocked("two", "DependencyCycle", &[]);
    world.delete("TemplateRelease/one");
    world.until_gone("TemplateRelease/one");
}

#[test]
fn dependants_are_deleted_first() {
    let world = World::new();
    world.release("db", &[&config("db", "1")]);
    world.deploy_with(&[&config("a", "1")], needs("db"));
    let mark = world.mark();
    world.delete("TemplateRelease/db");
    world.until_blocked("db", "Deleting", &["dependants", "$NS/app"]);
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/db");
    assert_eq!(world.writes(mark), ["delete configmaps/a", "delete configmaps/db"]);
}

#[test]
fn a_deletion_goes_on_once_nothing_depends_on_the_release() {
    let world = World::new();
    world.release("db", &[&config("db", "1")]);
    world.deploy_with(&[&config("a", "1")], needs("db"));
    world.delete("TemplateRelease/db");
    world.until_blocked("db", "Deleting", &["dependants"]);
    world.deploy(&[&config("a", "1")]);
    world.until_gone("TemplateRelease/db");
}
