//! References that follow a rename, and the checksum of what a workload reads.

use serde_json::{Value, json};

use crate::support::{config_map, render};

fn workload(kind: &str, name: &str, pod: &str) -> String {
    let group = if kind == "Job" { "batch" } else { "apps" };
    format!(
        "---\napiVersion: {group}/v1\nkind: {kind}\nmetadata:\n  name: {name}\nspec: {{template: {{spec: {pod}}}}}\n"
    )
}

fn object(kind: &str, metadata: &str, rest: &str) -> String {
    format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{{metadata}}}\n{rest}\n")
}

/// An overlay that gives the object of this kind and name another name.
fn rename(kind: &str, from: &str, to: &str) -> String {
    let subset = json!({"kind": kind, "metadata": {"name": from}});
    format!("#@overlay/match by=overlay.subset({subset})\n---\nmetadata:\n  name: {to}\n")
}

fn source(name: &str, manifest: &str, overlays: &str) -> Value {
    let overlays = format!("#@ load(\"@ytt:overlay\", \"overlay\")\n{overlays}");
    json!({"name": name, "inline": {"a.yaml": manifest, "overlay.yaml": overlays}})
}

fn templates(sources: &[Value]) -> Vec<Value> {
    let objects = render(json!({"sources": sources}), "").objects();
    objects.iter().map(|object| object["spec"]["template"].clone()).filter(|template| !template.is_null()).collect()
}

const MOUNTS_CONFIG: &str = "{volumes: [{name: v, configMap: {name: config}}]}";

fn mounted(template: &Value) -> &Value {
    &template["spec"]["volumes"][0]["configMap"]["name"]
}

#[test]
fn references_follow_by_kind_and_namespace_and_outside_ones_stay() {
    let pod = "{serviceAccountName: x, imagePullSecrets: [{name: x}, {name: outside}], \
        initContainers: [{name: c, envFrom: [{configMapRef: {name: x}}]}]}";
    let manifest = ["ConfigMap", "Secret", "ServiceAccount"].map(|kind| object(kind, "name: x", "")).concat()
        + &workload("Deployment", "here", pod)
        + &workload("Deployment", "there\n  namespace: other", pod);
    let overlays = rename("Secret", "x", "secret") + &rename("ServiceAccount", "x", "account");
    let [here, there] = &templates(&[source("app", &manifest, &overlays)])[..] else { panic!() };
    assert_eq!(here["spec"]["serviceAccountName"], "account");
    assert_eq!(here["spec"]["imagePullSecrets"], json!([{"name": "secret"}, {"name": "outside"}]));
    assert_eq!(here["spec"]["initContainers"][0]["envFrom"][0]["configMapRef"]["name"], "x");
    assert_eq!(there["spec"]["serviceAccountName"], "x");
}

#[test]
fn a_reference_that_the_overlay_set_is_left_as_it_set_it() {
    let manifest =
        config_map("config", "{}") + &workload("Deployment", "web", &MOUNTS_CONFIG.replace("config}", "other}"));
    let repoint = "#@overlay/match by=overlay.subset({\"kind\": \"Deployment\"})\n---\nspec:\n  template:\n    spec:\n      \
        volumes:\n      #@overlay/match by=\"name\"\n      - {name: v, configMap: {name: config}}\n";
    let found = templates(&[source("app", &manifest, &(rename("ConfigMap", "config", "new") + repoint))]);
    assert_eq!(mounted(&found[0]), "config");
}

#[test]
fn a_reference_follows_its_own_source_first_and_is_otherwise_unambiguous() {
    let app = |name: &str| {
        let manifest = config_map("config", "{}") + &workload("Deployment", name, MOUNTS_CONFIG);
        source(name, &manifest, &rename("ConfigMap", "config", &format!("{name}-config")))
    };
    let user = || source("user", &workload("Deployment", "user", MOUNTS_CONFIG), "");
    assert_eq!(templates(&[app("a"), app("b")]).iter().map(mounted).collect::<Vec<_>>(), ["a-config", "b-config"]);
    assert_eq!(mounted(&templates(&[user(), app("a")])[0]), "a-config");
    render(json!({"sources": [app("a"), app("b"), user()]}), "").fails(&[
        "team/user",
        "a-config",
        "b-config",
        "user/a.yaml:6",
    ]);
}

fn checksums(manifest: &str) -> Vec<Value> {
    let found = templates(&[json!({"name": "app", "inline": {"a.yaml": manifest}})]);
    found.iter().map(|template| template["metadata"]["annotations"]["trel.dev/config-checksum"].clone()).collect()
}

/// A new value here restarts every workload on the next upgrade of trel.
#[test]
fn the_checksum_algorithm_is_pinned() {
    let manifest = config_map("config", "{a: one, b: two}") + &workload("Deployment", "web", MOUNTS_CONFIG);
    assert_eq!(checksums(&manifest), ["2e3f6a79872d3a91377520462bad56d9fffd63f3c57a22d0a68896bccc0a4a72"]);
}

#[test]
fn a_change_restarts_exactly_the_workloads_that_read_it() {
    let readers = [
        ("whole", MOUNTS_CONFIG),
        ("key-a", "{containers: [{env: [{name: A, valueFrom: {configMapKeyRef: {name: config, key: a}}}]}]}"),
        (
            "item-bin",
            "{volumes: [{projected: {sources: [{configMap: {name: config, items: [{key: bin, path: p}]}}]}}]}",
        ),
        ("init-secret", "{initContainers: [{envFrom: [{secretRef: {name: config}}]}]}"),
    ];
    let manifest =
        object("ConfigMap", "name: config, labels: {l: L1}", "data: {a: A1, b: B1}\nbinaryData: {bin: AAAA}")
            + &object("ConfigMap", "name: config, namespace: other", "data: {a: N1}")
            + &object("Secret", "name: config", "stringData: {a: S1}")
            + &readers.map(|(name, pod)| workload("Deployment", name, pod)).concat();
    let before = checksums(&manifest);
    for (from, to, restarted) in [
        ("L1", "L2", &[][..]),
        ("N1", "N2", &[]),
        ("a: A1, b: B1", "b: B1, a: A1", &[]),
        ("stringData: {a: S1}", "data: {a: UzE=}", &[]),
        ("B1", "B2", &["whole"]),
        ("A1", "A2", &["whole", "key-a"]),
        ("AAAA", "AAAB", &["whole", "item-bin"]),
        ("S1", "S2", &["init-secret"]),
    ] {
        let after = checksums(&manifest.replace(from, to));
        let changed = (0..readers.len()).filter(|index| before[*index] != after[*index]).map(|index| readers[index].0);
        assert_eq!(changed.collect::<Vec<_>>(), restarted, "{from} to {to}");
    }
}

#[test]
fn jobs_pull_secrets_and_objects_that_opt_out_get_no_checksum() {
    let manifest = config_map("config", "{a: b}")
        + &object("Secret", "name: pull", "stringData: {a: b}")
        + &object("ConfigMap", "name: live, annotations: {trel.dev/checksum: skip}", "data: {a: b}")
        + &workload("Job", "once", MOUNTS_CONFIG)
        + &workload("Deployment", "pulls", "{imagePullSecrets: [{name: pull}]}")
        + &workload("Deployment", "reloads", &MOUNTS_CONFIG.replace("config}", "live}"))
        + &workload("Deployment", "skips\n  annotations: {trel.dev/checksum: skip}", MOUNTS_CONFIG);
    assert_eq!(checksums(&manifest), [const { Value::Null }; 4]);
}
