//! Helm charts and OpenShift templates, alone and beside other sources.

use crate::support::audit::Mark;
use crate::support::*;

#[test]
fn a_chart_a_kustomization_and_a_template_go_through_all_four_kinds_of_overlay() {
    const TEMPLATE: &str = "#@ load(\"@ytt:data\", \"data\")\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: template}\ndata:\n  key: #@ data.values.word";
    const YTT: &str = r#"
#@ load("@ytt:overlay", "overlay")
#@overlay/match by=overlay.subset({"kind": "ConfigMap"}), expects=2
---
data:
  #@overlay/match missing_ok=True
  ytt: applied
"#;
    const STARLARK: &str = r#"
def transform(objects, values):
    for object in objects:
        object["metadata"]["labels"] = {"word": values.word}
    return objects
"#;
    let world = World::new();
    let facts = "{{ .Values.word }} {{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has `trel.dev/v1alpha1/TemplateRelease` }}";
    let web = with_container(&deployment("web", "web:1"), json!({"envFrom": [{"configMapRef": {"name": "chart"}}]}));
    let kustomization =
        json!({"kustomization.yaml": "{resources: [web.yaml], images: [{name: web, newTag: '2'}]}", "web.yaml": web});
    let sources = json!([
        chart(&[("config.yaml", &config("chart", facts))]),
        {"name": "kustomization", "inline": kustomization},
        {"name": "template", "inline": {"config.yaml": TEMPLATE}},
    ]);
    let overlays = json!([
        {"ytt": YTT},
        {"snipper": "'spec:replicas': 2", "target": {"kind": "Deployment"}},
        {"kustomize": {"namePrefix": "eu-"}},
        {"starlark": STARLARK},
    ]);
    world.release_spec("app", json!({"sources": sources, "overlays": overlays, "values": {"word": "hello"}}));
    world.until_ready("app");
    let version = crate::control_plane::binaries::KUBERNETES.as_str();
    assert_eq!(
        world.field("ConfigMap/eu-chart", "/data"),
        json!({"key": format!("hello v{version} true"), "ytt": "applied"})
    );
    assert_eq!(world.field("ConfigMap/eu-template", "/data"), json!({"key": "hello", "ytt": "applied"}));
    let pointers = [
        IMAGE,
        "/spec/replicas",
        "/spec/template/spec/containers/0/envFrom/0/configMapRef/name",
        "/metadata/labels/word",
    ];
    assert_eq!(
        json!(pointers.map(|pointer| world.field("Deployment/eu-web", pointer))),
        json!(["web:2", 2, "eu-chart", "hello"])
    );
}

#[test]
fn a_chart_runs_its_install_and_upgrade_hooks_but_not_its_tests() {
    let world = World::new();
    let hook = |name, events| annotated(&job(name, "hook:1"), "helm.sh/hook", events);
    let templates = [
        ("config.yaml", &*config("a", "{{ .Values.word }}")),
        ("install.yaml", &hook("install", "pre-install")),
        ("upgrade.yaml", &hook("upgrade", "post-upgrade")),
        ("test.yaml", &hook("test", "test")),
    ];
    for word in ["one", "two"] {
        world.release_spec("app", json!({"sources": [chart(&templates)], "values": {"word": word}}));
        world.until_ready("app");
    }
    assert_eq!(
        world.writes(Mark::default()),
        ["patch jobs/install", "patch configmaps/a", "patch configmaps/a", "patch jobs/upgrade"]
    );
}

#[test]
fn a_chart_with_random_values_is_repaired_from_the_stored_render() {
    // The chart sees which APIs there are, and other tests add to those.
    let mut world = World::alone();
    world.release_spec("app", json!({"sources": [chart(&[("random.yaml", &config("a", "{{ randAlphaNum 24 }}"))])]}));
    world.until_ready("app");
    let password = world.field("ConfigMap/a", "/data/key");
    world.kill_operator();
    world.delete("ConfigMap/a");
    world.start_operator();
    world.until_field("ConfigMap/a", "/data/key", password.as_str().unwrap());
    world.reconcile("app");
    assert_eq!(world.field("ConfigMap/a", "/data/key"), password);

    // A new API is no reason to make up a new password.
    world.apply(&widget_definition(&["v1"]));
    until("the kind", || require!(world.kubectl("api-resources").contains("widgets"), "it is not served"));
    world.restart_operator();
    world.edit("TemplateRelease/app", json!({"spec": {"interval": "1h"}}));
    world.until_ready("app");
    assert_eq!((world.field("ConfigMap/a", "/data/key"), &world.status("app")["revision"]), (password, &json!(1)));
}

#[test]
fn a_password_that_an_openshift_template_generates_is_kept() {
    let mut world = World::new();
    let object: Value = with(&config("a", "${PASSWORD}"), json!({"data": {"word": "${WORD}"}})).parse().unwrap();
    let parameters = json!([{"name": "PASSWORD", "generate": "expression", "from": "[a-z]{24}"}, {"name": "WORD", "required": true}]);
    let template = json!({"apiVersion": "template.openshift.io/v1", "kind": "Template", "metadata": {"name": "t"}, "parameters": parameters, "objects": [object]});
    let source = json!({"name": "app", "renderer": "OpenShift", "inline": {"template.yaml": template.to_string()}});
    let mut deploy = |word| {
        world.restart_operator();
        world.release_spec("app", json!({"sources": [source], "values": {"WORD": word}}));
        world.until_ready("app");
        world.field("ConfigMap/a", "/data")
    };
    let (first, second) = (deploy("one"), deploy("two"));
    assert_eq!(first["key"].as_str().unwrap().len(), 24);
    assert_eq!(second, json!({"key": first["key"], "word": "two"}));
}

#[test]
fn a_render_that_cannot_be_repeated_stays_in_force() {
    let world = World::new();
    world.release_spec("app", json!({"sources": [chart(&[("random.yaml", &config("a-{{ randNumeric 9 }}", "1"))])]}));
    world.until_ready("app");
    world.reconcile("app");
    world.until_event("UnstableRender", &["ConfigMap $NS/a-"]);
    assert_eq!(world.status("app")["revision"], 1);
}
