//! What a start renders, and what releases share so that thousands of them cost little.

use crate::support::git::GitServer;
use crate::support::replica::{Replica, render_lookups};
use crate::support::*;

const TEMPLATE: &str = r#"
#@ load("@ytt:data", "data")
#@ load("@trel:release", "release")
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: #@ release.name
data:
  key: #@ data.values.word
"#;

fn spec(source: Value, values: &str) -> Value {
    json!({"sources": [source], "valuesFrom": [{"configMap": {"name": values, "key": "key"}}], "interval": "1h"})
}

/// A watch that begins after a read can have a release checked twice, so only the renders are counted exactly.
fn until_checked(operator: &Replica, unchanged: usize, rendered: usize) {
    until("the inputs to be checked", || {
        let (_, page) = operator.get("/metrics");
        let [hits, misses] = ["hit", "miss"].map(|result| render_lookups(&page, result));
        require!(hits >= unchanged && misses == rendered, "{hits} were unchanged and {misses} rendered")
    });
}

#[test]
fn a_start_renders_only_the_releases_whose_inputs_have_changed() {
    let (world, git) = (World::without_operator(), GitServer::start());
    let labelled = TEMPLATE.replace("data.values.word", r#"getattr(release.target.labels, "word", "old")"#);
    // Whatever loads @trel:release reads the namespace.
    let plain =
        TEMPLATE.replace("#@ load(\"@trel:release\", \"release\")", "").replace("release.name", "data.values.name");
    git.commit(&[("same/a.yaml", &plain), ("file/a.yaml", &plain), ("labels/a.yaml", &labelled)]);
    ["values", "changing"].into_iter().for_each(|name| world.apply(&config(name, "word: old")));
    let operator = world.replica("operator", &[]);
    let releases = [
        ("same", "same", "values"),
        ("file", "file", "values"),
        ("value", "same", "changing"),
        ("labels", "labels", "values"),
    ];
    for (name, folder, values) in releases {
        let mut spec = spec(git.source(folder), values);
        spec["values"] = json!({"name": name});
        world.release_spec(name, spec);
        world.until_ready(name);
    }

    drop(operator);
    let mark = world.mark();
    let operator = world.replica("operator", &[]);
    until_checked(&operator, 4, 0);
    assert!(world.requests(mark).iter().all(|request| !request.is_write()), "{:?}", world.requests(mark));
    world.edit("Namespace/$NS", json!({"metadata": {"labels": {"word": "watched"}}}));
    world.until_field("ConfigMap/labels", "/data/key", "watched");
    world.until_revision("labels", 2);

    drop(operator);
    git.commit(&[("file/a.yaml", &plain.replace("data.values.word", "'new'"))]);
    world.apply(&config("changing", "word: new"));
    world.edit("Namespace/$NS", json!({"metadata": {"labels": {"word": "new"}}}));
    let operator = world.replica("operator", &[]);
    for name in ["file", "value", "labels"] {
        world.until_field(&format!("ConfigMap/{name}"), "/data/key", "new");
    }
    until_checked(&operator, 1, 3);
}

#[test]
fn a_poll_reads_nothing_from_the_cluster_and_a_commit_reaches_a_release_with_files_there() {
    let (world, git) = (World::new(), GitServer::start());
    git.commit(&[("a.yaml", TEMPLATE)]);
    world.apply(&config("values", "word: one"));
    world.apply(&with(&config("files", ""), json!({"data": {"b.yaml": config("b", "1")}})));
    let mut spec = spec(git.source("."), "values");
    spec["sources"] = json!([git.source("."), {"name": "more", "configMap": {"name": "files"}}]);
    spec["interval"] = "1s".into();
    world.release_spec("app", spec);
    world.until_ready("app");
    git.until_polled(1);
    let (mark, versions) = (world.mark(), world.status("app")["sources"].clone());
    git.until_polled(3);
    assert!(world.requests(mark).iter().all(|request| !request.is_impersonated), "{:?}", world.requests(mark));
    assert_eq!(world.status("app")["sources"], versions);

    git.commit(&[("a.yaml", &TEMPLATE.replace("data.values.word", "data.values.word + '!'"))]);
    world.until_field("ConfigMap/app", "/data/key", "one!");
    assert!(world.exists("ConfigMap/b"));
}

#[test]
fn releases_share_a_read_only_with_the_same_account() {
    let mut world = World::new();
    world.kill_operator();
    world.apply(&config("values", "word: one"));
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}");
    let spec = spec(json!({"name": "app", "inline": {"a.yaml": TEMPLATE}}), "values");
    let names: Vec<_> = (0..40).map(|number| format!("r{number}")).collect();
    names.iter().for_each(|name| world.release_spec(name, spec.clone()));
    world.release_spec("stranger", with(&spec.to_string(), json!({"serviceAccountName": "nobody"})).parse().unwrap());
    let mark = world.mark();
    world.start_operator();
    names.iter().for_each(|name| drop(world.until_ready(name)));
    world.until_blocked("stranger", "ValuesFailed", &["cannot get"]);
    let reads = world.requests(mark).into_iter().filter(|read| read.target == "configmaps/values" && read.code == 200);
    assert!(reads.count() < names.len() / 2);

    world.apply(&config("values", "word: two"));
    names.iter().for_each(|name| world.until_field(&format!("ConfigMap/{name}"), "/data/key", "two"));
}

#[test]
fn another_account_reads_for_itself_what_the_render_looked_at() {
    let world = World::new();
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}");
    world.deploy(&[&TEMPLATE.replace("data.values.word", "str(len(dir(release.target.labels)))")]);
    world.edit("TemplateRelease/app", json!({"spec": {"serviceAccountName": "nobody"}}));
    world.until_blocked("app", "Forbidden", &["namespaces"]);
}

#[test]
fn a_new_release_reads_no_state_and_writes_it_twice() {
    let world = World::new();
    let mark = world.mark();
    world.deploy(&[&config("a", "1")]);
    let is_state = |target: &str| target.starts_with("secrets/trel-") && target != "secrets/trel-key";
    let of_state = world.requests(mark).into_iter().filter(|request| is_state(&request.target));
    assert_eq!(of_state.map(|request| request.verb).collect::<Vec<_>>(), ["create", "create", "update"]);
}
