//! The stored state, and what happens when it cannot be trusted.

use crate::support::audit::Mark;
use crate::support::*;

impl World {
    /// The names of the Secrets that hold releases' state. A head comes before its renders.
    pub fn stored_secrets(&self) -> Vec<String> {
        let secrets = self.field("Secret/$NS-operator/", "/items");
        let names =
            secrets.as_array().unwrap().iter().map(|secret| secret["metadata"]["name"].as_str().unwrap().to_owned());
        names.filter(|name| name != "trel-key").collect()
    }

    pub fn stored(&self, index: usize) -> String {
        format!("Secret/$NS-operator/{}", self.stored_secrets()[index])
    }

    /// Puts an object back as a restore from a backup would, with a new UID.
    fn restore(&self, object: &str) {
        let mut saved = self.get(object).unwrap();
        self.edit(object, json!({"metadata": {"finalizers": null}}));
        self.delete(object);
        saved["metadata"]["resourceVersion"].take();
        let collection = self.path(&format!("{}/", saved["kind"].as_str().unwrap()));
        self.request(http::Method::POST, &collection, "application/json", &saved).unwrap();
    }
}

fn web() -> String {
    with_container(&deployment("web", "web:1"), json!({"envFrom": [{"configMapRef": {"name": "a"}}]}))
}

#[test]
fn the_intent_is_stored_before_the_first_apply_and_old_renders_are_dropped() {
    let world = World::new();
    world.deploy(&[&config("a", "0")]);
    let writes = world.requests(Mark::default()).into_iter().filter(|request| request.is_write());
    let before: Vec<_> = writes.take_while(|request| !request.is_impersonated).map(|request| request.target).collect();
    assert!(world.stored_secrets().iter().all(|name| before.contains(&format!("secrets/{name}"))), "{before:?}");
    assert_eq!(world.field(&world.stored(0), "/metadata/annotations/trel.dev~1format"), "1");

    (1..8).for_each(|value| drop(world.deploy(&[&config("a", &value.to_string())])));
    assert_eq!((world.stored_secrets().len(), world.status("app")["history"].as_array().unwrap().len()), (6, 5));
}

/// Deploys, harms the state while the operator is down and `b` leaves the render, and checks the recovery.
fn recovers_from(what: &str, harm: impl Fn(&World)) {
    let mut world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1"), &web()]);
    world.kill_operator();
    world.release("app", &[&config("a", "1"), &web()]);
    harm(&world);
    world.start_operator();
    assert_has(&world.until_ready("app"), &[what, "deletes nothing"]);
    world.until_event("StateLost", &[what]);
    assert_eq!(world.names("ConfigMap"), ["a", "b"]);
    assert_eq!(world.field("Deployment/web", "/metadata/generation"), 1, "it was restarted");

    // What it adopted is managed again.
    world.deploy(&[&config("a", "1")]);
    assert!(!world.exists("Deployment/web"));
}

#[test]
fn lost_state_is_started_over_and_nothing_is_deleted_or_restarted() {
    recovers_from("is missing", |world| world.delete(&world.stored(0)));
}

#[test]
fn a_corrupt_inventory_is_started_over() {
    recovers_from("is damaged", |world| world.edit(&world.stored(0), json!({"stringData": {"state": "junk"}})));
}

#[test]
fn a_corrupt_render_is_started_over() {
    recovers_from("is damaged", |world| world.edit(&world.stored(1), json!({"stringData": {"part": "junk"}})));
}

#[test]
fn a_restore_with_new_uids_is_started_over() {
    recovers_from("belongs to an earlier release", |world| {
        ["ConfigMap/a", "ConfigMap/b", "TemplateRelease/app"].iter().for_each(|object| world.restore(object));
    });
}

#[test]
fn state_from_an_older_backup_does_not_bring_an_old_render_back() {
    let mut world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    let backup = world.field(&world.stored(0), "/data");
    world.deploy(&[&config("a", "2")]);
    world.kill_operator();
    world.edit(&world.stored(0), json!({"data": backup}));
    let mark = world.mark();
    world.start_operator();
    world.until_condition("app", "Ready", "Healthy", &["older than the release's status"]);
    assert_eq!(world.writes(mark), ["patch configmaps/a"]);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "2");
}

#[test]
fn state_that_is_deleted_under_a_running_operator_is_written_again() {
    let mut world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    world.stored_secrets().iter().for_each(|name| world.delete(&format!("Secret/$NS-operator/{name}")));
    world.deploy(&[&config("a", "2"), &config("b", "1")]);
    world.restart_operator();
    world.deploy(&[&config("a", "2")]);
    assert_eq!(world.names("ConfigMap"), ["a"]);
}

#[test]
fn state_in_a_newer_format_is_left_untouched() {
    let mut world = World::new();
    world.deploy(&[&config("a", "1")]);
    world.kill_operator();
    world.annotate(&world.stored(0), "trel.dev/format", "3");
    let head = world.get(&world.stored(0));
    world.release("app", &[&config("b", "1")]);
    world.start_operator();
    world.until_blocked("app", "StateTooNew", &["format 3"]);
    assert_eq!((world.get(&world.stored(0)), world.names("ConfigMap")), (head, vec!["a".to_owned()]));
}

#[test]
fn state_goes_at_the_next_start_if_its_release_is_in_no_shard() {
    let mut world = World::new();
    for name in ["app", "moved", "gone"] {
        world.release(name, &[&config(name, "1")]);
        world.until_ready(name);
    }
    world.kill_operator();
    world.edit("TemplateRelease/moved", json!({"metadata": {"labels": {"trel.dev/shard": "blue"}}}));
    world.edit("TemplateRelease/gone", json!({"metadata": {"finalizers": null}}));
    world.delete("TemplateRelease/gone");
    world.start_operator();
    until("the sweep", || require!(world.operator_log().contains("deleted the stored state"), "it has not ended"));
    let owner = |name: &String| {
        world.field(&format!("Secret/$NS-operator/{name}"), "/metadata/annotations/trel.dev~1release").to_string()
    };
    let mut owners: Vec<_> = world.stored_secrets().iter().map(owner).collect();
    owners.sort();
    assert_eq!(owners, ["app", "app", "moved", "moved"].map(|name| world.text(&format!(r#""$NS/{name}""#))));
    assert!(world.exists("ConfigMap/gone"));
}

#[test]
fn a_new_release_that_finds_the_state_of_an_earlier_one_starts_over() {
    let mut world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    world.kill_operator();
    world.edit("TemplateRelease/app", json!({"metadata": {"finalizers": null}}));
    world.delete("TemplateRelease/app");
    world.release("app", &[&config("a", "2")]);
    world.start_operator();
    assert_has(&world.until_ready("app"), &["belongs to an earlier release"]);
    assert_eq!((world.names("ConfigMap").len(), world.stored_secrets().len()), (2, 2));
    assert_eq!(world.events("StateFailed"), [""; 0]);
}

#[test]
fn neither_an_upgrade_nor_a_deletion_goes_through_the_state_of_other_releases() {
    let world = World::new();
    world.deploy(&[&config("a", "0")]);
    let mark = world.mark();
    (1..7).for_each(|value| drop(world.deploy(&[&config("a", &value.to_string())])));
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    assert_eq!(world.stored_secrets(), [""; 0]);
    let selections: Vec<_> = world.requests(mark).into_iter().filter(|request| request.target == "secrets/").collect();
    assert!(selections.is_empty(), "{selections:?}");
}
