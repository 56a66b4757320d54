//! The chart, config/ and the workflow. `make test-pods` runs what they install.

use std::fs;
use std::process::Command;

use crate::control_plane::binaries;
use crate::support::sets::{SET, child};
use crate::support::tools::run;
use crate::support::*;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
const TEMPLATE: &str = "template trel charts/trel --namespace trel-system";

fn helm() -> Command {
    let mut command = Command::new(binaries::peer("helm").unwrap());
    command.current_dir(REPOSITORY).env("KUBECONFIG", "/dev/null");
    command
}

fn read(path: &str) -> String {
    fs::read_to_string(format!("{REPOSITORY}/{path}")).unwrap()
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

#[test]
fn the_chart_lints_and_is_in_step_with_config_the_definitions_and_the_crate() {
    run(&mut helm(), "lint --strict charts/trel");
    let manifests = run(&mut helm(), &format!("{TEMPLATE} --set crds.install=false"));
    assert!(manifests == read("config/operator/manifests.yaml"), "run `make config`");

    let objects = documents(&run(&mut helm(), TEMPLATE));
    for plural in ["templatereleases", "templatereleasesets"] {
        let [own, copy] = ["crds", "charts/trel/files"].map(|folder| read(&format!("{folder}/{plural}.yaml")));
        assert!(own == copy, "run `make crds`");
        let definition = find(&objects, "CustomResourceDefinition", &format!("{plural}.trel.dev"));
        assert_eq!(definition["metadata"]["annotations"], json!({"helm.sh/resource-policy": "keep"}));
    }
    let chart = documents(&read("charts/trel/Chart.yaml")).remove(0);
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    assert_has(&read("Dockerfile"), &[&format!("HELM_VERSION={}\n", binaries::HELM)]);
}

#[test]
fn the_schema_refuses_mistakes_in_values() {
    for (value, complaint) in [("replica=2", "replica"), ("shards={Blue}", "shards"), ("image.digest=latest", "digest")]
    {
        let output = helm().args(TEMPLATE.split(' ')).args(["--set", value]).output().unwrap();
        assert_has(&String::from_utf8_lossy(&output.stderr), &["schema", complaint]);
    }
}

#[test]
fn a_value_left_empty_is_done_without_or_refused_by_the_schema() {
    let all_on = "--set serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true,ui.enabled=true";
    let defaults = documents(&read("charts/trel/values.yaml")).remove(0);
    for (name, value) in defaults.as_object().unwrap() {
        let inner = value.as_object().into_iter().flatten().filter(|(key, _)| !key.contains('.'));
        for path in inner.map(|(key, _)| format!("{name}.{key}")).chain([name.clone()]) {
            let output = helm().args(format!("{TEMPLATE} {all_on} --set {path}=null").split(' ')).output().unwrap();
            let [printed, complaint] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
            assert!(output.status.success() || complaint.contains("schema"), "{path}: {complaint}");
            assert!(!printed.lines().any(|line| line.contains("- --") && line.ends_with('=')), "{path}");
        }
    }
}

#[test]
fn another_kind_of_temporary_volume_replaces_the_default() {
    let volume = |value: &str| {
        let objects = documents(&run(&mut helm(), &format!("{TEMPLATE} --set temporaryVolume.{value}")));
        find(&objects, "Deployment", "trel")["spec"]["template"]["spec"]["volumes"][0].clone()
    };
    assert_eq!(volume("hostPath.path=/scratch"), json!({"name": "tmp", "hostPath": {"path": "/scratch"}}));
    assert_eq!(volume("emptyDir.medium=Memory")["emptyDir"], json!({"medium": "Memory", "sizeLimit": "4Gi"}));
}

#[test]
fn every_value_gives_valid_objects_and_flags_that_the_operator_takes() {
    let (world, home) = (World::without_operator(), tools::Home::new());
    let on = json!({"enabled": true, "labels": {"team": "platform"}});
    let values = json!({
        "image": {"repository": "registry.example.com/trel", "digest": format!("sha256:{}", "0".repeat(64))},
        "imagePullSecrets": [{"name": "pull"}], "shards": ["1"], "crds": {"install": false},
        "allowHosts": ["*.example.com", "example.org"], "policies": [{"builtin": "resources-set"}],
        "extraArgs": ["--max-rolling=3"], "extraEnv": [{"name": "SSL_CERT_FILE", "value": "/ca/ca.crt"}],
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
        "podLabels": {"team": "platform", "app.kubernetes.io/name": "other"}, "podAnnotations": {"note": "true"},
        "priorityClassName": "system-cluster-critical", "tolerations": [{"operator": "Exists"}], "ipv6": true,
        "serviceMonitor": on, "prometheusRule": on, "dashboard": on,
        "ui": {"enabled": true, "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy.example.com"}]},
    });
    home.write("values.json", values.to_string());
    let arguments = world.text("template trel charts/trel --namespace $NS --values");
    let objects = documents(&run(&mut helm(), &format!("{arguments} {}", home.0.join("values.json").display())));

    let is_built_in = |object: &&Value| object["apiVersion"] != "monitoring.coreos.com/v1";
    let items: Vec<_> = objects.iter().filter(is_built_in).collect();
    home.write("all.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    world.kubectl(&format!("apply --server-side --dry-run=server -f {}", home.0.join("all.json").display()));
    assert_eq!(find(&objects, "PrometheusRule", "trel")["spec"], documents(&read("charts/trel/files/alerts.yaml"))[0]);
    assert_eq!(
        find(&objects, "ConfigMap", "trel-dashboard")["data"]["trel.json"],
        read("charts/trel/files/dashboard.json")
    );
    let (monitor, service) = (find(&objects, "ServiceMonitor", "trel"), find(&objects, "Service", "trel-1"));
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    let page = &find(&objects, "Deployment", "trel-ui")["spec"]["template"]["spec"];
    assert_has(&page["containers"][0]["args"].to_string(), &["--shared", "--allow-hosts=*.example.com,example.org"]);
    let mut subjects = objects.iter().flat_map(|object| object["subjects"].as_array().into_iter().flatten());
    assert!(subjects.all(|subject| subject["name"] != page["serviceAccountName"]), "the page has a role");

    home.write(
        "policies.yaml",
        find(&objects, "ConfigMap", "trel-policies")["data"]["policies.yaml"].as_str().unwrap(),
    );
    let flags = &find(&objects, "Deployment", "trel-1")["spec"]["template"]["spec"]["containers"][0]["args"];
    let flags = flags.as_array().unwrap()[1..].iter().map(|flag| flag.as_str().unwrap());
    let folder = home.0.join("").display().to_string();
    let flags: Vec<_> =
        flags.filter(|flag| !flag.contains("[::]")).map(|flag| flag.replace("/etc/trel/", &folder)).collect();
    let _operator = world.replica("operator", &flags.iter().map(String::as_str).collect::<Vec<_>>());
    let mut release = world
        .release_object("app", json!({"sources": [{"name": "app", "inline": {"a.yaml": deployment("web", "web:1")}}]}));
    release["metadata"]["labels"]["trel.dev/shard"] = "1".into();
    world.try_apply(&release).unwrap();
    until("the policy", || require!(world.status("app").to_string().contains("resources-set"), "it has not acted"));
}

#[test]
fn config_installs_under_the_restricted_level_and_deleting_all_of_it_deletes_no_workload() {
    let world = World::alone();
    let kubectl = |arguments: &[&str]| world.plane().kubectl(arguments).unwrap();
    kubectl(&["apply", "--server-side", "-k", &format!("{REPOSITORY}/config")]);
    world.until_field("Deployment/trel-system/trel", "/status/readyReplicas", 2);

    kubectl(&["delete", "-k", &format!("{REPOSITORY}/config/operator")]);
    assert!(!world.exists("Deployment/trel-system/trel"));
    for kept in ["Namespace/trel-system", "CustomResourceDefinition/templatereleases.trel.dev"] {
        assert!(world.field(kept, "/metadata/deletionTimestamp").is_null());
    }
    kubectl(&["apply", "--server-side", "-k", &format!("{REPOSITORY}/config")]);

    for (role, may_edit) in [("view", false), ("edit", true), ("admin", true)] {
        world.kubectl(&format!("create rolebinding {role} --clusterrole={role} --serviceaccount=$NS:{role}"));
        for resource in ["templatereleases", "templatereleasesets"] {
            for (verb, subresource, is_allowed) in
                [("list", "", true), ("patch", "", may_edit), ("patch", "status", false)]
            {
                let what = json!({"namespace": world.namespace, "group": "trel.dev", "resource": resource, "subresource": subresource, "verb": verb});
                world.until_allowed(&format!("{}:{role}", world.namespace), what, is_allowed);
            }
        }
    }

    world.deploy(&[&deployment("web", "web:1")]);
    until("the command that the docs give", || {
        require!(world.kubectl("events --for templaterelease/app").contains("Healthy"), "no Event")
    });
    world.tenant("a", json!({}));
    world.apply_set(
        json!({"template": {"spec": {"sources": [{"name": "app", "inline": {"a.yaml": config("out", "1")}}]}}}),
    );
    world.until_rolled_out(1, 1);
    let mark = world.mark();
    kubectl(&["delete", "crd", "templatereleasesets.trel.dev"]);
    assert!(!world.exists(SET) && world.field(&child("a"), "/metadata/ownerReferences").is_null());
    kubectl(&["delete", "--wait=false", "--ignore-not-found", "-k", &format!("{REPOSITORY}/config")]);
    world.until_gone("CustomResourceDefinition/templatereleases.trel.dev");

    world.until_event("Kept", &["Deployment $NS/web", "trel is being uninstalled"]);
    assert!(world.field("Deployment/web", "/metadata/labels/trel.dev~1managed").is_null());
    assert!(world.exists("Deployment/web") && world.exists("ConfigMap/$NS-a/out"));
    assert!(world.writes(mark).iter().all(|write| write.starts_with("patch ")), "{:?}", world.writes(mark));
}
