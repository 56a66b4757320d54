//! What a chart learns of the cluster and of its release: `lookup`, `.Capabilities` and `.Release`.

use crate::support::*;

const RELEASE: &str = "{{ .Values.word }} {{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}";

fn deploy(world: &World, template: &str, spec: Value) {
    let mut all = json!({"sources": [chart(&[("a.yaml", &config("a", template))])]});
    json_patch::merge(&mut all, &spec);
    world.release_spec("app", all);
}

#[test]
fn what_a_chart_looks_up_is_an_input_unless_it_is_its_own() {
    let world = World::new();
    world.apply(&config("outside", "1"));
    let find =
        |name| format!("{{{{ dig `data` `key` `none` (lookup `v1` `ConfigMap` .Release.Namespace `{name}`) }}}}");
    let listed = "{{ range (lookup `v1` `ServiceAccount` .Release.Namespace ``).items }}{{ eq .metadata.name `deployer` | ternary `+` `` }}{{ end }}";
    deploy(&world, &format!("{} {listed} ({})", find("outside"), find("a")), json!({}));
    world.until_ready("app");
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "1 + (none)");
    world.reconcile("app");
    assert_eq!(world.status("app")["revision"], 1);

    world.apply(&config("outside", "2"));
    world.until_revision("app", 2);
    world.reconcile("app");
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "2 + (1 + (none))");
    assert_eq!(world.status("app")["revision"], 2);
}

#[test]
fn a_change_that_the_chart_does_not_use_makes_no_revision() {
    let world = World::new();
    world.apply(&config("outside", "1"));
    let template = "{{ (lookup `v1` `ConfigMap` .Release.Namespace `outside`).data.key }} {{ .Release.Revision }} {{ randAlpha 9 }}";
    deploy(&world, template, json!({}));
    world.until_ready("app");
    world.annotate("ConfigMap/outside", "unused", "1");
    deploy(&world, template, json!({"values": {"unused": 1}}));
    world.until_ready("app");
    world.reconcile("app");
    assert_eq!(world.status("app")["revision"], 1);
}

#[test]
fn a_lookup_has_the_rights_of_the_service_account_and_what_it_finds_is_masked() {
    let world = World::new();
    world.apply(&secret("db", json!({"key": "rose-petal"})));
    world.apply(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: narrow}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: narrow}, rules: [{apiGroups: [''], resources: [configmaps], verbs: ['*']}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: narrow}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: narrow}
subjects: [{kind: ServiceAccount, name: narrow}]",
    );
    let found = "dig `data` `key` `bm9uZQ==` (lookup `v1` `Secret` .Release.Namespace `db`) | b64dec";
    deploy(&world, &format!("{{{{ {found} }}}}"), json!({"serviceAccountName": "narrow"}));
    world.until_field("ConfigMap/a", "/data/key", "none");
    world.until_event("RenderWarning", &["without the right to get secrets"]);

    deploy(&world, &format!("{{{{ {found} | printf `found %s` | fail }}}}"), json!({}));
    world.until_blocked("app", "RenderFailed", &["found (secret)"]);
    assert!(!world.operator_log().contains("rose-petal"));
}

#[test]
fn the_revision_grows_with_each_upgrade_and_rollback() {
    let world = World::new();
    let upgrade = |word, expected| {
        deploy(&world, RELEASE, json!({"values": {"word": word}}));
        world.until_ready("app");
        assert_eq!(world.field("ConfigMap/a", "/data/key"), expected);
    };
    upgrade("one", "one 1 true false");
    upgrade("two", "two 2 false true");
    world.annotate("TemplateRelease/app", "trel.dev/rollback", "1/2");
    world.until_field("ConfigMap/a", "/data/key", "one 1 true false");
    upgrade("three", "three 4 false true");
}

#[test]
fn a_chart_sees_the_apis_that_are_served_with_its_own_and_those_of_its_dependencies() {
    let world = World::new();
    let has = |api: &str| format!("{{{{ .Capabilities.APIVersions.Has `{api}` }}}}");
    let apis = ["policy/v1beta1", "apps/v1/Deployment", "$NS.example.com/v1/Widget", "$NS.example.com/v1/Gadget"];
    let mut source = chart(&[("a.yaml", &config("a", &apis.map(has).join(" ")))]);
    source["inline"]["crds/gadgets.yaml"] = widget_definition(&["v1"])
        .replace("idget", "adget")
        .replace("wadget", "gadget")
        .replace("Wadget", "Gadget")
        .into();
    world.release_spec("app", json!({"sources": [source], "dependsOn": [{"name": "definitions"}]}));
    world.until_blocked("app", "DependencyNotReady", &[]);
    world.release("definitions", &[&widget_definition(&["v1"])]);
    world.until_ready("app");
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "false true true true");
}

#[test]
fn a_chart_that_fails_for_want_of_an_api_is_rendered_again_when_its_dependency_brings_it() {
    let world = World::new();
    let template = "{{ if not (.Capabilities.APIVersions.Has `$NS.example.com/v1`) }}{{ fail `no widgets` }}{{ end }}";
    deploy(&world, template, json!({"interval": "1h", "dependsOn": [{"name": "definitions"}]}));
    world.until_blocked("app", "RenderFailed", &["no widgets"]);
    world.release("definitions", &[&widget_definition(&["v1"])]);
    world.until_ready("app");
}

#[test]
fn neither_the_clock_nor_its_own_objects_are_a_cause_for_an_upgrade() {
    let world = World::new();
    let password = secret("once", json!({"key": "{{ randAlphaNum 20 }}"}));
    let once = format!("{{{{ if not (lookup `v1` `Secret` .Release.Namespace `once`) }}}}\n{password}\n{{{{ end }}}}");
    let mut source = chart(&[("once.yaml", &once), ("a.yaml", &config("a", "{{ now | unixEpoch }}"))]);
    for comment in ["# one", "# two", "# three"] {
        source["inline"]["values.yaml"] = comment.into();
        world.release_spec("app", json!({"sources": [source]}));
        world.until_revision("app", 1);
    }
}
