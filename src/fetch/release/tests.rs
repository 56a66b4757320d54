//! The stored digest of a release's inputs.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};

use super::*;

/// Every ConfigMap and Secret exists, and has the same content.
struct Alike;

impl Objects for Alike {
    async fn config_map(&self, _: &str, _: &str) -> Result<Option<ConfigMap>> {
        Ok(serde_json::from_value(json!({"data": {"values.yaml": "a: 1"}})).ok())
    }

    async fn secret(&self, _: &str, _: &str) -> Result<Option<Secret>> {
        Ok(serde_json::from_value(json!({"data": {"values.yaml": "YTogMQ=="}})).ok())
    }

    async fn credentials(&self, _: &str, name: &str) -> Result<Option<Secret>> {
        let key = k8s_openapi::ByteString(format!("AGE-SECRET-KEY-{name}").into());
        Ok(Some(Secret { data: Some([("key".to_owned(), key)].into()), ..Secret::default() }))
    }

    async fn flux(&self, _: &str, _: &str, _: &str) -> Result<Option<Value>> {
        Ok(None)
    }
}

async fn resolved(spec: &Value) -> Resolved {
    let release = TemplateRelease::new("shop", serde_json::from_value(spec.clone()).unwrap());
    resolve(&release, &Alike, &Fetcher::personal(), &Key::new("test")).await.unwrap()
}

async fn stored(spec: &Value) -> String {
    resolved(spec).await.first_format_digest(Key::new("test").digest([""]), &[]).to_string()
}

/// It has every field that counts. A source that names its commit is resolved without a server.
fn full_spec() -> Value {
    json!({
        "targetNamespace": "prod",
        "sources": [{
            "name": "app",
            "git": {"url": "https://example.invalid/shop.git", "commit": "1".repeat(40)},
            "inline": {"a.yaml": "a"},
            "path": "deploy",
            "renderer": "Helm",
            "when": "True",
            "releaseName": "web",
            "valuesPath": "web",
            "values": {"b": [1.5, "on", null, {"c": "two\nlines"}]},
        }],
        "valuesFrom": [{"secret": {"name": "db"}, "toPath": "db"}, {"file": {"source": "app", "path": "a.yaml"}}],
        "values": {"replicas": 3},
        "decryption": {"secretName": "age"},
        "overlays": [{"kustomize": {"namePrefix": "eu-"}}],
        "references": {"follow": true},
        "checksums": {"external": true},
        "policies": [{"builtin": "no-latest-tag"}],
    })
}

/// With other digests, an upgrade would retry rejected revisions and give charts new random values. They must never be
/// regenerated.
#[tokio::test]
async fn inputs_have_the_digest_that_the_first_release_gave_them() {
    assert_eq!(
        stored(&json!({"sources": [{"name": "app", "inline": {"a.yaml": "a"}}]})).await,
        "144435c1c1413b3f9493a3dfc82b548ebd0f366ad97909ab34592cd9599e82a3"
    );
    assert_eq!(stored(&full_spec()).await, "79194eea6b97e1409d329104fac350ba60300af85b4e73fb1dd728d8a2867c34");

    let mut member = resolved(&full_spec()).await;
    member.input.values[0].only = Some(vec!["db".to_owned()]);
    let base = serde_json::from_value(json!({"url": "a", "reference": "main", "commit": "2".repeat(40)})).unwrap();
    assert_eq!(
        member.first_format_digest(Key::new("test").digest(["learned"]), &[base]).to_string(),
        "41903d7f6d08b01d9ba93fed9d301e8031a9fbec60e0b469590b3596dddb5b59"
    );
}

#[tokio::test]
async fn whatever_can_change_an_object_changes_the_digest() {
    let before = stored(&full_spec()).await;
    for (pointer, value) in [
        ("/targetNamespace", json!("test")),
        ("/sources/0/name", json!("other")),
        ("/sources/0/git/commit", json!("2".repeat(40))),
        ("/sources/0/inline/a.yaml", json!("")),
        ("/sources/0/path", json!("other")),
        ("/sources/0/renderer", json!("Auto")),
        ("/sources/0/when", json!("")),
        ("/sources/0/releaseName", json!("other")),
        ("/sources/0/valuesPath", json!("other")),
        ("/sources/0/values", json!({})),
        ("/valuesFrom/0/toPath", json!("other")),
        ("/valuesFrom/1/file/path", json!("other")),
        ("/values", json!({"replicas": 3, "debug": false})),
        ("/decryption", Value::Null),
        ("/overlays/0/kustomize", json!({"namePrefix": "eu-", "nameSuffix": ""})),
        ("/references/follow", json!(false)),
    ] {
        let mut spec = full_spec();
        *spec.pointer_mut(pointer).unwrap() = value;
        assert_ne!(stored(&spec).await, before, "{pointer}");
    }
}

#[tokio::test]
async fn another_age_key_or_name_of_a_secret_calls_for_a_render_but_is_no_new_input() {
    for pointer in ["/decryption/secretName", "/valuesFrom/0/secret/name"] {
        let mut spec = full_spec();
        *spec.pointer_mut(pointer).unwrap() = "other".into();
        assert_ne!(resolved(&spec).await.digest, resolved(&full_spec()).await.digest, "{pointer}");
        assert_eq!(stored(&spec).await, stored(&full_spec()).await, "{pointer}");
    }
}

/// The digest of what a render read, if it read `a.yaml`, listed `app` and looked for `absent.yaml`.
async fn read(spec: &Value) -> String {
    use crate::files::Files;

    let resolved = resolved(spec).await;
    let files = resolved.files(&Fetcher::personal(), Limits::default(), &BTreeMap::new()).await.unwrap();
    files.record();
    let _ = (files.read("app/a.yaml"), files.walk("app/listed"), files.locate("app/absent.yaml"));
    resolved.inputs_digest(&files.take_footprint(), Key::new("test").digest([""])).to_string()
}

#[tokio::test]
async fn only_what_was_read_and_what_shapes_the_render_is_an_input() {
    let spec = json!({"sources": [{"name": "app", "inline": {"a.yaml": "a", "listed/b.txt": "b"}}]});
    let before = read(&spec).await;
    // It is stored, and must never be regenerated.
    assert_eq!(before, "ddb5e4e39fe42cdbc177db7b80f203a1a83ef5b9783c1d1345858ad7d48634e1");
    let file = |path: &str, text: &str| {
        let mut changed = spec.clone();
        changed["sources"][0]["inline"][path] = text.into();
        changed
    };
    for (change, counts) in [
        (file("a.yaml", "changed"), true),
        (file("listed/new.txt", ""), true),
        (file("absent.yaml", ""), true),
        (file("listed/b.txt", "listed and not read"), false),
        (file("README.md", "hello"), false),
        (json!({"values": {"a": 1}}), true),
        (json!({"references": {"follow": false}}), true),
        (json!({"checksums": {"workloads": [{"kind": "A", "path": "a"}]}}), true),
        (json!({"references": {"dangling": "Fail"}, "checksums": {"enabled": false, "external": false}}), false),
        (json!({"policies": [{"builtin": "no-latest-tag"}], "interval": "1h"}), false),
    ] {
        let mut changed = spec.clone();
        json_patch::merge(&mut changed, &change);
        assert_eq!(read(&changed).await != before, counts, "{change}");
    }
}

#[tokio::test]
async fn a_published_version_is_no_digest_of_a_tenant_s_text_under_the_key_itself() {
    let spec = json!({"sources": [{"name": "app", "inline": {"generated parameter": "victim"}}]});
    let steered = Key::new("test").digest(["generated parameter", "victim"]).to_string()[..16].to_owned();
    let mut release = resolved(&spec).await;
    let own = release.versions(&[]);
    assert_ne!(own[0].1, steered);

    let published = [SourceStatus { name: "app".to_owned(), revision: steered.clone() }];
    assert_eq!(release.versions(&published)[0].1, steered, "what the first release published stays");
    release.input.namespace = "other".to_owned();
    assert_ne!(release.versions(&[]), own, "a neighbour cannot test a guess at the files");
}
