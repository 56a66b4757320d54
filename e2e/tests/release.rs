//! The life of an ordinary release, and its resource type.

use std::process::Command;

use crate::support::git::GitServer;
use crate::support::*;

const CHECKSUM: &str = "/spec/template/metadata/annotations/trel.dev~1config-checksum";

const GREETING: &str = r#"
#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  greeting: #@ data.values.greeting
"#;

const SCALE: &str = r#"
#@ load("@ytt:data", "data")
#@ load("@ytt:overlay", "overlay")
#@overlay/match by=overlay.subset({"kind": "Deployment", "metadata": {"name": "web"}})
---
spec:
  replicas: #@ data.values.replicas
"#;

const DEFINITIONS: [&str; 2] =
    [include_str!("../../crds/templatereleases.yaml"), include_str!("../../crds/templatereleasesets.yaml")];

#[test]
fn the_committed_definitions_are_current() {
    let printed = Command::new(env!("CARGO_BIN_EXE_trel")).arg("crds").output().unwrap().stdout;
    assert!(printed == DEFINITIONS.join("---\n").as_bytes(), "crds/ is stale: run `make crds`");
}

#[test]
fn every_field_of_the_definition_has_a_description() {
    fn undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            found.extend(field["description"].is_null().then(|| format!("{path}.{name}")));
            undescribed(field.get("items").unwrap_or(field), &format!("{path}.{name}"), found);
        }
    }
    let mut found = Vec::new();
    for text in DEFINITIONS {
        let definition: serde_yaml::Value = serde_yaml::from_str(text).unwrap();
        undescribed(&json!(definition)["spec"]["versions"][0]["schema"]["openAPIV3Schema"], "", &mut found);
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn a_release_from_git_becomes_ready_heals_rolls_and_prunes() {
    let (world, git) = (World::new(), GitServer::start());
    let web = with_container(&deployment("web", "web:1"), json!({"envFrom": [{"configMapRef": {"name": "web"}}]}));
    let files =
        [("deploy/web.yaml", &*web), ("deploy/config.yaml", GREETING), ("deploy/db.json", &deployment("db", "db:1"))];
    let commit = git.commit(&files);
    let spec = |greeting| {
        let source = json!({"name": "app", "git": {"url": git.url, "branch": "main"}, "path": "deploy", "inline": {"deploy/scale.yaml": SCALE}});
        json!({"sources": [source], "values": {"greeting": greeting, "replicas": 2}, "interval": "1s"})
    };
    world.release_spec("app", spec("hello"));
    world.until_ready("app");
    assert_eq!(world.field("Deployment/web", "/status/availableReplicas"), 2);
    assert_eq!(world.status("app")["sources"][0]["revision"], format!("main@{commit}"));
    let table = world.kubectl("get trel");
    let words: Vec<_> = table.split_whitespace().collect();
    assert_eq!(
        words[..11],
        ["NAME", "READY", "REASON", "REVISION", "OBJECTS", "AGE", "app", "True", "Healthy", "1", "3"]
    );

    world.kubectl("set image deployment/web main=web:by-hand");
    world.until_field("Deployment/web", IMAGE, "web:1");
    world.reconcile("app");
    world.until_ready("app");

    let (before, mark) = (world.field("Deployment/web", CHECKSUM), world.mark());
    world.release_spec("app", spec("good evening"));
    world.until_ready("app");
    assert_eq!(world.field("ConfigMap/web", "/data/greeting"), "good evening");
    assert_ne!(world.field("Deployment/web", CHECKSUM), before);
    assert_eq!(world.writes(mark), ["patch configmaps/web", "patch deployments/web"]);

    git.commit(&[("deploy/db.json", "")]);
    world.until_gone("Deployment/db");
    world.until_event("Pruned", &["Deployment $NS/db"]);
    assert_eq!(world.names("Deployment"), ["web"]);
}

#[test]
fn an_unchanged_release_makes_no_request() {
    let (world, git) = (World::new(), GitServer::start());
    git.commit(&[("config.yaml", GREETING), ("web.yaml", &deployment("web", "web:1"))]);
    world.apply(&config("values", "hello"));
    let values = json!([{"configMap": {"name": "values", "key": "key"}, "toPath": "greeting"}]);
    world.release_spec(
        "app",
        json!({"sources": [{"name": "app", "git": {"url": git.url}}], "valuesFrom": values, "interval": "1s"}),
    );
    world.until_event("Healthy", &[]);
    git.until_polled(2);

    let mark = world.mark();
    world.apply(&config("unrelated", "1"));
    world.patch_as("another-controller", "ConfigMap/web", json!({"metadata": {"annotations": {"seen": "yes"}}}));
    git.until_polled(3);
    let requests = world.requests(mark);
    assert!(requests.iter().all(|request| request.verb == "watch"), "{requests:#?}");
}

#[test]
fn a_restart_writes_nothing_and_repairs_what_happened_meanwhile() {
    let mut world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1"), &config("c", "1"), &deployment("web", "web:1")]);
    world.kill_operator();
    world.edit("ConfigMap/a", json!({"data": {"key": "edited"}}));
    world.delete("ConfigMap/b");

    let mark = world.mark();
    world.start_operator();
    world.until_field("ConfigMap/a", "/data/key", "1");
    world.until_exists("ConfigMap/b");
    world.reconcile("app");
    let mut writes = world.writes(mark);
    writes.sort();
    writes.dedup();
    assert_eq!(writes, ["patch configmaps/a", "patch configmaps/b"]);
    assert_eq!(world.status("app")["revision"], 1);
}

#[test]
fn a_template_error_names_its_line_and_leaves_what_is_deployed() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    let mark = world.mark();
    world.release("app", &["apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: #@ nmae\n"]);
    world.until_blocked("app", "RenderFailed", &["app/all.yaml:4", "nmae"]);
    assert_eq!(world.until_condition("app", "Stalled", "RenderFailed", &[])["status"], "True");
    world.until_event("RenderFailed", &["app/all.yaml:4"]);
    assert_eq!(world.writes(mark), [""; 0]);

    world.delete("ConfigMap/a");
    world.until_exists("ConfigMap/a");
    world.deploy(&[&config("a", "2")]);
    assert_eq!(world.until_condition("app", "Stalled", "Healthy", &[])["status"], "False");
}

#[test]
fn a_value_that_breaks_the_schema_names_its_path_and_where_it_was_set() {
    let world = World::new();
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: sizes}, data: {values.yaml: 'db: {size: big}'}}");
    let files = json!({"schema.yaml": "#@data/values-schema\n---\ndb: {size: 1}\n", "all.yaml": config("a", "1")});
    let values = json!([{"configMap": {"name": "sizes"}}]);
    world.release_spec("app", json!({"sources": [{"name": "app", "inline": files}], "valuesFrom": values}));
    world.until_blocked("app", "RenderFailed", &["db.size", "ConfigMap $NS/sizes"]);
}

#[test]
fn a_template_that_exhausts_its_memory_fails_only_its_own_release() {
    let world = World::new();
    world.release("greedy", &[r#"#@ x = "a" * 2000000000"#]);
    world.until_blocked("greedy", "RenderFailed", &["memory"]);
    world.deploy(&[&config("a", "1")]);
}

#[test]
fn a_bad_spec_is_rejected_when_it_is_applied() {
    let world = World::new();
    let inline = json!([{"name": "a", "inline": {}}]);
    let git = |fields| json!({"sources": [{"name": "a", "git": fields}]});
    for (spec, complaint) in [
        (json!({}), "spec.sources"),
        (json!({"sources": [{"name": "a"}]}), "inline"),
        (json!({"sources": [inline[0], inline[0]]}), "duplicate"),
        (git(json!({"url": "https://example.com/a", "branch": "b", "tag": "t"})), "only one of"),
        (git(json!({"url": "ext::sh"})), "spec.sources[0].git.url"),
        (json!({"sources": inline, "interval": "0s"}), "at least 1s"),
        (json!({"sources": inline, "valuesFrom": [{}]}), "exactly one of"),
        (json!({"sources": inline, "drift": {"mode": "Off"}}), "spec.drift.mode"),
        (json!({"sources": inline, "dependsOn": [{"name": "a", "kind": "Job"}]}), "apiVersion and kind"),
    ] {
        assert_has(&world.try_apply(&world.release_object("app", spec)).unwrap_err().to_string(), &[complaint]);
    }
}

#[test]
fn a_suspended_release_is_left_alone_until_it_is_resumed() {
    let world = World::new();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    world.release_with("app", &[&config("a", "2"), &config("b", "1")], json!({"suspend": true}));
    assert_eq!(world.until_condition("app", "Ready", "Suspended", &[])["status"], "Unknown");
    let mark = world.mark();
    world.delete("ConfigMap/b");
    // Another release shares the watch, so by the time it is Ready the deletion has been seen.
    world.release("other", &[&config("c", "1")]);
    world.until_ready("other");
    assert_eq!(world.writes(mark), ["patch configmaps/c"]);

    world.deploy(&[&config("a", "2"), &config("b", "1")]);
    assert_eq!([world.field("ConfigMap/a", "/data/key"), world.field("ConfigMap/b", "/data/key")], ["2", "1"]);
}
