//! Writing objects: checks, order, adoption and the API server's quirks.

use http::Method;

use crate::support::audit::Mark;
use crate::support::web::{Reply, WebServer};
use crate::support::webhook::{Answer, Flag, Webhook};
use crate::support::*;

#[test]
fn one_invalid_object_stops_all_writes_and_every_error_is_reported() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    let mark = world.mark();
    let misspelt = with(&config("b", "1"), json!({"metadata": {"lables": {"a": "b"}}}));
    let negative = with(&deployment("web", "web:1"), json!({"spec": {"replicas": -1}}));
    world.release("app", &[&config("a", "2"), &misspelt, &negative, &widget("unknown")]);
    let words = [
        "ConfigMap $NS/b (app/all.yaml:3)",
        "lables",
        "Deployment $NS/web (app/all.yaml:5)",
        "spec.replicas",
        "kind Widget",
    ];
    world.until_blocked("app", "Invalid", &words);
    assert_eq!(world.writes(mark), [""; 0]);
    assert_eq!(world.status("app")["revision"], 1);
}

#[test]
fn definitions_and_namespaces_come_before_what_needs_them() {
    let world = World::new();
    let inside = |manifest: &str| with(manifest, json!({"metadata": {"namespace": "$NS-b"}}));
    let rbac = |kind| {
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "r"}}).to_string()
    };
    let binding = with(&rbac("RoleBinding"), json!({"roleRef": {"kind": "Role", "name": "r"}}));
    let objects =
        [widget("w"), deployment("web", "web:1"), config("a", "1"), binding, rbac("Role")].map(|one| inside(&one));
    let definition = widget_definition(&["v1"]);
    world.deploy(&[&objects.join("\n---\n"), &definition, &namespace("$NS-b")]);
    let writes = world.writes(Mark::default());
    assert_eq!(
        writes[2..],
        ["roles/r", "rolebindings/r", "configmaps/a", "deployments/web", "widgets/w"].map(|one| format!("patch {one}"))
    );

    // A new version of the kind cannot be checked until the definition has it.
    let newer = with(&inside(&widget("w")), json!({"apiVersion": "$NS.example.com/v2", "spec": {"size": 2}}));
    world.deploy(&[&newer, &widget_definition(&["v1", "v2"]), &namespace("$NS-b")]);
    assert_eq!(world.field("Widget/$NS-b/w", "/spec/size"), 2);
}

#[test]
fn the_objects_of_one_stage_are_written_in_parallel() {
    let (world, arrived) = (World::new(), [Flag::default(), Flag::default()]);
    // Neither write is let through before the other has begun.
    let _webhook = Webhook::install(&world, move |request| {
        if let Some(own) = ["a", "b"].iter().position(|name| request["name"] == *name && request["dryRun"] == false) {
            arrived[own].raise();
            arrived[1 - own].until_raised();
        }
        Answer::Allow
    });
    let mark = world.mark();
    world.deploy(&[&config("a", "1"), &config("b", "1")]);
    let writes = world.requests(mark).into_iter().filter(|request| request.is_impersonated && request.is_write());
    assert_eq!(writes.map(|request| request.code).collect::<Vec<_>>(), [201, 201]);
}

#[test]
fn a_long_rollout_says_so_even_after_a_slow_fetch() {
    let (world, may_answer) = (World::new(), Flag::default());
    let (_webhook, is_writing, may_go_on) = Webhook::holding(&world, "c0");
    let configs: Vec<_> = (0..50).map(|number| config(&format!("c{number}"), "1")).collect();
    let gate = may_answer.clone();
    let server = WebServer::http(move |_| {
        gate.until_raised();
        Reply::ok(configs.join("\n---\n"))
    });
    world.release_spec(
        "app",
        json!({"sources": [{"name": "app", "http": {"url": format!("{}/all.yaml", server.url)}}]}),
    );
    world.until_blocked("app", "Progressing", &["fetching and rendering"]);
    may_answer.raise();
    is_writing.until_raised();
    assert_has(&world.status("app")["conditions"].to_string(), &["checking and applying 50 objects"]);
    may_go_on.raise();
    world.until_ready("app");
}

#[test]
fn a_wave_starts_once_the_one_before_it_is_healthy() {
    let world = World::new();
    let late = |value| annotated(&config("late", value), "trel.dev/wave", "1");
    world.deploy(&[&late("1"), &deployment("db", "db:1")]);
    world.release("app", &[&late("2"), &deployment("db", "slow")]);
    world.until_blocked("app", "Progressing", &["Deployment $NS/db"]);
    // While it waits for its turn, it is kept as the last revision had it.
    world.delete("ConfigMap/late");
    assert_eq!(world.until_exists("ConfigMap/late")["data"]["key"], "1");
    world.release_pods("db");
    world.until_ready("app");
    assert_eq!(world.field("ConfigMap/late", "/data/key"), "2");
}

#[test]
fn a_kind_that_an_earlier_wave_installs_is_waited_for_whatever_its_scope() {
    let world = World::new();
    world.release("app", &[&deployment("installer", "installer:1"), &annotated(&widget("w"), "trel.dev/wave", "1")]);
    world.until_blocked("app", "ApplyFailed", &["Widget $NS/w", "does not serve"]);
    assert!(world.exists("Deployment/installer"));

    world.apply(&with(&widget_definition(&["v1"]), json!({"spec": {"scope": "Cluster"}})));
    world.until_condition("app", "Ready", "Healthy", &["revision 2"]);
    let path = "/apis/$NS.example.com/v1/widgets/w";
    let size = || world.try_patch("test", path, &json!({})).map(|widget| widget["spec"]["size"].clone());
    world.try_patch("kubectl-edit", path, &json!({"spec": {"size": 2}})).unwrap();
    until("the edit to be undone", || require!(size()? == 1, "it is there"));
}

#[test]
fn a_webhook_is_applied_after_its_backend_and_retried_until_it_is_ready() {
    let (world, ready) = (World::new(), Flag::default());
    let flag = ready.clone();
    let webhook = Webhook::serve(&world, move |request| {
        if flag.is_raised() || request["kind"]["kind"] != "Widget" { Answer::Allow } else { Answer::Unavailable }
    });
    let base = [
        &*webhook.configuration,
        &widget_definition(&["v1"]),
        &config("backend", "1"),
        &deployment("backend", "backend:1"),
    ]
    .join("\n---\n");
    world.deploy(&[&base]);
    let last = world.text("patch mutatingwebhookconfigurations/$NS");
    assert_eq!(world.writes(Mark::default())[1..], ["patch configmaps/backend", "patch deployments/backend", &last]);

    // The backend's fix gets through although the webhook refuses the resource that comes with it.
    webhook.until_in_force(&world);
    world.release("app", &[&base.replace("backend:1", "backend:2"), &widget("w")]);
    world.until_blocked("app", "WebhookUnavailable", &["Widget $NS/w", "test.example.com"]);
    assert_eq!(world.field("Deployment/backend", IMAGE), "backend:2");
    ready.raise();
    world.until_ready("app");
    assert!(world.exists("Widget/w"));
}

#[test]
fn an_immutable_field_is_named_and_recreation_needs_an_annotation_and_a_valid_replacement() {
    let world = World::new();
    world.deploy(&[&deployment("web", "web:1")]);
    let uid = world.uid("Deployment/web");
    let labels = json!({"tier": "front"});
    let changed = with(
        &deployment("web", "web:1"),
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    );
    world.release("app", &[&changed]);
    world.until_blocked("app", "ImmutableField", &["Deployment $NS/web", "spec.selector", "trel.dev/recreate: allow"]);

    let allow = |manifest: &str| annotated(manifest, "trel.dev/recreate", "allow");
    let broken = json!({"spec": {"minReadySeconds": -1}});
    for invalid in [&changed, &deployment("web", "web:1")] {
        world.release("app", &[&allow(&with(invalid, broken.clone()))]);
        world.until_blocked("app", "Invalid", &["spec.minReadySeconds"]);
        assert_eq!(world.uid("Deployment/web"), uid);
    }
    world.deploy(&[&allow(&changed)]);
    assert_ne!(world.uid("Deployment/web"), uid);
}

#[test]
fn a_recreated_stateful_set_keeps_its_pods() {
    let world = World::new();
    let set = |policy| {
        let patch = json!({"kind": "StatefulSet", "spec": {"serviceName": "db", "podManagementPolicy": policy}});
        annotated(&with(&deployment("db", "db:1"), patch), "trel.dev/recreate", "allow")
    };
    world.deploy(&[&set("OrderedReady")]);
    let (old, pod) = (world.uid("StatefulSet/db"), world.uid("Pod/db-0"));
    world.deploy(&[&set("Parallel")]);
    assert_ne!(world.uid("StatefulSet/db"), old);
    assert_eq!(world.uid("Pod/db-0"), pod);
}

#[test]
fn a_job_that_finished_and_expired_is_not_run_again() {
    let mut world = World::new();
    let job = with(&job("once", "once:1"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    world.deploy(&[&job, &config("a", "1")]);
    world.until_gone("Job/once");
    let mark = world.mark();
    world.restart_operator();
    world.reconcile("app");
    world.deploy(&[&job, &config("a", "2")]);
    assert_eq!(world.writes(mark), ["patch configmaps/a"]);
    assert_eq!(world.until_condition("app", "Drifted", "InSync", &[])["status"], "False");

    world.deploy(&[&job.replace("once:1", "once:2"), &config("a", "2")]);
    assert_eq!(world.writes(mark), ["patch configmaps/a", "patch jobs/once"]);
}

#[test]
fn a_key_that_leaves_string_data_is_removed() {
    let world = World::new();
    let secret =
        |data| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data}).to_string();
    world.deploy(&[&secret(json!({"a": "1", "b": "2"}))]);
    world.deploy(&[&secret(json!({"a": "1"}))]);
    assert_eq!(world.field("Secret/s", "/data"), json!({"a": "MQ=="}));
}

#[test]
fn objects_made_by_kubectl_or_helm_are_adopted_with_their_fields() {
    let world = World::new();
    let env = |names: &[&str]| json!({"env": names.iter().map(|name| json!({"name": name, "value": "1"})).collect::<Vec<_>>()});
    let web =
        |names| with_container(&with(&deployment("web", "web:1"), json!({"spec": {"replicas": null}})), env(names));
    let exposed = with(&service("web", 80), json!({"spec": {"type": "NodePort"}}));
    let by_hand = [with(&web(&["A", "B"]), json!({"spec": {"replicas": 2}})), exposed.clone()].join("\n");
    let file = world.plane().folder.write(&world.text("$NS.json"), &by_hand).unwrap();
    world.kubectl(&format!("apply -f {}", file.display()));
    let from_helm = with(&config("a", "1"), json!({"data": {"old": "1"}})).parse().unwrap();
    world
        .request(
            Method::POST,
            &format!("{}?fieldManager=helm", world.path("ConfigMap/")),
            "application/json",
            &from_helm,
        )
        .unwrap();
    let kept = || {
        [
            world.uid("Deployment/web"),
            world.field("Deployment/web", "/spec/replicas"),
            world.field("Service/web", "/spec"),
        ]
    };
    let before = kept();

    world.deploy(&[&web(&["A", "B"]), &exposed, &config("a", "1")]);
    assert_eq!(world.field("Deployment/web", "/metadata/annotations/deployment.kubernetes.io~1revision"), "1");
    assert_eq!(world.field("ConfigMap/a", "/data"), json!({"key": "1"}));
    world.deploy(&[&web(&["A"]), &exposed, &config("a", "1")]);
    assert_eq!(world.field("Deployment/web", "/spec/template/spec/containers/0/env"), env(&["A"])["env"]);
    assert_eq!(kept(), before);
}

#[test]
fn what_flux_or_kapp_wrote_before_the_move_is_adopted_and_what_they_add_later_is_not() {
    let (world, tools) = (World::new(), ["helm-controller", "kapp", "kustomize-controller"]);
    let render = |data: Value| tools.map(|tool| with(&config(tool, "1"), json!({"data": data})));
    for (tool, manifest) in tools.iter().zip(render(json!({"shared": "1", "old": "1"}))) {
        let path = format!("{}?fieldManager={tool}", world.path(&format!("ConfigMap/{tool}")));
        world.request(Method::PATCH, &path, "application/apply-patch+yaml", &manifest.parse().unwrap()).unwrap();
    }
    world.deploy(&render(json!({"shared": "1"})).each_ref().map(String::as_str));
    tools.iter().for_each(|tool| world.patch_as(tool, &format!("ConfigMap/{tool}"), json!({"data": {"later": "1"}})));
    world.deploy(&render(json!({})).each_ref().map(String::as_str));
    for tool in tools {
        assert_eq!(world.field(&format!("ConfigMap/{tool}"), "/data"), json!({"key": "1", "later": "1"}), "{tool}");
    }
}

#[test]
fn a_repeated_env_name_or_port_fails_the_render_but_tcp_and_udp_can_share_a_port() {
    let world = World::new();
    let web = |fields| with_container(&deployment("web", "web:1"), fields);
    world.release("app", &[&web(json!({"env": [{"name": "TWICE"}, {"name": "TWICE"}]}))]);
    world.until_blocked("app", "RenderFailed", &["app/all.yaml:1", "TWICE"]);
    world.release("app", &[&web(json!({"ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "TCP"}]}))]);
    world.until_blocked("app", "RenderFailed", &["53"]);
    world.deploy(&[&web(json!({"ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]}))]);
    assert_eq!(world.field("Deployment/web", "/spec/template/spec/containers/0/ports/1/protocol"), "UDP");
}

#[test]
fn switching_to_the_recreate_strategy_clears_the_defaulted_block() {
    let world = World::new();
    world.deploy(&[&deployment("web", "web:1")]);
    let uid = world.uid("Deployment/web");
    world.deploy(&[&with(&deployment("web", "web:1"), json!({"spec": {"strategy": {"type": "Recreate"}}}))]);
    assert_eq!(
        (world.uid("Deployment/web"), world.field("Deployment/web", "/spec/strategy")),
        (uid, json!({"type": "Recreate"}))
    );
    world.deploy(&[&deployment("web", "web:1")]);
    assert_eq!(world.field("Deployment/web", "/spec/strategy/type"), "RollingUpdate");
}

#[test]
fn managed_fields_in_a_version_that_is_no_longer_served_are_migrated() {
    let world = World::new();
    world.apply(&widget_definition(&["v1", "v1beta1"]));
    world.deploy(&[&with(&widget("w"), json!({"apiVersion": "$NS.example.com/v1beta1", "spec": {"old": true}}))]);
    let old = world.path("Widget/w").replace("/v1/", "/v1beta1/");
    world.try_patch("controller", &old, &json!({"status": {"seen": true}})).unwrap();
    world.apply(&widget_definition(&["v1"]));
    until("the version to go", || require!(world.try_patch("test", &old, &json!({})).is_err(), "it is served"));

    let mark = world.mark();
    world.deploy(&[&with(&widget("w"), json!({"spec": {"size": 2}}))]);
    assert!(world.requests(mark).iter().any(|request| request.code == 500), "the server no longer minds");
    assert_eq!(world.field("Widget/w", "/spec"), json!({"size": 2}));
    assert_eq!(world.field("Widget/w", "/status/seen"), true);
}

#[test]
fn a_fix_does_not_wait_for_the_bad_revision_before_it() {
    let (world, patient) = (World::new(), json!({"health": {"timeout": "24h"}}));
    world.release_with("app", &[&deployment("web", "missing")], patient.clone());
    world.until_blocked("app", "Progressing", &["Deployment $NS/web"]);
    world.deploy_with(&[&deployment("web", "web:1")], patient);
    assert_eq!(world.status("app")["history"][1]["outcome"], "Superseded");
}

#[test]
fn five_thousand_objects_keep_the_status_small_and_one_change_writes_one_object() {
    // Digests do not compress, so the render needs more than one Secret.
    const TEMPLATE: &str = r#"
#@ load("@ytt:data", "data")
#@ load("@ytt:sha256", "sha256")
#@ for number in range(5000):
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: #@ "c{}".format(number)
data:
  filler: #@ "".join([sha256.sum(str(number) + salt) for salt in ["a", "b", "c", "d", "e"]])
  key: #@ data.values.word if number == 7 else "same"
#@ end
"#;
    let mut world = World::alone();
    world.deploy_with(&[TEMPLATE], json!({"values": {"word": "one"}}));
    let status = world.status("app");
    assert_eq!(status["objects"], 5000);
    assert!(status.to_string().len() < 2000, "{status}");
    assert!(world.stored_secrets().iter().any(|name| name.ends_with("-1")), "{:?}", world.stored_secrets());

    let mark = world.mark();
    world.restart_operator();
    world.deploy_with(&[TEMPLATE], json!({"values": {"word": "two"}}));
    assert_eq!(world.writes(mark), ["patch configmaps/c7"]);
    let about_objects = world.requests(mark).into_iter().filter(|request| request.is_impersonated);
    assert!(about_objects.map(|request| request.target).all(|target| target == "configmaps/c7"));
}
