//! What makes a revision, and how long a rollback holds.

use crate::support::git::GitServer;
use crate::support::*;

/// A chart with a new password in each render, a hook, and a workload that also reads the Secret `certificate`.
fn random_chart(image: &str) -> Value {
    chart(&[
        ("secret.yaml", &secret("password", json!({"key": "{{ randAlphaNum 24 }}"}))),
        ("hook.yaml", &annotated(&job("migrate", "hook:1"), "helm.sh/hook", "pre-install,pre-upgrade")),
        ("web.yaml", &reading(&deployment("web", image), &["password", "certificate"])),
    ])
}

impl World {
    fn follow(&self, git: &GitServer, mut spec: Value) {
        spec["sources"] = json!([git.source("app")]);
        spec["interval"] = "1s".into();
        self.release_spec("app", spec);
    }

    #[track_caller]
    fn until_checked(&self, commit: &str) {
        self.until_field("TemplateRelease/app", "/status/sources/0/revision", format!("main@{commit}"));
    }

    fn renew_certificate(&self, serial: &str) {
        self.apply(&secret("certificate", json!({"key": serial})));
    }
}

#[test]
fn a_commit_that_changes_nothing_read_makes_no_revision_and_history_keeps_the_commit_that_did() {
    let (mut world, git) = (World::new(), GitServer::start());
    world.renew_certificate("1");
    let first = git.commit_source("app", &random_chart("web:1"));
    world.follow(&git, json!({}));
    world.until_ready("app");

    let mark = world.mark();
    world.until_checked(&git.commit(&[("README.md", "one")]));
    world.kill_operator();
    let last = git.commit(&[("README.md", "two"), ("other/config.yaml", "{}")]);
    world.start_operator();
    world.until_checked(&last);
    world.until_revision("app", 1);
    assert_eq!(world.writes(mark), [""; 0]);

    let password = world.field("Secret/password", "/data");
    world.renew_certificate("2");
    world.until_revision("app", 2);
    assert_eq!(world.writes(mark), ["patch deployments/web"]);
    assert_eq!(world.field("Secret/password", "/data"), password);
    for revision in world.status("app")["history"].as_array().unwrap() {
        assert_eq!(revision["sources"][0]["revision"], format!("main@{first}"));
    }
}

#[test]
fn an_automatic_rollback_outlasts_other_commits_and_new_certificates() {
    let (mut world, git) = (World::new(), GitServer::start());
    world.renew_certificate("1");
    git.commit_source("app", &random_chart("web:1"));
    world.follow(&git, json!({"onFailure": "Rollback", "health": {"timeout": "5s"}}));
    world.until_ready("app");
    git.commit_source("app", &random_chart("failing"));
    world.until_blocked("app", "RolledBack", &["revision 2 failed"]);

    let mark = world.mark();
    world.until_checked(&git.commit(&[("README.md", "one")]));
    world.restart_operator();
    world.renew_certificate("2");
    world.until_field("TemplateRelease/app", "/status/revision", 4);
    world.until_blocked("app", "RolledBack", &["revision 2 failed"]);
    assert_eq!(world.writes(mark), ["patch deployments/web"]);
    assert_eq!(world.field("Deployment/web", IMAGE), "web:1");

    git.commit_source("app", &random_chart("web:2"));
    world.until_revision("app", 5);
}

#[test]
fn a_render_that_was_rolled_back_returns_only_after_another_or_by_name() {
    let (world, git) = (World::new(), GitServer::start());
    let commit = |value, comment| git.commit(&[("app/a.yaml", &format!("{} # {comment}", config("a", value)))]);
    let roll_back = |to: u32, from: u32| {
        world.annotate("TemplateRelease/app", "trel.dev/rollback", &format!("{to}/{from}"));
        world.until_field("TemplateRelease/app", "/status/revision", from + 1);
    };
    commit("1", "");
    world.follow(&git, json!({}));
    world.until_ready("app");
    commit("2", "");
    world.until_revision("app", 2);
    roll_back(1, 2);
    world.until_checked(&commit("2", "a comment"));
    world.until_blocked("app", "RolledBack", &[]);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "1");

    roll_back(2, 3);
    world.until_revision("app", 4);
    roll_back(1, 4);
    commit("3", "");
    world.until_revision("app", 6);
    commit("2", "");
    world.until_revision("app", 7);
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "2");
}

#[test]
fn a_field_that_only_a_newer_definition_knows_is_refused_and_nothing_is_done() {
    let mut world = World::alone();
    world.deploy(&[&config("a", "1")]);
    // For some seconds, a watch that began under the old definition would not be shown the field.
    world.kill_operator();
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/prune/properties/later";
    let widening = json!([{"op": "add", "path": field, "value": {"type": "boolean"}}]);
    let path = world.path("CustomResourceDefinition/templatereleases.trel.dev");
    world.request(http::Method::PATCH, &path, "application/json-patch+json", &widening).unwrap();

    let mark = world.mark();
    let source = json!({"name": "app", "inline": {"all.yaml": config("b", "1")}});
    let newer = world.release_object("app", json!({"sources": [source], "prune": {"later": true}}));
    until("the field to be served", || world.try_apply(&newer));
    world.start_operator();
    world.until_blocked("app", "InvalidSpec", &["spec.prune.later"]);
    assert_eq!(world.writes(mark), [""; 0]);
    world.deploy(&[&config("b", "1")]);
    assert_eq!(world.names("ConfigMap"), ["b"]);
}
