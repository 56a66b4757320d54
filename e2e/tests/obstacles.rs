//! A revision gets past what it changes itself, and past what cannot be changed in place.

use crate::support::*;

fn quota(hard: Value) -> String {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "all"}, "spec": {"hard": hard}})
        .to_string()
}

fn recreated(manifest: &str) -> String {
    annotated(manifest, "trel.dev/recreate", "allow")
}

/// A policy on the updates of this resource in the test's namespace, and its binding.
fn policy(resource: &str, expression: &str, message: &str) -> String {
    let group = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [resource]});
    let namespaces = json!({"matchLabels": {"kubernetes.io/metadata.name": "$NS"}});
    let constraints = json!({"resourceRules": [rule], "namespaceSelector": namespaces});
    let spec =
        json!({"matchConstraints": constraints, "validations": [{"expression": expression, "message": message}]});
    let binding = json!({"policyName": "$NS-rule", "validationActions": ["Deny"]});
    [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)]
        .map(|(kind, spec)| {
            json!({"apiVersion": group, "kind": kind, "metadata": {"name": "$NS-rule"}, "spec": spec}).to_string()
        })
        .join("\n---\n")
}

#[track_caller]
fn until_denied(world: &World, object: &str, patch: Value) {
    let path = format!("{}?dryRun=All", world.path(object));
    let attempt = || world.request(http::Method::PATCH, &path, "application/merge-patch+json", &patch);
    until("the policy to be in force", || require!(attempt().is_err(), "it is not"));
}

#[test]
fn a_quota_that_the_revision_raises_goes_first_and_a_typo_beside_it_still_writes_nothing() {
    let world = World::new();
    world.deploy(&[&quota(json!({"services": "1"})), &service("a", 80)]);
    world.until_field("ResourceQuota/all", "/status/used/services", "1");
    let more = [quota(json!({"services": "2"})), service("a", 80), service("b", 80)].join("\n---\n");
    let mark = world.mark();
    world.release("app", &[&more, &with(&config("c", "1"), json!({"dta": {}}))]);
    world.until_blocked("app", "Invalid", &["dta"]);
    assert_eq!(world.writes(mark), [""; 0]);
    world.deploy(&[&more]);
}

#[test]
fn a_policy_that_the_revision_relaxes_goes_first() {
    let world = World::new();
    world.deploy(&[&policy("configmaps", "object.data.key == '1'", "frozen"), &recreated(&config("a", "1"))]);
    until_denied(&world, "ConfigMap/a", json!({"data": {"key": "2"}}));
    let uid = world.uid("ConfigMap/a");
    world.release("app", &[&policy("configmaps", "object.data.key == '1'", "frozen"), &recreated(&config("a", "2"))]);
    world.until_blocked("app", "ApplyFailed", &["frozen"]);
    world.deploy(&[&policy("configmaps", "true", "frozen"), &recreated(&config("a", "2"))]);
    assert_eq!(world.uid("ConfigMap/a"), uid);
}

#[test]
fn what_a_hook_clears_away_is_checked_after_it() {
    let world = World::new();
    let fixed = |value| with(&config("a", value), json!({"immutable": true}));
    world.deploy(&[&fixed("1")]);
    world.release("app", &[&fixed("2"), &annotated(&job("clear", "slow"), "helm.sh/hook", "pre-upgrade")]);
    world.until_blocked("app", "Progressing", &["Job $NS/clear"]);
    world.edit("TemplateRelease/app", json!({"spec": {"drift": {"mode": "Report"}}}));
    world.reconcile("app");
    world.delete("ConfigMap/a");
    world.release_pods("clear");
    world.until_ready("app");
    assert_eq!(world.field("ConfigMap/a", "/data/key"), "2");
}

#[test]
fn an_object_does_not_count_against_its_own_replacement_but_a_larger_one_is_refused_first() {
    let world = World::new();
    let pod = |cpu: &str| {
        let container = json!({"name": "main", "image": "a:1", "resources": {"requests": {"cpu": cpu}}});
        recreated(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [container]}})
                .to_string(),
        )
    };
    world.apply(&quota(json!({"pods": "1", "requests.cpu": "1"})));
    world.deploy(&[&pod("800m")]);
    world.until_field("ResourceQuota/all", "/status/used/pods", "1");
    let uid = world.uid("Pod/p");
    world.release("app", &[&pod("1100m")]);
    world.until_blocked("app", "ApplyFailed", &["exceeded quota"]);
    assert_eq!(world.uid("Pod/p"), uid);
    world.deploy(&[&pod("900m")]);
}

#[test]
fn every_way_of_saying_immutable_leads_to_a_recreation() {
    let world = World::new();
    let fixed = |message: Value| json!({"type": "string", "maxLength": 9, "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": message}]});
    let fields = json!({"a": fixed(json!("pick once")), "b": fixed(Value::Null), "c": {"type": "string"}});
    let mut definition: Value = widget_definition(&["v1"]).parse().unwrap();
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    let rules = [definition.to_string(), policy("widgets", "object.spec.c == oldObject.spec.c", "c can't be changed")]
        .join("\n---\n");
    let spec = |[a, b, c]: [&str; 3]| with(&widget("w"), json!({"spec": {"size": null, "a": a, "b": b, "c": c}}));
    world.deploy(&[&rules, &spec(["1", "1", "1"])]);
    until_denied(&world, "Widget/w", json!({"spec": {"c": "2"}}));
    world.release("app", &[&rules, &spec(["2", "1", "1"])]);
    world.until_blocked("app", "ImmutableField", &["pick once", "trel.dev/recreate"]);
    for values in [["2", "1", "1"], ["2", "2", "1"], ["2", "2", "2"]] {
        world.deploy(&[&rules, &recreated(&spec(values))]);
    }
    world.release("app", &[&rules, &recreated(&spec(["far too long", "2", "2"]))]);
    world.until_blocked("app", "Invalid", &["spec.a"]);
    assert_eq!(world.field("Widget/w", "/spec"), json!({"a": "2", "b": "2", "c": "2"}));
}

#[test]
fn a_headless_service_gets_an_address_only_by_being_recreated() {
    let world = World::new();
    world.deploy(&[&with(&service("a", 80), json!({"spec": {"clusterIP": "None"}}))]);
    world.release("app", &[&service("a", 80)]);
    world.until_blocked("app", "ImmutableField", &["spec.clusterIP"]);
    world.deploy(&[&recreated(&service("a", 80))]);
    assert_ne!(world.field("Service/a", "/spec/clusterIP"), "None");
}

#[test]
fn a_stateful_set_with_a_new_selector_gets_new_pods_unless_its_claims_would_go() {
    let world = World::new();
    let database = |label, policy| {
        let spec = json!({"serviceName": "db", "persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}});
        recreated(&with(
            &deployment(label, "db:1"),
            json!({"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}),
        ))
    };
    world.deploy(&[&database("old", "Delete")]);
    world.release("app", &[&database("new", "Retain")]);
    world.until_blocked("app", "ImmutableField", &["claims would be deleted"]);
    world.deploy(&[&database("old", "Retain")]);
    world.deploy(&[&database("new", "Retain")]);
    assert_eq!(world.field("Pod/db-0", "/metadata/labels/app"), "new");
}

#[test]
fn a_claim_that_waits_for_a_consumer_or_has_grown_blocks_nothing() {
    let world = World::new();
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "$NS"},
        "provisioner": "example.com/disk",
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowVolumeExpansion": true,
    });
    let claim = |version: &str| {
        let spec = json!({"storageClassName": "$NS", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let metadata = json!({"name": "data", "labels": {"version": version}});
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}).to_string()
    };
    world.deploy(&[&class.to_string(), &claim("1")]);
    let object = "PersistentVolumeClaim/data";
    world.patch_as(
        "scheduler",
        object,
        json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}}),
    );
    world.until_blocked("app", "Progressing", &["not bound"]);

    let bound = json!({"status": {"phase": "Bound", "capacity": {"storage": "2Gi"}}});
    world.try_patch("binder", &format!("{}/status", world.path(object)), &bound).unwrap();
    world.patch_as("resizer", object, json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    for version in ["2", "3"] {
        world.deploy(&[&class.to_string(), &claim(version)]);
    }
    assert_eq!(world.field(object, "/spec/resources/requests/storage"), "2Gi");
}

#[test]
fn a_parent_neither_fails_for_a_child_that_waits_for_a_person_nor_keeps_it_from_its_turn() {
    let world = World::with_arguments(&["--max-rolling=1"]);
    let child = |name, spec: Value| {
        let mut release = world.release_object(name, spec);
        release["spec"]["sources"] = json!([{"name": "app", "inline": {"a.json": config(name, "1")}}]);
        release.to_string()
    };
    let children = [
        child("plain", json!({})),
        child("asleep", json!({"suspend": true})),
        child("gated", json!({"approval": "Manual"})),
    ];
    world.release("app", &[&children.join("\n---\n")]);
    world.until_blocked("app", "DependencyNotReady", &["TemplateRelease $NS/gated: AwaitingApproval"]);
    world.approve("gated");
    world.until_ready("app");
    assert_eq!(world.names("ConfigMap"), ["gated", "plain"]);
}

#[test]
fn the_temporary_binding_of_a_replacement_that_was_cut_short_is_pruned() {
    let world = World::new();
    let binding = |role: &str| {
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
        let subjects = json!([{"kind": "ServiceAccount", "name": "deployer"}]);
        let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "roleRef": role, "subjects": subjects});
        with(&binding.to_string(), json!({"metadata": {"name": "own"}}))
    };
    world.deploy(&[&binding("view"), &config("a", "1")]);
    let passes = "!has(object.metadata.labels) || (request.dryRun && !('probe' in object.metadata.labels))";
    world.apply(&policy("rolebindings", passes, "not now").replace(r#""UPDATE""#, r#""CREATE","UPDATE""#));
    until_denied(&world, "RoleBinding/own", json!({"metadata": {"labels": {"probe": ""}}}));
    world.release("app", &[&binding("edit"), &config("a", "1")]);
    world.until_blocked("app", "ApplyFailed", &["not now"]);
    assert_eq!(world.names("RoleBinding"), ["own:trel-bridge"]);
    world.deploy(&[&config("a", "1")]);
    assert_eq!(world.names("RoleBinding"), [""; 0]);
}
