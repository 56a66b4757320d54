//! The fields with which a release does what Flux does: variables, optional values, `force` and `createNamespace`.

use crate::support::registry::Registry;
use crate::support::trial::Trial;
use crate::support::*;

#[test]
fn variables_and_optional_values_take_effect_when_they_arrive_or_change() {
    let world = World::new();
    world.apply(&config("settings", "one"));
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: out}\ndata:\n  \
        key: #@ '${key}-${WORD:=none}-' + getattr(data.values, 'extra', 'none')";
    let from = json!([{"configMap": {"name": "settings"}}, {"secret": {"name": "words"}, "optional": true}]);
    let spec = json!({
        "interval": "24h",
        "overlays": [{"substitute": {"from": from}}],
        "valuesFrom": [{"configMap": {"name": "extra", "key": "key"}, "helmSet": "extra", "optional": true}],
    });
    world.deploy_with(&[template], spec);
    assert_eq!(world.field("ConfigMap/out", "/data/key"), "one-none-none");
    world.apply(&config("settings", "two"));
    world.until_field("ConfigMap/out", "/data/key", "two-none-none");
    world.apply(&secret("words", json!({"WORD": "hush"})));
    world.until_field("ConfigMap/out", "/data/key", "two-hush-none");
    world.apply(&config("extra", "here"));
    world.until_field("ConfigMap/out", "/data/key", "two-hush-here");
}

#[test]
fn a_set_pins_its_variables() {
    let world = World::new();
    world.tenant("a", json!({}));
    world.apply(&config("settings", "one"));
    world.apply_set(json!({"template": {"spec": {
        "sources": [{"name": "app", "inline": {"a.yaml": config("out", "${key}")}}],
        "overlays": [{"substitute": {"from": [{"configMap": {"name": "settings"}}, {"secret": {"name": "absent"}, "optional": true}]}}],
    }}}));
    world.until_rolled_out(1, 1);
    assert_eq!(world.kubectl("get configmap out -n $NS-a -o jsonpath={.data.key}"), "one");
    world.apply(&config("settings", "two"));
    world.until_rolled_out(2, 1);
    assert_eq!(world.kubectl("get configmap out -n $NS-a -o jsonpath={.data.key}"), "two");
}

#[test]
fn a_created_namespace_comes_back_for_the_objects_in_it() {
    let world = World::new();
    world.deploy_with(&[&config("a", "1")], json!({"createNamespace": true, "targetNamespace": "$NS-made"}));
    let uid = world.uid("Namespace/$NS-made");
    world.delete("Namespace/$NS-made");
    until("a new namespace with the object", || {
        let is_new = world.get("Namespace/$NS-made").is_some_and(|found| found["metadata"]["uid"] != uid);
        ensure!(is_new && world.kubectl("get configmap -n $NS-made -o name").contains("configmap/a"), "not yet");
        Ok(())
    });
}

#[test]
fn force_recreates_all_but_what_holds_data() {
    let world = World::new();
    let fixed = |value| with(&config("fixed", value), json!({"immutable": true}));
    let claim = |class: &str| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}});
        let claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec});
        annotated(&claim.to_string(), "trel.dev/prune", "allow")
    };
    let spec = |force: bool| json!({"force": force, "health": {"wait": false}});
    let deploy = |documents: &[&str], force| {
        world.release_with("app", documents, spec(force));
        world.until_condition("app", "Ready", "Applied", &[]);
    };
    deploy(&[&fixed("1"), &claim("a")], false);
    world.release_with("app", &[&fixed("2"), &claim("a")], spec(false));
    world.until_blocked("app", "ImmutableField", &["ConfigMap"]);
    deploy(&[&fixed("2"), &claim("a")], true);
    assert_eq!(world.field("ConfigMap/fixed", "/data/key"), "2");

    let marked = annotated(&fixed("3"), "kustomize.toolkit.fluxcd.io/force", "enabled");
    world.release_with("app", &[&marked, &claim("a")], spec(false));
    world.until_blocked("app", "ImmutableField", &["ConfigMap"]);
    let mut as_flux = spec(false);
    as_flux["sources"] =
        json!([{"name": "app", "renderer": "Flux", "inline": {"a.yaml": marked, "b.yaml": claim("a")}}]);
    world.release_spec("app", as_flux);
    world.until_field("ConfigMap/fixed", "/data/key", "3");
    world.release_with("app", &[&marked, &claim("b")], spec(true));
    world.until_blocked("app", "ImmutableField", &["PersistentVolumeClaim", "trel.dev/recreate"]);
}

#[test]
fn a_created_namespace_is_shared_can_be_owned_and_is_never_deleted() {
    const MADE: &str = "Namespace/$NS-made";
    let world = World::new();
    let spec = json!({"createNamespace": true, "targetNamespace": "$NS-made"});
    for name in ["one", "two"] {
        world.release_with(name, &[&config(name, "1")], spec.clone());
    }
    world.until_ready("one");
    world.until_ready("two");
    let uid = world.uid(MADE);

    let plain = annotated(&namespace("$NS-made"), "trel.dev/prune", "allow");
    world.deploy(&[&plain]);
    assert_eq!(world.field(MADE, "/metadata/annotations"), json!({"trel.dev/prune": "allow"}));
    let version = world.field(MADE, "/metadata/resourceVersion");
    world.release_with("one", &[&config("one", "2")], spec.clone());
    world.until_ready("one");
    world.delete("TemplateRelease/two");
    world.until_gone("TemplateRelease/two");
    assert_eq!(world.field(MADE, "/metadata/resourceVersion"), version);

    // Its owner lets go of it by asking only that it exists.
    world.deploy(&[&annotated(&plain, "trel.dev/create", "if-missing")]);
    world.release("heir", &[&namespace("$NS-made")]);
    world.until_ready("heir");
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
    assert_eq!(world.uid(MADE), uid);
    assert_eq!(world.field(MADE, "/metadata/deletionTimestamp"), Value::Null);
}

#[test]
fn one_layer_of_an_artifact_that_is_a_packaged_chart_renders_as_that_chart() {
    let trial = Trial::new(&[]);
    let registry = Registry::start(&trial.home, false);
    trial.home.write("other.yaml", config("a", "other"));
    let package = trial.chart("1.2.0");
    let layers = format!("other.yaml:text/yaml {package}:application/x-chart+gzip");
    trial.home.run(&format!("oras push --plain-http --disable-path-validation {}/app:latest {layers}", registry.host));
    let source = |media_type: &str| json!({"oci": {"url": format!("oci://{}/app", registry.host), "plainHttp": true, "layerMediaType": media_type}});
    trial.gives(source("application/x-chart+gzip"), "1.2.0");
    trial.gives(with_path(source("application/x-chart+gzip"), "shop"), "1.2.0");
    trial.gives(source("text/yaml"), "other");
    trial.refuses(source("text/plain"), &["no layer of the type `text/plain`"]);
}

fn with_path(mut source: Value, path: &str) -> Value {
    source["path"] = path.into();
    source
}
