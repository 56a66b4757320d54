//! A whole encrypted file as one entry of a Secret or a ConfigMap.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::sops_formats::decoded;
use crate::support::tools::Home;
use crate::support::*;

const PLAIN: &str = "password: hunter2\n";

fn object(kind: &str, field: &str, entries: Value) -> String {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, field: entries}).to_string()
}

/// A folder for each way into a Secret's `data`.
fn routes(home: &Home, sealed: &str, annotations: Value) -> [&'static str; 3] {
    let secret = object("Secret", "data", json!({"db.yaml": BASE64_STANDARD.encode(sealed)}));
    home.write("data/a.yaml", with(&secret, json!({"metadata": {"annotations": annotations}})));
    let generator = json!({"name": "a", "files": ["db.yaml"], "options": {"annotations": annotations}});
    home.write("generator/kustomization.yaml", json!({"secretGenerator": [generator]}).to_string());
    home.write("generator/db.yaml", sealed);
    home.write("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}");
    home.write("chart/db.yaml", sealed);
    let head = format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n  annotations: {annotations}");
    home.write("chart/templates/a.yaml", head + "\ndata:\n  db.yaml: {{ .Files.Get \"db.yaml\" | b64enc }}\n");
    ["data", "generator", "chart"]
}

#[test]
fn a_file_in_a_secret_is_decrypted_or_refused_unless_it_is_marked() {
    let home = Home::new();
    home.age_key();
    let sealed = home.encrypt("db.yaml", PLAIN, "");
    let entry = |route| home.render(route).map(|objects| decoded(&objects[0]["data"]["db.yaml"]));
    for route in routes(&home, &sealed, json!({})) {
        assert_eq!(entry(route).unwrap(), PLAIN, "{route}");
    }
    for mark in ["trel.dev/decrypt", "kustomize.toolkit.fluxcd.io/decrypt"] {
        for route in routes(&home, &sealed, json!({mark: "disabled"})) {
            assert_eq!(entry(route).unwrap(), sealed, "{route}");
        }
    }
    home.run("rm -r .config");
    for route in routes(&home, &sealed, json!({})) {
        assert_has(&entry(route).unwrap_err(), &["`db.yaml` of Secret a", "still encrypted with SOPS"]);
    }
}

#[test]
fn an_entry_gets_the_format_that_its_name_says() {
    let home = Home::new();
    home.age_key();
    let entries = json!({
        "a": home.encrypt("a.env", "A=b\n", ""),
        "b.json": home.encrypt("b.yaml", "a: b", ""),
        "c.json": home.encrypt("c.bin", "{\"a\": 1}", ""),
        "d": home.encrypt("d.bin", b"\xff", ""),
        "e.ini": home.encrypt("e.ini", "[a]\nb = c\n", ""),
    });
    home.write("app/a.yaml", object("Secret", "stringData", entries));
    let secret = home.render("app").unwrap().remove(0);
    let texts =
        json!({"a": "A=b\n", "b.json": "{\n  \"a\": \"b\"\n}\n", "c.json": "{\"a\": 1}", "e.ini": "[a]\nb = c\n"});
    assert_eq!((&secret["stringData"], &secret["data"]), (&texts, &json!({"d": "/w=="})));
}

#[test]
fn a_config_map_is_never_decrypted_and_text_about_sops_is_no_ciphertext() {
    let home = Home::new();
    home.age_key();
    let sealed = home.encrypt("db.yaml", PLAIN, "");
    let warnings =
        |folder| String::from_utf8(home.command("trel").args(["render", folder]).output().unwrap().stderr).unwrap();
    for (field, entry) in [("data", sealed.clone()), ("binaryData", BASE64_STANDARD.encode(&sealed))] {
        home.write("app/a.yaml", object("ConfigMap", field, json!({"db": entry})));
        assert_eq!(home.render("app").unwrap()[0][field]["db"], entry);
        assert_has(&warnings("app"), &["app/a.yaml:1", "`db` of ConfigMap a", "trel.dev/decrypt"]);
    }

    let page = format!("A file looks like this:\n\n```\n{sealed}```\n");
    home.write("pages/page.md", &page);
    home.write("pages/note.md", "Values start with ENC[AES256_GCM, and\nsops: is the last key\n");
    home.write("pages/kustomization.yaml", "configMapGenerator: [{name: a, files: [page.md, note.md]}]");
    assert_eq!(home.render("pages").unwrap()[0]["data"]["page.md"], page);
    let said = warnings("pages");
    assert!(said.contains("`page.md` of ConfigMap") && !said.contains("`note.md`"), "{said}");
}

#[test]
fn a_custom_resource_keeps_its_own_sops_field() {
    let home = Home::new();
    home.age_key();
    let manifest =
        "apiVersion: example.com/v1\nkind: Widget\nspec: {a: b}\nmetadata: {name: a, annotations: {mark: disabled}}";
    let is_sealed = || home.render("app").unwrap()[0]["spec"]["a"] != "b";
    home.encrypt("app/a.yaml", manifest.replace("mark", "trel.dev/decrypt"), "--encrypted-regex ^spec$");
    assert!(is_sealed());
    home.encrypt("app/a.yaml", manifest, "--encrypted-regex ^spec$");
    assert!(!is_sealed());
    home.run("rm -r .config");
    assert!(is_sealed());
}

#[test]
fn the_operator_masks_an_entry_and_restarts_its_readers_only_for_new_plain_text() {
    let (world, home) = (World::new(), Home::new());
    world.apply(&secret("age", json!({"key": home.age_key()})));
    let release = |plain: &str, mut spec: Value| {
        let secret = object("Secret", "stringData", json!({"db.yaml": home.encrypt("db.yaml", plain, "")}));
        spec["decryption"] = json!({"secretName": "age"});
        world.release_with("app", &[&secret, &reading(&deployment("web", "web:1"), &["a"])], spec);
        world.until_ready("app");
        assert_eq!(decoded(&world.field("Secret/a", "/data/db.yaml")), plain);
        world.field("Deployment/web", "/spec/template/metadata/annotations")
    };
    let first = release(PLAIN, json!({}));
    assert_eq!(release(PLAIN, json!({})), first);
    assert_ne!(release("password: other\n", json!({})), first);

    let secret = object("Secret", "stringData", json!({"db.yaml": home.encrypt("db.yaml", PLAIN, "")}));
    let quoted = with(&config("hunter2", "c"), json!({"metadata": {"labels": {"a": "!"}}}));
    world.release_with("app", &[&secret, &quoted], json!({"decryption": {"secretName": "age"}}));
    world.until_blocked("app", "Invalid", &["ConfigMap $NS/(secret)"]);
}

#[test]
fn only_the_release_s_own_files_are_decrypted_once_a_tenant_has_a_say() {
    let home = Home::new();
    home.age_key();
    let [own, other] = [PLAIN, "password: for-another-team\n"].map(|plain| home.encrypt("db.yaml", plain, ""));
    let template = "#@ load(\"@trel:release\", \"release\")\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: b}\n\
        stringData:\n  note: #@ release.target.annotations[\"note\"]\n";
    let secret = object("Secret", "data", json!({"db.yaml": BASE64_STANDARD.encode(own)}));
    let spec = json!({
        "sources": [{"name": "app", "inline": {"a.yaml": secret, "b.yaml": template}}],
        "decryption": {"secretName": "age"},
    });
    let render = |note: &str| {
        let metadata = json!({"name": "app", "namespace": "shop"});
        let release =
            json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": metadata, "spec": spec});
        home.write("release.yaml", format!("{release}\n---\n{}", annotated(&namespace("shop"), "note", note)));
        home.render("release.yaml")
    };
    assert_eq!(decoded(&render("hello").unwrap()[0]["data"]["db.yaml"]), PLAIN);
    assert_has(&render(&other).unwrap_err(), &["`note` of Secret b", "not from the release's own files"]);
}
