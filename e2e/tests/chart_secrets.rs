//! What charts generate stays as it is, until what it was made from changes or someone asks.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::tools::{Home, run};
use crate::support::*;

const WEB: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:
        checksum/secret: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum | quote }}
    spec:
      containers: [{name: main, image: "web:1", envFrom: [{secretRef: {name: db}}]}]
"#;

const PASSWORDS: &str = r#"
{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: {{ $password | quote }}
  url: "db://app:{{ $password }}@{{ .Values.host | default "here" }}/app"
  auth: {{ htpasswd "admin" (.Values.adminPassword | default "in-the-template") | quote }}
"#;

const LOOKED_UP: &str = r#"
{{- $old := dig "data" "password" "" (lookup "v1" "Secret" .Release.Namespace "db") }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ $old | default (randAlphaNum 20 | b64enc) }}
"#;

const CERTIFICATES: &str = r#"
{{- $ca := genCA "authority" 365 }}
{{- $host := .Values.host | default "here" }}
{{- $leaf := genSignedCert "web" nil (list $host) (.Values.days | default 365 | int) $ca }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  tls.crt: {{ $leaf.Cert | b64enc }}
  tls.key: {{ $leaf.Key | b64enc }}
stringData:
  password: {{ randAlphaNum 20 | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: client}
data:
  caBundle: {{ $ca.Cert | b64enc }}
"#;

fn upgrade(world: &World, secret: &str, spec: Value) {
    let mut all = json!({"sources": [chart(&[("secret.yaml", secret), ("web.yaml", WEB)])], "values": {"adminPassword": "first-secret"}});
    json_patch::merge(&mut all, &spec);
    world.release_spec("app", all);
    world.until_ready("app");
}

fn decoded(encoded: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap()
}

fn key(world: &World, name: &str) -> String {
    decoded(&world.field("Secret/db", "/data")[name])
}

/// All that must not change by accident.
fn generated(world: &World) -> [Value; 2] {
    [world.field("Secret/db", "/data"), world.field("Deployment/web", "/spec/template")]
}

fn regenerate(annotation: &str) -> Value {
    let patch =
        json!({"kind": "Secret", "apiVersion": "v1", "metadata": {"name": "db", "annotations": {annotation: "1"}}});
    json!({"overlays": [{"kustomize": {"patches": [{"patch": patch.to_string()}]}}]})
}

#[test]
fn each_key_stays_while_what_it_is_made_from_does() {
    let world = World::new();
    upgrade(&world, PASSWORDS, json!({}));
    let first = generated(&world);
    let [password, auth] = ["password", "auth"].map(|name| key(&world, name));
    for replicas in [2, 3] {
        upgrade(&world, PASSWORDS, json!({"values": {"replicas": replicas}}));
        assert_eq!(generated(&world), first);
    }
    world.until_event("GeneratedValueKept", &["the key password of Secret"]);
    assert_eq!(world.events("GeneratedValueKept").len(), 1);

    upgrade(&world, PASSWORDS, json!({"values": {"host": "there"}}));
    assert_eq!([key(&world, "url"), key(&world, "auth")], [format!("db://app:{password}@there/app"), auth]);
    upgrade(&world, PASSWORDS, json!({"values": {"adminPassword": "second-secret"}}));
    assert!(bcrypt::verify("second-secret", key(&world, "auth").strip_prefix("admin:").unwrap()).unwrap());
    assert_eq!(key(&world, "password"), password);

    upgrade(&world, PASSWORDS, regenerate("trel.dev/regenerate.password"));
    assert_ne!(key(&world, "password"), password);
    assert_eq!(key(&world, "url"), format!("db://app:{}@here/app", key(&world, "password")));
}

#[test]
fn a_chart_that_looks_up_its_own_secret_restarts_nothing_and_can_be_made_to_generate_again() {
    let world = World::new();
    upgrade(&world, LOOKED_UP, json!({}));
    let first = generated(&world);
    upgrade(&world, LOOKED_UP, json!({"values": {"replicas": 2}}));
    assert_eq!(generated(&world), first);
    upgrade(&world, LOOKED_UP, regenerate("trel.dev/regenerate"));
    assert_ne!(generated(&world)[0], first[0]);
}

#[test]
fn a_chart_that_refuses_an_upgrade_without_its_secret_restarts_nothing() {
    let world = World::new();
    let strict = format!(
        r#"{LOOKED_UP}{{{{ if and .Release.IsUpgrade (not $old) }}}}{{{{ fail "no password" }}}}{{{{ end }}}}"#
    );
    upgrade(&world, &strict, json!({}));
    let first = generated(&world);
    upgrade(&world, &strict, json!({"values": {"replicas": 2}}));
    assert_eq!(generated(&world), first);
}

#[test]
fn a_certificate_stays_with_its_key_and_its_authority_until_its_host_changes() {
    let world = World::new();
    let files = || {
        [key(&world, "tls.crt"), key(&world, "tls.key"), decoded(&world.field("ConfigMap/client", "/data/caBundle"))]
    };
    upgrade(&world, CERTIFICATES, json!({}));
    let first = files();
    let password = key(&world, "password");
    upgrade(&world, CERTIFICATES, json!({"values": {"replicas": 2}}));
    assert_eq!(files(), first);

    upgrade(&world, CERTIFICATES, json!({"values": {"host": "there"}}));
    let home = Home::new();
    for (name, text) in ["crt", "key", "ca"].into_iter().zip(files()) {
        home.write(name, text);
    }
    home.run("openssl verify -CAfile ca -verify_hostname there crt");
    assert_eq!(home.run("openssl x509 -in crt -noout -pubkey"), home.run("openssl pkey -in key -pubout"));
    assert_eq!(key(&world, "password"), password);

    upgrade(&world, CERTIFICATES, json!({"values": {"days": "0"}}));
    world.until_event("CertificateExpiring", &["the key tls.crt of Secret", "trel.dev/regenerate"]);
}

#[test]
fn taking_over_from_helm_restarts_nothing_and_keeps_its_secrets_and_its_count() {
    let world = World::new();
    let web = WEB.replace("      annotations:\n", "      annotations:\n        rollme: {{ randAlphaNum 5 | quote }}\n");
    let count = config("count", "{{ .Release.Revision }} {{ .Release.IsUpgrade }}");
    let source = chart(&[("secret.yaml", PASSWORDS), ("web.yaml", &web), ("count.yaml", &count)]);
    let home = Home::new();
    for (path, text) in source["inline"].as_object().unwrap() {
        home.write(&format!("chart/{path}"), text.as_str().unwrap());
    }
    for _ in 0..2 {
        let mut helm = home.command("helm");
        run(
            helm.env("KUBECONFIG", world.plane().kubeconfig()),
            &world.text("upgrade --install app chart --namespace $NS"),
        );
    }
    let first = generated(&world);
    world.release_spec("app", json!({"sources": [source]}));
    world.until_ready("app");
    assert_eq!(generated(&world), first);
    assert_eq!(
        (world.field("ConfigMap/count", "/data/key"), &world.status("app")["revision"]),
        (json!("3 true"), &json!(1))
    );
}
