//! Sources and values, and how a change to them reaches a release.

use crate::support::git::GitServer;
use crate::support::*;

const TEMPLATE: &str = r#"
#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: out}
data:
  key: #@ data.values.word + " " + data.values.db.password
"#;

fn password(password: &str) -> String {
    secret("db", json!({"password": password}))
}

fn spec() -> Value {
    json!({
        "sources": [{"name": "app", "configMap": {"name": "templates"}}],
        "valuesFrom": [
            {"configMap": {"name": "values", "key": "key"}},
            {"secret": {"name": "db", "key": "password"}, "toPath": "db.password"},
        ],
        "interval": "24h",
    })
}

fn templates(text: &str) -> String {
    with(&config("templates", ""), json!({"data": {"key": null, "out.yaml": text}}))
}

#[test]
fn a_change_to_a_config_map_or_secret_takes_effect_at_once() {
    let world = World::new();
    world.apply(&templates(TEMPLATE));
    world.apply(&config("values", "word: one"));
    world.release_spec("app", spec());
    world.until_blocked("app", "ValuesFailed", &["Secret $NS/db does not exist"]);

    world.apply(&password("first"));
    world.until_field("ConfigMap/out", "/data/key", "one first");
    world.apply(&password("second"));
    world.until_field("ConfigMap/out", "/data/key", "one second");
    world.apply(&config("values", "word: two"));
    world.until_field("ConfigMap/out", "/data/key", "two second");
    world.apply(&templates(&TEMPLATE.replace(r#"" ""#, r#""-""#)));
    world.until_field("ConfigMap/out", "/data/key", "two-second");

    world.delete("ConfigMap/templates");
    world.until_blocked("app", "SourceFailed", &["ConfigMap $NS/templates does not exist"]);
    assert!(world.exists("ConfigMap/out"));
}

#[test]
fn a_secret_value_stays_out_of_status_events_and_logs() {
    const MARKER: &str = "hunter2 hunter2!";
    let world = World::new();
    world.apply(&config("values", "word: one"));
    world.apply(&password(MARKER));
    world.apply(&templates("#@ load(\"@ytt:data\", \"data\")\n#@ fail(data.values.db.password)\n"));
    world.release_spec("app", spec());
    let mut said = world.until_blocked("app", "RenderFailed", &["app/out.yaml:2"]);

    world.apply(&templates(&TEMPLATE.replace("metadata: {name: out}\ndata:", "metadata:\n name: out\n labels:")));
    said += &world.until_blocked("app", "Invalid", &["metadata.labels"]);
    world.until_event("Invalid", &[]);
    said += &format!("{:?} {}", world.list("Event"), world.operator_log());
    assert!(!said.contains("hunter2"), "{said}");
}

#[test]
fn templates_follow_the_labels_of_the_target_namespace() {
    let world = World::new();
    world.apply(&with(&namespace("$NS-b"), json!({"metadata": {"labels": {"tier": "gold"}}})));
    let template = TEMPLATE.replace(r#""@ytt:data", "data""#, r#""@trel:release", "release""#);
    let template = template
        .replace("data.values.word", "release.name")
        .replace("data.values.db.password", r#"release.target.labels["tier"]"#);
    world.deploy_with(&[&template], json!({"targetNamespace": "$NS-b"}));
    assert_eq!(world.field("ConfigMap/$NS-b/out", "/data/key"), "app gold");

    world.deploy_with(&[&template], json!({"targetNamespace": "$NS-b", "interval": "1h"}));
    world.edit("Namespace/$NS-b", json!({"metadata": {"labels": {"tier": "silver"}}}));
    world.until_field("ConfigMap/$NS-b/out", "/data/key", "app silver");
}

#[test]
fn a_git_source_can_be_pinned_to_a_tag_or_a_commit() {
    let (world, git) = (World::new(), GitServer::start());
    let first = git.commit(&[("a.yaml", &config("a", "1"))]);
    git.commit(&[("a.yaml", &config("a", "2"))]);
    git.run(&["tag", "--annotate", "--message=v2", "v2"]);
    git.commit(&[("a.yaml", &config("a", "3"))]);
    for (field, reference, expected) in [("commit", &*first, "1"), ("tag", "v2", "2"), ("branch", "main", "3")] {
        world.release_spec("app", json!({"sources": [{"name": "app", "git": {"url": git.url, field: reference}}]}));
        world.until_ready("app");
        assert_eq!(world.field("ConfigMap/a", "/data/key"), expected);
    }

    // Without the request, this would wait for a whole interval.
    git.commit(&[("a.yaml", &config("a", "4"))]);
    world.reconcile("app");
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "4");
}

#[test]
fn a_source_that_is_down_deletes_nothing_and_drift_is_still_repaired() {
    let (world, git) = (World::new(), GitServer::start());
    git.commit(&[("a.yaml", &config("a", "1")), ("b.yaml", &config("b", "1"))]);
    world.release_spec("app", json!({"sources": [{"name": "app", "git": {"url": git.url}}], "interval": "1s"}));
    world.until_ready("app");

    let mark = world.mark();
    git.set_down(true);
    world.until_blocked("app", "SourceFailed", &["source `app`"]);
    world.delete("ConfigMap/a");
    world.until_exists("ConfigMap/a");
    git.until_polled(2);
    git.set_down(false);
    world.until_ready("app");
    assert_eq!(world.writes(mark), ["patch configmaps/a"]);
}
