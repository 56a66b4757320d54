//! What is at home, and what is in the other cluster.

use super::{hub_and_spoke, in_cluster, until_drift_is_undone};
use crate::support::*;

#[test]
fn objects_are_applied_repaired_pruned_and_deleted_there_and_their_namesakes_at_home_stay() {
    let (hub, spoke) = hub_and_spoke();
    hub.release("local", &[&config("a", "home"), &config("b", "home")]);
    hub.until_ready("local");
    let job = hook(&job("migrate", "migrate:1"), "pre-install", 0, None);
    hub.deploy_with(&[&config("a", "1"), &config("b", "1"), &deployment("web", "web:1"), &job], in_cluster("eu"));
    assert!(spoke.exists("Job/migrate") && !hub.exists("Job/migrate") && !hub.exists("Deployment/web"));
    assert_eq!(hub.status("app")["cluster"]["server"], spoke.login("deployer")["clusters"][0]["cluster"]["server"]);
    until_drift_is_undone(&spoke, "a", "1");

    hub.deploy_with(&[&config("a", "2"), &deployment("web", "web:1")], in_cluster("eu"));
    spoke.until_gone("ConfigMap/b");
    hub.delete("TemplateRelease/app");
    hub.until_gone("TemplateRelease/app");
    assert!(!spoke.exists("ConfigMap/a") && !spoke.exists("Deployment/web"));
    assert_eq!(["a", "b"].map(|name| hub.field(&format!("ConfigMap/{name}"), "/data/key")), ["home", "home"]);
}

#[test]
fn values_and_releases_are_read_at_home_and_lookups_config_and_dependencies_there() {
    let (hub, spoke) = hub_and_spoke();
    for (world, place) in [(&hub, "home"), (&spoke, "there")] {
        world.apply(&config("place", place));
        world.apply(&secret("outside", json!({"key": place})));
    }
    hub.apply(&config("gate", "home"));
    let looked_up = "{{ (lookup \"v1\" \"ConfigMap\" .Release.Namespace \"place\").data.key }}";
    let out = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: out}}, data: {{key: {looked_up}-{{{{ .Values.from }}}} }} }}"
    );
    let mut spec = in_cluster("eu");
    spec["sources"] =
        json!([chart(&[("out.yaml", &out), ("web.yaml", &reading(&deployment("web", "web:1"), &["outside"]))])]);
    spec["valuesFrom"] = json!([{"configMap": {"name": "place", "key": "key"}, "helmSet": "from"}]);
    spec["dependsOn"] = json!([{"name": "first"}, {"apiVersion": "v1", "kind": "ConfigMap", "name": "gate"}]);
    hub.release_spec("app", spec);
    hub.until_blocked("app", "DependencyNotReady", &["first", "gate"]);
    hub.release("first", &[&config("first", "1")]);
    spoke.apply(&config("gate", "there"));
    hub.until_ready("app");
    assert_eq!(spoke.field("ConfigMap/out", "/data/key"), "there-home");

    spoke.apply(&secret("outside", json!({"key": "rotated"})));
    spoke.until_field("Deployment/web", "/metadata/generation", 2);
    spoke.apply(&config("place", "moved"));
    spoke.until_field("ConfigMap/out", "/data/key", "moved-home");
}

#[test]
fn two_hubs_with_a_release_of_the_same_name_leave_each_others_objects_until_one_is_moved() {
    let (hub, spoke) = hub_and_spoke();
    let mut rival = hub.spoke(1);
    rival.arguments.push("--hub-name=second".to_owned());
    rival.start_operator();
    rival.register("eu", &spoke.login("deployer"), json!({}));
    hub.deploy_with(&[&config("a", "first")], in_cluster("eu"));
    rival.release_with("app", &[&config("a", "second")], in_cluster("eu"));
    let owner = format!("{}/app@{}", hub.namespace, hub.status("app")["cluster"]["hub"].as_str().unwrap());
    rival.until_blocked("app", "OwnedElsewhere", &[&owner]);
    rival.delete("TemplateRelease/app");
    rival.until_gone("TemplateRelease/app");
    assert_eq!(spoke.field("ConfigMap/a", "/data/key"), "first");

    rival.deploy_with(&[&annotated(&config("a", "second"), "trel.dev/move-to", "app")], in_cluster("eu"));
    hub.delete("TemplateRelease/app");
    hub.until_gone("TemplateRelease/app");
    assert_eq!(spoke.field("ConfigMap/a", "/data/key"), "second");
}
