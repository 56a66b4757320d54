//! Policies in the operator, and `trel audit`.

use std::process::Command;

use crate::support::audit::Mark;
use crate::support::webhook::{Answer, Webhook};
use crate::support::*;

fn file(world: &World, content: &str) -> String {
    world.plane().folder.write(&world.text("$NS-policies.yaml"), content).unwrap().display().to_string()
}

#[test]
fn the_policies_of_the_admin_hold_for_every_release() {
    let mut world = World::new();
    world.deploy(&[&deployment("web", "web:latest")]);
    world.arguments.push(format!("--policies={}", file(&world, "[{builtin: pinned-image-tag}]")));
    world.restart_operator();
    world.until_blocked("app", "RenderFailed", &["policy pinned-image-tag", "Deployment $NS/web"]);

    let lenient = json!({"policies": [{"builtin": "pinned-image-tag", "action": "Warn"}]});
    world.release_with("app", &[&deployment("web", "other:latest")], lenient.clone());
    world.until_blocked("app", "RenderFailed", &["other:latest"]);
    assert_eq!(world.field("Deployment/web", IMAGE), "web:latest");
    world.deploy_with(&[&deployment("web", "web:1")], lenient);
}

#[test]
fn a_rollback_obeys_the_policies_of_the_admin_as_they_are_now() {
    let mut world = World::new();
    world.deploy(&[&deployment("web", "web:latest")]);
    world.deploy(&[&deployment("web", "web:2")]);
    world.arguments.push(format!("--policies={}", file(&world, "[{builtin: pinned-image-tag}]")));
    world.restart_operator();
    world.annotate("TemplateRelease/app", "trel.dev/rollback", "1/2");
    world.until_blocked("app", "RollbackFailed", &["policy pinned-image-tag"]);
    assert_eq!(world.field("Deployment/web", IMAGE), "web:2");
}

/// A webhook that gives Deployments with this image a privileged sidecar.
fn injector(world: &World, image: &'static str) -> Webhook {
    Webhook::install(world, move |request| {
        let sidecar = json!({"name": "sidecar", "image": "sidecar:1", "securityContext": {"privileged": true}});
        let containers = &request["object"]["spec"]["template"]["spec"]["containers"];
        let patch = json!([{"op": "add", "path": "/spec/template/spec/containers/-", "value": sidecar}]);
        if containers[0]["image"] == image && containers[1].is_null() { Answer::Patch(patch) } else { Answer::Allow }
    })
}

#[test]
fn what_a_webhook_would_add_is_denied_before_anything_is_written() {
    let world = World::new();
    let _injector = injector(&world, "web:1");
    world.release_with(
        "app",
        &[&config("a", "1"), &deployment("web", "web:1")],
        json!({"policies": [{"builtin": "no-privileged"}]}),
    );
    world.until_blocked("app", "PolicyDenied", &["as the API server has it", "Deployment $NS/web", "[name=sidecar]"]);
    assert_eq!(world.writes(Mark::default()), [""; 0]);

    let warn = json!({"policies": [{"builtin": "no-privileged", "action": "Warn"}]});
    world.deploy_with(&[&config("a", "1"), &deployment("web", "web:1")], warn);
    world.until_event("RenderWarning", &["[name=sidecar]"]);
}

#[test]
fn an_object_that_has_no_preview_is_checked_once_it_is_written() {
    let (mut world, policies) = (World::new(), json!({"policies": [{"builtin": "no-privileged"}]}));
    let _injector = injector(&world, "web:2");
    world.deploy_with(&[&deployment("web", "web:1")], policies.clone());
    let switched = with(&deployment("web", "web:2"), json!({"spec": {"strategy": {"type": "Recreate"}}}));
    world.release_with("app", &[&switched], policies);
    world.until_blocked("app", "PolicyDenied", &["[name=sidecar]"]);
    assert_eq!(world.field("Deployment/web", IMAGE), "web:2");
    world.restart_operator();
    world.reconcile("app");
    world.until_blocked("app", "PolicyDenied", &["[name=sidecar]"]);
}

#[test]
fn an_audit_reports_each_live_violation_once() {
    let world = World::new();
    world.apply(&deployment("by-hand", "web:latest"));
    world.deploy(&[&deployment("managed", "web:1"), &config("a", "1")]);
    world.until_field("Deployment/by-hand", "/status/availableReplicas", 1);
    let audit = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trel"));
        command.env("KUBECONFIG", world.plane().kubeconfig()).arg("audit").args(world.text(arguments).split(' '));
        let output = command.output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    };

    let (code, text, _) = audit("-n $NS --policy pinned-image-tag");
    let line =
        "Deny: policy pinned-image-tag: Deployment $NS/by-hand, spec.template.spec.containers[name=main].image: ";
    assert!(code == Some(1) && text.lines().count() == 1 && text.starts_with(&world.text(line)), "{text}");
    assert_has(&audit("-A").1, &[&world.text(line), &world.text("resources-set: Deployment $NS/managed")]);
    assert_eq!(audit("-n $NS --policy no-privileged").0, Some(0));

    let custom = json!([{"name": "no-config", "action": "Warn", "starlark": "def check(o):\n  return ['no'] if o['kind'] == 'ConfigMap' else []"}]);
    let (code, text, errors) = audit(&format!("-n $NS -o json --policies {}", file(&world, &custom.to_string())));
    let object = json!({"group": "", "kind": "ConfigMap", "namespace": world.namespace, "name": "a"});
    assert_eq!(code, Some(0), "{errors}");
    assert_eq!(
        text.parse::<Value>().unwrap(),
        json!([{"policy": "no-config", "action": "Warn", "object": object, "path": "", "message": "no"}])
    );

    let (code, _, errors) = audit(&format!("--policies {}", file(&world, "- biultin: no-privileged")));
    assert_eq!(code, Some(1));
    assert_has(&errors, &["policies.yaml:1", "did you mean `builtin`"]);
}

#[test]
fn the_library_makes_pods_that_pod_security_admits_as_restricted() {
    let world = World::new();
    world.kubectl("label namespace $NS pod-security.kubernetes.io/enforce=restricted");
    let admit = |arguments: &str| {
        let program = format!(
            "load('@trel:k8s', 'app')\ndef transform(objects, values):\n  return app('web', 'web:1', replicas=0, {arguments})"
        );
        world.release_spec("app", json!({"sources": [], "overlays": [{"starlark": program}]}));
        world.until_ready("app");
        let spec = world.field("Deployment/web", "/spec/template/spec");
        world.try_apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}))
    };
    assert_has(&format!("{:#}", admit("").unwrap_err()), &["violates PodSecurity"]);

    let pod = admit("restricted=True, user=1000, liveness='/live', probe={'tcpSocket': {'port': 1}}").unwrap();
    assert_eq!(pod["spec"]["securityContext"]["runAsUser"], 1000);
    assert_eq!(pod["spec"]["containers"][0]["livenessProbe"]["httpGet"]["path"], "/live");
    assert_eq!(pod["spec"]["containers"][0]["readinessProbe"]["tcpSocket"]["port"], 1);
}
