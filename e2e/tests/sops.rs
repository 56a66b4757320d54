//! Files that the real `sops` encrypted.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::tools::Home;
use crate::support::*;

const MANIFESTS: &str = r#"# A comment.
apiVersion: example.com/v1
kind: Widget
metadata: {name: a, namespace: shop}
spec:
  # @sealed
  text: "line one\n\tline: two \u00e9\n"
  looks: ["yes", "0644", "1.0", "", "null", "*a"]
  numbers: [0, -7, 1.5, 1.0e+21, 0.000001]
  switches: {a: true, b: false, c: null}
  since: 2030-01-31T18:00:00Z
  list:
  # A comment in a list.
  - {name: a, "key:with:colons": [[b]]}
  - c # A comment after an item.
  empty: {map: {}, list: []}
  open_unencrypted: {number: 2.5, switch: true, text: "on"}
---
apiVersion: v1
kind: Secret
metadata: {name: b}
stringData: {password: hunter2}
"#;

fn home() -> Home {
    let home = Home::new();
    home.age_key();
    home
}

#[test]
fn a_file_renders_as_it_does_after_sops_has_decrypted_it() {
    let home = home();
    let json = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "x": [1, 2.5, true, null, "é"]});
    for (name, content, options) in [
        ("a.yaml", MANIFESTS, ""),
        ("a.yaml", MANIFESTS, "--encrypted-regex ^(spec|stringData)$"),
        ("a.yaml", MANIFESTS, "--unencrypted-regex ^(spec|kind)$"),
        ("a.yaml", MANIFESTS, "--encrypted-regex ^(text|password)$ --mac-only-encrypted"),
        ("a.yaml", MANIFESTS, "--encrypted-comment-regex @sealed"),
        ("a.json", &json.to_string(), ""),
        ("a.json", &json.to_string(), "--encrypted-regex ^kind$"),
    ] {
        let (sealed, plain) = (format!("sealed/{name}"), format!("plain/{name}"));
        let encrypted = home.encrypt(&sealed, content, options);
        home.write(&plain, home.run(&format!("sops --decrypt {sealed}")));
        let expected = home.render("plain").unwrap();
        assert_eq!(home.render("sealed").unwrap(), expected, "{options}");
        home.write(&sealed, format!("\u{feff}{}", encrypted.replace('\n', "\r\n")));
        assert_eq!(home.render("sealed").unwrap(), expected, "{options}");
        home.run("rm -r sealed plain");
    }
}

#[test]
fn a_kustomization_generates_secrets_from_dotenv_and_binary_files() {
    let (home, binary) = (home(), b"\x00\xff\r\nkey");
    home.encrypt("app/db.env", "# A comment.\nUSER=shop\nPASSWORD=a=b c\nEMPTY=\n", "");
    home.encrypt("app/key.bin", binary, "");
    home.write("app/kustomization.yaml", "secretGenerator: [{name: a, envs: [db.env], files: [key.bin]}]");
    let encoded = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
    let expected =
        json!({"USER": encoded(b"shop"), "PASSWORD": encoded(b"a=b c"), "EMPTY": "", "key.bin": encoded(binary)});
    assert_eq!(home.render("app").unwrap()[0]["data"], expected);

    home.run("rm -r .config");
    assert_has(&home.render("app").unwrap_err(), &["still encrypted with SOPS"]);
}

#[test]
fn a_changed_file_or_a_wrong_key_is_refused() {
    let home = home();
    let manifest = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {one: hunter2, two: other}\n";
    let sealed = home.encrypt("app/a.yaml", manifest, "--encrypted-regex ^stringData$");
    let line = |start| format!("{}\n", sealed.lines().find(|line| line.trim().starts_with(start)).unwrap());
    for (from, to, cause) in [
        ("name: a", "name: b", "MAC does not match"),
        (&line("two:"), "", "MAC does not match"),
        (&line("two:"), "    two: planted\n", "MAC does not match"),
        (&line("mac:"), "", "MAC does not match"),
        (&line("mac:"), &format!("{}    mac_only_encrypted: true\n", line("mac:")), "MAC does not match"),
        ("lastmodified: \"2", "lastmodified: \"1", "MAC does not match"),
        ("    one:", "    moved:", "app/a.yaml:6"),
    ] {
        home.write("app/a.yaml", sealed.replace(from, to));
        let error = home.render("app").unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
    home.write("app/a.yaml", &sealed);
    home.age_key();
    assert_has(&home.render("app").unwrap_err(), &["app/a.yaml", "no age key opens it", "age1"]);

    home.encrypt("app/a.yaml", manifest, "");
    home.run("rm -r .config");
    assert_has(&home.render("app").unwrap_err(), &["app/a.yaml", "still encrypted with SOPS"]);
}

#[test]
fn the_operator_decrypts_manifests_and_values_and_never_applies_ciphertext() {
    let (world, home) = (World::new(), Home::new());
    let key = home.age_key();
    let manifest = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {key: first}\n";
    let files = json!({
        "secret/a.yaml": home.encrypt("a.yaml", manifest, "--encrypted-regex ^stringData$"),
        "chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
        "chart/secrets.yaml": home.encrypt("b.yaml", "one: second", ""),
        "chart/templates/b.yaml": config("b", "{{ .Values.one }} {{ .Values.two }}"),
    });
    world.apply(&config("values", &home.encrypt("c.yaml", "two: third", "")));
    let mut spec = json!({"sources": [{"name": "app", "inline": files, "path": "secret"}]});
    world.release_spec("app", spec.clone());
    world.until_blocked("app", "RenderFailed", &["app/secret/a.yaml:6", "spec.decryption"]);

    let values = json!([{"file": {"source": "app", "path": "chart/secrets.yaml"}}, {"configMap": {"name": "values", "key": "key"}}]);
    let chart = json!({"name": "chart", "inline": files, "path": "chart", "valuesFrom": values});
    spec["sources"].as_array_mut().unwrap().push(chart);
    spec["decryption"] = json!({"secretName": "age"});
    world.apply(&secret("age", json!({"old.agekey": Home::new().age_key()})));
    world.release_spec("app", spec.clone());
    world.until_blocked("app", "RenderFailed", &["no age key opens it"]);

    world.apply(&secret("age", json!({"new.agekey": key})));
    world.until_ready("app");
    assert_eq!(world.field("Secret/a", "/data/key"), BASE64_STANDARD.encode("first"));
    assert_eq!(world.field("ConfigMap/b", "/data/key"), "second third");

    // Without the Secret beside it, the command line takes the user's own key.
    home.write(
        "release.yaml",
        format!("{}\n---\n{}", world.release_object("app", spec), config("values", &home.read("c.yaml"))),
    );
    assert_eq!(home.render("release.yaml").unwrap()[1]["data"]["key"], "second third");
}
