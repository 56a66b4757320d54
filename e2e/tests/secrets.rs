//! Plants a marker in every kind of secret, makes everything fail that can, and searches all that the operator says.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use crate::control_plane::{binaries, free_port};
use crate::support::git::GitServer;
use crate::support::tools::Home;
use crate::support::web::{Reply, WebServer};
use crate::support::*;

const MARKER: &str = "Marker";

/// Refuses every ConfigMap that has a `key`, and quotes its value.
const POLICY: &str = r#"{
    "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "$NS"},
    "spec": {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$NS"}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps"]}]
        },
        "validations": [{"expression": "!has(object.data.key)", "messageExpression": "'it says ' + object.data.key"}]
    }
}
{
    "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "$NS"},
    "spec": {"policyName": "$NS", "validationActions": ["Deny"]}
}"#;

/// Has the operator log everything, and the programs that it runs write their arguments to `arguments`.
fn observed(home: &Home, metrics: &str) -> World {
    let mut world = World::with_arguments(&["--log-level=trace", "--metrics-address", metrics]);
    for name in ["git", "helm"] {
        let (real, log) = (binaries::peer(name).unwrap(), home.0.join("arguments"));
        let script =
            format!("#!/bin/sh\necho {name} \"$@\" >> '{}'\nexec '{}' \"$@\"\n", log.display(), real.display());
        home.write(&format!("bin/{name}"), script);
        fs::set_permissions(home.0.join("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    world.programs = Some(home.0.join("bin"));
    world.restart_operator();
    world
}

#[test]
fn no_secret_reaches_status_events_logs_plans_metrics_or_a_command_line() {
    let (home, git, metrics) = (Home::new(), GitServer::start(), format!("127.0.0.1:{}", free_port().unwrap()));
    let mut world = observed(&home, &metrics);
    let [in_values, in_sops, in_file, in_login] = ["Values", "Sops", "File", "Login"].map(|it| format!("{MARKER}{it}"));
    world.apply(&secret("age", json!({"key": home.age_key()})));
    world.apply(&secret("db", json!({"password": in_values})));
    world.apply(&secret("login", json!({"password": in_login})));
    world.apply(&secret(
        "files",
        json!({"values.yaml": format!("file: {in_file}"), "bad.yaml": format!("a: *{in_file}")}),
    ));
    git.commit(&[("sops.yaml", &home.encrypt("sops.yaml", format!("sops-value: {in_sops}"), ""))]);
    let server = WebServer::http(git.backend());
    let spec = |mut source: Value, more: Value| {
        source["name"] = "app".into();
        let repository = json!({"url": format!("{}/repository", server.url), "secretName": "login"});
        let mut spec = json!({
            "sources": [
                source,
                {"name": "git", "git": repository, "renderer": "None"},
                {"name": "files", "secret": {"name": "files"}, "renderer": "None"},
            ],
            "valuesFrom": [
                {"secret": {"name": "db", "key": "password"}, "toPath": "password"},
                {"file": {"source": "git", "path": "sops.yaml"}},
                {"file": {"source": "files", "path": "values.yaml"}},
            ],
            "decryption": {"secretName": "age"},
        });
        json_patch::merge(&mut spec, &more);
        spec
    };
    let template = |rest: &str| {
        let all = r#"data.values.password + " " + getattr(data.values, "sops-value") + " " + data.values.file"#;
        let head = format!("#@ load(\"@ytt:data\", \"data\")\n#@ load(\"@ytt:base64\", \"base64\")\n#@ text = {all}");
        json!({"inline": {"a.yaml": format!("{head}\n{rest}\n")}})
    };
    let object =
        |field: &str| template(&format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\n{field}"));
    let chart = json!({"Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "templates/a.yaml": "{{ fail (toJson .Values) }}"});
    let login = in_login.clone();
    let echo = WebServer::http(move |request| {
        let body = format!("{login} in {}", request.header("authorization")).into();
        Reply { body, ..Reply::with_header(403, "Content-Type: text/plain") }
    });

    let mut said = String::new();
    let three = "(secret) (secret) (secret)";
    let health = json!({"kind": "ConfigMap", "starlark": "def health(object):\n  return \"Failed\", object[\"data\"][\"key\"]\n"});
    for (source, more, reason, words) in [
        (template("#@ fail(text)"), json!({}), "RenderFailed", three),
        (template("#@ fail(base64.encode(data.values.file))"), json!({}), "RenderFailed", "(secret)"),
        (json!({"inline": chart}), json!({}), "RenderFailed", "(secret)"),
        (json!({"secret": {"name": "files"}}), json!({}), "RenderFailed", "app/bad.yaml:1"),
        (
            json!({"git": {"url": format!("{}/a", echo.url), "secretName": "login"}}),
            json!({}),
            "SourceFailed",
            "(secret) in",
        ),
        (object("immutable: #@ text"), json!({}), "Invalid", "immutable"),
        (object("data: #@ {text: \"\"}"), json!({}), "Invalid", three),
        (
            object("#@ print(text)\ndata: #@ {\"key\": text}"),
            json!({"health": {"rules": [health]}}),
            "HealthCheckFailed",
            three,
        ),
        (
            object("data: #@ {\"key\": text + \"!\", data.values.file: \"\"}"),
            json!({"approval": "Manual"}),
            "AwaitingApproval",
            "",
        ),
    ] {
        world.release_spec("app", spec(source, more));
        world.until_blocked("app", reason, &[words]);
        said += &world.status("app").to_string();
    }
    assert_has(&said, &["data.key: (masked) -> (masked)"]);
    world.until_event("RenderWarning", &[three]);

    // With its source down, a new operator has only the stored render to tell it what is secret.
    world.release_spec("app", spec(object("data: #@ {\"key\": text + \"?\"}"), json!({})));
    world.until_ready("app");
    world.delete("Secret/login");
    world.kubectl(&format!("create -f {}", home.0.write("policy.json", &world.text(POLICY)).unwrap().display()));
    let (probe, path) = (config("probe", "").parse().unwrap(), format!("{}?dryRun=All", world.path("ConfigMap/")));
    until("the policy", || {
        require!(world.request(http::Method::POST, &path, "application/json", &probe).is_err(), "it is not in force")
    });
    world.restart_operator();
    world.delete("ConfigMap/a");
    world.until_condition("app", "Drifted", "RepairFailed", &["it says", three]);

    let mut stream = TcpStream::connect(&metrics).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut said).unwrap();
    said += &format!(
        "{} {:?} {} {}",
        world.status("app"),
        world.list("Event"),
        world.operator_log(),
        home.read("arguments")
    );
    assert_has(&said, &["trel_drifted_objects{", "fetch --quiet", "helm template"]);
    let encoded = [&in_values, &in_sops, &in_file, &in_login, &format!("git:{in_login}")]
        .map(|it| BASE64_STANDARD_NO_PAD.encode(it));
    for leak in encoded.iter().map(String::as_str).chain([MARKER, "AGE-SECRET-KEY"]) {
        assert!(!said.contains(leak), "{leak} is in: {said}");
    }
}

#[test]
fn a_release_with_more_secrets_than_can_be_masked_is_refused() {
    let home = Home::new();
    let data = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"key": "a".repeat(5 << 20)}});
    let spec = json!({
        "sources": [{"name": "app", "inline": {"a.yaml": config("a", "1")}}],
        "valuesFrom": [{"secret": {"name": "a", "key": "key"}, "toPath": "key"}],
    });
    let release =
        json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": {"name": "a"}, "spec": spec});
    home.write("release.yaml", format!("{release}\n---\n{data}"));
    assert_has(&home.render("release.yaml").unwrap_err(), &["secret values are past the limit of 4 MiB"]);
}
