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
    resolved(spec).await.lasting_digest(Key::new("test").digest([""]), &[]).to_string()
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
        member.lasting_digest(Key::new("test").digest(["learned"]), &[base]).to_string(),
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
